"""The posterior of one model on one table."""
