"""Simulation studies of Bayesian GLMs."""

__version__ = "0.1.0"
