"""What the families of whole numbers share."""

import numpy as np
from scipy import special

from glmsim.distributions import quadrature
from glmsim.distributions.families.base import Family
from glmsim.distributions.links import Link
from glmsim.distributions.support import COUNTS
from glmsim.numerics.elementary import Array, quiet

_NEGLIGIBLE_TAIL = 1e-7  # sums are of squares, so this leaves out about 1e-14
_LARGEST = 2.0**53  # beyond it, double precision skips whole numbers


def log_factorial(y: Array) -> Array:
    return special.gammaln(y + 1)


class Discrete(Family):
    fixed_support = COUNTS

    @classmethod
    def rough_mu(cls, link: Link, y: Array, trials: Array) -> Array:
        mean = (y.sum() + 0.5) / len(y)
        extra = 0.5 * min(mean, 1)
        return (y + extra) * mean / (y.mean() + extra)

    @quiet
    def quadrature(self, kink: Array | None = None) -> quadrature.Rule:
        first, last = self.core.span() if isinstance(self.core, Discrete) else self.span()
        breaks: list[Array | float] = [
            *self.support(self.link).atoms,
            *([] if kink is None else [kink]),
        ]
        return quadrature.runs(first, last, *breaks, *(place + 1 for place in breaks))

    def span(self) -> tuple[Array, Array]:
        """The first and last value that a sum needs."""
        return self.quantile(_NEGLIGIBLE_TAIL), self.quantile(1 - _NEGLIGIBLE_TAIL)

    def _square_integral(self) -> Array:
        points, weights = self.quadrature()
        return np.where(weights > 0, weights * np.exp(2 * self.log_density(points)), 0).sum(axis=0)

    def _quantile(self, p: Array) -> Array:
        shape = np.broadcast_shapes(p.shape, self.shape)
        low, high = np.full(shape, -1.0), np.ceil(self._mean()) + np.zeros(shape)
        while (short := self._is_below(high, p) & (high < _LARGEST)).any():
            low, high = np.where(short, high, low), np.where(short, 2 * high + 1, high)
        while ((high - low > 1) & (high < _LARGEST)).any():
            middle = np.ceil((low + high) / 2)
            below = self._is_below(middle, p)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return high


def draw_poisson(rng: np.random.Generator, mean: Array) -> Array:
    """NaN where the count would be too large to hold."""
    is_held = mean < _LARGEST / 2
    return np.where(is_held, rng.poisson(np.where(is_held, mean, 0)), np.nan)
