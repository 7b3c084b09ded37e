"""The columns of a polars or pandas frame, a dict of columns, or a Parquet file.

Only those in use are touched, so another column may hold anything.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow
import pyarrow.parquet as pq

from glmsim.errors import InputError
from glmsim.numerics.elementary import Array


class Column(NamedTuple):
    values: Array | list[str]  # numbers, or text in which "" is missing
    # Of a factor: the order of its labels, which is empty if it declares none.
    order: list[str] | None = None


def names_of(frame: Any) -> list[str]:
    if isinstance(frame, pq.ParquetFile):
        return list(frame.schema_arrow.names)
    if not (isinstance(frame, Mapping) or hasattr(frame, "columns")):
        raise InputError("the data must be a file, a polars or pandas frame, or a dict of columns")
    return list(map(str, frame if isinstance(frame, Mapping) else frame.columns))


def column_of(frame: Any, position: int) -> Column:
    if isinstance(frame, pq.ParquetFile):
        return _stored(frame, frame.schema_arrow.field(position))
    values = frame[list(frame if isinstance(frame, Mapping) else frame.columns)[position]]
    return _polars(values) if isinstance(values, pl.Series) else _pandas(values)


def _stored(file: pq.ParquetFile, field: pyarrow.Field) -> Column:
    table = file.read([field.name])
    values, order = _polars(pl.DataFrame(table).to_series())
    # pandas and R keep a factor's order in its dictionary. A polars Categorical has none.
    if order == [] and not any(key.startswith(b"_PL_") for key in field.metadata or {}):
        order = [
            str(label) for chunk in table.column(0).chunks for label in chunk.dictionary.to_pylist()
        ]
    return Column(values, order)


def _polars(values: pl.Series) -> Column:
    if values.dtype.is_numeric():
        return Column(values.cast(pl.Float64).to_numpy())
    texts = values.cast(pl.String).fill_null("").to_list()
    if isinstance(values.dtype, pl.Enum):
        return Column(texts, values.dtype.categories.to_list())
    return Column(texts, [] if values.dtype == pl.Categorical else None)


def _pandas(given: Any) -> Column:
    import pandas

    values = pandas.Series(given)
    if values.dtype.kind in "fiu":
        return Column(values.to_numpy(float, na_value=np.nan))
    order = None
    if isinstance(values.dtype, pandas.CategoricalDtype):
        labels = values.cat.categories
        # Stata and SPSS may label a few values of a number, such as 99 for "refused".
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        order = None if is_mixed else list(map(str, labels))
    spelled = (lambda v: str(v).lower()) if values.dtype.kind == "b" else str
    return Column(
        ["" if gap else spelled(v) for v, gap in zip(values, values.isna(), strict=True)], order
    )
