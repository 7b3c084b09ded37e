"""A study on disk: its record, its shards, running them, and collecting the results."""
