"""The ranges that a response can have."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Support:
    """The whole numbers from `lower` to `upper`, or else the open interval between them."""

    lower: float
    upper: float
    is_discrete: bool = False
    # The ends that have a probability of their own.
    atoms: tuple[float, ...] = ()

    def __str__(self) -> str:
        if self.is_discrete:
            last = "" if math.isinf(self.upper) else f" {self.upper:g}"
            steps = " or" if self.upper == self.lower + 1 else f", {self.lower + 1:g}, ..."
            return f"{self.lower:g}{steps}{last}"
        left, right = "(["[self.lower in self.atoms], ")]"[self.upper in self.atoms]
        return f"{left}{self.lower:g}, {self.upper:g}{right}"

    def contains(self, y: Array | float, margin: float = 0.0) -> Array:
        """`margin` narrows an interval. It never takes away an atom or a whole number."""
        if self.is_discrete:
            return (y >= self.lower) & (y <= self.upper) & (y == np.floor(y)) & np.isfinite(y)
        inside = np.asarray((y > self.lower + margin) & (y < self.upper - margin))
        return inside | self.is_atom(y) if self.atoms else inside

    def is_atom(self, y: Array | float) -> Array:
        return np.isin(y, self.atoms) if self.atoms else np.zeros(np.shape(y), bool)

    def has_mass_at(self, y: Array) -> Array:
        """Where a family gives a probability, and not a density."""
        return self.is_atom(y) | self.is_discrete

    def examples(self) -> Array:
        """Values in order, which a model can take only if it can take them all."""
        if self.is_discrete:
            return np.unique(np.minimum(self.lower + np.array([*range(100), 1e6]), self.upper))
        inner = self.interior.from_line(np.array([-9.3, -0.4, 0.3, 3.7]))[0]
        return np.sort([*inner, *self.atoms])

    @property
    def interior(self) -> "Support":
        return replace(self, atoms=()) if self.atoms else self

    def to_line(self, y: Array) -> Array:
        """A smooth map of an interval onto the real line, for root finding and quadrature."""
        if self == REAL:
            return y
        return special.logit(y) if self.upper == 1 else np.log(y)

    def from_line(self, t: Array) -> tuple[Array, Array]:
        """The point of the interval at t, and its derivative in t."""
        if self == REAL:
            return t, np.ones_like(t)
        if self.upper == 1:
            y = special.expit(t)
            return y, y * special.expit(-t)
        y = np.exp(t)
        return y, y

    @property
    def line_limits(self) -> tuple[float, float]:
        """Beyond these, `from_line` rounds to an end of the interval."""
        return (-1e300, 1e300) if self == REAL else (-700.0, 36.0 if self.upper == 1 else 700.0)


UNIT = Support(0, 1)
POSITIVE = Support(0, math.inf)
REAL = Support(-math.inf, math.inf)
CLOSED_UNIT = Support(0, 1, atoms=(0, 1))
NON_NEGATIVE = Support(0, math.inf, atoms=(0,))
BINARY = Support(0, 1, is_discrete=True)
COUNTS = Support(0, math.inf, is_discrete=True)
