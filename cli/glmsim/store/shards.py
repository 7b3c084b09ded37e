"""Shard files: where rows are kept, and the only evidence of what is done.

Each writer has a file of its own, which it replaces whole at every save. So a crash leaves the
last save, and two workers on one shard cannot harm each other.
"""

import errno
import io
import json
import secrets
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from glmsim.design import spec
from glmsim.design.columns import FINGERPRINT, GLM
from glmsim.files import replacing
from glmsim.fitting.code import Code
from glmsim.store import checksum, format1, layout, revisions
from glmsim.store.record import Study
from glmsim.store.software import Software

_ORIGIN_KEY = b"glmsim.origin"
_ORIGIN = ("identity", "software", "revision", "plan")
# Bounds the time of a save, and a worker's memory.
_ROWS_PER_FILE = 20_000


@dataclass(frozen=True, eq=False)
class Origin:
    """What made a shard's rows. Format 1 states only the identity."""

    identity: str
    software: Software = field(default_factory=dict)
    revision: int = 0
    # What the record said then, so that a lost record can be made again.
    plan: spec.Spec = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study, software: Software) -> "Origin":
        record, design = study.record, study.design
        plan = {"seed": design.seed, "sampler": spec.sampler(design.settings)}
        plan |= {"metrics": design.metrics, "outdated": record.outdated} | spec.aims(design.aims)
        plan |= {"code": {key: code.digest for key, code in design.codes.items()}}
        return cls(record.identity, software, len(revisions.REVISIONS), plan)

    @cached_property
    def software_id(self) -> str:
        return spec.content_id(self.software)

    def write(self) -> spec.Spec:
        return {name: getattr(self, name) for name in _ORIGIN}

    @classmethod
    def read(cls, content: spec.Spec) -> "Origin":
        return cls(**{name: content[name] for name in _ORIGIN})

    def changed_code(self, study: Study, key: str) -> Code | None:
        """The user's file for that key of `Design.codes`, if another version made the rows."""
        code, digest = study.design.codes.get(key), self.plan.get("code", {}).get(key)
        return code if code and digest and digest != code.digest else None

    def outdated(self, study: Study) -> dict[str, list[str]]:
        """By model id, why today's software would make other rows."""
        found = {}
        for key in study.design.models:
            is_glm = key in study.design.glms
            causes = (
                revisions.changes_since(self.revision, study.design.glms[key], study.design)
                if is_glm
                else []
            )
            changed = (c for k in ("", key) if (c := self.changed_code(study, k)))
            causes += dict.fromkeys(f"{code.file} has changed" for code in changed)
            if key in study.record.outdated.get(self.software_id, []):
                causes.append("later software did not reproduce them")
            if causes:
                found[key] = causes
        return found


@cache
def _origin(stated: bytes | None, identity: bytes | None) -> Origin:
    """One object for all the files that state the same."""
    if stated is None:
        return Origin((identity or b"").decode())
    return Origin.read(json.loads(stated))


class ShardWriter:
    def __init__(self, study: Study, shard: int, software: Software) -> None:
        self._folder, self._shard = study.shard_folder, shard
        self._schema = study.design.schema.append(pa.field(FINGERPRINT, pa.float64()))
        self._origin = json.dumps(Origin.of(study, software).write())
        self.unsaved: list[dict[str, Any]] = []
        self._start_file()

    def _start_file(self) -> None:
        self._path = self._folder / f"shard-{self._shard:04d}-{secrets.token_hex(6)}.parquet"
        self._saved = self._schema.empty_table()

    def save(self) -> None:
        if self.unsaved:
            self.add(pa.Table.from_pylist(self.unsaved, self._schema))
            self.unsaved = []

    def add(self, new: pa.Table) -> None:
        rows = pa.concat_tables([self._saved, conform(new, self._schema)])
        self._folder.mkdir(exist_ok=True)
        with (
            replacing(self._path) as partial,
            checksum.parquet_writer(partial, self._schema, compression="zstd") as writer,
        ):
            writer.write_table(rows)
            writer.add_key_value_metadata({_ORIGIN_KEY: self._origin})
        self._saved = rows
        if len(rows) >= _ROWS_PER_FILE:
            self._start_file()


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With just these columns. One that the rows are older than is null."""
    present = set(rows.column_names)
    columns = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    if "method" in schema.names and "method" not in present:
        columns[schema.names.index("method")] = pa.repeat(GLM, len(rows))
    return pa.table(columns, schema)


class DamagedError(Exception):
    """The bytes of a shard are not those that were written."""


def shard_files(study: Study, shard: int | None = None) -> list[Path]:
    start = "" if shard is None else f"shard-{shard:04d}-"
    paths = layout.listing(study.shard_folder)
    return [path for path in paths if path.suffix == ".parquet" and path.name.startswith(start)]


class ShardFile:
    """Raises DamagedError, here or in `rows`. An OSError says nothing about the file."""

    def __init__(self, path: Path) -> None:
        self.path, content = path, _read_bytes(path)
        try:
            self._file = pq.ParquetFile(pa.py_buffer(content), page_checksum_verification=True)
            metadata = self._file.metadata.metadata or {}
            self.is_format1 = format1.IDENTITY_KEY in metadata
            if not (self.is_format1 or checksum.is_sound(io.BytesIO(content))):
                raise DamagedError
            self.origin = _origin(metadata.get(_ORIGIN_KEY), metadata.get(format1.IDENTITY_KEY))
            self.columns: list[str] = self._file.schema_arrow.names if self.is_format1 else []
        except (pa.ArrowException, OSError, ValueError) as error:
            raise _damage(error) from None

    def rows(self, schema: pa.Schema) -> pa.Table:
        if not self.is_format1:
            return conform(self._file.read(schema.names, use_threads=False), schema)
        try:
            rows = self._file.read(use_threads=False)  # only the pages that are read are verified
            rows.validate(full=True)
            if format1.is_sound(rows, self._file.metadata.num_rows, schema):
                return conform(rows, schema)
        except (pa.ArrowException, OSError, ValueError, KeyError) as error:
            raise _damage(error) from None
        raise DamagedError


def _damage(error: Exception) -> Exception:
    # The file is in memory by now, so Arrow's OSErrors are about its content.
    return error if isinstance(error, MemoryError) else DamagedError()


def _read_bytes(path: Path, tries: int = 4) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        if error.errno == errno.ESTALE and tries > 1:  # on NFS, its writer has just saved
            return _read_bytes(path, tries - 1)
        raise
