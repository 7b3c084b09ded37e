"""Simulation-based calibration: are the ranks of truths drawn from the prior uniform?"""

import numpy as np
import polars as pl

from glmsim.metrics import uniformity
from glmsim.numerics.elementary import Array
from glmsim.summary.fits import Fits

FAMILY_WISE = 0.01  # the chance that a study of correct models is said to have a fault
_FEWEST_RANKS = 10


def ranks(fits: Fits) -> list[tuple[int, str, Array]]:
    """For each cell and parameter that has enough of them."""
    design, found = fits.study.design, []
    if not any(condition.from_prior for condition in design.conditions):
        return []
    columns = {"effect": "truth_rank"} | {n: f"rank_{n}" for n in design.ranked if n != "effect"}
    for name, column in columns.items():
        values = fits.column(column)
        rows = np.flatnonzero(fits.usable & np.isfinite(values))
        rows = rows[fits.cell[rows].argsort(kind="stable")]
        cells, starts = np.unique(fits.cell[rows], return_index=True)
        parts = np.split(values[rows], starts[1:])
        found += [
            (int(c), name, own)
            for c, own in zip(cells, parts, strict=False)
            if len(own) >= _FEWEST_RANKS
        ]
    return sorted(found, key=lambda entry: entry[0])


def calibration(fits: Fits) -> pl.DataFrame:
    """A row for each cell and parameter, with the p-value of its ranks, and whether they pass."""
    rows = [(cell, name, len(own), uniformity.p_value(own)) for cell, name, own in ranks(fits)]
    schema = {"_cell": pl.UInt32, "parameter": pl.String, "ranks": pl.Int64, "p_value": pl.Float64}
    table = pl.DataFrame(rows, schema=schema, orient="row")
    keys = fits.cells.select("_cell", *fits.data_factors, *fits.model_factors)
    table = table.join(keys, on="_cell", maintain_order="left").select(
        *keys.columns, *list(schema)[1:]
    )
    return table.with_columns(passes=pl.col("p_value") > FAMILY_WISE / pl.len())
