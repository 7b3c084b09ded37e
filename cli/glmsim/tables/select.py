"""The columns that a formula needs, from a file or a frame, without the rows that lack a value."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from glmsim.errors import InputError
from glmsim.formula.predictors import Levels, Table, alphabetical
from glmsim.numerics.elementary import Array
from glmsim.tables.delimited import column_positions, read_cells
from glmsim.tables.numbers import MISSING, parse_column

MAX_BYTES, MAX_ROWS, MAX_LEVELS = 1_000_000_000, 2_000_000, 200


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

    def places(self, which: Array) -> str:
        return self.describe(self.positions[which])

    def describe(self, positions: Array) -> str:
        shown = ", ".join(map(str, positions[:8]))
        more = f" and {len(positions) - 8:,} more" if len(positions) > 8 else ""
        return f"{self.unit}{'s' * (len(positions) > 1)} {shown}{more}"


def load_columns(
    source: Path | pl.DataFrame,
    needed: list[str],
    categorical: Collection[str] = (),
    decimal: str | None = None,
    may_be_constant: Collection[str] = (),
) -> Loaded:
    """The first needed column is the response."""
    name = str(source) if isinstance(source, Path) else "the table"
    declared: Levels = {}
    if isinstance(source, Path) and not _is_parquet(source):
        unit, (columns, positions) = "line", _from_text(source, needed, categorical, decimal)
    else:
        unit, columns = "row", _from_frame(source, name, needed, categorical, declared)
        positions = np.arange(1, len(columns[needed[0]]) + 1)
    if len(positions) > MAX_ROWS:
        raise InputError(f"{name} has {len(positions):,} rows; the limit is {MAX_ROWS:,}")

    gaps = {key: np.isnan(v) if v.dtype.kind == "f" else v == "" for key, v in columns.items()}
    kept = ~np.any(list(gaps.values()), axis=0)
    dropped = {key: positions[gap] for key, gap in gaps.items() if gap.any()}
    for key in (key for key, gap in gaps.items() if gap.size and gap.all()):
        raise InputError(f"{name}, column {key!r}: every value is missing")
    if not kept.any():
        raise InputError(f"{name} has no row with a value in each of {', '.join(needed)}")
    table = {key: values[kept] for key, values in columns.items()}
    present = {key: set(values) for key, values in table.items() if values.dtype.kind != "f"}
    levels = {
        key: [label for label in declared.get(key, []) if label in labels] or alphabetical(labels)
        for key, labels in present.items()
    }
    loaded = Loaded(
        name, table, unit, positions[kept], dropped, levels, [k for k in declared if declared[k]]
    )
    for key in needed:
        _require_sound(loaded, key, key in categorical, key in may_be_constant)
    return loaded


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes; keep only the columns in use")
    if path.suffix.lower() in (
        ".xlsx",
        ".xls",
        ".ods",
        ".rds",
        ".rdata",
        ".sav",
        ".dta",
        ".gz",
        ".zip",
    ):
        raise InputError(
            f"{path}: glmsim reads CSV, TSV and Parquet; save the table as one of those"
        )
    return path.suffix.lower() in (".parquet", ".pq")


def _from_text(
    path: Path, needed: list[str], categorical: Collection[str], decimal: str | None
) -> tuple[Table, Array]:
    cells = read_cells(path, needed)
    columns = {}
    for name, texts in cells.columns.items():

        def place(index: int, name: str = name) -> str:
            return f"{path}, line {cells.lines[index]}, column {name!r}"

        context = cells.separator, cells.sample, decimal
        columns[name] = _typed(texts, place, context, name == needed[0], name in categorical)
    return columns, np.array(cells.lines, dtype=int)


def _typed(
    texts: list[str],
    place: Callable[[int], str],
    context: tuple[str, list[str], str | None],
    is_response: bool,
    is_categorical: bool,
) -> Array:
    labels = np.array(["" if text.lower() in MISSING else text for text in texts], dtype=object)
    try:
        numbers = parse_column(texts, place, *context, is_response=is_response)
    except InputError:
        if is_categorical:
            return labels
        raise
    if numbers is None:
        return labels
    if is_categorical:
        known = ~np.isnan(numbers)
        if len(set(numbers[known])) != len(set(labels[known])):
            raise InputError(
                f"{place(0)}: some categories are one number spelled two ways, like 1.1 and 1.10; "
                "spell them alike, or put a letter before each"
            )
    return numbers


def _from_frame(
    source: Path | pl.DataFrame,
    name: str,
    needed: list[str],
    categorical: Collection[str],
    declared: Levels,
) -> Table:
    """Adds to `declared` the columns whose categories have an order of their own."""
    columns = {}
    try:
        frame = pl.scan_parquet(source, glob=False) if isinstance(source, Path) else source.lazy()
        positions = column_positions(name, frame.collect_schema().names(), needed)
        for column in frame.select(
            pl.nth(at).alias(key) for key, at in positions.items()
        ).collect():
            key = column.name
            if column.dtype.is_temporal():
                raise InputError(f"{name}: column {key!r} holds {column.dtype}; make it numeric")
            if column.dtype.is_numeric():
                columns[key] = column.cast(pl.Float64).to_numpy()
                continue

            def place(index: int, key: str = key) -> str:
                return f"{name}, row {index + 1}, column {key!r}"

            texts = column.cast(pl.String).str.strip_chars().fill_null("").to_list()
            is_factor = isinstance(column.dtype, pl.Categorical | pl.Enum)
            if is_factor:
                order = _declared_order(source, positions[key], column.dtype)
                declared[key] = list(dict.fromkeys(label.strip() for label in order))
            is_numbered = all(re.fullmatch(r"[\d.eE+-]*", text) for text in set(texts))
            if is_factor and not (key == needed[0] and is_numbered):
                columns[key] = np.array(texts, dtype=object)  # a factor, whatever its labels
            else:
                columns[key] = _typed(
                    texts, place, (",", [], None), key == needed[0], key in categorical
                )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
    return columns


def _declared_order(source: Path | pl.DataFrame, position: int, dtype: pl.DataType) -> list[str]:
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    if not isinstance(source, Path):
        return []
    # pandas and R keep a factor's order in its dictionary. A polars Categorical has none.
    field = pq.read_schema(source).field(position)
    if any(key.startswith(b"_PL_") for key in field.metadata or {}):
        return []
    chunks = pq.read_table(source, columns=[field.name]).column(0).chunks
    return [str(label) for chunk in chunks for label in chunk.dictionary.to_pylist()]


def _require_sound(
    loaded: Loaded, name: str, is_declared_categorical: bool, may_be_constant: bool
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
    if (is_declared_categorical or not is_numeric) and len(levels) > MAX_LEVELS:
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
