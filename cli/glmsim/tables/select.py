"""The columns that a formula needs, from a file or a frame, without the rows that lack a value."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from glmsim.errors import InputError
from glmsim.model.numerics import Array
from glmsim.model.predictors import Table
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
) -> Loaded:
    """The first needed column is the response, and must be numeric."""
    name = str(source) if isinstance(source, Path) else "the table"
    if isinstance(source, Path) and not _is_parquet(source):
        unit, (columns, positions) = "line", _from_text(source, needed, categorical, decimal)
    else:
        unit, columns = "row", _from_frame(source, name, needed)
        positions = np.arange(1, len(columns[needed[0]]) + 1)
    if len(positions) > MAX_ROWS:
        raise InputError(f"{name} has {len(positions):,} rows; the limit is {MAX_ROWS:,}")

    gaps = {key: np.isnan(v) if v.dtype.kind == "f" else v == "" for key, v in columns.items()}
    kept = ~np.any(list(gaps.values()), axis=0)
    dropped = {key: positions[gap] for key, gap in gaps.items() if gap.any()}
    if not kept.any():
        raise InputError(f"{name} has no row with a value in each of {', '.join(needed)}")
    loaded = Loaded(
        name, {key: v[kept] for key, v in columns.items()}, unit, positions[kept], dropped
    )
    for key in needed:
        _require_sound(loaded, key, key in categorical)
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

        try:
            numbers = parse_column(
                texts, place, cells.separator, cells.sample, decimal, name != needed[0]
            )
        except InputError:
            if name not in categorical:
                raise
            numbers = None
        labels = ("" if text.lower() in MISSING else text for text in texts)
        columns[name] = np.array(list(labels), dtype=object) if numbers is None else numbers
    return columns, np.array(cells.lines, dtype=int)


def _from_frame(source: Path | pl.DataFrame, name: str, needed: list[str]) -> Table:
    try:
        frame = pl.scan_parquet(source, glob=False) if isinstance(source, Path) else source.lazy()
        positions = column_positions(name, frame.collect_schema().names(), needed)
        chosen = frame.select(pl.nth(at).alias(key) for key, at in positions.items()).collect()
        columns = {
            column.name: column.cast(pl.Float64).to_numpy()
            if column.dtype.is_numeric()
            else column.cast(pl.String).str.strip_chars().fill_null("").to_numpy()
            for column in chosen
        }
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{name} cannot be read: {str(error).splitlines()[0]}") from None
    for column in chosen:
        if column.dtype.is_temporal() or (
            column.name == needed[0] and not column.dtype.is_numeric()
        ):
            raise InputError(
                f"{name}: column {column.name!r} holds {column.dtype}; make it numeric"
            )
    return columns


def _require_sound(loaded: Loaded, name: str, is_declared_categorical: bool) -> None:
    values, where = loaded.table[name], f"{loaded.source}, column {name!r}"
    is_numeric = values.dtype.kind == "f"
    if is_numeric and np.isinf(values).any():
        raise InputError(
            f"{where}: infinite on {loaded.places(np.isinf(values))}; mend or delete them"
        )
    levels = set(values.tolist())
    if len(levels) == 1:
        raise InputError(
            f"{where}: every row has {levels.pop()!r}; leave the column out of the formula"
        )
    if (is_declared_categorical or not is_numeric) and len(levels) > MAX_LEVELS:
        raise InputError(f"{where}: {len(levels):,} categories; the limit is {MAX_LEVELS}")
    if not is_numeric and not is_declared_categorical:
        seen: dict[str, str] = {}
        for level in sorted(levels):
            if (other := seen.setdefault(" ".join(level.casefold().split()), level)) != level:
                raise InputError(
                    f"{where}: {level!r} on {loaded.places(values == level)} looks like {other!r}. "
                    f"Spell them alike, or write C({name}) if they are different categories"
                )
