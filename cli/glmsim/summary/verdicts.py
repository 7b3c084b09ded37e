"""Which models can be trusted: their false positives, wrong signs, coverage and bias."""

import math

import numpy as np
import polars as pl
from scipy import special

from glmsim.numerics.elementary import Array, quiet
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize
from glmsim.summary.montecarlo import Estimate, rate_bounds

NOMINAL = 0.05
# The upper end of Bradley's (1978) liberal criterion: half as much again as the nominal rate.
TOLERATED = 0.075
# In empirical SEs. Beyond it, bias starts to harm intervals and tests (Collins et al. 2001).
TOLERATED_BIAS = 0.4
# Past this share of lost fits, a figure describes the survivors more than the model.
HEAVY_LOSS = 0.1
LOST_SHARE = (pl.col("fits_lost") / (pl.col("fits_used") + pl.col("fits_lost"))).fill_nan(None)

HOLDS, FAILS, FAILS_LOCALLY, UNDECIDED, NO_FITS, OTHER_TARGET = (
    *("holds", "too high", "too high in places"),
    *("too few replicates", "no usable fits", "other target"),
)
FALSE_POSITIVES, WRONG_SIGN, LOW_COVERAGE, BIAS, LOST_FITS = FAULTS = (
    *("false positives", "wrong sign", "low coverage", "bias", "lost fits"),
)
HAS_TRUE_NULL = ~pl.col("_has_other_null")


def judged_cells(fits: Fits) -> pl.DataFrame:
    """A row for each model and condition, with null for what no verdict may rest on."""
    keys = [*fits.model_factors, *fits.condition_factors]
    cells = summarize(fits.judging(HAS_TRUE_NULL), keys, ("rates", "estimation"))
    # Under a zero effect, coverage only repeats the false positive rate.
    is_telling = pl.col("other_target").is_null() & (pl.col("tpr_used") > 0)
    return cells.with_columns(pl.when(is_telling).then(pl.col("coverage", "bias")))


def failures(fits: Fits, cells: pl.DataFrame) -> pl.DataFrame:
    """The cells with a fault, allowing for the number of looks.

    Each fault's clearest comes first.
    """
    parts = []
    keys = [*fits.model_factors, *fits.condition_factors]
    for fault, measure, counts in (
        (FALSE_POSITIVES, "fpr95", "fpr"),
        (WRONG_SIGN, "wrong_sign95", "tpr"),
        (LOW_COVERAGE, "coverage", "estimates"),
        (BIAS, "bias", "estimates"),
    ):
        some = cells.drop_nulls(measure)
        excess = _excess(some, measure, counts, level=1 - 0.1 / max(len(some), 2))
        numbers = {"value": measure, "mcse": f"{measure}_mcse"}
        numbers |= {word: f"{counts}_{word}" for word in ("used", "lost")}
        found = some.select(*keys, fault=pl.lit(fault), **numbers, _excess=excess)
        parts.append(found.filter(excess > 0).sort("_excess", descending=True).drop("_excess"))
    return pl.concat(parts)


@quiet
def _excess(table: pl.DataFrame, measure: str, counts: str, level: float = 0.95) -> Array:
    """Above 0 where the measure is past what is tolerated, and surely past what is nominal."""
    value, mcse, used = (
        table[c].to_numpy() for c in (measure, f"{measure}_mcse", f"{counts}_used")
    )
    if measure == "bias":
        least = np.abs(value) - special.stdtrit(used - 1, (1 + level) / 2) * mcse
        return least / table["empirical_se"].to_numpy() - TOLERATED_BIAS
    rate = 1 - value if measure == "coverage" else value
    share = 0.5 if measure == "wrong_sign95" else 1.0  # it is one tail of the two
    lower = rate_bounds(Estimate(rate, mcse), used, level)[0]
    return np.where(rate > share * TOLERATED, lower - share * NOMINAL, 0.0)


def verdicts(fits: Fits, cells: pl.DataFrame, failing: pl.DataFrame) -> pl.DataFrame:
    """One row a model: `verdict` on its false positives, its worst cell, and all its `faults`."""
    keys = fits.model_factors
    models = summarize(fits.judging(HAS_TRUE_NULL), keys, RATES)
    is_telling = pl.col("_other_target").is_null() & ~pl.col("_is_null")
    estimates = summarize(fits.judging(is_telling), keys, ("estimation",))
    models = models.hstack(estimates.select("^coverage.*$", "estimates_used"))
    worst = (
        cells.with_row_index("worst_cell")
        .drop_nulls("fpr95")
        .sort("fpr95", "fpr95_upper", descending=True)
        .group_by(keys)
        .agg(
            pl.first("worst_cell"),
            **{
                f"worst_{name}": pl.first(f"fpr95{end}")
                for name, end in (("rate", ""), ("lower", "_lower"), ("upper", "_upper"))
            },
        )
    )
    local = failing.group_by(keys).agg(_local=pl.col("fault").unique())
    for other in (worst, local):
        models = models.join(other, on=keys, how="left", maintain_order="left")

    overall = {
        FALSE_POSITIVES: pl.lit(_excess(models, "fpr95", "fpr") > 0),
        WRONG_SIGN: pl.lit(_excess(models, "wrong_sign95", "tpr") > 0),
        LOW_COVERAGE: pl.lit(_excess(models, "coverage", "estimates") > 0),
        LOST_FITS: LOST_SHARE > HEAVY_LOSS,
    }
    has = {
        fault: (
            overall.get(fault, pl.lit(False)) | pl.col("_local").list.contains(fault)
        ).fill_null(False)
        for fault in FAULTS
    }
    verdict = (
        pl.when(pl.col("fpr_used") + pl.col("fpr_lost") == 0, pl.col("other_target").is_not_null())
        .then(pl.lit(OTHER_TARGET))
        .when(pl.col("fpr_used") == 0)
        .then(pl.lit(NO_FITS))
        .when(overall[FALSE_POSITIVES])
        .then(pl.lit(FAILS))
        .when(has[FALSE_POSITIVES])
        .then(pl.lit(FAILS_LOCALLY))
        .when(pl.col("fpr95_upper") <= TOLERATED)
        .then(pl.lit(HOLDS))
        .otherwise(pl.lit(UNDECIDED))
    )
    named = (pl.when(test).then(pl.lit(fault)) for fault, test in has.items())
    models = models.with_columns(
        verdict=verdict, faults=pl.concat_str(named, separator=", ", ignore_nulls=True)
    )
    needed = pl.when(pl.col("verdict") == UNDECIDED).then(_replicates_needed(fits))
    return models.drop("_local").with_columns(replicates_needed=needed)


def _replicates_needed(fits: Fits) -> pl.Expr:
    """Enough to settle it four times in five, if the true rate is nominal.

    Once there are that many fits, the observed rate is the better guess.
    """
    spread = 1.96 * math.sqrt(TOLERATED * (1 - TOLERATED)) + 0.84 * math.sqrt(
        NOMINAL * (1 - NOMINAL)
    )
    enough = (spread / (TOLERATED - NOMINAL)) ** 2
    observed = (spread / (TOLERATED - pl.col("fpr95")).abs().clip(0.002)) ** 2
    wanted = pl.when(pl.col("fpr_used") < enough).then(enough).otherwise(observed)
    run = len(fits.rows) / fits.study.design.fits * fits.study.design.replicates
    return ((wanted * run / pl.col("fpr_used")).clip(1.5 * run) / 10).ceil() * 10
