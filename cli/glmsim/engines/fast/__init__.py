"""Samplers that run on the Python densities."""
