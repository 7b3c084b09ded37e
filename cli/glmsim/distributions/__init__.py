"""Ranges, links, families, and the distributions of priors and drawn truths."""
