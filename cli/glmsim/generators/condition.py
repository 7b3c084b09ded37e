"""One cell of a design's data: the true model and its values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.links import LINKS
from glmsim.distributions.priors import Distribution
from glmsim.distributions.support import POSITIVE, REAL, UNIT, Support
from glmsim.generators.base import Truth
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
    values: dict[str, Value | str]  # the effect, the family's true values, and the generator's
    # A row is redrawn if its response is this near an end of its range, or outside `within`.
    boundary: float = 0.0
    within: str = ""
    # The prior that the values are drawn from. Then "intercept" stands for the location, and
    # "gaps" for the thresholds.
    from_prior: str = ""

    @property
    def is_drawn(self) -> bool:
        return any(isinstance(value, Distribution) for value in self.values.values())

    def truth(self, replicate: int) -> Truth:
        rng = stream(f"{self.id}-{replicate}", "truth")
        truth = {
            name: value.draw(rng) if isinstance(value, Distribution) else value
            for name, value in sorted(self.values.items())
        }
        return self._as_stated(truth, rng) if self.from_prior else truth

    def _as_stated(self, truth: Truth, rng: np.random.Generator) -> Truth:
        """From a prior's draws to true values."""
        family, link = FAMILIES[self.family], LINKS[self.link]
        gaps = sorted(
            (name for name in truth if name.startswith("gaps[")), key=lambda n: (len(n), n)
        )
        if "thresholds" in family.true_values():
            family = family.over(np.arange(len(gaps) + 2.0))
        for parameter in family.parameters:
            prior, support = self.values[parameter.name], parameter.link.support
            while isinstance(prior, Distribution) and not support.contains(truth[parameter.name]):
                truth[parameter.name] = prior.draw(rng)  # a prior is cut off at the limits
            truth[parameter.name] += parameter.lower
        cutpoints = [name for name in truth if name.startswith("cutpoints[")]
        truth |= zip(cutpoints, sorted(truth[name] for name in cutpoints), strict=True)
        if "location" in family.true_values():
            return truth | {"location": float(link.mu(np.array(truth["intercept"])))}
        named = {"Intercept": truth.pop("intercept")} | {name: truth.pop(name) for name in gaps}
        return truth | {name: float(value) for name, value in family.reported(named).items()}

    def member(self, truth: Truth, shifts: dict[str, Array] | None = None) -> Family:
        return FAMILIES[self.family].from_truth(LINKS[self.link], truth, shifts)

    @cached_property
    def support(self) -> Support:
        if self.family not in FAMILIES:
            return REAL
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
