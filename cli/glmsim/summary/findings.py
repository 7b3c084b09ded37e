"""What a study shows, as data. report/wording.py puts it into words."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from scipy import special

from glmsim.summary import verdicts
from glmsim.summary.calibration import calibration
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, power_gaps, summarize
from glmsim.summary.sample_size import decision_sizes, sample_sizes
from glmsim.summary.selection import criteria, selection
from glmsim.summary.verdicts import HAS_TRUE_NULL, HEAVY_LOSS, LOST_SHARE

# With more of its rows redrawn, a truth is no longer the distribution that the config names.
TRUNCATED = 0.01
_TELLING_REVERSAL = 0.03  # in power


@dataclass(frozen=True)
class Ranking:
    """Of the models without a fault, under the conditions that all of them were judged under."""

    models: pl.DataFrame  # most powerful first, each with its paired `gap` to that one
    by_effect: pl.DataFrame  # the first one's power
    reversals: pl.DataFrame  # conditions under which another is clearly ahead, clearest first
    has_every_condition: bool

    @property
    def best(self) -> dict[str, Any]:
        return self.models.row(0, named=True)


@dataclass(frozen=True)
class Findings:
    fits: Fits
    cells: pl.DataFrame
    failures: pl.DataFrame
    models: pl.DataFrame
    ranking: Ranking | None
    sample_sizes: pl.DataFrame | None
    selection: pl.DataFrame | None
    truncated: pl.DataFrame
    decisions: dict[str, pl.DataFrame]  # each one's rate, by model and effect
    decision_sizes: pl.DataFrame | None
    calibration: pl.DataFrame
    heavy_losses: pl.DataFrame  # each model's worst condition, if it lost many fits there

    @classmethod
    def of(cls, fits: Fits) -> "Findings":
        cells = verdicts.judged_cells(fits)
        failures = verdicts.failures(fits, cells)
        models = verdicts.verdicts(fits, cells, failures)
        has_curve = "n" in fits.data_factors and not fits.selected["_is_null"].all()
        has_choice = (
            criteria(fits)
            and fits.question.is_first
            and fits.selected.n_unique(["fit_family", "fit_link"]) > 1
        )
        shares = summarize(fits, [*fits.model_factors, *fits.condition_factors], ())
        shares = shares.with_columns(share=LOST_SHARE).filter(pl.col("share") > HEAVY_LOSS)
        return cls(
            fits,
            cells,
            failures,
            models,
            _ranking(fits, models.filter(pl.col("faults") == "", pl.col("tpr_used") > 0)),
            sample_sizes(fits) if has_curve else None,
            selection(fits, fits.model_factors[2:]) if has_choice else None,
            truncated(fits),
            _decisions(fits),
            decision_sizes(fits)
            if "n" in fits.data_factors and fits.study.design.aims.decisions
            else None,
            calibration(fits),
            shares.sort("share", descending=True).unique(
                fits.model_factors, keep="first", maintain_order=True
            ),
        )


def truncated(fits: Fits) -> pl.DataFrame:
    """The conditions that redraw many rows, the worst first."""
    redrawn = pl.col("redrawn_rows").cast(pl.Float64)
    rows = pl.DataFrame(
        {"_condition": fits.column("_condition"), "redrawn_rows": fits.series("redrawn_rows")}
    )
    means = rows.group_by("_condition").agg(redrawn.mean())
    conditions = fits.selected.unique("_condition").join(means, on="_condition")
    shares = conditions.with_columns(redrawn_share=redrawn / (redrawn + pl.col("n")))
    return shares.filter(pl.col("redrawn_share") > TRUNCATED).sort(
        "redrawn_share", "_condition", descending=True
    )


def _decisions(fits: Fits) -> dict[str, pl.DataFrame]:
    names = fits.study.design.aims.decisions
    table = (
        summarize(fits, [*fits.model_factors, "effect_label"], ("decisions",))
        if names
        else pl.DataFrame()
    )
    return {name: table.drop_nulls(f"decision_{name}") for name in names}


def _ranking(fits: Fits, sound: pl.DataFrame) -> Ranking | None:
    if sound.is_empty():
        return None
    keys = fits.model_factors
    own = fits.selected.filter(~pl.col("_is_null")).join(sound, on=keys, how="semi")
    shared = own.filter(HAS_TRUE_NULL).filter(pl.len().over("_condition") == len(sound))
    counted = shared if len(shared) else own.filter(HAS_TRUE_NULL)
    view = fits.judging(pl.col("_cell").is_in(counted["_cell"].to_list()))
    power = summarize(view, keys, RATES).select(*keys, "^power95.*$").drop_nulls("power95")
    if power.is_empty():
        return None
    power = power.sort("power95", descending=True, maintain_order=True)

    is_best = pl.all_horizontal(pl.col(key) == power[key][0] for key in keys)
    partners = fits.partners(is_best, [])
    models = power.join(power_gaps(view, keys, partners), on=keys, maintain_order="left")
    models = models.join(sound.select(*keys, "verdict"), on=keys, maintain_order="left")
    by_effect = (
        summarize(view, [*keys, "effect_label"], RATES).filter(is_best).drop_nulls("power95")
    )

    gaps = power_gaps(view, [*keys, *fits.condition_factors], partners).filter(
        ~is_best, pl.col("gap_used") > 1
    )
    # A few discordant pairs, all one way, have too small an MCSE to go by.
    least = pl.col("gap") + special.ndtri(0.05 / max(len(gaps), 1)) * pl.max_horizontal(
        "gap_mcse", (pl.col("gap").abs() / pl.col("gap_used")).sqrt()
    )
    reversals = gaps.filter(least > 0, pl.col("gap") > _TELLING_REVERSAL).sort(
        least, descending=True
    )
    return Ranking(models, by_effect, reversals, len(shared) == len(own))
