"""Group a study's cells by design columns, and build a table with one row a group."""

import numpy as np
import polars as pl

from glmsim.numerics.elementary import Array
from glmsim.summary.fits import Fits
from glmsim.summary.montecarlo import Estimate, Pool, Strata, rate_bounds


def codes(frame: pl.DataFrame, by: list[str]) -> tuple[Array, pl.DataFrame]:
    """Each row's group, numbered in order of first appearance, and the groups' levels."""
    if not by:
        return np.zeros(len(frame), np.int64), pl.DataFrame({"_all": [0]})
    levels = frame.select(by).unique(maintain_order=True)
    numbered = frame.select(by).join(
        levels.with_row_index("_code"), on=by, nulls_equal=True, maintain_order="left"
    )
    return numbered["_code"].to_numpy().astype(np.int64), levels


class Grouping:
    """Groups come from the design, so one without a usable fit still has its row."""

    def __init__(self, fits: Fits, by: list[str]) -> None:
        self.fits, self.by, cells = fits, by, fits.selected
        self.group_of_cell, self.levels = codes(cells, by)
        stratum, pairs = codes(
            cells.with_columns(_group=self.group_of_cell), ["_group", "_condition"]
        )
        by_cell = np.zeros(len(fits.cells), np.int32)  # the limit on a study's size allows it
        by_cell[cells["_cell"].to_numpy()] = stratum
        self.strata = Strata(
            by_cell[fits.cell],
            fits.column("replicate"),
            pairs["_group"].cast(pl.Int32).to_numpy(),
            len(self.levels),
            fits.study.design.replicates,
        )
        self._columns: dict[str, Array] = {}

    def pool(self, eligible: Array | bool = True, used: Array | bool = True) -> Pool:
        return Pool(self.strata, self.fits.counted & eligible, self.fits.usable & used)

    def distinct(self, column: str, among: pl.Expr) -> Array:
        """How many levels of `column` each group has, among the cells that pass the test."""
        cells = self.fits.selected.with_columns(_group=self.group_of_cell).filter(among)
        groups = cells.unique(["_group", column])["_group"].to_numpy()
        return np.bincount(groups, minlength=len(self.levels))

    def footprints(self, among: pl.Expr) -> Array:
        """For each group, a hash of the models and conditions (effect aside) that pass the test."""
        keys = [*self.fits.data_factors, "_model"]
        cells = self.fits.selected.with_columns(_group=self.group_of_cell).filter(among)
        cells = cells.unique(["_group", *keys])
        hashes = cells.select(keys).hash_rows().to_numpy() % 2**32
        return np.bincount(cells["_group"], hashes.astype(float), len(self.levels))

    def add(self, name: str, estimate: Estimate, valid: Array | bool = True) -> None:
        self._columns[name] = np.where(valid, estimate.value, np.nan)
        self._columns[f"{name}_mcse"] = np.where(valid, estimate.mcse, np.nan)

    def add_rate(self, name: str, pool: Pool, happened: Array) -> None:
        """With 95% limits, which still say something where a rate of 0 or 1 has an MCSE of 0."""
        self.add(name, estimate := pool.share(happened[pool.rows]))
        self._columns[f"{name}_lower"], self._columns[f"{name}_upper"] = rate_bounds(
            estimate, pool.used
        )

    def labels(self, column: str) -> pl.Series:
        """Each group's distinct values of a text column, as one text; null where it has none."""
        cells = self.fits.selected.select(column, _group=self.group_of_cell)
        distinct = pl.col(column).drop_nulls().unique().sort().str.join(", ").replace("", None)
        return cells.group_by("_group").agg(distinct).sort("_group")[column]

    def add_counts(self, name: str, pool: Pool) -> None:
        self._columns |= {f"{name}_used": pool.used, f"{name}_lost": pool.lost}

    def add_column(self, name: str, values: Array) -> None:
        self._columns[name] = values

    def table(self) -> pl.DataFrame:
        measures = pl.DataFrame(self._columns).fill_nan(None)
        return self.levels.hstack(measures) if self.by else measures
