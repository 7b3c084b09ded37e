"""Checksums that a file carries within itself, so that it stays plain JSON or Parquet."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from glmsim import files
from glmsim.design.spec import content_id

_MARK, _BLANK = b"glmsim-crc32:", b"00000000"
_BLOCK = 1 << 22


def write_json(path: Path, content: dict[str, Any]) -> None:
    files.write_text(path, json.dumps(content | {"checksum": content_id(content)}, indent=1))


def verified_json(content: Any) -> dict[str, Any]:
    """The content without its checksum, which is of the values: layout makes no difference."""
    if not isinstance(content, dict) or content.pop("checksum", None) != content_id(content):
        raise ValueError("it does not match its checksum")
    return content


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema, **options: Any) -> Iterator[pq.ParquetWriter]:
    """The file's footer gets a checksum of all its bytes, for Parquet's own cover only pages."""
    with pq.ParquetWriter(path, schema, **options) as writer:
        yield writer
        writer.add_key_value_metadata({"glmsim.checksum": _MARK + _BLANK})
    with path.open("r+b") as file:
        place = _place(file)
        checksum = _checksum(file, place)
        file.seek(place)
        file.write(checksum)


def is_sound(file: BinaryIO) -> bool:
    place = _place(file)
    return place > 0 and _checksum(file, place) == (file.seek(place) and file.read(len(_BLANK)))


def _place(file: BinaryIO) -> int:
    """Where the checksum stands, or 0. Only a few entries of the footer follow it."""
    start = file.seek(max(0, file.seek(0, 2) - _BLOCK))
    found = file.read().rfind(_MARK)
    return start + found + len(_MARK) if found >= 0 else 0


def _checksum(file: BinaryIO, place: int) -> bytes:
    file.seek(0)
    value = 0
    for start in range(0, place, _BLOCK):
        value = zlib.crc32(file.read(min(_BLOCK, place - start)), value)
    return b"%08x" % zlib.crc32(file.read()[len(_BLANK) :], value)
