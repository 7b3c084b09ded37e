"""Which models keep their false positive rate, and what sample size gives them their power."""

import math

import numpy as np
import polars as pl
from scipy import special

from glmsim.model.numerics import Array, quiet
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize

NOMINAL = 0.05
# The upper end of Bradley's (1978) liberal criterion: half as much again as the nominal rate.
TOLERATED = 0.075
TARGET_POWER = 0.8
HOLDS, FAILS, FAILS_LOCALLY, UNDECIDED, NO_FITS = (
    *("holds", "too high", "too high in places"),
    *("too few replicates", "no usable fits"),
)


@quiet
def rate_bounds(table: pl.DataFrame, rate: str, level: float = 0.95) -> tuple[Array, Array]:
    """Clopper-Pearson limits, at the number of independent fits that the MCSE is worth."""
    share, mcse = table[f"{rate}95"].to_numpy(), table[f"{rate}95_mcse"].to_numpy()
    used = table[f"{rate}_used"].to_numpy()
    size = np.fmin(share * (1 - share) / mcse**2, used)
    hits, tail = share * size, (1 - level) / 2
    lower = np.where(hits == 0, 0, special.betaincinv(hits, size - hits + 1, tail))
    return lower, np.where(hits == size, 1, special.betainccinv(hits + 1, size - hits, tail))


def failures(fits: Fits) -> pl.DataFrame:
    """The conditions in which a model's rate is too high, allowing for the number of looks."""
    cells = summarize(fits, [*fits.model_factors, *fits.data_factors], RATES)
    cells = cells.filter(pl.col("fpr_used") > 0)
    lower, _ = rate_bounds(cells, "fpr", 1 - 0.1 / max(len(cells), 2))
    is_high = (lower > NOMINAL) & (cells["fpr95"].to_numpy() > TOLERATED)
    return cells.with_columns(fpr_lower=lower).filter(is_high).sort("fpr_lower", descending=True)


def verdicts(fits: Fits, failing: pl.DataFrame) -> pl.DataFrame:
    """One row a model, with `verdict`, and `replicates_needed` where there is none yet."""
    keys = fits.model_factors
    models = summarize(fits, keys, RATES)
    lower, upper = rate_bounds(models, "fpr")
    places = failing.group_by(keys).len("places")
    models = models.join(places, on=keys, how="left", maintain_order="left").with_columns(
        pl.col("places").fill_null(0), fpr_lower=lower, fpr_upper=upper
    )
    rate = pl.col("fpr95")
    verdict = (
        pl.when(pl.col("fpr_used") == 0)
        .then(pl.lit(NO_FITS))
        .when((rate > TOLERATED) & (pl.col("fpr_lower") > NOMINAL))
        .then(pl.lit(FAILS))
        .when(pl.col("places") > 0)
        .then(pl.lit(FAILS_LOCALLY))
        .when(pl.col("fpr_upper") <= TOLERATED)
        .then(pl.lit(HOLDS))
        .otherwise(pl.lit(UNDECIDED))
    )
    # Enough to settle it four times in five, if the true rate is nominal. Once there are that many
    # fits, the observed rate is the better guess.
    spread = 1.96 * math.sqrt(TOLERATED * (1 - TOLERATED)) + 0.84 * math.sqrt(
        NOMINAL * (1 - NOMINAL)
    )
    enough = (spread / (TOLERATED - NOMINAL)) ** 2
    observed = (spread / (TOLERATED - rate).abs().clip(0.002)) ** 2
    wanted = pl.when(pl.col("fpr_used") < enough).then(enough).otherwise(observed)
    run = len(fits.rows) / fits.study.design.fits * fits.study.design.replicates
    needed = (wanted * run / pl.col("fpr_used")).clip(1.5 * run)
    return models.with_columns(verdict=verdict).with_columns(
        replicates_needed=pl.when(pl.col("verdict") == UNDECIDED).then((needed / 10).ceil() * 10)
    )


def sample_sizes(fits: Fits) -> pl.DataFrame:
    """For each model and truth, the n at which power reaches 80%, with its Monte Carlo range."""
    keys = [
        *fits.model_factors,
        *(name for name in fits.data_factors if name != "n"),
        "effect_label",
    ]
    table = summarize(fits, [*keys, "n"], RATES).filter(pl.col("tpr_used") > 1).sort("n")
    lower, upper = rate_bounds(table, "tpr")
    rows = []
    for levels, part in table.with_columns(lower=lower, upper=upper).group_by(
        keys, maintain_order=True
    ):
        n, used, power = (part[name].to_numpy() for name in ("n", "tpr_used", "tpr95"))
        # With hardly a miss, power is only known to be high, and cannot anchor a line.
        is_measured = ((1 - power) * used >= 3) | (power < TARGET_POWER)
        needed, least, most = (
            _reaches_target(n, part[name].to_numpy().clip(0.5 / used, 1 - 0.5 / used), is_measured)
            for name in ("tpr95", "upper", "lower")
        )
        is_inside = needed is not None and n[0] <= needed <= n[-1]
        if not is_measured.any():  # all that is known is that the smallest n is enough
            needed, most = int(n[0]), int(n[0])
        rows.append((*levels, needed, least if is_measured.any() else None, most, not is_inside))
    sizes = dict.fromkeys(("n_needed", "n_lower", "n_upper"), pl.Int64)
    schema = {key: table.schema[key] for key in keys} | sizes | {"extrapolated": pl.Boolean}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _reaches_target(n: Array, power: Array, is_measured: Array) -> int | None:
    """The probit of power is close to a straight line in √n that starts from -1.96."""
    score, root = np.append(-1.96, special.ndtri(power)), np.append(0, np.sqrt(n))
    target = special.ndtri(TARGET_POWER)
    if score[-1] < special.ndtri(2 * NOMINAL):
        return None  # nothing to tell it from no power at all

    def crossing(left: int, right: int) -> float:
        slope = (root[right] - root[left]) / (score[right] - score[left])
        return (root[left] + (target - score[left]) * slope) ** 2 if slope > 0 else math.inf

    short = np.flatnonzero(score < target)[-1]
    if short == len(n):
        return math.ceil(crossing(0, short))
    between = crossing(short, short + 1)
    # Through a saturated point the line is too flat, so it gives only an upper limit.
    is_exact = is_measured[short] or short == 0
    return math.ceil(between if is_exact else min(between, crossing(0, short)))
