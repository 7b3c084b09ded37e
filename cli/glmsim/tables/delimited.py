"""Text tables as people, spreadsheets and R save them, read into cells with their line numbers."""

import csv
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glmsim.errors import InputError, unknown

_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 50
_SUMMARY_ROW = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|median|average):?", re.IGNORECASE
)
_SAMPLED_ROWS = 500


@dataclass(frozen=True)
class Cells:
    columns: dict[str, list[str]]
    lines: list[int]
    separator: str
    sample: list[str]  # from every column, as evidence of the decimal mark


def find_column(name: str, header: list[str]) -> list[int]:
    """Its positions: by the exact name, or else ignoring case and spaces as R's dots do."""

    def loose(text: str) -> str:
        return re.sub(r"[\s._]+", ".", text.strip().casefold())

    exact = [index for index, cell in enumerate(header) if cell.strip() == name]
    return exact or [index for index, cell in enumerate(header) if loose(cell) == loose(name)]


def column_positions(where: str, header: list[str], needed: list[str]) -> dict[str, int]:
    positions = {}
    for name in needed:
        found = find_column(name, header)
        if not found:
            raise InputError(
                f"{where}: {unknown('column', name, filter(None, map(str.strip, header)))}"
            )
        if len(found) > 1:
            raise InputError(
                f"{where}: {len(found)} columns are called {name!r}; rename all but one"
            )
        positions[name] = found[0]
    return positions


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=False)


def read_cells(path: Path, needed: list[str]) -> Cells:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text; save it as 'CSV UTF-8', or as Parquet"
        ) from None
    try:
        return _read(path, lines, needed)
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read as a table ({error}); is a quote left open?"
        ) from None


def _read(path: Path, lines: list[str], needed: list[str]) -> Cells:
    skipped, separator = _find_header(path, lines, needed)
    reader = _reader(lines[skipped:], separator)
    header = next(reader)
    positions = column_positions(f"{path}, line {skipped + 1}", header, needed)
    while not header[-1].strip():
        header.pop()

    cells = Cells({name: [] for name in needed}, [], separator, [])
    offset = None
    last_rows: deque[tuple[int, list[str]]] = deque(maxlen=6)
    for row in reader:
        line = skipped + reader.line_num
        if not any(cell.strip(" \x1a") for cell in row) or (
            len(row) == 1 and row[0].startswith("#")
        ):
            continue
        if any(
            part.count(separator) >= len(header) - 1
            for cell in row
            for part in cell.splitlines()[1:]
        ):
            opened = line - sum(len(cell.splitlines()[1:]) for cell in row)
            raise InputError(
                f"{path}, line {opened}: a quote is left open, and swallows the next rows"
            )
        if offset is None:  # R's write.table gives its row names no heading
            offset = int(
                len(row) == len(header) + 1
                and bool(row[-1].strip())
                and _has_row_names(lines, line, separator)
            )
        row = [cell.strip() for cell in row[offset:]]
        if len(row) < len(header) or any(row[len(header) :]):
            hint = (
                "is a comma the decimal mark too?"
                if len(row) > len(header) and separator == ","
                else "mend or delete it"
            )
            raise InputError(
                f"{path}, line {line}: {len(row)} values under {len(header)} headings; {hint}"
            )
        for name, position in positions.items():
            cells.columns[name].append(row[position])
        cells.lines.append(line)
        last_rows.append((line, row))
        if len(cells.lines) <= _SAMPLED_ROWS:
            cells.sample.extend(row)
    for line, row in last_rows:
        for cell in filter(_SUMMARY_ROW.fullmatch, row):
            if sum(cell in text for text in lines[skipped + 1 :]) == 1:  # else it is a category
                raise InputError(f"{path}, line {line}: {cell!r} marks a summary row; delete it")
    return cells


def _has_row_names(lines: list[str], first_line: int, separator: str) -> bool:
    """R quotes row names, or they count from 1; anything else is a row with one value too many."""
    firsts = [line.partition(separator)[0] for line in lines[first_line - 1 :] if line.strip()]
    is_counted = firsts == [str(index + 1) for index in range(len(firsts))]
    return is_counted or (
        len(set(firsts)) == len(firsts) and not any(f.lstrip("-")[:1].isdigit() for f in firsts)
    )


def _find_header(path: Path, lines: list[str], needed: list[str]) -> tuple[int, str]:
    """The line and separator that show the most of the needed columns; titles may come first."""
    best, best_score = None, (-1, False, 0)
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS if line.strip() else "":
            cells = next(_reader([line], separator))
            found = sum(bool(find_column(name, cells)) for name in needed)
            # A title may name the columns too, but between spaces.
            score = (found, separator != " ", len(cells))
            if score > best_score and (found or separator != " "):
                best, best_score = (index, separator), score
    if best is None:
        raise InputError(f"{path} is empty")
    return best
