"""Engines turn a posterior into draws."""
