"""From a condition and a replicate to a dataset."""
