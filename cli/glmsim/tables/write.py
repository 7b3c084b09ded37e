"""Write tables so that a spreadsheet takes text as text."""

import io
from pathlib import Path

import polars as pl
import polars.selectors as cs

from glmsim.errors import InputError
from glmsim.files import replacing, write_text

# A spreadsheet runs a cell that begins like this, unless it is just a number.
_FORMULA = r"^[=+\-@\t\r]"


def _defuse(text: pl.Expr) -> pl.Expr:
    is_live = text.str.contains(_FORMULA) & text.cast(pl.Float64, strict=False).is_null()
    return pl.when(is_live).then(pl.lit("'") + text).otherwise(text)


def write_csv(frame: pl.DataFrame, path: Path, separator: str = ",") -> None:
    frame = frame.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    texts = frame.select(cs.string()).columns
    frame = frame.with_columns(_defuse(pl.nth(frame.columns.index(n))).alias(n) for n in texts)
    frame.columns = pl.select(_defuse(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    write_text(path, frame.write_csv(separator=separator))


def write_parquet(frame: pl.DataFrame, path: Path) -> None:
    content = io.BytesIO()  # polars would report a full disk as an error of its own
    frame.write_parquet(content)
    with replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def write_table(frame: pl.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"{path}: the name must end in .csv, .tsv or .parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    if suffix == ".parquet":
        write_parquet(frame, path)
    else:
        write_csv(frame, path, "\t" if suffix == ".tsv" else ",")
