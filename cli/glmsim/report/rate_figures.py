"""Figures of error rates: ROC curves, heat maps, AUC effects, and rates along other factors."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib.colors import LinearSegmentedColormap, Normalize, TwoSlopeNorm

from glmsim.report import style
from glmsim.report.page import Exhibit
from glmsim.summary.auc_model import LINEAR, fit_auc_model
from glmsim.summary.fits import Fits
from glmsim.summary.measures import INTERVALS, summarize
from glmsim.summary.verdicts import NOMINAL, TARGET_POWER

_RATES = ("rates",)
_TITLES = {"fpr95": "False positive rate", "tpr95": "Power", "lost": "Share of fits lost"}
_MAX_PANELS = 6


def levels(table: pl.DataFrame, column: str) -> list[Any]:
    return table[column].unique(maintain_order=True).to_list()


def pooled_over(fits: Fits, shown: list[str]) -> str:
    hidden = [name for name in fits.data_factors + fits.model_factors if name not in shown]
    rest = [name for name in hidden if fits.selected[name].n_unique() > 1]
    return f" Pooled over {', '.join(rest)}." if rest else ""


def roc(fits: Fits) -> list[Exhibit]:
    keys = ["shape", "fit_link", "fit_family"]
    table = summarize(fits, keys, _RATES).filter(pl.col("auc").is_not_null())
    if table.is_empty():
        return []
    shapes = levels(table, "shape")[:_MAX_PANELS]
    links = [link for link in levels(table, "fit_link") if link != "identity"] or ["identity"]
    size = (2.7, 2.4) if len(shapes) * len(links) > 1 else (4.5, 3.6)
    figure, axes = style.grid(len(links), len(shapes), size, sharex=True, sharey=True)
    for (row, column), ax in np.ndenumerate(axes):
        panel = table.filter(
            pl.col("fit_link").is_in([links[row], "identity"]), shape=shapes[column]
        )
        ax.axvline(NOMINAL, **style.GUIDE)
        for entry in panel.iter_rows(named=True):
            x, y = ([entry[f"{rate}{level}"] for level in INTERVALS] for rate in ("fpr", "tpr"))
            look = style.look(style.analyst_family(entry["fit_family"], entry["fit_link"]))
            ax.plot(x, y, markevery=[0], markersize=6, alpha=0.9, **look)
        ax.set_title(f"{style.name(shapes[column])}, {links[row]} link")
    axes[0, 0].set_xlim(left=0)
    figure.supxlabel("false positive rate", size=10)
    figure.supylabel("true positive rate", size=10)
    style.family_legend(figure, map(style.analyst_family, table["fit_family"], table["fit_link"]))
    caption = (
        "Each curve joins the 95, 90, 80 and 50% intervals of one fitted family. The marker is the "
        "95% interval, which should lie on the dashed line; higher is better."
    )
    return [Exhibit("roc", "ROC curves", caption + pooled_over(fits, keys), table, figure)]


def heat_maps(fits: Fits) -> list[Exhibit]:
    truth, model = ["data_family", "data_link"], ["fit_family", "fit_link"]
    # A formula can be biased where its family is sound, so formulas are kept apart if they fit.
    facets = ["formula"] if 1 < fits.selected["formula"].n_unique() <= 4 else []
    table = summarize(fits, facets + truth + model, _RATES).with_columns(
        lost=(pl.col("fits_lost") / (pl.col("fits_used") + pl.col("fits_lost"))).fill_nan(None)
    )
    rows, columns = (
        table.select(keys).unique(maintain_order=True).rows() for keys in (truth, model)
    )
    if len(rows) * len(columns) == 1:
        return []
    parts = table.partition_by(facets) if facets else [table]
    diverging = LinearSegmentedColormap.from_list("", ["#4393c3", "#f7f7f7", "#d6604d"])
    scales: dict[str, tuple[Any, Normalize]] = {
        "fpr95": (diverging, TwoSlopeNorm(NOMINAL, 0, 0.2)),
        "tpr95": (LinearSegmentedColormap.from_list("", ["#f7f7f7", "#5aae61"]), Normalize(0, 1)),
        "lost": (LinearSegmentedColormap.from_list("", ["#f7f7f7", "#d6604d"]), Normalize(0, 0.5)),
    }
    exhibits = []
    for measure, (colours, norm) in scales.items():
        if table[measure].is_null().all() or (measure == "lost" and not table["fits_lost"].sum()):
            continue
        size = (0.45 * len(columns) + 1.8, 0.23 * len(rows) + 0.3 + 1 / len(parts))
        figure, axes = style.grid(len(parts), 1, size, sharex=True)
        for ax, part in zip(axes[:, 0], parts, strict=True):
            values = np.full((len(rows), len(columns)), np.nan)
            for *key, value in part.select(*truth, *model, measure).drop_nulls().rows():
                place = rows.index(tuple(key[:2])), columns.index(tuple(key[2:]))
                values[place] = value
                weight = "bold" if key[:2] == key[2:] else "normal"
                text = f"{100 * value:.{0 if measure == 'tpr95' else 1}f}"
                ax.text(
                    *place[::-1], text, ha="center", va="center", size=7.5, weight=weight
                ).set_in_layout(False)
            ax.imshow(values, cmap=colours, norm=norm, aspect="auto")
            ax.set_yticks(range(len(rows)), [style.model_name(*row) for row in rows])
            ax.set_xticks(
                range(len(columns)),
                [style.model_name(*c) for c in columns],
                rotation=40,
                ha="right",
            )
            ax.set(title=style.wrap(part["formula"][0], 70) if facets else "", ylabel="truth")
            ax.grid(False)
        axes[-1, 0].set_xlabel("fitted model")
        caption = "In percent; bold where the model is the truth."
        caption += " White is the nominal 5%, and red is too high." * (measure == "fpr95")
        caption += pooled_over(fits, facets + truth + model)
        title = f"{_TITLES[measure]}, by true and fitted model"
        exhibits.append(Exhibit(f"heat_{measure}", title, caption, table, figure))
    return exhibits


def auc_effects(fits: Fits) -> list[Exhibit]:
    factors = list(
        dict.fromkeys(["data_family", "data_link", *fits.data_factors, *fits.model_factors])
    )
    if fits.selected.filter(~pl.col("_is_null"))["effect_label"].n_unique() > 1:
        factors.append("effect_label")
    cells = summarize(fits, factors, _RATES).filter(pl.col("tpr_used") + pl.col("tpr_lost") > 0)
    if cells["auc"].is_null().all():
        return []
    model = fit_auc_model(cells, factors, fits.study.design.replicates)
    exhibits = []
    for kind in ("family", "link"):
        keys = [f"data_{kind}", f"fit_{kind}"]
        if model:
            table = model.effects(keys)
            method = (
                "From a beta regression of each cell's AUC on the design, with 95% intervals. "
                "All other factors are averaged over on the logit scale, none held at a "
                "reference level."
            )
        else:
            table = _pooled_auc(fits, keys)
            method = (
                "Pooled AUC, ± 1.96 Monte Carlo SEs: the paper's regression does not suit this "
                "design."
            )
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
            ax.set_yticks(range(len(fitted)), map(style.name, fitted))
            ax.set(title=f"truth: {style.name(truth)}", ylim=(len(fitted) - 0.5, -0.5))
        figure.supxlabel("AUC", size=10)
        exhibits.append(
            Exhibit(f"auc_{kind}", f"AUC by true and fitted {kind}", method, table, figure)
        )
    return exhibits


def _pooled_auc(fits: Fits, keys: list[str]) -> pl.DataFrame:
    is_linear = pl.col("fit_link") == "identity"
    family = pl.when(is_linear).then(pl.lit(LINEAR)).otherwise("fit_family")
    apart = replace(fits, cells=fits.cells.with_columns(fit_family=family))
    auc, reach = pl.col("auc"), 1.96 * pl.col("auc_mcse").fill_null(0)
    table = summarize(apart, keys, _RATES).filter(auc.is_not_null())
    return table.select(
        *keys,
        "fits_used",
        "fits_lost",
        estimate=auc,
        lower=auc - reach,
        upper=(auc + reach).clip(0, 1),
    )


def point_range(
    ax: Any, position: float, middle: float, low: float, high: float, **look: Any
) -> None:
    ax.plot([low, high], [position, position], color=look["color"])
    ax.plot(middle, position, markersize=6, **look)


def along_factors(fits: Fits) -> list[Exhibit]:
    """Rates against each factor that the other figures pool over."""
    shown = ("data_family", "data_link", "shape", "fit_family", "fit_link")
    factors = [name for name in fits.data_factors + fits.model_factors if name not in shown]
    if fits.selected.filter(~pl.col("_is_null"))["effect_label"].n_unique() > 1:
        factors.append("effect_label")
    return [exhibit for index, name in enumerate(factors) for exhibit in _along(fits, name, index)]


def _along(fits: Fits, factor: str, index: int) -> list[Exhibit]:
    keys = ["fit_family", "fit_link", factor]
    table = summarize(fits, keys, _RATES)
    is_numeric = table[factor].dtype.is_numeric()
    table = table.sort(factor, maintain_order=True) if is_numeric else table
    rates = [rate for rate in ("fpr95", "tpr95") if table[rate].is_not_null().any()]
    if not rates:
        return []
    places, links = levels(table, factor), levels(fits.selected, "fit_link")
    dashes = dict(zip(links, ["-", "--", ":", "-."] * 2, strict=False))
    figure, axes = style.panels(len(rates), (4.2, 2.8))
    for ax, rate in zip(axes, rates, strict=True):
        ax.axhline(NOMINAL if rate == "fpr95" else TARGET_POWER, **style.GUIDE)
        for (family, link), part in table.drop_nulls(rate).group_by(keys[:2], maintain_order=True):
            x = part[factor] if is_numeric else [places.index(level) for level in part[factor]]
            look = style.look(style.analyst_family(family, link))
            errors = 1.96 * part[f"{rate}_mcse"].fill_null(0)
            line = "-" if link == "identity" else dashes[link]
            ax.errorbar(x, part[rate], errors, linestyle=line, elinewidth=0.6, alpha=0.9, **look)
        if not is_numeric:
            ax.set_xticks(range(len(places)), [style.wrap(str(place), 13) for place in places])
        ax.set(xlabel=factor, ylabel=_TITLES[rate].lower())
        ax.set_ylim(bottom=0)
    style.family_legend(figure, map(style.analyst_family, table["fit_family"], table["fit_link"]))
    words = {"-": "solid", "--": "dashed", ":": "dotted", "-.": "dash-dotted"}
    key = ", ".join(f"{link} {words[dashes[link]]}" for link in links if link != "identity")
    caption = "For 95% intervals, ± 1.96 Monte Carlo SEs." + f" Links: {key}." * ("," in key)
    name = f"rates_by_{factor if factor.isascii() else index}"
    return [Exhibit(name, f"Rates by {factor}", caption + pooled_over(fits, keys), table, figure)]
