"""What one fit says about the effect."""

import math

import numpy as np

from glmsim.metrics.diagnostics import sorted_quantiles
from glmsim.model.numerics import Array


def describe(draws: Array, quantiles: dict[str, float]) -> dict[str, float]:
    ordered = np.sort(draws, axis=None)
    levels = sorted_quantiles(ordered, np.array(list(quantiles.values())))
    return {
        "mean": float(ordered.mean()),
        "sd": float(ordered.std(ddof=1)),
        **dict(zip(quantiles, levels.tolist(), strict=True)),
        "prob_positive": 1 - int(ordered.searchsorted(0.0, side="right")) / ordered.size,
    }


def errors(draws: Array, truth: float) -> dict[str, float]:
    """The per-fit RMSE is over the draws, so it includes the posterior variance."""
    error = draws.ravel() - truth
    return {"bias": float(error.mean()), "rmse": math.sqrt(error @ error / error.size)}
