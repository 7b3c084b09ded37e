"""A study's collected results, verified and held open, so that a later `collect` cannot mix in."""

import json
import tempfile
import weakref
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from glmsim.design.columns import GLM
from glmsim.errors import GlmsimError, InputError
from glmsim.store import checksum, format1
from glmsim.store.collect import REASON, STAMP_KEY, collect, plan_id
from glmsim.store.convergence import Limits
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study
from glmsim.store.scan import describe_outdated
from glmsim.store.shards import Origin
from glmsim.store.software import Software

if TYPE_CHECKING:
    import polars as pl


class Collection:
    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.rows = study, 0
        self._files: dict[str, BinaryIO] = {}
        first, second = (self._open(folder / name) for name in (RESULTS, EXCLUDED))
        if first != second or first.get("plan") != plan_id(study):
            raise InputError(
                f"{study.folder} has no results for its present plan. Finish it with glmsim run or "
                "glmsim submit, or use glmsim collect."
            )
        self.limits = Limits(**first["limits"])
        self.is_verified = "origins" in first
        self.counts = {Origin.read(o): Counter(rows) for o, rows in first.get("origins", [])}

    @classmethod
    def open(cls, study: Study) -> "Collection":
        """Writes nothing into the study. Raises for results that are absent, stale or damaged."""
        stored = cls(study, study.folder)
        if stored.is_verified:
            return stored
        # Format 1 gave its results no checksum, so its shards are the better source.
        with tempfile.TemporaryDirectory(prefix="glmsim-") as scratch:
            lacking = collect(study, stored.limits, True, Path(scratch)).missing
            fresh = cls(study, Path(scratch))
        return stored if lacking and fresh.rows < stored.rows else fresh

    def _open(self, path: Path) -> dict[str, Any]:
        """Returns the file's stamp, which is empty if there is no such file."""
        try:
            self._files[path.name] = file = path.open("rb")
        except FileNotFoundError:
            return {}
        weakref.finalize(self, file.close)
        is_sound = checksum.is_sound(file)
        try:
            metadata = pq.read_metadata(file)
            self.rows += metadata.num_rows
            return dict(
                json.loads(metadata.metadata[STAMP_KEY if is_sound else format1.RESULTS_KEY])
            )
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
            raise GlmsimError(
                f"{path} is damaged. glmsim collect makes it again from the shards, with no "
                "refitting."
            ) from None

    def scan(self, name: str) -> "pl.LazyFrame":
        """RESULTS or EXCLUDED. A column that the file is older than is null."""
        import polars as pl

        schema = self.study.design.schema
        wanted = pl.Schema(schema.append(REASON) if name == EXCLUDED else schema)
        self._files[name].seek(0)
        return (
            pl.scan_parquet(self._files[name])
            .match_to_schema(wanted, missing_columns="insert", extra_columns="ignore")
            .with_columns(pl.col("method").fill_null(GLM))
        )

    @property
    def outdated(self) -> list[str]:
        return describe_outdated(self.study, self.counts)

    @property
    def software(self) -> list[Software]:
        """Each that made some of the rows. For format 1, only the record knows."""
        found = [origin.software for origin in self.counts if origin.software]
        if len(found) < max(len(self.counts), 1):
            found[:0] = [entry for entry in self.study.record.software if "source" not in entry]
        return [entry for index, entry in enumerate(found) if entry not in found[:index]]


def is_collected(study: Study, outdated: int) -> bool:
    """Whether the results hold every planned fit, and no more outdated ones than the shards."""
    try:
        found = Collection(study, study.folder)
    except GlmsimError:
        return False
    stale = sum(
        rows[key] for origin, rows in found.counts.items() for key in origin.outdated(study)
    )
    return found.rows == study.design.fits and stale <= outdated
