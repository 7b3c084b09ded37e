"""Data like a user's own: real rows of predictors, with responses drawn from a fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.formula.formula import INTERCEPT, Formula, qualified
from glmsim.formula.frame import Frame
from glmsim.formula.predictors import Levels, Table
from glmsim.generators.base import DrawResponse, Generator, Truth
from glmsim.model.model import scale_of
from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Resampled(Generator):
    """A truth names each coefficient "coefficient TERM".

    Its other values are at the average row.
    """

    formula: Formula
    treatment: str
    rows: dict[str, list[float] | list[str]]  # the study's own copy, by column
    levels: Levels  # for every column of text

    @property
    def response(self) -> str:
        return self.formula.left

    @cached_property
    def own_rows(self) -> Table:
        table = {name: np.array(values) for name, values in self.rows.items()}
        if not self.formula.is_transformed:
            return table
        left = {self.response: Frame(self.formula, table, self.levels).rows.y}
        unused = set(self.formula.outcome_columns) - set(self.formula.predictors)
        return {name: values for name, values in table.items() if name not in unused} | left

    @property
    def own_trials(self) -> Array:
        return self.frame.rows.trials

    @property
    def columns(self) -> list[str]:
        return list(self.own_rows)

    @cached_property
    def frame(self) -> Frame:
        return Frame(self.formula, self.own_rows, self.levels)

    @cached_property
    def keys(self) -> dict[str, dict[str, str]]:
        """By parameter, for each term but the intercept, its name in a truth."""
        effect = self.frame.mu.names[self.frame.mu.effect_index(self.treatment)]
        return {
            parameter: {
                term: "effect" if term == effect else f"coefficient {term}"
                for term in (qualified(parameter, n) for n in own.names if n != INTERCEPT)
            }
            for parameter, own in self.frame.predictors.items()
        }

    @cached_property
    def _centred(self) -> dict[str, Array]:
        columns = {
            parameter: own.x[:, [name != INTERCEPT for name in own.names]]
            for parameter, own in self.frame.predictors.items()
        }
        return {parameter: x - x.mean(axis=0) for parameter, x in columns.items()}

    def treatment_column(self, table: Table) -> Array:
        return self.frame.mu.matrix(table)[:, self.frame.mu.effect_index(self.treatment)]

    def scale(self, link: str) -> str:
        return scale_of(link, self.formula)

    def _coefficients(self, parameter: str, truth: Truth) -> Array:
        return np.array([truth.get(key, 0.0) for key in self.keys[parameter].values()])

    def draw(
        self, rng: np.random.Generator, count: int, truth: Truth, draw_response: DrawResponse
    ) -> Table:
        rows = self.frame.rows
        picked = rng.integers(len(rows), size=count)
        shifts = {p: x[picked] @ self._coefficients(p, truth) for p, x in self._centred.items()}
        for parameter, offset in rows.offsets.items():
            shifts[parameter] += offset[picked] - offset.mean()
        table = {name: values[picked] for name, values in self.own_rows.items()}
        return table | {self.response: draw_response(shifts, rows[picked].trials)}

    def varying(self, truth: Truth) -> list[str]:
        return [p for p in self.keys if p != MU and self._coefficients(p, truth).any()]

    def treatment_shifts(self, truth: Truth) -> dict[str, float]:
        shifts, treated = {MU: truth["effect"]}, self.treatment_column(self.own_rows)
        for parameter in self.varying(truth):
            if self.treatment in self.formula.by_parameter[parameter].own_predictors:
                moved = self._centred[parameter] @ self._coefficients(parameter, truth)
                shifts[parameter] = float(np.polyfit(treated, moved, 1)[0])
        return shifts

    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        main, *parts = self.formula.text.split("; ")
        return formula.text.split("; ") == [main, *(p for p in parts if p.split()[0] in parameters)]

    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        return not set(self.formula.own_predictors) <= set(formula.own_predictors)


def by_code_point(rows: dict[str, list[float] | list[str]]) -> Levels:
    """The order that a study implies where it states none."""
    texts = {name: values for name, values in rows.items() if isinstance(values[0], str)}
    return {name: sorted(map(str, set(values))) for name, values in texts.items()}
