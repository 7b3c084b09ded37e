"""A quartic that stands in for the log posterior near its mode, fitted to a pilot's values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from glmsim.engines.pilot import Pilot
from glmsim.engines.proposal import standard_points
from glmsim.model.posterior import Posterior
from glmsim.numerics import quartic
from glmsim.numerics.elementary import Array

MAX_DIMENSION = 9
# The largest error in a run is about this many sds of the pilot's residuals.
_SAFETY = 9.0
# With larger residuals, it would leave most decisions open.
_MAX_RESIDUAL = 0.004
# Where single precision errs by more, a pilot in double costs less than the looser bound would.
MAX_NOISE = 0.005
# It is used up to half as far again as its points, if its bound there is still this small.
_FARTHER, _SMALL_ERROR = 1.5**5, 0.5
# What it costs to use, in densities of one gamma observation.
_OVERHEAD = 200_000


def _growth(z: Array) -> Array:
    """How its error grows away from the mode: as the first term that it leaves out."""
    squares = np.einsum("ij,ij->j", z, z) / (0.6 * len(z))
    return 1 + squares * squares * np.sqrt(squares)


@cache
def _reach(dimension: int) -> float:
    """The growth at the edge of the points that it is fitted to, some 4.5 sds out."""
    return float(_growth(np.full((dimension, 1), 1 + 6 / dimension**0.5 + 3 / dimension) ** 0.5)[0])


def design_size(posterior: Posterior, proposals: int) -> int:
    """How many standard points a pilot needs to fit one; 0 if it could not repay them."""
    cost = posterior.likelihood.cost
    # More points make it a little better, which matters only where the rows are few.
    size = max(160, int((1.6 if cost > 600 else 2.0) * quartic.term_count(posterior.dimension)))
    is_worthwhile = cost * (0.8 * proposals - size) > _OVERHEAD
    return size if posterior.dimension <= MAX_DIMENSION and is_worthwhile else 0


@cache
def _fitter(dimension: int, size: int) -> tuple[Array, quartic.QuarticFitter]:
    z = standard_points(dimension, size)
    near = np.flatnonzero(_growth(z) < _reach(dimension))
    return near, quartic.QuarticFitter(z[:, near], 1 / _growth(z)[near])


class Surrogate(NamedTuple):
    level: float
    coefficients: Array
    error: float  # a bound, at the mode

    @classmethod
    def fitted(cls, pilot: Pilot) -> "Surrogate | None":
        """To a pilot on the standard points. None if it fits too poorly."""
        near, fitter = _fitter(*pilot.proposed.z.shape[::-1])
        values = (pilot.log_ratios + pilot.proposed.log_density)[near]
        level = float(values.max())
        coefficients, residual = fitter.fit(values - level)
        return (
            cls(level, coefficients, _SAFETY * residual + 1e-5)
            if residual < _MAX_RESIDUAL
            else None
        )

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """The log posterior and a bound on its error. Far out they are -inf and inf."""
        z = np.ascontiguousarray(z.T, np.float32)
        bounds, edge = self.error * _growth(z).astype(np.float64), self.error * _reach(len(z))
        values = np.add(quartic.evaluate(self.coefficients, z), self.level, dtype=np.float64)
        far = (bounds > min(max(edge, _SMALL_ERROR), _FARTHER * edge)).nonzero()
        values[far], bounds[far] = -np.inf, np.inf
        return values, bounds
