"""Read a study's shards, counting each fit once."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyroaring import BitMap

from glmsim.design.columns import FINGERPRINT
from glmsim.design.slots import bitmap, numbers
from glmsim.store import format1, layout
from glmsim.store.record import Study
from glmsim.store.shards import DamagedError, Origin, ShardFile, shard_files

KEYS = ["condition_id", "replicate", "model_id"]
_BATCH_ROWS = 100_000


class Scan:
    """One pass over a study's shard files: all of them, or those written for one shard.

    Where a fit has several rows, one that is not outdated counts.
    """

    def __init__(self, study: Study, shard: int | None = None) -> None:
        self.study, self._shard = study, shard
        self.done, self.outdated = BitMap(), BitMap()
        self.counts: dict[Origin, Counter[str]] = defaultdict(Counter)  # rows by model id
        self.damaged: list[Path] = []
        self.foreign: list[Path] = []  # not this study's
        self.duplicates = 0
        self.outside_plan = 0
        self._stale: dict[Origin, dict[str, list[str]]] = {}

    @classmethod
    def of(cls, study: Study, shard: int | None = None) -> "Scan":
        scan = cls(study, shard)
        for _ in scan.batches([]):
            pass
        return scan

    @property
    def missing(self) -> BitMap:
        return self.study.design.slots.everything() - self.done

    def to_do(self, redo_outdated: bool) -> BitMap:
        return self.missing | self.outdated if redo_outdated else self.missing

    def batches(self, columns: list[str] | None = None) -> Iterator[tuple[Origin, pa.Table]]:
        """The planned rows that no earlier batch held. By default, with the results' columns."""
        schema = self.study.design.schema
        if columns is not None:
            schema = schema.append(pa.field(FINGERPRINT, pa.float64()))
            schema = pa.schema(map(schema.field, dict.fromkeys(KEYS + columns)))
        for origin, parts in itertools.groupby(self._parts(schema), lambda part: part[0]):
            batch: list[pa.Table] = []
            count = 0
            for _, rows in parts:
                batch.append(rows)
                count += len(rows)
                if count >= _BATCH_ROWS:
                    yield origin, self._claim(origin, batch)
                    batch, count = [], 0
            if count:
                yield origin, self._claim(origin, batch)

    def _parts(self, schema: pa.Schema) -> Iterator[tuple[Origin, pa.Table]]:
        later: dict[Origin, list[Path]] = defaultdict(list)

        def newest_first() -> Iterator[ShardFile]:
            for file in self._own(shard_files(self.study, self._shard)):
                if self._outdated_models(file.origin):
                    later[file.origin].append(file.path)
                else:
                    yield file
            for origin in sorted(later, key=lambda o: (-o.revision, len(self._stale[o]))):
                yield from self._own(later[origin])

        for file in newest_first():
            try:
                yield file.origin, file.rows(schema)
            except DamagedError:
                self._note_damage(file.path)

    def _own(self, paths: Iterable[Path]) -> Iterator[ShardFile]:
        design = self.study.design
        old_columns = format1.columns(design.generator.coefficients, design.metrics)
        for path in paths:
            try:
                file = ShardFile(path)
            except FileNotFoundError:
                continue  # set aside by another process since we listed it
            except DamagedError:
                self._note_damage(path)
                continue
            if file.origin.identity != self.study.record.identity:
                self.foreign.append(path)
            elif file.is_format1 and file.columns != old_columns:
                self._note_damage(path)
            else:
                yield file

    def _note_damage(self, path: Path) -> None:
        (self.damaged if layout.is_shard(path) else self.foreign).append(path)

    def _outdated_models(self, origin: Origin) -> dict[str, list[str]]:
        if origin not in self._stale:
            self._stale[origin] = origin.outdated(self.study)
        return self._stale[origin]

    def _claim(self, origin: Origin, batch: list[pa.Table]) -> pa.Table:
        rows, design = pa.concat_tables(batch).combine_chunks(), self.study.design
        places = design.slots.places_of(rows)
        slots = design.slots.number(places)
        planned = np.flatnonzero(slots >= 0)
        distinct, first = np.unique(slots[planned], return_index=True)
        new = bitmap(distinct) - self.done
        taken = planned[first[distinct.searchsorted(numbers(new))]]
        self.done |= new
        self.outside_plan += len(rows) - len(planned)
        self.duplicates += len(planned) - len(taken)

        models, stale = places.model[taken], self._outdated_models(origin)
        counts = np.bincount(models, minlength=len(design.models)).tolist()
        self.counts[origin] += Counter(dict(zip(design.models, counts, strict=True)))
        is_stale = np.array([key in stale for key in design.models])
        self.outdated |= bitmap(slots[taken][is_stale[models]])
        return rows.take(taken)

    def set_aside_damaged(self) -> list[str]:
        """Rename the damaged files, whose fits are being done again. Returns notes."""
        for path in self.damaged:
            if path.exists():
                path.rename(path.with_suffix(".damaged"))
        return [
            f"{path} is corrupt; it now ends in .damaged and is not read." for path in self.damaged
        ]


def describe_outdated(study: Study, counts: dict[Origin, Counter[str]]) -> list[str]:
    """A sentence for each cause, naming the models."""
    by_cause: dict[str, Counter[str]] = defaultdict(Counter)
    for origin, rows in counts.items():
        for key, causes in origin.outdated(study).items():
            by_cause[" and ".join(causes)] += Counter({key: rows[key]})
    return [
        f"{rows.total():,} fits of {study.design.describe_models(rows)} are outdated, as {cause}. "
        "glmsim run or submit with --redo-outdated replaces just those."
        for cause, rows in by_cause.items()
        if rows
    ]
