"""The sample size that gives a model its power."""

import math

import numpy as np
import polars as pl
from scipy import special

from glmsim.numerics.elementary import Array
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize
from glmsim.summary.verdicts import NOMINAL

TARGET_POWER = 0.8


def sample_sizes(fits: Fits) -> pl.DataFrame:
    """For each model and truth, the n at which power reaches 80%, with its Monte Carlo range."""
    keys = [
        *fits.model_factors,
        *(name for name in fits.data_factors if name != "n"),
        "effect_label",
    ]
    table = summarize(fits.judging(~pl.col("_has_other_null")), [*keys, "n", "_is_drawn"], RATES)
    rows = []
    for levels, part in (
        table.filter(pl.col("tpr_used") > 1).sort("n").group_by(keys, maintain_order=True)
    ):
        n, used, power = (part[name].to_numpy() for name in ("n", "tpr_used", "power95"))
        # With hardly a miss, power is only known to be high, and cannot anchor a line.
        is_measured = ((1 - power) * used >= 3) | (power < TARGET_POWER)
        needed, least, most = (
            _reaches_target(n, part[name].to_numpy().clip(0.5 / used, 1 - 0.5 / used), is_measured)
            for name in ("power95", "power95_upper", "power95_lower")
        )
        if not is_measured.any():  # all that is known is that the smallest n is enough
            needed, least, most = int(n[0]), None, int(n[0])
        is_inside = is_measured.any() and needed is not None and n[0] <= needed <= n[-1]
        # Power that is averaged over drawn truths rises more slowly than the line, and may level
        # off.
        if part["_is_drawn"].any():
            needed, most = (size if size and size <= n[-1] else None for size in (needed, most))
            least = least and min(least, int(n[-1]))
        least = least if needed or part["_is_drawn"].any() else None
        rows.append((*levels, needed, least, most, not is_inside))
    sizes = dict.fromkeys(("n_needed", "n_lower", "n_upper"), pl.Int64)
    schema = {key: table.schema[key] for key in keys} | sizes | {"extrapolated": pl.Boolean}
    return pl.DataFrame(rows, schema=schema, orient="row")


def decision_sizes(fits: Fits) -> pl.DataFrame:
    """For each decision, model and truth, the n from which its rate stays at the target or above.

    A rule can have any curve, so n is interpolated and never extrapolated.
    """
    keys = [
        *fits.model_factors,
        *(name for name in fits.data_factors if name != "n"),
        "effect_label",
    ]
    table, rows = summarize(fits, [*keys, "n"], ("decisions",)).sort("n"), []
    for name, decision in fits.study.design.aims.decisions.items():
        rate = f"decision_{name}"
        for levels, part in table.drop_nulls(rate).group_by(keys, maintain_order=True):
            n, edge = part["n"].to_numpy(), 0.5 / part[f"{rate}_used"].to_numpy()
            rates = (
                part[rate + end].to_numpy().clip(edge, 1 - edge) for end in ("", "_upper", "_lower")
            )
            needed, least, most = (_stays_above(n, own, decision.target) for own in rates)
            is_smallest = needed == n[0]
            least = None if is_smallest else least or int(n[-1])
            rows.append((name, decision.target, *levels, needed, least, most))
    schema = {"decision": pl.String(), "target": pl.Float64()} | {
        key: table.schema[key] for key in keys
    }
    sizes = dict.fromkeys(("n_needed", "n_lower", "n_upper"), pl.Int64())
    return pl.DataFrame(rows, schema=schema | sizes, orient="row")


def _stays_above(n: Array, rates: Array, target: float) -> int | None:
    short = np.flatnonzero(rates < target)
    if not short.size or short[-1] == len(n) - 1:
        return None if short.size else int(n[0])
    around = slice(short[-1], short[-1] + 2)
    root = np.interp(special.ndtri(target), special.ndtri(rates[around]), np.sqrt(n[around]))
    return math.ceil(root**2)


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
