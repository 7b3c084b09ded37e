"""Open a data file with the library that knows its kind."""

import contextlib
import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet as pq

from glmsim.errors import InputError, unknown
from glmsim.tables.grid import HEADER_WITHIN, Grid, Line, named, to_grid

MAX_BYTES = 1_000_000_000
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_SEPARATORS = list(",;\t| ")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Reading:
    """What the user says of a file."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()


class Opened(NamedTuple):
    table: Grid | Any  # or a frame
    unit: str = "row"
    separator: str = ","
    note: str = ""


def open_file(path: Path, needed: list[str], reading: Reading) -> Opened:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(path)
    suffix = path.suffix.lower()
    if reading.sheet and suffix not in _WORKBOOKS:
        raise InputError(f"{path} is no workbook, so it has no sheet {reading.sheet!r}")
    if suffix in (".rds", ".rda", ".rdata", ".zip", ".sas7bdat"):
        raise InputError(f"{path}: glmsim does not read {suffix} files; save the table as CSV")
    if suffix in _WORKBOOKS:
        return _workbook(path, needed, reading.sheet)
    if suffix in (".sav", ".zsav", ".dta"):
        return _statistical(path, suffix, reading.encoding)
    if suffix in (".parquet", ".pq"):
        try:
            return Opened(pq.ParquetFile(path))
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
    return _text(path, needed, reading.encoding)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is larger than {MAX_BYTES:,} bytes; keep only the columns in use")


def _text(path: Path, needed: list[str], encoding: str | None) -> Opened:
    import charset_normalizer
    import clevercsv
    from xopen import xopen

    try:
        with xopen(path, "rb", threads=0) as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if len(content) > MAX_BYTES:
        raise _too_large(path)
    encodings = [encoding] if encoding else _ENCODINGS
    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=encodings, threshold=10, preemptive_behaviour=False
    ).best()
    if decoded is None:
        raise InputError(f"{path} is not {' or '.join(encodings)} text; name its --encoding")
    text = str(decoded).replace("\0", "")  # padding, which no CSV reader takes
    sample = "\n".join(
        line for line in text[:200_000].splitlines()[: 2 * HEADER_WITHIN] if line.strip()
    )
    dialect = clevercsv.Detector().detect(sample, _SEPARATORS) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    grid = to_grid(str(path), "line", _lines(path, text, separator), needed)
    return Opened(grid, "line", separator, f"{path.name} is read as {decoded.encoding} text.")


def _lines(path: Path, text: str, separator: str) -> Iterator[Line]:
    reader, line = (
        csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t"
        ),
        1,
    )
    try:
        for row in reader:
            later = (
                [part for cell in row for part in cell.splitlines()[1:]]
                if reader.line_num > line
                else []
            )
            if any(part.count(separator) >= max(len(row) - 1, 1) for part in later):
                raise csv.Error("it swallows the next rows")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is left open ({error})") from None


def _workbook(path: Path, needed: list[str], sheet: str | None) -> Opened:
    from python_calamine import CalamineError, CalamineWorkbook

    def lines(name: str, count: int | None = None) -> list[Line]:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False, nrows=count
        )
        return [(at, list(map(_cell, row))) for at, row in enumerate(rows, 1)]

    def score(name: str) -> int:
        return max((named(row, needed) for _, row in lines(name, HEADER_WITHIN)), default=-1)

    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # .xls is none
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise _too_large(path)
    try:
        book = CalamineWorkbook.from_path(path)
        if sheet and sheet not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', sheet, book.sheet_names)}")
        scores = {name: score(name) for name in ([sheet] if sheet else book.sheet_names)}
        if len(full := [name for name in scores if scores[name] == len(needed)]) > 1:
            raise InputError(
                f"{path}: the sheets {', '.join(full)} all have these columns; name one with "
                "--sheet"
            )
        sheet = max(scores, key=scores.__getitem__)
        grid = to_grid(f"{path}, sheet {sheet!r}", "row", lines(sheet), needed)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None
    return Opened(grid, note=f"{path.name} is read from the sheet {sheet!r}.")


def _cell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _statistical(path: Path, suffix: str, encoding: str | None) -> Opened:
    import pyreadstat

    read = pyreadstat.read_dta if suffix == ".dta" else pyreadstat.read_sav
    try:
        frame, _ = read(
            path, apply_value_formats=True, formats_as_ordered_category=True, encoding=encoding
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return Opened(frame)
