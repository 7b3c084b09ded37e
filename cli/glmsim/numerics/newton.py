"""The mode of a log density and the curvature there, by Newton's method."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from glmsim.numerics.elementary import Array, quiet

_STEP_LENGTHS = 0.5 ** np.array([1.0, 2, 3, 4, 6, 8, 11, 15, 20, 26])[:, None]
_MAX_ITERATIONS = 80


class Surface(Protocol):
    @property
    def start(self) -> Array: ...

    def log_density(self, theta: Array) -> Array:
        """At each row."""

    def derivatives(self, theta: Array) -> tuple[float, Array, Array]:
        """The log density, its gradient, and its negative Hessian."""

    def overreach(self, step: Array) -> float:
        """How many times longer a step is than can be trusted."""


@dataclass(frozen=True)
class Mode:
    theta: Array
    log_density: float
    precision: Array
    # A triangular root of the covariance, among the directions that were free to move.
    scale: Array

    @cached_property
    def log_mass(self) -> float:
        """Laplace's approximation, up to a constant."""
        return self.log_density + float(np.log(self.scale.diagonal()).sum())


@quiet
def find_mode(
    surface: Surface,
    start: Array | None = None,
    free: Array | None = None,
    tolerance: float = 0.01,
) -> Mode | None:
    """The mode uphill of `start`, or None where there is none with usable curvature.

    With `free`, only moves along its columns are made. The search ends when a Newton step is
    shorter than sqrt(tolerance) posterior sds.
    """
    theta = surface.start if start is None else start
    value, gradient, precision = surface.derivatives(theta)
    for _ in range(_MAX_ITERATIONS):
        if not math.isfinite(value + precision.sum()):
            return None
        bend, slope = (
            (precision, gradient) if free is None else (free.T @ precision @ free, gradient @ free)
        )
        if not slope.size:
            return Mode(theta, value, precision, bend)
        root, not_definite = lapack.dpotrf(bend)
        step = _uphill(bend, slope) if not_definite else lapack.dpotrs(root, slope)[0]
        gain, step = float(step @ slope), step if free is None else free @ step
        if gain < tolerance and not not_definite and surface.overreach(step) < 1:
            return Mode(theta + step, value + gain / 2, precision, lapack.dtrtri(root)[0])

        step /= max(surface.overreach(step), 1)
        trial = surface.derivatives(theta + step)
        if not (trial[0] > value and math.isfinite(trial[2].sum())):
            values = surface.log_density(theta + _STEP_LENGTHS * step)
            best = np.where(np.isfinite(values), values, -np.inf).argmax()
            if not values[best] > value:
                return None
            step *= _STEP_LENGTHS[best]
            trial = surface.derivatives(theta + step)
        theta = theta + step
        value, gradient, precision = trial
    return None


def _uphill(precision: Array, gradient: Array) -> Array:
    """Newton's step with each curvature replaced by its size, for where the surface is a saddle."""
    units = np.sqrt(np.abs(np.diag(precision))) + 1e-150
    sizes, directions = np.linalg.eigh(precision / np.outer(units, units))
    return directions @ (directions.T @ (gradient / units) / (np.abs(sizes) + 1e-3)) / units
