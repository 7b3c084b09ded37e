"""From a formula and a table to the arrays that a model is fitted to."""
