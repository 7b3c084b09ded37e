"""What one fit says about one quantity."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.metrics.diagnostics import sorted_quantiles
from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Marginal:
    chains: Array
    # Values and weights of a larger sample, which then gives the mean and sd.
    weighted: tuple[Array, Array] | None = None

    @cached_property
    def moments(self) -> tuple[float, float]:
        if self.weighted is None:
            return float(self.chains.mean()), float(self.chains.std(ddof=1))
        values, weights = (some[self.weighted[1] > 0] for some in self.weighted)
        mean = float(weights @ values)
        return mean, math.sqrt(weights @ (values - mean) ** 2)

    def describe(self, quantiles: dict[str, float]) -> dict[str, float]:
        ordered = np.sort(self.chains, axis=None)
        levels = sorted_quantiles(ordered, np.array(list(quantiles.values())))
        return {
            **dict(zip(("mean", "sd"), self.moments, strict=True)),
            **dict(zip(quantiles, levels.tolist(), strict=True)),
            "prob_positive": 1 - int(ordered.searchsorted(0.0, side="right")) / ordered.size,
        }

    def errors(self, truth: float) -> dict[str, float]:
        """The per-fit RMSE is over the draws, so it includes the posterior variance."""
        mean, sd = self.moments
        spread = sd * math.sqrt(1 - 1 / self.chains.size)
        return {"bias": mean - truth, "rmse": math.hypot(mean - truth, spread)}
