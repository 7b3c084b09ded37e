"""Data from a causal graph. The coefficient of parent p in variable v is named p_v."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from glmsim.distributions.parameters import MU
from glmsim.formula.formula import Formula
from glmsim.formula.frame import TRIALS
from glmsim.formula.predictors import Levels, Table
from glmsim.generators.base import DrawResponse, Generator, Truth
from glmsim.numerics.elementary import Array

RESPONSE = "y"


@dataclass(frozen=True)
class Variable:
    name: str
    # normal, bernoulli or uniform; "response" for y; "parameter" for one such as phi.
    distribution: str
    # Mean and sd; the probability when all parents are 0; lower and upper limit.
    parameters: tuple[float, ...]
    parents: tuple[str, ...]

    @property
    def is_parameter(self) -> bool:
        return self.distribution == "parameter"


@dataclass(frozen=True)
class Graph(Generator):
    variables: tuple[Variable, ...]  # parents before their children
    treatment: str
    levels: Levels = field(default_factory=dict)

    @property
    def response(self) -> str:
        return RESPONSE

    @property
    def coefficients(self) -> list[str]:
        return sorted(
            f"{parent}_{child.name}" for child in self.variables for parent in child.parents
        )

    @property
    def columns(self) -> list[str]:
        return [variable.name for variable in self.variables if not variable.is_parameter]

    @cached_property
    def _by_name(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.variables}

    def treatment_column(self, table: Table) -> Array:
        return table[self.treatment]

    def draw(
        self, rng: np.random.Generator, count: int, truth: Truth, draw_response: DrawResponse
    ) -> Table:
        table: Table = {TRIALS: np.full(count, truth[TRIALS])} if TRIALS in truth else {}
        shifts = {}
        for variable in self.variables:
            if variable.is_parameter and variable.name not in truth:
                continue
            shift = np.zeros(count)
            for parent in variable.parents:
                shift += truth[f"{parent}_{variable.name}"] * table[parent]
            if variable.is_parameter:
                shifts[variable.name] = shift
            elif variable.distribution == "response":
                shifts[MU] = shift + truth["effect"] * table[self.treatment]
                table[RESPONSE] = draw_response(shifts, None)
            else:
                table[variable.name] = _values(variable, rng, shift)
        return table

    def _causes(self, name: str, truth: Truth) -> list[str]:
        """Its parents with a coefficient that is not 0, the response's direct effect aside."""
        return [p for p in self._by_name[name].parents if truth.get(f"{p}_{name}")]

    def varying(self, truth: Truth) -> list[str]:
        return [v.name for v in self.variables if v.is_parameter and self._causes(v.name, truth)]

    def treatment_shifts(self, truth: Truth) -> dict[str, float]:
        own = {name: truth.get(f"{self.treatment}_{name}", 0.0) for name in self.varying(truth)}
        return {MU: truth["effect"]} | own

    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        wanted = {MU: {self.treatment, *self._by_name[RESPONSE].parents}}
        wanted |= {name: set(self._by_name[name].parents) for name in parameters}
        parts = formula.by_parameter
        return (
            not formula.is_transformed
            and wanted.keys() == parts.keys()
            and all(
                part.intercept
                and not part.smooths
                and {part.readable(":".join(term)) for term in (*part.terms, *zip(part.offsets))}
                == wanted[name]
                for name, part in parts.items()
            )
        )

    def _upstream(self, names: Collection[str], truth: Truth, held: Collection[str]) -> set[str]:
        """These and their ancestors, by paths that pass through nothing that is held."""
        found = set(names) - set(held)
        for variable in reversed(self.variables):
            if variable.name in found:
                found |= set(self._causes(variable.name, truth)) - set(held)
        return found

    def has_open_mediator(self, truth: Truth, formula: Formula) -> bool:
        causes = {c for name in (RESPONSE, *self.varying(truth)) for c in self._causes(name, truth)}
        loose = self._upstream(causes, truth, formula.predictors)
        return any(self.treatment in self._causes(name, truth) for name in loose)

    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        held = formula.own_predictors
        loose = self._upstream(self._causes(RESPONSE, truth), truth, held)
        behind = self._upstream(self._causes(self.treatment, truth), truth, held)
        return bool(loose) and not loose & behind


def _values(variable: Variable, rng: np.random.Generator, shift: Array) -> Array:
    if variable.distribution == "bernoulli":
        chance = special.expit(special.logit(variable.parameters[0]) + shift)
        return (rng.random(len(shift)) < chance).astype(float)
    return shift + getattr(rng, variable.distribution)(*variable.parameters, len(shift))
