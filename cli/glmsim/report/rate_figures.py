"""Figures of error rates: ROC curves, and rates along other factors."""

import re

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from glmsim.distributions.priors import label
from glmsim.report import style
from glmsim.report.names import factor_title
from glmsim.report.page import Exhibit
from glmsim.report.panels import TITLES, effect_factor, first_of, levels, pooled_over
from glmsim.summary.fits import Fits
from glmsim.summary.measures import INTERVALS, RATES, summarize
from glmsim.summary.sample_size import TARGET_POWER
from glmsim.summary.verdicts import HEAVY_LOSS, LOST_SHARE, NOMINAL

_MAX_PANELS = 6
_ANY_LINK = ("identity", "")  # linear regression and the user's methods join every panel


def roc(fits: Fits) -> list[Exhibit]:
    across = ["shape", *effect_factor(fits)]
    keys = [*across, "fit_link", "fit_family"]
    table = summarize(fits, keys, RATES)
    if len(across) > 1:  # each effect takes its false positive rates from the zero one
        rates = [f"fpr{level}" for level in INTERVALS]
        table = table.with_columns(pl.col(rates).max().over("shape", "fit_link", "fit_family"))
    table = table.filter(pl.col("auc").is_not_null())
    if table.is_empty():
        return []
    kinds = "shapes" + " × effects" * (len(across) > 1)
    shapes, omitted = first_of(
        table.select(across).unique(maintain_order=True).to_dicts(), _MAX_PANELS, kinds
    )
    links = [link for link in levels(table, "fit_link") if link not in _ANY_LINK] or ["identity"]
    size = (2.7, 2.4) if len(shapes) * len(links) > 1 else (4.5, 3.6)
    figure, axes = style.grid(len(links), len(shapes), size, sharex=True, sharey=True)
    for (row, column), ax in np.ndenumerate(axes):
        panel = table.filter(pl.col("fit_link").is_in([links[row], *_ANY_LINK]), **shapes[column])
        ax.set_visible(links[row] in panel["fit_link"] or (len(links) == 1 and len(panel) > 0))
        ax.axvline(NOMINAL, **style.GUIDE)
        for entry in panel.with_columns(lost=LOST_SHARE).iter_rows(named=True):
            x, y = ([entry[f"{rate}{level}"] for level in INTERVALS] for rate in ("fpr", "tpr"))
            look = style.look(style.analyst_family(entry["fit_family"], entry["fit_link"]))
            if entry["lost"] > HEAVY_LOSS:
                look |= {"linestyle": ":", "label": f"{entry['lost']:.0%} of fits lost"}
            ax.plot(x, y, markevery=[0], markersize=6, alpha=0.9, **look)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="lower right", fontsize=8)
        title = ", effect ".join(map(label, shapes[column].values()))
        ax.set_title(style.wrap(f"{title}, fitted with {links[row]}", 34))
    axes[0, 0].set_xlim(left=-0.02)
    figure.supxlabel("false positive rate", size=10)
    figure.supylabel("true positive rate", size=10)
    style.family_legend(figure, map(style.analyst_family, table["fit_family"], table["fit_link"]))
    caption = (
        "Each curve joins the 95, 90, 80 and 50% intervals of one fitted family. The marker is the "
        "95% interval, which should lie on the dashed line; higher is better. As in the paper, "
        "a rejection counts on either side."
    )
    return [
        Exhibit("roc", "ROC curves", caption + pooled_over(fits, keys) + omitted, table, figure)
    ]


def along_factors(fits: Fits) -> list[Exhibit]:
    """Rates against each factor that the other figures pool over."""
    shown = ("data_family", "data_link", "shape", "fit_family", "fit_link")
    factors = [name for name in fits.data_factors + fits.model_factors if name not in shown]
    factors += effect_factor(fits)
    return [exhibit for index, name in enumerate(factors) for exhibit in _along(fits, name, index)]


def _along(fits: Fits, factor: str, index: int) -> list[Exhibit]:
    apart = [name for name in effect_factor(fits) if name != factor]
    keys = ["fit_family", "fit_link", factor, *apart]
    table = summarize(fits, keys, RATES).drop_nulls(factor)
    table = table.filter(pl.col(factor) != "") if factor in fits.model_factors else table
    is_numeric = table[factor].dtype.is_numeric()
    table = table.sort(factor, maintain_order=True) if is_numeric else table
    nulls, others = table.drop_nulls("fpr95"), table.drop_nulls("power95")
    effects, omitted = first_of(others.partition_by(apart) if apart else [others], 5, "effects")
    parts = [
        (r, part) for r, part in [("fpr95", nulls), *(("power95", e) for e in effects)] if len(part)
    ]
    if not parts:
        return []
    figure = _curves(fits, table, factor, parts, {"fpr95": NOMINAL, "power95": TARGET_POWER})
    caption = "For 95% intervals, with 95% Monte Carlo limits." + pooled_over(fits, keys) + omitted
    name = f"rates_by_{factor if re.fullmatch(r'[a-zA-Z0-9_]+', factor) else index}"
    return [Exhibit(name, f"Rates by {factor_title(factor)}", caption, table, figure)]


def decision_curves(fits: Fits) -> list[Exhibit]:
    exhibits = []
    keys = ["fit_family", "fit_link", "n", "effect_label"]
    for index, (name, decision) in enumerate(fits.study.design.aims.decisions.items()):
        rate = f"decision_{name}"
        table = (
            summarize(fits, keys, ("decisions",)).drop_nulls(rate).sort("n", maintain_order=True)
        )
        if table["n"].n_unique() < 2:
            continue
        effects, omitted = first_of(table.partition_by("effect_label"), _MAX_PANELS, "effects")
        figure = _curves(
            fits, table, "n", [(rate, part) for part in effects], {rate: decision.target}
        )
        caption = f"How often {decision.rule}, with 95% Monte Carlo limits; the target is dashed."
        caption += pooled_over(fits, keys) + omitted
        data = table.select(*keys, f"^{rate}(_.*)?$")
        exhibits.append(
            Exhibit(
                rate if name.isascii() else f"decision_{index}",
                f"Decision {name}",
                caption,
                data,
                figure,
            )
        )
    return exhibits


def _curves(
    fits: Fits,
    table: pl.DataFrame,
    factor: str,
    parts: list[tuple[str, pl.DataFrame]],
    guides: dict[str, float],
) -> Figure:
    """A panel for each rate and its part of the table, with a line for each family and link."""
    is_numeric = table[factor].dtype.is_numeric()
    places, links = levels(table, factor), levels(fits.selected, "fit_link")
    positions = np.array(places if is_numeric else range(len(places)), dtype=float)
    figure, axes = style.panels(len(parts), (4.2 if len(parts) < 3 else 3.2, 2.8))
    for ax, (rate, panel) in zip(axes, parts, strict=True):
        ax.axhline(guides[rate], **style.GUIDE)
        models = panel.partition_by("fit_family", "fit_link")
        for shift, part in zip(np.linspace(-0.03, 0.03, len(models) + 2)[1:], models, strict=False):
            family, link = part.row(0)[:2]
            x = positions[[places.index(level) for level in part[factor]]] + shift * np.ptp(
                positions
            )
            look = style.look(style.analyst_family(family, link))
            ax.vlines(
                x, part[f"{rate}_lower"], part[f"{rate}_upper"], color=look["color"], linewidth=0.6
            )
            ax.plot(x, part[rate], linestyle=style.dashes(link, links), alpha=0.9, **look)
        if not is_numeric:
            ax.set_xticks(positions, [style.wrap(str(place), 13) for place in places])
        ax.set(xlabel=factor_title(factor), ylabel=TITLES.get(rate, "share of datasets").lower())
        is_apart = "effect_label" in panel.columns and factor != "effect_label"
        ax.set_title(f"effect {panel['effect_label'][0]}" if is_apart else "")
        ax.set_ylim(bottom=0)
    style.family_legend(
        figure, map(style.analyst_family, table["fit_family"], table["fit_link"]), links
    )
    return figure
