"""Data from a causal graph. The coefficient of parent p in variable v is named p_v."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from glmsim.model.numerics import Array
from glmsim.model.predictors import Levels, Table

RESPONSE = "y"


@dataclass(frozen=True)
class Variable:
    name: str
    distribution: str  # normal, bernoulli, uniform, or "response" for y
    # Mean and sd; the probability when all parents are 0; lower and upper limit.
    parameters: tuple[float, ...]
    parents: tuple[str, ...]


@dataclass(frozen=True)
class Graph:
    variables: tuple[Variable, ...]  # parents before their children
    treatment: str

    levels: ClassVar[Levels] = {}  # no variable is text
    response: ClassVar[str] = RESPONSE
    # A row whose response is this close to the boundary is dropped, as in the paper.
    margin: ClassVar[float] = 1e-6

    @property
    def coefficients(self) -> list[str]:
        return sorted(
            f"{parent}_{child.name}" for child in self.variables for parent in child.parents
        )

    def treatment_column(self, table: Table) -> Array:
        """What the effect multiplies."""
        return table[self.treatment]

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: dict[str, float],
        draw_response: Callable[[Array], Array],
    ) -> Table:
        table: Table = {}
        for variable in self.variables:
            shift = np.zeros(count)
            for parent in variable.parents:
                shift += truth[f"{parent}_{variable.name}"] * table[parent]
            if variable.distribution == "response":
                values = draw_response(shift + truth["effect"] * table[self.treatment])
            elif variable.distribution == "bernoulli":
                chance = special.expit(special.logit(variable.parameters[0]) + shift)
                values = (rng.random(count) < chance).astype(float)
            else:
                values = shift + getattr(rng, variable.distribution)(*variable.parameters, count)
            table[variable.name] = values
        return table
