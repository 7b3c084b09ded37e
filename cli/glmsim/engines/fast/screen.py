"""Weigh a run's proposals cheaply, and any of them better on request.

There are up to three tiers: a surrogate, single precision, and double. Each step up measures the
error of the tier below, and widens that tier's bounds if one of them was too tight.
"""

import numpy as np

from glmsim.engines.fast.surrogate import Surrogate
from glmsim.engines.pilot import log_densities
from glmsim.engines.proposal import Proposed
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel

_SURROGATE, _SINGLE, _DOUBLE = 0, 1, 2
# A bound is kept at least this many times any error that was measured against it.
_MARGIN = 1.25
# The surrogate is always measured on this many proposals, as no decision may be close.
_CHECKED = 16
# In densities of one gamma observation: less work than this is not worth a turn in single
# precision.
_FEW = 4000


class Screen:
    def __init__(
        self,
        posterior: Posterior,
        proposed: Proposed,
        tolerance: float,
        surrogate: Surrogate | None = None,
    ) -> None:
        """`tolerance` bounds the error of single precision; with 0 that is not used."""
        self._posterior, self._proposed, self._tolerance = posterior, proposed, tolerance
        if surrogate:
            values, self.bounds = surrogate(proposed.z)
        else:
            values = log_densities(posterior, proposed.theta, single=tolerance > 0)
            self.bounds = np.full(len(values), tolerance)
        self.ratios = values - proposed.log_density  # log posterior over log proposal
        tier = _SURROGATE if surrogate else _SINGLE if tolerance else _DOUBLE
        self._tiers = np.full(len(values), tier, np.int8)

    def sharpen(self, wanted: Array) -> bool:
        """Take the marked proposals up a tier, the roughest first. False if all are exact."""
        points, rough = _still_open(wanted, self.bounds, self._tiers)
        if not points.size:
            return False
        is_few = points.size * self._posterior.likelihood.cost < _FEW
        is_single = bool(self._tolerance and rough.size) and not is_few
        points = rough if is_single else points
        theta = self._proposed.theta.T.take(points, axis=1).T
        better = log_densities(self._posterior, theta, is_single)
        better -= self._proposed.log_density[points]
        bound = self._tolerance if is_single else 0.0
        self._tolerance *= _take_in(points, better, bound, self.ratios, self.bounds, self._tiers)
        return True


@kernel("UniTuple(i8[::1], 2)(b1[::1], f8[::1], i1[::1])")
def _still_open(wanted: Array, bounds: Array, tiers: Array) -> tuple[Array, Array]:
    """The proposals that need a better weight, and those of them that have the surrogate's."""
    points, count = np.empty(len(wanted), np.int64), 0
    for at in range(len(wanted)):
        is_owed = (tiers[at] == _SURROGATE) & ((at < _CHECKED) | (bounds[at] == np.inf))
        points[count] = at
        count += (wanted[at] & (tiers[at] != _DOUBLE)) | is_owed
    return points[:count], points[:count][tiers[points[:count]] == _SURROGATE]


@kernel("f8(i8[::1], f8[::1], f8, f8[::1], f8[::1], i1[::1])")
def _take_in(
    points: Array, better: Array, bound: float, ratios: Array, bounds: Array, tiers: Array
) -> float:
    """Returns how many times wider the bounds of single precision have become."""
    widenings = np.ones(_DOUBLE + 1)
    for at, point in enumerate(points):
        excess = _MARGIN * (abs(better[at] - ratios[point]) - bound) / bounds[point]
        if excess > widenings[tiers[point]]:
            widenings[tiers[point]] = excess
        ratios[point], bounds[point] = better[at], bound
        tiers[point] = _SINGLE if bound else _DOUBLE
    if widenings.max() > 1:
        for at in range(len(bounds)):
            bounds[at] *= widenings[tiers[at]]
    return float(widenings[_SINGLE])
