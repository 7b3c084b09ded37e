"""Simulation studies of Bayesian GLMs. docs/python.md is the guide to these names."""

import importlib
from typing import TYPE_CHECKING, Any

from glmsim.errors import FitFailed, GlmsimError, InputError

if TYPE_CHECKING:
    from glmsim.api import fit, open_study, plan_study, run_study

__version__ = "0.2.0"
__all__ = ["FitFailed", "GlmsimError", "InputError", "fit", "open_study", "plan_study", "run_study"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: the command line and the workers should not wait for polars.
    if name in __all__:
        return getattr(importlib.import_module("glmsim.api"), name)
    raise AttributeError(f"module 'glmsim' has no attribute {name!r}")
