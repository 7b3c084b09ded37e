"""The parameters that a family has besides its location mu."""

import math
from dataclasses import dataclass

import numpy as np

from glmsim.distributions.links import IDENTITY, LOG, LOGIT, Link
from glmsim.numerics.elementary import Array

MU = "mu"
# Those that a formula or a graph can give a predictor.
MODELLED = ("phi", "zi", "nu")


@dataclass(frozen=True)
class Parameter:
    """Its value is `lower + link.mu(u)`, for a u that is free of limits."""

    name: str
    link: Link = LOG
    lower: float = 0.0
    # The weak prior on u is normal. Without a centre, it is about a crude estimate from the data.
    weak_centre: float | None = None
    weak_sd: float = 2.5
    # Whether the likelihood tends to a simpler family's as u grows, so that it may have no maximum.
    levels_off: bool = False

    def value(self, u: Array) -> Array:
        value = self.link.mu(u)
        return value + self.lower if self.lower else value

    def unconstrained(self, value: Array | float) -> Array:
        return self.link.eta(np.asarray(value, dtype=float) - self.lower)

    @property
    def range(self) -> tuple[float, float]:
        return self.lower + self.link.support.lower, self.link.support.upper

    @property
    def group(self) -> str:
        """The name that users give it: `cutpoints` for `cutpoints[1]`."""
        return self.name.partition("[")[0]


def listed(group: str, index: int) -> str:
    return f"{group}[{index + 1}]"


PHI = Parameter("phi")
OVERDISPERSION = Parameter("phi", levels_off=True)
ZI = Parameter("zi", LOGIT, weak_centre=0.0)
# Nineteen times in twenty between 0.7 and 93, from tails heavier than Cauchy's to normal ones.
NU = Parameter("nu", weak_centre=math.log(8), weak_sd=1.25, levels_off=True)
CUTPOINTS = tuple(Parameter(listed("cutpoints", index), IDENTITY) for index in range(2))
