"""The ranges that a response can have."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from glmsim.model.numerics import Array


@dataclass(frozen=True)
class Support:
    """An open interval, with a smooth map onto the real line for root finding and quadrature."""

    lower: float
    upper: float

    def __str__(self) -> str:
        return f"({self.lower:g}, {self.upper:g})"

    def contains(self, y: Array | float, margin: float = 0.0) -> Array:
        return np.asarray((y > self.lower + margin) & (y < self.upper - margin))

    def covers(self, other: "Support") -> bool:
        return self.lower <= other.lower and other.upper <= self.upper

    def to_line(self, y: Array) -> Array:
        if self == REAL:
            return y
        return special.logit(y) if self == UNIT else np.log(y)

    def from_line(self, t: Array) -> tuple[Array, Array]:
        """The point of the interval at t, and its derivative in t."""
        if self == REAL:
            return t, np.ones_like(t)
        if self == UNIT:
            y = special.expit(t)
            return y, y * special.expit(-t)
        y = np.exp(t)
        return y, y

    @property
    def line_limits(self) -> tuple[float, float]:
        """Beyond these, `from_line` rounds to an end of the interval."""
        return {REAL: (-1e300, 1e300), UNIT: (-700.0, 36.0), POSITIVE: (-700.0, 700.0)}[self]


UNIT = Support(0, 1)
POSITIVE = Support(0, math.inf)
REAL = Support(-math.inf, math.inf)
