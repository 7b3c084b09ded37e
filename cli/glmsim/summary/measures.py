"""The performance measures of the paper and of Morris, White & Crowther (2019)."""

import numpy as np
import polars as pl

from glmsim.fitting.metrics import COLUMNS, metric_columns
from glmsim.numerics.elementary import Array, quiet
from glmsim.summary.cells import SAME_SCALE
from glmsim.summary.fits import EFFECT_FACTORS, Fits
from glmsim.summary.grouping import Grouping, codes
from glmsim.summary.montecarlo import Estimate, Pool

# From the strictest interval to the loosest, which is from left to right along an ROC curve.
INTERVALS = {95: ("q025", "q975"), 90: ("q05", "q95"), 80: ("q10", "q90"), 50: ("q25", "q75")}
# Criteria grow with n, and scores with the size of y.
METRIC_SCALE = ("n", "shape", "location")
PARTS = ("rates", "estimation", "paired", "metrics", "decisions")
RATES = PARTS[:1]


def default_grouping(fits: Fits) -> list[str]:
    """Every factor that varies, so that nothing is pooled."""
    is_ambiguous = fits.selected.n_unique([*fits.data_factors, *EFFECT_FACTORS]) > (
        fits.selected.n_unique([*fits.data_factors, "effect"])
    )
    return [*fits.data_factors, *EFFECT_FACTORS[: 1 + is_ambiguous], *fits.model_factors]


def summarize(fits: Fits, by: list[str], parts: tuple[str, ...] = PARTS) -> pl.DataFrame:
    """docs/summaries.md defines each column."""
    groups = Grouping(fits, by)
    planned = np.bincount(groups.group_of_cell) * fits.study.design.replicates
    groups.add_column("fits_planned", planned)
    groups.add_counts("fits", groups.pool())
    steps = dict(zip(PARTS, (_rates, _estimation, _paired, _metrics, _decisions), strict=True))
    for part in parts:
        steps[part](groups)
    if parts == PARTS:
        _redrawn(groups)
    return groups.table().with_columns(other_target=groups.labels("_other_target"))


def _redrawn(groups: Grouping) -> None:
    shares = groups.fits.column("redrawn_rows") * 1.0
    shares /= shares + groups.fits.column("n")
    pool = groups.pool(used=np.isfinite(shares))
    groups.add("redrawn_share", pool.mean(shares[pool.rows]))


def _decisions(groups: Grouping) -> None:
    fits = groups.fits
    for name in fits.study.design.aims.decisions:
        is_met = fits.series(fits.question.decision_column(name))
        pool = groups.pool(is_met.is_not_null().to_numpy() | ~fits.usable)
        groups.add_counts(f"decision_{name}", pool)
        groups.add_rate(f"decision_{name}", pool, is_met.fill_null(False).to_numpy())


def rejects(fits: Fits, level: int = 95) -> Array:
    lower, upper = INTERVALS[level]
    return (fits.column(lower) > 0) | (fits.column(upper) < 0)


def detects(fits: Fits, level: int = 95, side: int = 1) -> Array:
    """Rejections on the true effect's side, or with a `side` of -1 on the other."""
    lower, upper = INTERVALS[level]
    is_positive = side * fits.column("_sign") * fits.column("effect") > 0
    return np.where(is_positive, fits.column(lower) > 0, fits.column(upper) < 0)


def covers(fits: Fits, target: Array) -> Array:
    return (fits.column("q025") <= target) & (target <= fits.column("q975"))


def _rates(groups: Grouping) -> None:
    fits = groups.fits
    is_null = fits.column("_is_null")
    rejected = np.array([rejects(fits, level) for level in INTERVALS])
    pools = {"fpr": groups.pool(is_null), "tpr": groups.pool(~is_null)}
    for name, pool in pools.items():
        groups.add_counts(name, pool)
        _add_levels(groups, name, pool, list(rejected))
    _add_levels(groups, "power", pools["tpr"], [detects(fits, level) for level in INTERVALS])
    groups.add_rate("wrong_sign95", pools["tpr"], detects(fits, side=-1))
    groups.add("auc", _auc(groups, pools["fpr"], pools["tpr"], rejected))


def _add_levels(groups: Grouping, name: str, pool: Pool, happened: list[Array]) -> None:
    groups.add_rate(f"{name}95", pool, happened[0])
    for level, own in zip(list(INTERVALS)[1:], happened[1:], strict=True):
        groups.add(f"{name}{level}", pool.share(own[pool.rows]))


@quiet
def _auc(groups: Grouping, nulls: Pool, others: Pool, rejected: Array) -> Estimate:
    """The trapezoid area under the ROC curve, with its error by the delta method.

    Where the table is split by effect, a row takes its false positive rates from its zero twin.
    """
    count = len(groups.levels)
    siblings, _ = codes(groups.levels, [name for name in groups.by if name not in EFFECT_FACTORS])
    twin = np.zeros(siblings.max() + 1, int) - 1
    twin[siblings[nulls.used > 0]] = np.flatnonzero(nulls.used > 0)
    twin = twin[siblings]
    # One condition's power says nothing when set against another's false positives.
    zero, other = (groups.footprints(test) for test in (pl.col("_is_null"), ~pl.col("_is_null")))
    twin[zero[twin] != other] = -1

    def curve(pool: Pool) -> Array:
        rates = [pool.total(happened[pool.rows]) / pool.used for happened in rejected]
        return np.array([np.zeros(count), *rates, np.ones(count)])

    x, y = np.where(twin >= 0, curve(nulls)[:, twin], np.nan), curve(others)
    area = np.trapezoid(y, x, axis=0)
    slope_y, slope_x = (x[2:] - x[:-2]) / 2, (y[:-2] - y[2:]) / 2
    from_others = others.mean(_weighted(slope_y, others, rejected)).mcse

    # A zero group may be the twin of several, each with slopes of its own: one round for each.
    from_nulls = np.full(count, np.nan)
    waiting = np.flatnonzero(np.isfinite(area))
    while waiting.size:
        twins, first = np.unique(twin[waiting], return_index=True)
        slopes = np.zeros_like(slope_x)
        slopes[:, twins] = slope_x[:, waiting[first]]
        errors = nulls.mean(_weighted(slopes, nulls, rejected)).mcse
        from_nulls[waiting[first]] = errors[twins]
        waiting = np.delete(waiting, first)
    return Estimate(area, np.hypot(from_others, from_nulls))


def _weighted(slopes: Array, pool: Pool, rejected: Array) -> Array:
    levels = zip(slopes, rejected, strict=True)
    return np.asarray(sum(slope[pool.group] * happened[pool.rows] for slope, happened in levels))


def _comparable(groups: Grouping) -> tuple[Array, Array]:
    """Whether each group has one link scale, and whether it also has one true effect."""
    one_scale = groups.distinct("_scale", SAME_SCALE) == 1
    return one_scale, one_scale & (groups.distinct("effect", SAME_SCALE) == 1)


@quiet
def _estimation(groups: Grouping) -> None:
    """In steps, so that a large study holds the arrays of only one at a time."""
    pool = groups.pool(groups.fits.column("_same_scale"))
    groups.add_counts("estimates", pool)
    _errors(groups, pool)
    _exaggeration(groups)
    _about_own_means(groups, pool)
    _error_quantiles(groups, pool, "rmse", groups.fits.column("rmse")[pool.rows])
    _error_quantiles(groups, pool, "abs_bias", np.abs(groups.fits.column("bias")[pool.rows]))


def _errors(groups: Grouping, pool: Pool) -> None:
    fits, (one_scale, one_effect) = groups.fits, _comparable(groups)
    groups.add("bias", pool.mean(fits.column("bias")[pool.rows]), one_effect)
    groups.add("mse", pool.mean(fits.column("bias")[pool.rows] ** 2), one_scale)
    groups.add("model_se", pool.root_mean(fits.column("sd")[pool.rows] ** 2), one_scale)
    groups.add_rate("coverage", pool, covers(fits, fits.column("effect")))
    widths = fits.column("q975")[pool.rows] - fits.column("q025")[pool.rows]
    groups.add("width95", pool.mean(widths), one_scale)


def _exaggeration(groups: Grouping) -> None:
    fits = groups.fits
    pool = groups.pool(fits.column("_same_scale") & ~fits.column("_is_null") & rejects(fits))
    ratios = fits.column("mean")[pool.rows] / fits.column("effect")[pool.rows]
    groups.add("exaggeration", pool.mean(np.abs(ratios)))


def _about_own_means(groups: Grouping, pool: Pool) -> None:
    """About each cell's, so that a pooled group's differences in bias do not pass for noise."""
    fits, one_effect, cell = groups.fits, _comparable(groups)[1], groups.fits.cell[pool.rows]
    sizes = np.bincount(cell, minlength=len(fits.cells))
    cell_bias = np.bincount(cell, fits.column("bias")[pool.rows], len(fits.cells)) / sizes
    repeated = groups.pool(fits.column("_same_scale"), (sizes > 1)[fits.cell])
    cell = fits.cell[repeated.rows]
    spread, pooled_mcse = repeated.root_mean(
        (fits.column("bias")[repeated.rows] - cell_bias[cell]) ** 2 * (sizes / (sizes - 1))[cell]
    )
    is_one_cell = groups.distinct("_cell", SAME_SCALE) == 1
    mcse = np.where(is_one_cell, spread / np.sqrt(2 * (repeated.used - 1)), pooled_mcse)
    groups.add("empirical_se", Estimate(spread, mcse), one_effect)
    recentred = covers(fits, fits.column("effect") + cell_bias[fits.cell])
    groups.add("be_coverage", repeated.share(recentred[repeated.rows]), one_effect)


def _error_quantiles(groups: Grouping, pool: Pool, name: str, values: Array) -> None:
    one_scale, quantiles = _comparable(groups)[0], pool.quantiles(values, [0.5, 0.025, 0.975])
    for suffix, estimate in zip(("median", "q025", "q975"), quantiles, strict=True):
        groups.add(f"{name}_{suffix}", estimate, one_scale)


def _difference(fits: Fits, pool: Pool, values: Array, partners: Array | None = None) -> Estimate:
    partners = fits.reference if partners is None else partners
    return pool.mean(values[pool.rows].astype(float) - values[partners[pool.rows]])


def power_gaps(fits: Fits, by: list[str], partners: Array) -> pl.DataFrame:
    """By group: `gap`, its power less its partners' on the same datasets, and `theirs`."""
    groups, detected = Grouping(fits, by), detects(fits)
    pool = groups.pool(~fits.column("_is_null"), partners >= 0)
    groups.add_counts("gap", pool)
    groups.add("gap", _difference(fits, pool, detected, partners))
    groups.add("theirs", pool.share(detected[partners[pool.rows]]))
    return groups.table()


def _paired(groups: Grouping) -> None:
    fits = groups.fits
    is_paired, is_null = fits.reference >= 0, fits.column("_is_null")
    for name, eligible in (("fpr95", is_null), ("tpr95", ~is_null)):
        pool = groups.pool(eligible, is_paired)
        groups.add_counts(f"{name}_diff", pool)
        groups.add(f"{name}_diff", _difference(fits, pool, rejects(fits)))
    groups.add("power95_diff", _difference(fits, pool, detects(fits)))
    one_scale, one_effect = _comparable(groups)
    pool = groups.pool(fits.column("_same_scale"), is_paired)
    groups.add_counts("estimates_diff", pool)
    groups.add("bias_diff", _difference(fits, pool, fits.column("bias")), one_effect)
    groups.add("mse_diff", _difference(fits, pool, fits.column("bias") ** 2), one_scale)
    groups.add("rmse_diff", _difference(fits, pool, fits.column("rmse")), one_scale)
    groups.add("coverage_diff", _difference(fits, pool, covers(fits, fits.column("effect"))))


def _metrics(groups: Grouping) -> None:
    fits = groups.fits
    one_scale = np.all([groups.distinct(name, pl.lit(True)) == 1 for name in METRIC_SCALE], axis=0)
    for name in metric_columns(fits.study.design.metrics):
        if name.endswith("_se"):
            continue
        values = fits.column(name)
        is_known = np.isfinite(values)
        pool = groups.pool(used=is_known)
        groups.add_counts(name, pool)
        # A score is of the formula's left side, and a likelihood of probabilities or of densities.
        kinds = ["_left", *["_masses"] * COLUMNS[name].needs_one_measure]
        is_alike = np.all([groups.distinct(kind, pl.lit(True)) == 1 for kind in kinds], axis=0)
        groups.add(name, pool.mean(values[pool.rows]), one_scale & is_alike)
        kind = codes(fits.cells, kinds)[0][fits.cell]
        is_paired = (fits.reference >= 0) & is_known[fits.reference]
        paired = groups.pool(
            (fits.reference < 0) | (kind == kind[fits.reference]), is_known & is_paired
        )
        groups.add_counts(f"{name}_diff", paired)
        groups.add(f"{name}_diff", _difference(fits, paired, values), one_scale)
