from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from glmsim.distributions import quadrature
from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.families.discrete import Discrete
from glmsim.distributions.links import Link
from glmsim.distributions.parameters import Parameter, listed
from glmsim.distributions.support import Support
from glmsim.numerics.elementary import Array
from glmsim.numerics.tails import Tails

MAX_LEVELS = 30


class Cumulative(Discrete):
    """Ordered levels, with P(y ≤ level k) = F(threshold k - eta). McCullagh (1980).

    Inside, the middle threshold is 0 and eta has an intercept in its place. The parameters are
    the gaps between thresholds, which keeps them in order. `over` gives the family its levels.
    """

    name = "cumulative"
    aliases = ("ordinal",)
    fixed_support = Support(-np.inf, np.inf, is_discrete=True)
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    centre = "latent"
    cost = 3.5
    levels: ClassVar[Array]

    @classmethod
    def links(cls) -> list[str]:
        return ["logit", "probit", "cloglog"]

    @classmethod
    def takes(cls, link: Link, y: Array, trials: Array) -> Array:
        return super().takes(link, y, trials) & (len(np.unique(y)) <= MAX_LEVELS)

    @classmethod
    def over(cls, levels: Array) -> "type[Cumulative]":
        return _with_levels(tuple(np.unique(levels).tolist()))

    @classmethod
    def true_values(cls) -> list[str]:
        return ["thresholds"]

    @classmethod
    def from_truth(
        cls, link: Link, truth: Mapping[str, Any], shifts: Mapping[str, Array] | None = None
    ) -> Family:
        count = sum(name.startswith("thresholds[") for name in truth)
        cuts = np.array([truth[listed("thresholds", index)] for index in range(count)])
        family = cls.over(np.arange(1.0, count + 2))
        return family(link, (shifts or {}).get("mu", 0.0) - cuts[family._middle()], *np.diff(cuts))

    @classmethod
    def _middle(cls) -> int:
        return len(cls.parameters) // 2

    @classmethod
    def _rough_thresholds(cls, link: Link, y: Array) -> Array:
        counts = np.bincount(cls.levels.searchsorted(y), minlength=len(cls.levels)) + 0.5
        return link.eta(counts.cumsum()[:-1] / counts.sum())

    @classmethod
    def rough_mu(cls, link: Link, y: Array, trials: Array) -> Array:
        return link.mu(np.full_like(y, -cls._rough_thresholds(link, y)[cls._middle()]))

    @classmethod
    def rough_parameters(cls, link: Link, y: Array, eta: Array) -> dict[str, float]:
        gaps = np.log(np.diff(cls._rough_thresholds(link, y)))
        return {parameter.name: gap for parameter, gap in zip(cls.parameters, gaps, strict=True)}

    @classmethod
    def reported(cls, named: dict[str, Array]) -> dict[str, Array]:
        rest = dict(named)
        intercept = rest.pop("Intercept")
        cuts = np.cumsum([0 * intercept, *(rest.pop(p.name) for p in cls.parameters)], axis=0)
        cuts -= cuts[cls._middle()] + intercept
        return rest | {listed("thresholds", index): cut for index, cut in enumerate(cuts)}

    @classmethod
    def stan_response(cls, y: Array, trials: Array) -> tuple[Array, Array]:
        return cls.levels.searchsorted(y) + 1.0, np.array(len(cls.levels))

    @cached_property
    def _thresholds(self) -> Array:
        """Along a first axis, from -inf to inf."""
        gaps = np.broadcast_arrays(np.zeros((1,) * len(self.shape), self.eta.dtype), *self.values)
        cuts = np.cumsum(gaps, axis=0)
        far = np.full_like(cuts[:1], np.inf)
        return np.concatenate([-far, cuts - cuts[self._middle()], far])

    def _threshold_above(self, count: Array) -> Array:
        """The one above this many levels, less eta."""
        cuts = self._thresholds
        if count.ndim == 1 and cuts.shape[2:] == (1,):
            return cuts[..., 0].T.take(count, axis=1) - self.eta
        rank = max(count.ndim, cuts.ndim - 1)
        cuts = cuts.reshape(-1, *(1,) * (rank + 1 - cuts.ndim), *cuts.shape[1:])
        count = count.reshape((1,) * (rank + 1 - count.ndim) + count.shape)
        return np.take_along_axis(cuts, count, 0)[0] - self.eta

    def _log_density(self, y: Response) -> Array:
        # A value that is no level has equal thresholds on both sides, and so no probability.
        (below, above), (to_here, beyond) = (
            self.link.split(self._threshold_above(self.levels.searchsorted(y.exact, side)))
            for side in ("left", "right")
        )
        # The difference of the two CDFs, in a form that cancels in neither tail.
        return np.log(to_here * above - below * beyond)

    def _log_tails(self, y: Array) -> Tails:
        distance = self._threshold_above(self.levels.searchsorted(y, "right"))
        return self.link.log_mu(distance), self.link.log1m_mu(distance)

    def _along_levels(self, values: Array) -> Array:
        return values.reshape(-1, *(1,) * len(self.shape))

    def _quantile(self, p: Array) -> Array:
        distance = self.link.eta(p) + self.eta
        return self.levels[sum(cut < distance for cut in self._thresholds[1:-1])]

    def _mean(self) -> Array:
        beyond = (self.link.split(cut - self.eta)[1] for cut in self._thresholds[1:-1])
        steps = np.diff(self.levels).tolist()
        return self.levels[0].item() + sum(s * b for s, b in zip(steps, beyond, strict=True))

    def quadrature(self, kink: Array | None = None) -> quadrature.Rule:
        extra = [] if kink is None else [kink]
        edges = np.broadcast_arrays(*self._along_levels(self.levels), *extra)
        ordered = np.sort(edges, axis=0) + np.zeros(self.shape)
        return ordered[:-1], np.diff(ordered, axis=0)

    def _square_integral(self) -> Array:
        return np.exp(2 * self.log_density(self._along_levels(self.levels))).sum(axis=0)


@cache
def _with_levels(levels: tuple[float, ...]) -> type[Cumulative]:
    # An empty level says only that its gap is small; a wider prior would mix badly.
    gaps = tuple(Parameter(listed("gaps", index), weak_sd=1.5) for index in range(len(levels) - 2))
    support = Support(levels[0], levels[-1], is_discrete=True)
    own = {"levels": np.array(levels), "parameters": gaps, "fixed_support": support}
    return type("Cumulative", (Cumulative,), own)
