"""How a graph's rows fall into groups."""

import math
from dataclasses import dataclass

import numpy as np

from glmsim.distributions.priors import Distribution
from glmsim.formula.predictors import Table
from glmsim.generators.base import Truth
from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Group:
    """Its size or its count is a true value, NAME_size or NAME_count, unless `sizes` draws them."""

    name: str
    within: str = ""  # the group that each of these lies in
    sizes: Distribution | None = None

    def draw(self, rng: np.random.Generator, count: int, truth: Truth, table: Table) -> Array:
        """Each row's group, from 1. The rows of a group follow each other."""
        outer = starts_of(table[self.within]) if self.within else np.zeros(1, int)
        is_first = np.zeros(count, bool)
        for first, rows in zip(outer, np.diff(outer, append=count), strict=True):
            is_first[first + self._starts(rng, rows, truth)] = True
        return is_first.cumsum(dtype=float)

    def _starts(self, rng: np.random.Generator, rows: int, truth: Truth) -> Array:
        if self.sizes:
            starts = [0]
            while (end := starts[-1] + max(round(min(self.sizes.draw(rng), rows)), 1)) < rows:
                starts.append(end)
            return np.array(starts)
        if size := truth.get(f"{self.name}_size"):
            return np.arange(0, rows, int(size))
        groups = math.floor(truth[f"{self.name}_count"])
        return np.arange(groups) * rows // groups


def starts_of(labels: Array) -> Array:
    return np.flatnonzero(np.diff(labels, prepend=0))
