"""Data like a user's own: real rows of predictors, with responses drawn from a fitted model."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from glmsim.distributions.parameters import MU
from glmsim.distributions.priors import label
from glmsim.errors import InputError
from glmsim.formula.formula import INTERCEPT, Formula, qualified
from glmsim.formula.frame import Frame, Rows
from glmsim.formula.groups import numbered
from glmsim.formula.predictors import Levels, Table
from glmsim.generators.base import Branch, DrawResponse, Generator, Truth, over_new_groups
from glmsim.model.covariance import row_sds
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
    def changes(self) -> Array:
        """For each contrast, what it does to mu's design matrix."""
        first, *others = (
            self.frame.mu.matrix(self.own_rows | {self.treatment: x})
            for x in self.arms(self.own_rows)
        )
        return np.array(others) - first

    @cached_property
    def _treated(self) -> list[str]:
        return [self.frame.mu.names[at] for at in np.flatnonzero(self.changes.any(axis=(0, 1)))]

    @cached_property
    def has_main_effects_only(self) -> bool:
        """Whether the treatment has a plain coefficient for each contrast, and no other."""
        try:
            return len(self.frame.mu.effect_indices(self.treatment, len(self.changes))) == len(
                self._treated
            )
        except InputError:
            return False

    @property
    def has_one_coefficient(self) -> bool:
        """Whether `effect` is the treatment's coefficient. Otherwise it multiplies all of them."""
        return self.has_main_effects_only and len(self._treated) == 1

    @cached_property
    def keys(self) -> dict[str, dict[str, str]]:
        """By parameter, for each term but the intercept, its name in a truth."""
        effect = self._treated[0] if self.has_one_coefficient else None
        return {
            parameter: {
                term: "effect" if term == effect else f"coefficient {term}"
                for term in (qualified(parameter, n) for n in own.names if n != INTERCEPT)
            }
            for parameter, own in self.frame.predictors.items()
        }

    def _centred(self, rows: Rows) -> dict[str, Array]:
        return {
            parameter: (rows.x[parameter] - own.x.mean(axis=0))[
                :, [n != INTERCEPT for n in own.names]
            ]
            for parameter, own in self.frame.predictors.items()
        }

    @cached_property
    def _own_centred(self) -> dict[str, Array]:
        return self._centred(self.frame.rows)

    def arms(self, table: Table) -> list[Array]:
        x = table[self.treatment]
        if x.dtype.kind != "f" or np.isin(self.own_rows[self.treatment], (0, 1)).all():
            return super().arms(table)
        if self.treatment in self.formula.categorical:
            return [np.full(len(x), level) for level in np.unique(self.own_rows[self.treatment])]
        return [x, x + 1]

    @cached_property
    def contrasts(self) -> list[str]:
        arms = [
            label(values[0])
            for values in self.arms({self.treatment: self.own_rows[self.treatment][:1]})
        ]
        return arms[1:] if len(arms) > 2 else [""]

    def true_coefficients(self, truth: Truth) -> list[float]:
        if self.has_one_coefficient:
            return [truth["effect"]]
        columns = self.frame.mu.effect_indices(self.treatment, len(self.contrasts))
        return [truth["effect"] * truth[self.keys[MU][self.frame.mu.names[c]]] for c in columns]

    def scale(self, link: str) -> str:
        return scale_of(link, self.formula)

    def _coefficients(self, parameter: str, truth: Truth) -> Array:
        values = np.array([truth.get(key, 0.0) for key in self.keys[parameter].values()])
        if parameter == MU and not self.has_one_coefficient:
            values[np.isin(list(self.keys[MU]), self._treated)] *= truth["effect"]
        return values

    def _shifts(self, centred: dict[str, Array], rows: Rows, truth: Truth) -> dict[str, Array]:
        shifts = {name: x @ self._coefficients(name, truth) for name, x in centred.items()}
        for name, offset in rows.offsets.items():
            shifts[name] += offset - self.frame.rows.offsets[name].mean()
        return shifts

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: Truth,
        draw_response: DrawResponse,
        kept: Table,
    ) -> Table:
        if self.formula.groups:
            return self._draw_groups(rng, count, truth, draw_response)
        picked = rng.integers(len(self.frame.rows), size=count)
        rows, centred = (
            self.frame.rows[picked],
            {p: x[picked] for p, x in self._own_centred.items()},
        )
        table = {name: values[picked] for name, values in self.own_rows.items()}
        return table | {
            self.response: draw_response(self._shifts(centred, rows, truth), rows.trials)
        }

    @property
    def clusters(self) -> list[str]:
        return self.formula.grouping

    @cached_property
    def _members(self) -> list[Array]:
        """The rows of each group of the coarsest factor, which are drawn together."""
        index = min(self.frame.rows.groups, key=lambda group: group.count).index
        return np.split(index.argsort(kind="stable"), np.bincount(index).cumsum()[:-1])

    @cached_property
    def _nested(self) -> list[str]:
        """The columns whose every label lies in one of those groups. Any other is crossed."""
        return [
            name
            for name in self.clusters
            if sum(len(set(self.own_rows[name][rows])) for rows in self._members)
            == len(set(self.own_rows[name]))
        ]

    def _root(self, truth: Truth) -> Array:
        blocks = []
        for group in self.frame.rows.groups:
            correlations = np.eye(len(group.terms))
            for first, second in itertools.combinations(range(len(group.terms)), 2):
                value = truth[f"coefficient {group.correlation_name(first, second)}"]
                correlations[first, second] = correlations[second, first] = value
            sds = [[truth[f"coefficient {group.sd_name(at)}"]] for at in range(len(group.terms))]
            blocks.append(sds * np.linalg.cholesky(correlations))
        return linalg.block_diag(*blocks)

    def _draw_groups(
        self, rng: np.random.Generator, count: int, truth: Truth, draw_response: DrawResponse
    ) -> Table:
        parts: list[Array] = []
        while (short := count - sum(map(len, parts))) > 0:
            more = -(-short * len(self._members) // len(self.frame.rows))
            parts += [self._members[at] for at in rng.integers(len(self._members), size=more)]
        picked = np.concatenate(parts)[:count]
        # Rows that are drawn in place of truncated ones must not join an earlier group.
        copies = np.repeat(rng.choice(10**9, len(parts), replace=False), list(map(len, parts)))[
            :count
        ]
        table = {name: values[picked] for name, values in self.own_rows.items()}
        for name in self._nested:
            table[name] = np.array(
                [f"{label(v)}#{c}" for v, c in zip(table[name], copies, strict=True)], object
            )
        rows = self.frame.rows[picked]
        shifts = self._shifts({p: x[picked] for p, x in self._own_centred.items()}, rows, truth)
        standard = []
        for term, group in zip(self.formula.groups, rows.groups, strict=True):
            index = numbered(table, term.columns)
            standard.append(rng.standard_normal((index.max() + 1, len(group.terms)))[index])
        z = np.hstack([group.z for group in rows.groups])
        shifts[MU] += np.sum(z @ self._root(truth) * np.hstack(standard), axis=1)
        return table | {self.response: draw_response(shifts, rows.trials)}

    def branches(self, table: Table, truth: Truth, treatment: Array) -> Iterator[Branch]:
        rows = self.frame.rows_of(table | {self.treatment: treatment})
        shifts = self._shifts(self._centred(rows), rows, truth)
        if rows.groups:
            return over_new_groups(shifts, row_sds(rows.groups, self._root(truth)), rows.trials)
        return iter([Branch(1.0, shifts, rows.trials)])

    def varying(self, truth: Truth) -> list[str]:
        return [p for p in self.keys if p != MU and self._coefficients(p, truth).any()]

    def treatment_shifts(self, truth: Truth, contrast: int) -> dict[str, float]:
        shifts = super().treatment_shifts(truth, contrast)
        if varying := self.varying(truth):
            arms = self.arms(self.own_rows)
            before, after = (
                next(self.branches(self.own_rows, truth, arms[at])) for at in (0, contrast + 1)
            )
            shifts |= {
                name: float(np.mean(after.shifts[name] - before.shifts[name])) for name in varying
            }
        return shifts

    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        main, *parts = self.formula.text.split("; ")
        return formula.text.split("; ") == [main, *(p for p in parts if p.split()[0] in parameters)]

    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        wanted, held = ({*f.own_predictors, *f.grouping} for f in (self.formula, formula))
        return not wanted <= held


def by_code_point(rows: dict[str, list[float] | list[str]]) -> Levels:
    """The order that a study implies where it states none."""
    texts = {name: values for name, values in rows.items() if isinstance(values[0], str)}
    return {name: sorted(map(str, set(values))) for name, values in texts.items()}
