"""A number for each planned fit, so that a set of fits is a compressed bitmap and not a table.

Fits are numbered by replicate, then condition, then model. So a dataset is a run of numbers, and
more replicates change no number. The limit on a study's size keeps them under 2³².
"""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyroaring import BitMap

from glmsim.numerics.elementary import Array

_CHUNK = 200_000


class Places(NamedTuple):
    """Positions in the design, each from 0."""

    condition: Array
    replicate: Array
    model: Array


class Slots:
    def __init__(
        self, left_out: dict[str, tuple[str, ...]], models: list[str], replicates: int
    ) -> None:
        """`left_out` has every condition's id, in order."""
        self._conditions, self._models = pa.array(list(left_out)), pa.array(models)
        self.replicates = replicates
        # Most conditions leave out the same models, so each such pattern is tabulated once.
        patterns = {ids: index for index, ids in enumerate(dict.fromkeys(left_out.values()))}
        self.pattern_of = np.array([patterns[ids] for ids in left_out.values()])
        self.patterns = np.array([~np.isin(models, list(ids)) for ids in patterns])
        self._rank = np.where(self.patterns, self.patterns.cumsum(axis=1) - 1, -1)
        self._by_rank = np.argsort(~self.patterns, axis=1, kind="stable")
        self.starts = np.append(0, self.patterns.sum(axis=1)[self.pattern_of].cumsum())
        self.cells = int(self.starts[-1])  # the fits of one replicate
        self.count = self.cells * replicates

    @property
    def wanted(self) -> Array:
        """Conditions × models: whether that model is fitted under that condition."""
        return self.patterns[self.pattern_of]

    def everything(self) -> BitMap:
        return BitMap(range(self.count))

    def number(self, at: Places) -> Array:
        """-1 for a fit outside the plan, which includes any position of -1."""
        rank = self._rank[self.pattern_of[at.condition], at.model]
        is_planned = (np.minimum(at.condition, at.model) >= 0) & (rank >= 0)
        is_planned &= (at.replicate >= 0) & (at.replicate < self.replicates)
        return np.where(
            is_planned, at.replicate * self.cells + self.starts[at.condition] + rank, -1
        )

    def places(self, numbers: Array) -> Places:
        replicate, cell = np.divmod(numbers, self.cells)
        condition = self.starts.searchsorted(cell, side="right") - 1
        model = self._by_rank[self.pattern_of[condition], cell - self.starts[condition]]
        return Places(condition, replicate, model)

    def places_of(self, rows: pa.Table) -> Places:
        return Places(
            _positions(rows["condition_id"], self._conditions),
            rows["replicate"].to_numpy() - 1,
            _positions(rows["model_id"], self._models),
        )

    def renumbered(self, fits: BitMap, earlier: "Slots") -> BitMap:
        """Those of an earlier plan's fits that this plan has, by their numbers here."""
        conditions = _positions(earlier._conditions, self._conditions)
        models = _positions(earlier._models, self._models)
        if (
            (self._conditions, self._models) == (earlier._conditions, earlier._models)
            and np.array_equal(self.pattern_of, earlier.pattern_of)
            and np.array_equal(self.patterns, earlier.patterns)
        ):
            return fits & self.everything()
        result = BitMap()
        for then in map(earlier.places, chunks(fits)):
            now = self.number(
                Places(conditions[then.condition], then.replicate, models[then.model])
            )
            result |= bitmap(now[now >= 0])
        return result


def _positions(ids: pa.Array | pa.ChunkedArray, known: pa.Array) -> Array:
    return pc.index_in(ids, known).fill_null(-1).to_numpy()


def bitmap(numbers: Array) -> BitMap:
    return BitMap(array("I", numbers.astype(np.uint32).tobytes()))


def numbers(fits: BitMap) -> Array:
    return np.asarray(fits.to_array(), dtype=np.int64)


def chunks(fits: BitMap) -> Iterator[Array]:
    """The numbers in ascending order, a bounded amount at a time."""
    for first in range(0, len(fits), _CHUNK):
        last = fits[min(first + _CHUNK, len(fits)) - 1]
        yield numbers(fits & BitMap(range(fits[first], last + 1)))
