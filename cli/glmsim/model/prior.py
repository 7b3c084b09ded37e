"""A prior on the coefficients and constants of a layout, as numbers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glmsim.distributions.links import Link
from glmsim.distributions.priors import Distribution
from glmsim.numerics.elementary import Array


class Term(NamedTuple):
    """`link.mu` of one entry has this distribution, or without one is flat."""

    entry: int
    link: Link
    distribution: Distribution | None

    def log_density(self, u: Array) -> Array:
        value = self.link.mu(u)
        own = self.distribution.log_density(value) if self.distribution else 0.0
        return own - self.link.log_slope(value)

    def slopes(self, u: float) -> tuple[float, float, float]:
        """The log density and its first two derivatives."""
        step = 1e-3
        if self.link.has_units and self.distribution:
            name, arguments = self.distribution.kernel
            step *= (
                abs(u) if self.distribution.bounds[0] == 0 and name != "normal" else arguments[-1]
            )
        before, at, after = self.log_density(u + np.array([-step, 0, step])).tolist()
        return at, (after - before) / (2 * step), (after - 2 * at + before) / step**2


@dataclass(frozen=True)
class Prior:
    """For entries c, `rows @ c - means` is standard normal. `tilt @ c` and the terms are added."""

    rows: Array
    means: Array
    tilt: Array
    is_flat: Array  # the entries whose prior is improper
    terms: tuple[Term, ...] = ()

    @classmethod
    def none(cls, dimension: int) -> "Prior":
        """Under which the posterior's mode is the maximum of the likelihood."""
        return cls(
            np.zeros((0, dimension)), np.zeros(0), np.zeros(dimension), np.ones(dimension, bool)
        )

    def with_penalty(self, rows: Array) -> "Prior":
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            means=np.append(self.means, np.zeros(len(rows))),
            is_flat=self.is_flat & ~rows.any(axis=0),
        )

    @property
    def positive(self) -> list[int]:
        """The coefficients that it keeps above 0."""
        bounded = (t for t in self.terms if t.distribution and t.distribution.bounds[0] == 0)
        return [term.entry for term in bounded if term.link.has_units]
