"""Bias, precision and coverage by condition: as a table for a paper, and as a nested-loop plot."""

import numpy as np
import polars as pl

from glmsim.report import style
from glmsim.report.names import factor_title, model_labels
from glmsim.report.page import Exhibit
from glmsim.report.panels import first_of, pooled_over
from glmsim.summary.fits import Fits
from glmsim.summary.grouping import codes
from glmsim.summary.measures import summarize
from glmsim.tables.text import cells, measure_cells

_MEASURES = {
    "bias": "bias",
    "empirical_se": "empirical SE",
    "model_se": "model SE",
    "coverage": "coverage",
}
_MAX_MODELS, _MAX_CONDITIONS = 10, 120


def _table(fits: Fits, by: list[str] | None) -> tuple[pl.DataFrame, list[str]]:
    factors = [
        name
        for name in (fits.condition_factors if by is None else by)
        if name not in fits.model_factors
    ]
    table = summarize(fits, [*factors, *fits.model_factors], ("rates", "estimation"))
    return table, factors


def performance_table(fits: Fits, by: list[str] | None) -> list[Exhibit]:
    table, factors = _table(fits, by)
    table = table.filter(pl.col("estimates_used") > 0)
    if table.is_empty():
        return []
    columns = {factor_title(name): cells(table[name], exact=True) for name in factors}
    columns["model"] = model_labels(table)
    left = len(columns)
    columns |= {title: measure_cells(table, name) for name, title in _MEASURES.items()}
    columns |= {word: cells(table[f"estimates_{word}"]) for word in ("used", "lost")}
    if table["other_target"].is_not_null().any():
        columns["other target"] = cells(table["other_target"])
    caption = (
        f"Of the {fits.question.estimand}, with Monte Carlo SEs in brackets. Coverage is of 95% "
        "intervals." + pooled_over(fits, [*factors, *fits.model_factors])
    )
    numbers = [f"{name}{end}" for name in _MEASURES for end in ("", "_mcse")]
    data = table.select(
        *factors, *fits.model_factors, *numbers, "^estimates_(used|lost)$", "other_target"
    )
    return [
        Exhibit("performance", "Performance", caption, data, None, columns, left, for_papers=True)
    ]


def nested_loop(fits: Fits, by: list[str] | None = None) -> list[Exhibit]:
    """After Rücker & Schwarzer (2014)."""
    table, factors = _table(fits, by)
    if not factors:
        return []
    rejections = pl.coalesce("power95", "fpr95")
    table = table.with_columns(model=pl.Series(model_labels(table)), rejections=rejections)
    for name in factors:
        table = table.with_columns(pl.Series(f"_level {name}", codes(table, [name])[0]))
    table = table.sort(f"_level {name}" for name in factors)
    table = table.with_columns(position=codes(table, factors)[0] + 1)
    # Where there are too many, those that have estimates of the truth come first.
    order = table.sort(pl.col("estimates_used") == 0, maintain_order=True)["model"].unique(
        maintain_order=True
    )
    models, note = first_of(order.to_list(), _MAX_MODELS, "models")
    places, more = first_of(
        table["position"].unique(maintain_order=True).to_list(), _MAX_CONDITIONS, "conditions"
    )
    table = table.filter(pl.col("model").is_in(models), pl.col("position").is_in(places))
    guides = {"bias": 0.0, "coverage": 0.95, "rejections": 0.05}
    measures = [name for name in guides if table[name].is_not_null().any()]

    heights = [*[2.0] * len(measures), 0.2 + 0.45 * len(factors)]
    figure, axes = style.grid(
        len(heights), 1, (8.5, sum(heights) / len(heights)), sharex=True, height_ratios=heights
    )
    edges = np.arange(len(places) + 1) + 0.5
    for ax, measure in zip(axes[:, 0], measures, strict=False):
        ax.axhline(guides[measure], **style.GUIDE)
        for index, model in enumerate(models):
            own, values = table.filter(model=model), np.full(len(places), np.nan)
            values[own["position"].to_numpy() - 1] = own[measure].to_numpy()
            width = 1 + 2 * (1 - (index + 1) / len(models))  # so that equal lines hide none
            ax.stairs(
                values,
                edges,
                baseline=None,
                color=style.COLOURS[index],
                label=model,
                linewidth=width,
            )
        ax.set_ylabel("power, or FPR" if measure == "rejections" else measure)
    loops = table.unique("position", maintain_order=True)
    for index, name in enumerate(factors):
        level = loops[f"_level {name}"].to_numpy()
        axes[-1, 0].stairs(
            0.45 * level / max(level.max(), 1) - index, edges, baseline=None, color="#555555"
        )
        listed = ", ".join(
            cells(loops.sort(f"_level {name}")[name].unique(maintain_order=True), exact=True)
        )
        axes[-1, 0].text(0.6, 0.52 - index, f"{factor_title(name)}: {listed}"[:130], size=7.5)
    axes[-1, 0].set(
        ylim=(0.9 - len(factors), 0.95),
        yticks=[],
        xticks=[],
        xlim=edges[[0, -1]],
        xlabel="conditions",
    )
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, fontsize=8
    )
    caption = (
        "Each step is a condition, in the order of the loops at the bottom, whose levels rise as "
        "listed. A gap is a model that is not on the truth's scale there."
    )
    caption += pooled_over(fits, [*factors, *fits.model_factors]) + note + more
    data = table.select("position", *factors, "model", *measures)
    return [Exhibit("nested_loop", "Nested-loop plot", caption, data, figure)]
