"""One dataset: a function of its condition and replicate alone."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from glmsim.errors import FitError
from glmsim.formula.predictors import Table
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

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
        total, count = 0.0, self.condition.n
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

    @quiet
    def candidates(self, rng: np.random.Generator, count: int) -> tuple[Table, Array]:
        """Rows as drawn, and which of them have a response clear of the boundary."""
        condition = self.condition

        def draw_response(shifts: dict[str, Array], trials: Array | None) -> Array:
            own: dict[str, Any] = {} if trials is None else {"trials": trials}
            return condition.member(self.truth | own, shifts).sample(rng)

        table = self.generator.draw(rng, count, self.truth, draw_response)
        return table, condition.support.contains(table[self.generator.response], condition.boundary)

    def _fill(self, rng: np.random.Generator) -> tuple[Table, int]:
        wanted = self.condition.n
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
