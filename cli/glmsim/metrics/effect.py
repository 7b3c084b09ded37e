"""What one fit says about one quantity."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from glmsim.metrics.diagnostics import sorted_quantiles
from glmsim.numerics.elementary import Array
from glmsim.numerics.sorting import ascending


class Belief(ABC):
    @property
    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The mean and sd."""

    @abstractmethod
    def quantiles(self, levels: Array) -> Array: ...

    @abstractmethod
    def below(self, value: float, side: str = "left") -> float:
        """The probability below a value; from the "right", with that of the value itself."""

    @property
    def spread(self) -> float:
        return self.moments[1]

    def describe(self, quantiles: dict[str, float], null: float = 0.0) -> dict[str, float]:
        levels = self.quantiles(np.array(list(quantiles.values())))
        return {
            **dict(zip(("mean", "sd"), self.moments, strict=True)),
            **dict(zip(quantiles, levels.tolist(), strict=True)),
            "prob_positive": 1 - self.below(null, "right"),
        }

    def errors(self, truth: float) -> dict[str, float]:
        """The per-fit RMSE is over the draws, so it includes the posterior variance."""
        bias = self.moments[0] - truth
        return {
            "bias": bias,
            "rmse": math.hypot(bias, self.spread),
            "truth_rank": self.below(truth),
        }


@dataclass(frozen=True)
class Marginal(Belief):
    chains: Array
    # Values and weights of a larger sample, which then gives the mean and sd.
    weighted: tuple[Array, Array] | None = None

    @cached_property
    def _ordered(self) -> Array:
        return self.chains.take(ascending(self.chains))

    @cached_property
    def moments(self) -> tuple[float, float]:
        if self.weighted is None:
            mean = float(self._ordered.mean())
            errors = self._ordered - mean
            return mean, math.sqrt(errors @ errors / (errors.size - 1))
        values, weights = (some[self.weighted[1] > 0] for some in self.weighted)
        mean = float(weights @ values)
        return mean, math.sqrt(weights @ (values - mean) ** 2)

    @property
    def spread(self) -> float:
        return self.moments[1] * math.sqrt(1 - 1 / self.chains.size)

    def quantiles(self, levels: Array) -> Array:
        return sorted_quantiles(self._ordered, levels)

    def below(self, value: float, side: str = "left") -> float:
        return int(self._ordered.searchsorted(value, side)) / self._ordered.size  # type: ignore[call-overload]


@dataclass(frozen=True)
class Wald(Belief):
    """An estimate with its standard error, whose intervals are Student's or else normal."""

    estimate: float
    error: float
    freedom: float = math.inf

    @property
    def moments(self) -> tuple[float, float]:
        return self.estimate, self.error

    def quantiles(self, levels: Array) -> Array:
        return self.estimate + self.error * special.stdtrit(self.freedom, levels)

    def below(self, value: float, side: str = "left") -> float:
        return float(special.stdtr(self.freedom, (value - self.estimate) / self.error))
