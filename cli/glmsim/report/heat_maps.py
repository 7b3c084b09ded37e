"""Rates as a grid of true and fitted models."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, Normalize, TwoSlopeNorm

from glmsim.report import style
from glmsim.report.page import Exhibit
from glmsim.report.panels import TITLES, facet_title, model_facets, pooled_over
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize
from glmsim.summary.verdicts import LOST_SHARE, NOMINAL


def heat_maps(fits: Fits) -> list[Exhibit]:
    truth, model = ["data_family", "data_link"], ["fit_family", "fit_link"]
    facets = model_facets(fits)
    table = summarize(fits, facets + truth + model, RATES).with_columns(lost=LOST_SHARE)
    rows, columns = (
        table.select(keys).unique(maintain_order=True).rows() for keys in (truth, model)
    )
    if len(rows) * len(columns) == 1:
        return []
    parts = table.partition_by(facets) if facets else [table]
    diverging = LinearSegmentedColormap.from_list("", ["#4393c3", "#f7f7f7", "#d6604d"])
    scales: dict[str, tuple[Any, Normalize]] = {
        "fpr95": (diverging, TwoSlopeNorm(NOMINAL, 0, 0.2)),
        "power95": (LinearSegmentedColormap.from_list("", ["#f7f7f7", "#5aae61"]), Normalize(0, 1)),
        "lost": (LinearSegmentedColormap.from_list("", ["#f7f7f7", "#d6604d"]), Normalize(0, 0.5)),
    }
    exhibits, is_mixed = [], fits.selected["_is_null"].n_unique() > 1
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
                text = f"{100 * value:.{0 if measure == 'power95' else 1}f}"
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
            heading = facet_title(part.row(0, named=True), facets, 70)
            ax.set(title=heading, ylabel="truth", facecolor="#bbbbbb")
            ax.grid(False)
        axes[-1, 0].set_xlabel("fitted model")
        figure.suptitle(f"{TITLES[measure]} (%)", size=10)
        caption = "Bold where the model is the truth, and grey where there is no fit."
        caption += " White is the nominal 5%, and red is too high." * (measure == "fpr95")
        caption += pooled_over(
            fits, facets + truth + model + ["effect_label"] * (measure == "fpr95")
        )
        caption += " Fits under a zero effect count too." * (measure == "lost" and is_mixed)
        if measure != "lost" and fits.selected["_has_other_null"].any():
            caption += " Fits with another target, which is not 0 where the effect is, count too."
        title = f"{TITLES[measure]}, by true and fitted model"
        exhibits.append(Exhibit(f"heat_{measure}", title, caption, table, figure))
    return exhibits
