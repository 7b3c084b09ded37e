"""What happens to an analyst who picks the family and link by a criterion."""

import numpy as np
import polars as pl

from glmsim.errors import InputError
from glmsim.fitting.metrics import COLUMNS, metric_columns
from glmsim.numerics.elementary import Array
from glmsim.summary.fits import Fits
from glmsim.summary.grouping import Grouping, codes
from glmsim.summary.measures import detects, rejects


def criteria(fits: Fits) -> list[str]:
    return [name for name in metric_columns(fits.study.design.metrics) if COLUMNS[name].direction]


def selection(fits: Fits, by: list[str]) -> pl.DataFrame:
    """Each dataset, formula and prior is one choice, among the usable fits with a score."""
    if not criteria(fits):
        raise InputError("the study has no criterion to select by; list some under metrics")
    if {"fit_family", "fit_link"} & set(by):
        raise InputError("selection chooses the family and link, so it cannot be grouped by them")
    contest = codes(fits.cells, ["_condition", "formula", "prior"])[0][fits.cell]
    contest = contest * fits.study.design.replicates + fits.column("replicate")
    is_true_family = pl.col("fit_family") == pl.col("data_family")
    hits = fits.cells.select(true_family=is_true_family, true_model="_is_true_model")
    is_null = fits.column("_is_null")
    # By likelihood, only the models compete that give probabilities where the truth does.
    alike = pl.col("_has_true_masses")
    rivals = (
        pl.when(alike.any().over("_condition")).then(alike).otherwise(pl.col("_masses") == "[]")
    )
    is_rival = fits.cells.select(rivals).to_series().to_numpy()[fits.cell]

    tables = []
    for name in criteria(fits):
        scores = COLUMNS[name].direction * fits.column(name)
        entered = fits.present & (is_rival if COLUMNS[name].needs_one_measure else True)
        is_scored = fits.usable & np.isfinite(scores)
        is_winner = _winners(contest, np.where(is_scored, scores, np.inf), entered)
        groups = Grouping(fits, by)
        pool = groups.pool(is_winner, is_scored)
        groups.add_counts("choices", pool)
        for hit in hits:
            is_hit = hit.to_numpy()[fits.cell]
            could_hit = np.bincount(contest, is_hit & entered)[contest] > 0
            pool = groups.pool(is_winner & could_hit, is_scored)
            groups.add(hit.name, pool.share(is_hit[pool.rows]))
        for rate, eligible in (("fpr", is_null), ("tpr", ~is_null)):
            pool = groups.pool(is_winner & eligible, is_scored)
            groups.add_counts(rate, pool)
            groups.add(f"{rate}95", pool.share(rejects(fits)[pool.rows]))
        groups.add("power95", pool.share(detects(fits)[pool.rows]))
        tables.append(groups.table().select(pl.lit(name).alias("criterion"), pl.all()))
    return pl.concat(tables)


def _winners(contest: Array, scores: Array, entered: Array) -> Array:
    rows = np.flatnonzero(entered)
    rows = rows[np.lexsort((scores[rows], contest[rows]))]
    is_winner = np.zeros(len(contest), bool)
    is_winner[rows[np.unique(contest[rows], return_index=True)[1]]] = True
    return is_winner
