"""Figures of the estimates themselves, from the fits that share the data's link."""

import numpy as np
import polars as pl

from glmsim.distributions.priors import label
from glmsim.report import style
from glmsim.report.names import model_labels
from glmsim.report.page import Exhibit
from glmsim.report.panels import (
    facet_title,
    first_of,
    levels,
    model_facets,
    point_range,
    pooled_over,
)
from glmsim.summary.cells import SAME_SCALE
from glmsim.summary.fits import Fits
from glmsim.summary.measures import covers, summarize

_ZIP_LINES = 300


def _by_link(fits: Fits) -> list[tuple[str, Fits]]:
    links = levels(fits.selected.filter(SAME_SCALE), "data_link")
    return [(link, fits.among(SAME_SCALE & (pl.col("data_link") == link))) for link in links]


def rmse(fits: Fits) -> list[Exhibit]:
    exhibits = []
    keys = ["data_link", "fit_link", "shape", "data_family", "fit_family"]
    for link, _ in _by_link(fits):
        table = summarize(fits.among(pl.col("data_link") == link), keys, ("estimation",))
        table = table.filter(pl.col("rmse_median").is_not_null())
        if table.is_empty():
            continue
        table = table.with_columns(model=pl.Series(model_labels(table)))
        shapes, truths, fitted = (levels(table, key) for key in (*keys[2:4], "model"))
        shapes, omitted = first_of(shapes, 6, "shapes")
        size = (2.3 if len(truths) < 5 else 1.7, 0.2 * len(fitted) + 0.7)
        figure, axes = style.grid(len(shapes), len(truths), size, sharex="row", sharey=True)
        for (row, column), ax in np.ndenumerate(axes):
            panel = table.filter(shape=shapes[row], data_family=truths[column])
            for model, family, *numbers in panel.select(
                "model", "fit_family", "rmse_median", "rmse_q025", "rmse_q975"
            ).rows():
                point_range(ax, fitted.index(model), *numbers, **style.look(family))
            ax.set_yticks(range(len(fitted)), map(label, fitted))
            ax.set_title(f"{label(truths[column])}\n{label(shapes[row])}")
            ax.set(ylim=(len(fitted) - 0.5, -0.5), visible=not panel.is_empty())
        for ax, shape in zip(axes[:, 0], shapes, strict=False):
            part = table.filter(shape=shape)
            # One wild interval should not squeeze all the others into a dot.
            reach = min(
                part["rmse_q975"].to_numpy().max(), 3 * np.median(part["rmse_q975"].to_numpy())
            )
            ax.set_xlim(0, 1.05 * max(reach, part["rmse_median"].to_numpy().max()))
        figure.supxlabel("RMSE of the effect", size=10)
        caption = (
            "Median and central 95% of the per-fit RMSE, which includes posterior variance. Panels "
            "are truths, and rows fitted models. An interval may run off its panel."
        )
        caption += pooled_over(fits, [*keys, "effect_label"]) + " All effects are pooled." + omitted
        exhibits.append(
            Exhibit(f"rmse_{link}", f"RMSE under the {link} link", caption, table, figure)
        )
    return exhibits


def zip_plot(fits: Fits) -> list[Exhibit]:
    """After Morris, White & Crowther (2019). Errors are in posterior sds, so links can pool."""
    if not _by_link(fits):
        return []
    fits = fits.among(SAME_SCALE) if fits.rule != "replicate" else fits
    keys = ["fit_family", *model_facets(fits)]
    table = summarize(fits, keys, ("estimation",)).filter(pl.col("estimates_used") > 0)
    if table.is_empty():
        return []
    table = table.select(*keys, "estimates_used", "estimates_lost", "coverage", "coverage_mcse")
    across = min(fits.selected.n_unique(keys[1:]), 4) if len(keys) > 1 else 4
    figure, axes = style.panels(len(table), (2.5, 1.9), across, sharex=True, sharey=True)
    truth, sd, error = fits.column("effect"), fits.column("sd"), fits.column("bias")
    is_covered, lines = covers(fits, truth), []
    for ax, entry in zip(axes, table.iter_rows(named=True), strict=True):
        in_panel = fits.cells.select(
            pl.all_horizontal(SAME_SCALE, *(pl.col(k) == entry[k] for k in keys))
        )
        rows = np.flatnonzero(fits.usable & in_panel.to_series().to_numpy()[fits.cell])
        rows = rows[np.abs(error[rows] / sd[rows]).argsort()]
        count = min(len(rows), _ZIP_LINES)
        centiles = (np.arange(count) + 0.5) / count
        rows = rows[(centiles * len(rows)).astype(int)]
        low, high = ((fits.column(q)[rows] - truth[rows]) / sd[rows] for q in ("q025", "q975"))
        colours = np.where(is_covered[rows], "#c8c8c8", style.look(entry["fit_family"])["color"])
        ax.hlines(100 * centiles, low, high, colors=colours.tolist(), linewidth=min(210 / count, 2))
        drawn = {"centile": 100 * centiles, "lower": low, "upper": high, "covers": is_covered[rows]}
        lines.append(pl.DataFrame(entry | drawn))
        ax.axhline(95, **style.GUIDE | {"zorder": 3})
        ax.axvline(0, color="#222222", linewidth=0.7)
        title = f"{label(entry['fit_family'])}: {entry['coverage']:.1%}"
        ax.set_title(f"{title}\n{facet_title(entry, keys[1:], 34)}".strip())
        ax.set(xlim=(-7, 7), ylim=(0, 101))
    figure.supxlabel("95% interval minus the true effect, in posterior sds", size=10)
    figure.supylabel("centile of |error| / sd", size=10)
    caption = (
        f"Up to {_ZIP_LINES} intervals a panel, evenly spaced by rank; the coverage is of all. "
        "Coloured intervals miss the truth, and should begin at the dashed line. Only fits on "
        "the truth's scale count."
        + " Some aim at another target than the true effect; the findings name them."
        * fits.selected.filter(SAME_SCALE)["_other_target"].is_not_null().any()
    )
    return [
        Exhibit(
            "zip",
            "Zip plot of coverage",
            caption + pooled_over(fits, [*keys, "fit_link"]),
            pl.concat(lines, how="vertical_relaxed"),
            figure,
        )
    ]
