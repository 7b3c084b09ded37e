"""The mode of a posterior and the curvature there, by Newton's method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Posterior

_STEP_LENGTHS = 0.5 ** np.array([1.0, 2, 3, 4, 6, 8, 11, 15, 20, 26])[:, None]
_MAX_U_STEP = 2.0
_MAX_ITERATIONS = 80


@dataclass(frozen=True)
class Mode:
    theta: Array
    log_density: float
    precision: Array
    # A triangular root of the covariance of the coordinates that were free to move.
    scale: Array


@quiet
def find_mode(
    posterior: Posterior,
    start: Array | None = None,
    free: slice = slice(None),
    tolerance: float = 0.01,
) -> Mode | None:
    """The mode uphill of `start`, or None where there is none with usable curvature.

    Only the `free` coordinates move. The search ends when a Newton step is shorter than
    sqrt(tolerance) posterior sds.
    """
    theta = posterior.start if start is None else start
    value, gradient, precision = posterior.derivatives(theta)
    for _ in range(_MAX_ITERATIONS):
        if not np.isfinite(value + precision.sum()):
            return None
        step = np.zeros_like(theta)
        root, solution, not_definite = lapack.dposv(precision[free, free], gradient[free])
        step[free] = _uphill(precision[free, free], gradient[free]) if not_definite else solution
        gain = float(step @ gradient)
        if gain < tolerance and not not_definite:
            return Mode(theta + step, value + gain / 2, precision, np.triu(lapack.dtrtri(root)[0]))

        step *= _MAX_U_STEP / max(abs(step[-1]), _MAX_U_STEP)
        trial = posterior.derivatives(theta + step)
        if not (trial[0] > value and np.isfinite(trial[2].sum())):
            values = posterior.log_density(theta + _STEP_LENGTHS * step)
            best = np.where(np.isfinite(values), values, -np.inf).argmax()
            if not values[best] > value:
                return None
            step *= _STEP_LENGTHS[best]
            trial = posterior.derivatives(theta + step)
        theta = theta + step
        value, gradient, precision = trial
    return None


def _uphill(precision: Array, gradient: Array) -> Array:
    """Newton's step with each curvature replaced by its size, for where the surface is a saddle."""
    units = np.sqrt(np.abs(np.diag(precision))) + 1e-150
    sizes, directions = np.linalg.eigh(precision / np.outer(units, units))
    return directions @ (directions.T @ (gradient / units) / (np.abs(sizes) + 1e-3)) / units
