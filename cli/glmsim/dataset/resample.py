"""Data like a user's own: real rows of predictors, with responses drawn from a fitted model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from glmsim.model.formula import Formula
from glmsim.model.numerics import Array
from glmsim.model.predictors import Levels, Predictors, Table
from glmsim.model.priors import INTERCEPT


@dataclass(frozen=True)
class Resampled:
    """A truth names each coefficient "coefficient TERM". `location` is mu at the average row."""

    formula: Formula
    treatment: str
    rows: dict[str, list[float] | list[str]]  # the study's own copy, by column
    levels: Levels  # for every column of text

    margin: ClassVar[float] = 0.0
    coefficients: ClassVar[tuple[str, ...]] = ()  # none of them is a result column

    @property
    def response(self) -> str:
        return self.formula.response

    @cached_property
    def table(self) -> Table:
        return {name: np.array(values) for name, values in self.rows.items()}

    @cached_property
    def predictors(self) -> Predictors:
        return Predictors(self.formula, self.table, self.levels)

    @cached_property
    def keys(self) -> dict[str, str]:
        """For each term but the intercept, its name in a truth."""
        names = self.predictors.names
        effect = names[self.predictors.effect_index(self.treatment)]
        return {n: "effect" if n == effect else f"coefficient {n}" for n in names if n != INTERCEPT}

    @cached_property
    def _centred(self) -> Array:
        x = self.predictors.x[:, [self.predictors.names.index(name) for name in self.keys]]
        return x - x.mean(axis=0)

    def treatment_column(self, table: Table) -> Array:
        """What the effect multiplies."""
        return self.predictors.matrix(table)[:, self.predictors.effect_index(self.treatment)]

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: dict[str, float],
        draw_response: Callable[[Array], Array],
    ) -> Table:
        picked = rng.integers(len(self._centred), size=count)
        shift = self._centred[picked] @ np.array([truth[key] for key in self.keys.values()])
        table = {name: values[picked] for name, values in self.table.items()}
        return table | {self.response: draw_response(shift)}


def by_code_point(rows: dict[str, list[float] | list[str]]) -> Levels:
    """The order that a study implies where it states none."""
    texts = {name: values for name, values in rows.items() if isinstance(values[0], str)}
    return {name: sorted(map(str, set(values))) for name, values in texts.items()}
