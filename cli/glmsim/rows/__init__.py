"""From a dataset and a model to one row of results."""
