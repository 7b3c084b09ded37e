"""One dataset: a function of its condition and replicate alone."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from glmsim.errors import FitError
from glmsim.fitting.estimands import COEFFICIENT, RATIO, contrast
from glmsim.formula.predictors import Table, row_count
from glmsim.generators.base import Branch, Generator
from glmsim.generators.condition import Condition
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

if TYPE_CHECKING:
    import polars as pl

# `plan` refuses a condition that keeps a smaller share of its rows.
MIN_KEPT_SHARE = 0.01


class Dataset:
    def __init__(self, generator: Generator, condition: Condition, replicate: int) -> None:
        self.generator, self.condition, self.replicate = generator, condition, replicate
        self.id = f"{condition.id}-{replicate}"
        self.truth = condition.truth(replicate)

    @cached_property
    def _training(self) -> tuple[Table, int]:
        return self._fill(stream(self.id, "rows"))

    @property
    def table(self) -> Table:
        return self._training[0]

    @property
    def redrawn_rows(self) -> int:
        return self._training[1]

    @cached_property
    @quiet
    def fingerprint(self) -> float:
        """Moves by about 1 / n if any value does by its column's size, and hardly with rounding.

        Shards store it, so its definition is fixed.
        """
        total, count = 0.0, row_count(self.table)
        for position, (_, values) in enumerate(sorted(self.table.items()), 1):
            if values.dtype.kind not in "fiu":
                values = np.unique(values, return_inverse=True)[1]
            if size := float(np.abs(values).max()):
                weights = np.cos(np.arange(count) * position**0.5 + 1) + 1.5
                total += weights @ (values / size) / count + math.log(size) / position
        return float(total)

    @cached_property
    def held_out(self) -> Table:
        return self._fill(stream(self.id, "held out"))[0]

    @property
    def frame(self) -> "pl.DataFrame":
        return self._frame.clone()  # so that no estimator can alter the next one's

    @cached_property
    def _frame(self) -> "pl.DataFrame":
        import polars as pl  # slow to import, and most workers never need it

        texts = {
            name: values.tolist() for name, values in self.table.items() if values.dtype.kind != "f"
        }
        return pl.DataFrame(self.table | texts)

    @cached_property
    def arms(self) -> list[Array]:
        return self.generator.arms(self.table)

    @cached_property
    @quiet
    def _mean_responses(self) -> Array:
        """E[y] in each arm, averaged over the rows."""

        def mean(branch: Branch) -> float:
            own = {} if branch.trials is None else {"trials": branch.trials}
            member = self.condition.member(self.truth | own, branch.shifts)
            return float(np.mean(branch.chance * member.mean()))

        ways = (self.generator.branches(self.table, self.truth, arm) for arm in self.arms)
        return np.array([sum(map(mean, branches)) for branches in ways])

    def true_values(self, estimand: str) -> list[float]:
        """For each contrast."""
        if estimand == COEFFICIENT or self.generator.own_code:
            # The user's own effect is on the link that this estimand needs; `plan` has seen to
            # that.
            coefficients = self.generator.true_coefficients(self.truth)
            return [math.exp(value) if estimand == RATIO else value for value in coefficients]
        return contrast(estimand, self._mean_responses[0], self._mean_responses[1:]).tolist()

    @quiet
    def candidates(
        self, rng: np.random.Generator, count: int, kept: Table | None = None
    ) -> tuple[Table, Array]:
        """Rows as drawn, and which of them have a response clear of the boundary."""
        condition = self.condition

        def draw_response(shifts: dict[str, Array], trials: Array | None) -> Array:
            own: dict[str, Any] = {} if trials is None else {"trials": trials}
            return condition.member(self.truth | own, shifts).sample(rng)

        table = self.generator.draw(rng, count, self.truth, draw_response, kept or {})
        return table, condition.support.contains(table[self.generator.response], condition.boundary)

    def _fill(self, rng: np.random.Generator) -> tuple[Table, int]:
        wanted = self.condition.n
        if self.generator.arranged or self.generator.own_code:
            return self._mend(rng, *self.candidates(rng, wanted))
        parts: list[Table] = []
        kept = drawn = 0
        while kept < wanted:
            if drawn > 10 * max(wanted, 100) / MIN_KEPT_SHARE:
                raise FitError("no data", f"only {kept} of {drawn} rows were inside the boundary")
            table, inside = self.candidates(rng, max(wanted, 100) if parts else wanted)
            rows = np.flatnonzero(inside)[: wanted - kept]
            parts.append({name: values[rows] for name, values in table.items()})
            kept += len(rows)
            drawn += int(rows[-1]) + 1 if kept == wanted else len(inside)
        return {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}, drawn - wanted

    def _mend(self, rng: np.random.Generator, table: Table, inside: Array) -> tuple[Table, int]:
        """Redraw rows in their places, so that an allocation stays exact."""
        kept, redrawn = {name: table[name] for name in self.generator.arranged}, 0
        while not inside.all():
            if (redrawn := redrawn + int(np.sum(~inside))) > 10 * len(inside) / MIN_KEPT_SHARE:
                raise FitError("no data", "some rows were never inside the boundary")
            again, is_good = self.candidates(rng, self.condition.n, kept)
            table = {name: np.where(inside, values, again[name]) for name, values in table.items()}
            inside = inside | is_good
        return table, redrawn
