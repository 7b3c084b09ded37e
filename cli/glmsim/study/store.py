"""Shard files: where rows are kept, and the only evidence of what is done.

Each writer has a file of its own, which it replaces whole at every save. So a crash leaves the
last save, and two workers on one shard cannot harm each other. Readers count each fit once.
"""

import errno
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glmsim.files import replacing
from glmsim.model.numerics import Array
from glmsim.study.record import Study

KEYS = ["condition_id", "replicate", "model_id"]
_IDENTITY = b"glmsim.identity"
# Bounds the time of a save, and a worker's memory.
_ROWS_PER_FILE = 20_000
_BATCH_ROWS = 100_000


def shard_files(study: Study, shard: int | None = None) -> list[Path]:
    pattern = "[!.]*.parquet" if shard is None else f"shard-{shard:04d}-*.parquet"
    return sorted(study.shard_folder.glob(pattern))


class ShardWriter:
    def __init__(self, study: Study, shard: int) -> None:
        self._folder, self._shard = study.shard_folder, shard
        self._schema = study.design.schema.with_metadata({_IDENTITY: study.record.identity})
        self.unsaved: list[dict[str, Any]] = []
        self._start_file()

    def _start_file(self) -> None:
        self._path = self._folder / f"shard-{self._shard:04d}-{secrets.token_hex(6)}.parquet"
        self._saved = self._schema.empty_table()

    def save(self) -> None:
        if not self.unsaved:
            return
        rows = pa.concat_tables([self._saved, pa.Table.from_pylist(self.unsaved, self._schema)])
        self._folder.mkdir(exist_ok=True)
        with replacing(self._path) as partial:
            pq.write_table(rows, partial, compression="zstd", write_page_checksum=True)
        self._saved, self.unsaved = rows, []
        if len(rows) >= _ROWS_PER_FILE:
            self._start_file()


class Scan:
    """One pass over a study's shard files: all of them, or those written for one shard."""

    def __init__(self, study: Study, shard: int | None = None) -> None:
        self.study, self._shard = study, shard
        design = study.design
        self.done = np.zeros((len(design.conditions), design.replicates, len(design.models)), bool)
        self.damaged: list[Path] = []
        self.foreign: list[Path] = []  # sound, but not this study's
        self.duplicates = 0
        self.outside_plan = 0
        self._conditions = pa.array([condition.id for condition in design.conditions])
        self._models = pa.array(list(design.models))

    @classmethod
    def of(cls, study: Study, shard: int | None = None) -> "Scan":
        scan = cls(study, shard)
        for _ in scan.new_rows([]):
            pass
        return scan

    @property
    def missing(self) -> Array:
        """Conditions × replicates × models."""
        return self.study.design.wanted[:, None, :] & ~self.done

    def new_rows(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """In batches, the planned rows that no earlier file held."""
        batch: list[pa.Table] = []
        count = 0
        for path in shard_files(self.study, self._shard):
            if (rows := self._read(path, None if columns is None else KEYS + columns)) is not None:
                batch.append(rows)
                count += len(rows)
            if count >= _BATCH_ROWS:
                yield self._claim(pa.concat_tables(batch).combine_chunks())
                batch, count = [], 0
        if count:
            yield self._claim(pa.concat_tables(batch).combine_chunks())

    def _read(self, path: Path, columns: list[str] | None, tries: int = 4) -> pa.Table | None:
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                if (file.metadata.metadata or {}).get(
                    _IDENTITY
                ) == self.study.record.identity.encode():
                    return file.read(columns, use_threads=False)
                self.foreign.append(path)
        except FileNotFoundError:
            pass  # set aside by a collector since we listed it
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if getattr(error, "errno", None) == errno.ESTALE and tries > 1:
                return self._read(path, columns, tries - 1)  # on NFS, its writer has just saved
            # Arrow reports corrupt content as an OSError without a number. One with a number
            # comes from the file system and says nothing about the file.
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            self.damaged.append(path)
        return None

    def _claim(self, rows: pa.Table) -> pa.Table:
        design = self.study.design
        condition = pc.index_in(rows["condition_id"], self._conditions).fill_null(-1).to_numpy()
        model = pc.index_in(rows["model_id"], self._models).fill_null(-1).to_numpy()
        replicate = rows["replicate"].to_numpy() - 1
        known = (condition >= 0) & (model >= 0) & (replicate < design.replicates)
        planned = np.flatnonzero(known & design.wanted[condition, model])
        keys = (condition[planned], replicate[planned], model[planned])
        slots, first = np.unique(np.ravel_multi_index(keys, self.done.shape), return_index=True)
        is_new = ~self.done.ravel()[slots]
        self.done.ravel()[slots] = True
        self.outside_plan += len(rows) - len(planned)
        self.duplicates += len(planned) - int(is_new.sum())
        return rows.take(planned[first[is_new]])
