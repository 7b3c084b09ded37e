"""The AUC by true and fitted family, and by true and fitted link."""

from dataclasses import replace

import polars as pl

from glmsim.distributions.priors import label
from glmsim.report import style
from glmsim.report.page import Exhibit
from glmsim.report.panels import effect_factor, levels, point_range, pooled_over
from glmsim.summary.auc_model import LINEAR, fit_auc_model
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize

# With fewer, too many cells have an AUC of exactly 1 for a beta regression.
_MIN_REPLICATES = 50


def auc_effects(fits: Fits) -> list[Exhibit]:
    factors = list(
        dict.fromkeys(["data_family", "data_link", *fits.data_factors, *fits.model_factors])
    )
    factors += effect_factor(fits)
    is_enough = fits.study.design.replicates >= _MIN_REPLICATES
    model = fit_auc_model(fits, factors) if is_enough else None
    exhibits = []
    for kind in ("family", "link"):
        keys = [f"data_{kind}", f"fit_{kind}"]
        if model:
            table = model.effects(keys)
            method = (
                "From a beta regression of each cell's AUC on the design. All other factors are "
                "averaged over on the logit scale, none held at a reference level. The 95% "
                "intervals are the wider of the posterior's and a jackknife's over replicates."
            )
        else:
            table = _pooled_auc(fits, keys)
            method = (
                "Pooled AUC, ± 1.96 Monte Carlo SEs: the paper's regression does not suit this "
                "design."
            ) + pooled_over(fits, keys)
        truths, fitted = levels(table, keys[0]), levels(table, keys[1])
        if len(fitted) < 2:
            continue
        figure, axes = style.panels(
            len(truths), (2.7, 0.24 * len(fitted) + 0.6), sharex=True, sharey=True
        )
        for ax, truth in zip(axes, truths, strict=True):
            part = table.filter(pl.col(keys[0]) == truth)
            for level, *numbers in part.select(keys[1], "estimate", "lower", "upper").rows():
                look = (
                    style.look(level) if kind == "family" else {"color": "#444444", "marker": "o"}
                )
                point_range(ax, fitted.index(level), *numbers, **look)
            ax.set_yticks(range(len(fitted)), map(label, fitted))
            ax.set(title=f"truth: {label(truth)}", ylim=(len(fitted) - 0.5, -0.5))
        figure.supxlabel("AUC", size=10)
        exhibits.append(
            Exhibit(f"auc_{kind}", f"AUC by true and fitted {kind}", method, table, figure)
        )
    return exhibits


def _pooled_auc(fits: Fits, keys: list[str]) -> pl.DataFrame:
    is_linear = (pl.col("fit_link") == "identity") & (pl.col("fit_family") == "normal")
    family = pl.when(is_linear).then(pl.lit(LINEAR)).otherwise("fit_family")
    apart = replace(fits, cells=fits.cells.with_columns(fit_family=family))
    auc, reach = pl.col("auc"), 1.96 * pl.col("auc_mcse").fill_null(0)
    table = summarize(apart, keys, RATES).filter(auc.is_not_null())
    return table.select(
        *keys,
        "fits_used",
        "fits_lost",
        estimate=auc,
        mcse="auc_mcse",
        lower=auc - reach,
        upper=(auc + reach).clip(0, 1),
    )
