"""A study on disk: its record, its shards and its collected results."""
