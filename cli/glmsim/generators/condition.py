"""One cell of a design's data: the true model and its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.links import LINKS
from glmsim.distributions.priors import Distribution
from glmsim.distributions.support import POSITIVE, UNIT, Support
from glmsim.numerics.elementary import Array
from glmsim.numerics.streams import stream

# A distribution is drawn from afresh for each dataset.
Value = float | Distribution
RANGES = {"positive": POSITIVE, "unit": UNIT}


@dataclass(frozen=True)
class Condition:
    id: str  # a hash of the seed, the generator and all the rest
    family: str
    link: str
    shape: str
    effect_label: str
    n: int
    values: dict[str, Value]  # the effect, the family's true values, and the coefficients
    # A row is redrawn if its response is this near an end of its range, or outside `within`.
    boundary: float = 0.0
    within: str = ""

    @property
    def is_drawn(self) -> bool:
        return any(isinstance(value, Distribution) for value in self.values.values())

    def truth(self, replicate: int) -> dict[str, float]:
        rng = stream(f"{self.id}-{replicate}", "truth")
        return {
            name: value.draw(rng) if isinstance(value, Distribution) else value
            for name, value in sorted(self.values.items())
        }

    def member(self, truth: dict[str, float], shifts: dict[str, Array] | None = None) -> Family:
        return FAMILIES[self.family].from_truth(LINKS[self.link], truth, shifts)

    @cached_property
    def support(self) -> Support:
        if self.within:
            return RANGES[self.within]
        if isinstance(trials := self.values.get("trials"), float):
            return Support(0, trials, is_discrete=True)
        family, link = FAMILIES[self.family], LINKS[self.link]
        is_ordinal = "thresholds" in family.true_values()
        return (type(self.member(self.truth(1))) if is_ordinal else family).support(link)

    @property
    def possible(self) -> Array | None:
        """Every value of the response, if they are few."""
        support = self.support
        is_few = support.is_discrete and support.upper - support.lower < 30
        return np.arange(support.lower, support.upper + 1) if is_few else None
