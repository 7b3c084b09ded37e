"""The columns that a formula needs, from a file or a frame, without the rows that lack a value."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from glmsim.errors import InputError
from glmsim.formula.predictors import Levels, Table, alphabetical
from glmsim.numerics.elementary import Array
from glmsim.tables.files import Opened, Reading, open_file
from glmsim.tables.frames import Column, column_of, names_of
from glmsim.tables.grid import Grid, column_positions
from glmsim.tables.numbers import MISSING, parse_column

MAX_ROWS, MAX_LEVELS = 2_000_000, 200
AS_FOUND = Reading()


@dataclass(frozen=True)
class Loaded:
    source: str
    table: Table
    unit: str  # what `positions` count: lines of a file, or rows of a frame
    positions: Array
    dropped: dict[str, Array]  # by column, the positions of its missing values
    levels: Levels
    declared: Collection[str] = ()  # the columns whose levels came with an order
    labels: Sequence[str] = ()  # the response's, from the lowest up, if it came as text
    header: list[str] = field(default_factory=list)
    note: str = ""  # how the file was read

    def places(self, which: Array) -> str:
        return self.describe(self.positions[which])

    def describe(self, positions: Array) -> str:
        shown = ", ".join(map(str, positions[:8]))
        more = f" and {len(positions) - 8:,} more" if len(positions) > 8 else ""
        return f"{self.unit}{'s' * (len(positions) > 1)} {shown}{more}"


def _opened(source: Any, needed: list[str], reading: Reading) -> Opened:
    return open_file(source, needed, reading) if isinstance(source, Path) else Opened(source)


def header_of(source: Any, needed: list[str], reading: Reading) -> list[str]:
    table = _opened(source, needed, reading).table
    return table.header if isinstance(table, Grid) else names_of(table)


def load_columns(
    source: Any,
    needed: list[str],
    categorical: Collection[str] = (),
    reading: Reading = AS_FOUND,
    may_be_constant: Collection[str] = (),
    grouping: Collection[str] = (),
) -> Loaded:
    """From a file or a frame. The first needed column is the response."""
    loaded = _load(source, needed, reading, needed[0], {*categorical, *grouping})
    for key in needed:
        _require_sound(loaded, key, key in categorical, key in may_be_constant, key in grouping)
    return loaded


def load_like(
    known: Loaded, source: Any, needed: list[str], reading: Reading, allow_none: bool = False
) -> Loaded:
    """Each column of the kind that it has in the known table."""
    response = next(iter(known.table))
    texts = {*known.levels, *[response] * bool(known.labels)}
    loaded = _load(source, needed, reading, None, (), texts, allow_none)
    for key in (key for key in needed if key not in texts and loaded.table[key].dtype.kind != "f"):
        raise InputError(
            f"{loaded.source}, column {key!r}: it holds text, where the fitted rows have numbers"
        )
    if not (known.labels and response in needed):
        return loaded
    codes = {label: float(at + (len(known.labels) > 2)) for at, label in enumerate(known.labels)}
    y = np.array([codes.get(label, np.nan) for label in loaded.table[response]])
    return replace(loaded, table=loaded.table | {response: y})


def _load(
    source: Any,
    needed: list[str],
    reading: Reading,
    response: str | None,
    categorical: Collection[str],
    texts: Collection[str] = (),
    allow_none: bool = False,
) -> Loaded:
    name = str(source) if isinstance(source, Path) else "the table"
    found, unit, separator, note = _opened(source, needed, reading)
    if isinstance(found, Grid):
        header, positions, sample = found.header, np.array(found.lines, dtype=int), found.sample
        given = {key: Column(cells) for key, cells in found.columns.items()}
    else:
        header, given, sample = names_of(found), _from_frame(found, name, needed), []
        positions = np.arange(
            1, len((next(iter(given.values())) if given else column_of(found, 0)).values) + 1
        )
    if len(positions) > MAX_ROWS:
        raise InputError(f"{name} has {len(positions):,} rows; the limit is {MAX_ROWS:,}")
    if isinstance(found, Grid):
        _require_no_total(found, f"{name}, {unit}")
    columns = {}
    for key, column in given.items():

        def place(index: int, key: str = key) -> str:
            return f"{name}, {unit} {positions[index]}, column {key!r}"

        column = (
            Column(column.values, [])
            if key in texts and isinstance(column.values, list)
            else column
        )
        values = _typed(
            column, place, (separator, sample, reading), key == response, key in categorical
        )
        is_numbered = key in texts and values.dtype.kind == "f"
        columns[key] = (
            np.array([f"{v:.15g}".replace("nan", "") for v in values], object)
            if is_numbered
            else values
        )
    if isinstance(found, Grid) and response:
        _require_no_mean(found, columns[response], f"{name}, {unit}")
    gaps = {key: np.isnan(v) if v.dtype.kind == "f" else v == "" for key, v in columns.items()}
    kept = ~np.any([np.zeros(len(positions), bool), *gaps.values()], axis=0)
    for key in (key for key, gap in gaps.items() if gap.size and gap.all() and not allow_none):
        raise InputError(f"{name}, column {key!r}: every value is missing")
    if not (kept.any() or allow_none):
        raise InputError(f"{name} has no row with a value in each of {', '.join(needed)}")
    table = {key: values[kept] for key, values in columns.items()}
    declared = {
        k: list(dict.fromkeys(map(str.strip, c.order))) for k, c in given.items() if c.order
    }
    present = {key: set(values) for key, values in table.items() if values.dtype.kind != "f"}
    levels = {
        key: [label for label in declared.get(key, []) if label in labels] or alphabetical(labels)
        for key, labels in present.items()
    }
    dropped = {key: positions[gap] for key, gap in gaps.items() if gap.any()}
    return Loaded(
        name, table, unit, positions[kept], dropped, levels, list(declared), (), header, note
    )


def _from_frame(frame: Any, name: str, needed: list[str]) -> dict[str, Column]:
    positions = column_positions(name, names_of(frame), needed)
    try:
        columns = {key: column_of(frame, at) for key, at in positions.items()}
    except (
        pl.exceptions.PolarsError,
        pyarrow.ArrowException,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
    if len(sizes := {len(column.values) for column in columns.values()}) > 1:
        raise InputError(f"{name} has columns of unequal lengths: {sorted(sizes)}")
    return columns


def _require_no_total(grid: Grid, where: str) -> None:
    for index, word, is_used in grid.summaries:
        if is_used or not re.match("me|av", word, re.IGNORECASE):
            raise InputError(
                f"{where} {grid.lines[index]}: {word!r} marks a summary row; delete it"
            )


def _require_no_mean(grid: Grid, y: Array, where: str) -> None:
    """In a column that is not in use, "average" may be just a word. The response tells."""
    for index, word, _ in grid.summaries if y.dtype.kind == "f" else ():
        above = y[: min(at for at, *_ in grid.summaries)]
        if (above := above[np.isfinite(above)]).size:
            centre = np.median(above) if word.lower().startswith("med") else above.mean()
            digits = len(re.split("[.,]", f"{y[index]:.10g}.")[1])
            if abs(y[index] - centre) <= 0.51 * 10.0**-digits:
                raise InputError(
                    f"{where} {grid.lines[index]}: {word!r} marks a summary row; delete it"
                )


def _typed(
    column: Column,
    place: Callable[[int], str],
    context: tuple[str, list[str], Reading],
    is_response: bool,
    is_categorical: bool,
) -> Array:
    separator, sample, reading = context
    codes = {code.strip().casefold() for code in reading.missing}
    numeric = [float(code) for code in codes if re.fullmatch(r"-?\d+(\.\d+)?", code)]
    if not isinstance(column.values, list):
        return np.where(np.isin(column.values, numeric), np.nan, column.values)
    tidy = {text: unicodedata.normalize("NFC", text.strip()) for text in set(column.values)}
    texts = [
        "" if text.casefold() in codes else text for text in map(tidy.__getitem__, column.values)
    ]
    if column.order is not None and not (
        is_response and all(re.fullmatch(r"[\d.eE+-]*", t) for t in set(texts))
    ):
        return np.array(
            ["" if t.lower() in MISSING - set(map(str.lower, column.order)) else t for t in texts],
            dtype=object,
        )
    labels = np.array(["" if text.lower() in MISSING else text for text in texts], dtype=object)
    try:
        numbers = parse_column(texts, place, separator, sample, reading.decimal, is_response)
    except InputError:
        if is_categorical:
            return labels
        raise
    if numbers is None:
        return labels
    known = ~np.isnan(numbers)
    if is_categorical and len(set(numbers[known])) != len(set(labels[known])):
        raise InputError(
            f"{place(0)}: some categories are one number spelled two ways, like 1.1 and 1.10; "
            "spell them alike, or put a letter before each"
        )
    return np.where(np.isin(numbers, numeric), np.nan, numbers)


def _require_sound(
    loaded: Loaded,
    name: str,
    is_declared_categorical: bool,
    may_be_constant: bool,
    is_grouping: bool,
) -> None:
    values, where = loaded.table[name], f"{loaded.source}, column {name!r}"
    is_numeric = values.dtype.kind == "f"
    if is_numeric and np.isinf(values).any():
        raise InputError(
            f"{where}: infinite on {loaded.places(np.isinf(values))}; mend or delete them"
        )
    levels = set(values.tolist())
    if len(levels) == 1 and not may_be_constant:
        raise InputError(
            f"{where}: every row has {levels.pop()!r}; leave the column out of the formula"
        )
    if (is_declared_categorical or not is_numeric) and len(levels) > MAX_LEVELS and not is_grouping:
        raise InputError(f"{where}: {len(levels):,} categories; the limit is {MAX_LEVELS}")
    if not is_numeric and not is_declared_categorical:
        seen: dict[str, str] = {}
        for level in sorted(levels):
            if (other := seen.setdefault(_essence(level), level)) != level:
                raise InputError(
                    f"{where}: {level!r} on {loaded.places(values == level)} looks like {other!r}. "
                    f"Spell them alike, or write C({name}) if they are different categories"
                )


def _essence(label: str) -> str:
    """What is left of a label without the slips of typing it."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".")
