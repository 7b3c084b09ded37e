"""Doing the fits on this machine; the tasks on a cluster run the same code."""
