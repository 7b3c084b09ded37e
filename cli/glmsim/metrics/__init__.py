"""Measures of draws and of fitted distributions, as pure array code."""
