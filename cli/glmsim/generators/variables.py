"""The variables of a graph, and the terms that make up their predictors."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from glmsim.formula.predictors import Table
from glmsim.generators.base import Truth
from glmsim.generators.groups import starts_of
from glmsim.numerics.elementary import Array

# Each distribution's settings, with their defaults.
SETTINGS = {
    "normal": {"mean": 0.0, "sd": 1.0},
    "lognormal": {"mean": 0.0, "sd": 1.0},
    "uniform": {"lower": 0.0, "upper": 1.0},
    "bernoulli": {"p": 0.5},
    "allocation": {"p": 0.5},
    "position": {},
}
_FACTOR = re.compile(r"([^\W\d]\w*)(?:\^([1-9])|\[([^\[\]]+)\])?")


class Factor(NamedTuple):
    name: str
    power: int
    level: str | None  # of a variable with levels, the one that counts as 1


@cache
def factors(term: str) -> list[Factor]:
    """Of a term such as z, z^2, arm[high] or x:z. Raises ValueError for anything else."""
    found = [_FACTOR.fullmatch(piece) for piece in term.split(":")]
    if not all(found):
        raise ValueError(term)
    return [Factor(f[1], int(f[2] or 1), f[3]) for f in found if f]


def as_fitted(term: str) -> str:
    """Its coefficient's name in a formula that has it."""

    def spelled(f: Factor) -> str:
        return (
            f"{f.name}[T.{f.level}]"
            if f.level
            else f"I({f.name} ** {f.power})"
            if f.power > 1
            else f.name
        )

    return ":".join(sorted(map(spelled, factors(term))))


def term_values(term: str, table: Table) -> Array:
    columns = (
        table[f.name] == f.level
        if f.level
        else table[f.name] ** f.power
        if f.power > 1
        else table[f.name]
        for f in factors(term)
    )
    return np.asarray(math.prod(columns))


@dataclass(frozen=True)
class Variable:
    name: str
    # One of SETTINGS; "response" for y; "parameter" for one such as phi.
    distribution: str
    # Its settings in order; for an allocation with levels, their weights.
    parameters: tuple[float, ...]
    parents: tuple[str, ...]  # terms
    levels: tuple[str, ...] = ()
    per: str = ""  # the group that has one value of it
    within: str = ""  # the group that an allocation or position is laid out in
    is_effect: bool = False  # a group effect: nobody sees it, and an estimand averages over it

    @property
    def is_parameter(self) -> bool:
        return self.distribution == "parameter"

    @property
    def settings(self) -> dict[str, float]:
        """By the name that each has as a true value."""
        keys = {} if self.levels else SETTINGS.get(self.distribution, {})
        return {
            f"{self.name}_{key}": value for key, value in zip(keys, self.parameters, strict=False)
        }

    def shift(self, table: Table, truth: Truth, count: int) -> Array:
        shift = np.zeros(count)
        for parent in self.parents:
            shift += truth[f"{parent}_{self.name}"] * term_values(parent, table)
        return shift

    def chance(self, truth: Truth, shift: Array) -> Array:
        return special.expit(special.logit(self._values(truth)[0]) + shift)

    def draw(self, rng: np.random.Generator, truth: Truth, shift: Array) -> Array:
        count, values = len(shift), self._values(truth)
        if self.distribution == "position":
            return np.arange(float(count))
        if self.distribution == "bernoulli":
            return (rng.random(count) < self.chance(truth, shift)).astype(float)
        if self.distribution == "allocation":
            weights = np.array(self.parameters if self.levels else (1 - values[0], values[0]))
            arms = np.array(self.levels, dtype=object) if self.levels else np.array([0.0, 1.0])
            ends = np.floor(np.append(0, weights.cumsum()) / weights.sum() * count + 0.5)
            return rng.permutation(arms.repeat(np.diff(ends).astype(int)))
        if self.distribution == "lognormal":
            return np.exp(shift + rng.normal(values[0], values[1], count))
        return shift + getattr(rng, self.distribution)(*values, count)

    def draw_rows(self, rng: np.random.Generator, truth: Truth, table: Table, count: int) -> Array:
        shift = self.shift(table, truth, count)
        if not (self.per or self.within):
            return self.draw(rng, truth, shift)
        units = starts_of(table[self.per]) if self.per else np.arange(count)
        cuts = starts_of(table[self.within][units])[1:] if self.within else units[:0]
        values = np.concatenate(
            [self.draw(rng, truth, part) for part in np.split(shift[units], cuts)]
        )
        return values.repeat(np.diff(units, append=count))

    def moved(self, values: Array, change: Array) -> Array:
        """The same rows, with this change in their shift."""
        return values * np.exp(change) if self.distribution == "lognormal" else values + change

    def _values(self, truth: Truth) -> list[float]:
        return [truth.get(name, value) for name, value in self.settings.items()]
