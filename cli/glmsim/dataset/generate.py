"""One dataset: a function of its condition and replicate alone."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.dataset.graph import Graph
from glmsim.dataset.resample import Resampled
from glmsim.dataset.values import Value, realise
from glmsim.errors import FitError
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.model.numerics import Array, quiet
from glmsim.model.predictors import Table

Process = Graph | Resampled

# `plan` refuses a condition that keeps a smaller share of its rows.
MIN_KEPT_SHARE = 0.01


@dataclass(frozen=True)
class Condition:
    id: str  # a hash of the seed, the process and all the rest
    family: str
    link: str
    shape: str
    effect_label: str
    n: int
    values: dict[str, Value]  # effect, location, phi and the coefficients


def stream(*names: object) -> np.random.Generator:
    """The random numbers that belong to these names, whatever was drawn before."""
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest[:16])))


class Dataset:
    def __init__(self, process: Process, condition: Condition, replicate: int) -> None:
        self.process, self.condition, self.replicate = process, condition, replicate
        self.id = f"{condition.id}-{replicate}"
        self.truth = realise(condition.values, stream(self.id, "truth"))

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
        family, link = FAMILIES[self.condition.family], LINKS[self.condition.link]
        intercept = link.eta(np.float64(self.truth["location"]))  # type: ignore[arg-type]

        def draw_response(shift: Array) -> Array:
            return family(link, intercept + shift, self.truth["phi"]).sample(rng)

        table = self.process.draw(rng, count, self.truth, draw_response)
        inside = family.support(link).contains(table[self.process.response], self.process.margin)
        return table, inside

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
