"""Simulation studies of Bayesian GLMs. `open_study` and `fit` are the way in from Python."""

import importlib
from typing import TYPE_CHECKING, Any

from glmsim.errors import GlmsimError, InputError

if TYPE_CHECKING:
    from glmsim.api import fit, open_study

__version__ = "0.2.0"
__all__ = ["GlmsimError", "InputError", "fit", "open_study"]


def __getattr__(name: str) -> Any:
    # Loaded on first use: the command line and the workers should not wait for polars.
    if name in ("fit", "open_study"):
        return getattr(importlib.import_module("glmsim.api"), name)
    raise AttributeError(f"module 'glmsim' has no attribute {name!r}")
