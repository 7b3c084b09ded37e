"""From the rows of a text file or a sheet to the cells of the columns in use."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from glmsim.errors import InputError, unknown

HEADER_WITHIN = 50
_SAMPLED_ROWS, _LAST_ROWS = 500, 6
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|mean|median|average):?", re.I)

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Grid:
    header: list[str]
    columns: dict[str, list[str]]
    lines: list[int]
    sample: list[str]  # from every column, as evidence of the decimal mark
    # Among the last rows: each one's index, a word such as "Mean" that no other row has, and
    # whether its column is in use.
    summaries: list[tuple[int, str, bool]]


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


def named(cells: list[str], needed: list[str]) -> int:
    return sum(bool(find_column(name, cells)) for name in needed)


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip(" \t\x1a") or (len(row) == 1 and row[0].startswith("#"))


def to_grid(where: str, unit: str, lines: Iterable[Line], needed: list[str]) -> Grid:
    """The header is the first row that names the most of the columns; titles may come before."""
    rows = ((line, [cell.strip() for cell in row]) for line, row in lines if not _is_blank(row))
    if not (first := list(itertools.islice(rows, HEADER_WITHIN))):
        raise InputError(f"{where} is empty")
    at = max(
        range(len(first)),
        key=lambda at: (named(first[at][1], needed), sum(map(bool, first[at][1])) > 1),
    )
    line, header = first[at]
    positions = column_positions(f"{where}, {unit} {line}", header, needed)
    header = header[: max(index + 1 for index, cell in enumerate(header) if cell)]
    offset, grid = (
        _has_row_names(first[at + 1 :], len(header)),
        Grid(header, {n: [] for n in needed}, [], [], []),
    )
    words: dict[str, list[tuple[int, bool]]] = {}
    for line, whole in itertools.chain(first[at + 1 :], rows):
        if len(row := whole[offset:]) < len(header) or any(row[len(header) :]):
            hint = (
                "is a comma the decimal mark too?"
                if len(row) > len(header)
                else "mend or delete it"
            )
            raise InputError(
                f"{where}, {unit} {line}: {len(row)} values under {len(header)} headings; {hint}"
            )
        for name, position in positions.items():
            grid.columns[name].append(row[position])
        for position, cell in enumerate(row):
            if cell[:1].isalpha() and _SUMMARY.fullmatch(cell):
                words.setdefault(cell, []).append((len(grid.lines), position in positions.values()))
        grid.lines.append(line)
        grid.sample.extend(row if len(grid.lines) <= _SAMPLED_ROWS else ())
    for word, ((index, is_used), *others) in words.items():
        if not others and index >= len(grid.lines) - _LAST_ROWS:
            grid.summaries.append((index, word, is_used))
    return grid


def _has_row_names(rows: list[Line], width: int) -> bool:
    """R's write.table gives them no heading. They are words, or they count up."""
    if not rows or any(len(row) != width + 1 or not row[-1] for _, row in rows[:1]):
        return False
    names = [row[0] for _, row in rows]
    if all(name.isdigit() for name in names):
        return names == [str(index + 1) for index in range(len(names))]
    return len(set(names)) == len(names) and not any(n.lstrip("-")[:1].isdigit() for n in names)
