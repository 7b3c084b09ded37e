"""Fit and compare models on a user's own table."""
