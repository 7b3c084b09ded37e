"""A study's report: findings first, then what was run and lost, then the figures."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
import polars as pl

from glmsim.report import (
    auc_figures,
    calibration_figures,
    design_figures,
    estimate_figures,
    heat_maps,
    rate_figures,
    style,
)
from glmsim.report.design_section import design_section
from glmsim.report.findings import findings, of_question
from glmsim.report.names import model_label
from glmsim.report.page import Exhibit, Section, write_page
from glmsim.report.panels import pooled_over
from glmsim.report.performance import nested_loop, performance_table
from glmsim.report.wording import question_name
from glmsim.store import layout
from glmsim.summary.fits import Fits
from glmsim.summary.measures import METRIC_SCALE, summarize
from glmsim.summary.selection import criteria
from glmsim.tables.text import cells, with_errors

_RULES = {
    "fit": "Each fit that did not converge is left out",
    "replicate": "A dataset is left out if any of its fits did not converge",
    "none": "Every fit with draws is used, converged or not",
}
# Each makes the exhibits that the study has the data for, which may be none.
FIGURES: dict[str, list[Callable[[Fits], list[Exhibit]]]] = {
    "What was run": [design_figures.shapes, design_figures.graph],
    "Error rates": [
        rate_figures.roc,
        heat_maps.heat_maps,
        auc_figures.auc_effects,
        rate_figures.along_factors,
    ],
    "Decisions": [rate_figures.decision_curves],
    "Calibration": [calibration_figures.ecdf_differences],
    "Estimates": [estimate_figures.rmse, estimate_figures.zip_plot],
}


def draw_figures(fits: Fits, by: list[str] | None = None) -> dict[str, list[Exhibit]]:
    with matplotlib.rc_context(style.RC):
        drawn = {
            title: [e for make in makers for e in make(fits)] for title, makers in FIGURES.items()
        }
        drawn["Estimates"][:0] = nested_loop(fits, by)
        return drawn


def write_report(views: list[Fits], output: Path, by: list[str] | None) -> tuple[Path, list[str]]:
    """`views` has one for each question. `output` is the page, or its folder.

    Returns the page's path, and its findings.
    """
    fits, study = views[0], views[0].study
    path = output if output.suffix.lower() == ".html" else output / layout.PAGE
    if path.resolve() != (study.folder / layout.PAGE).resolve():
        layout.require_not_own(path, path.with_suffix(""))
    with matplotlib.rc_context(style.RC):
        drawn, opening = draw_figures(fits, by), findings(views)
        drawn["Estimates"][:0] = [
            of_question(e, v, views) for v in views for e in performance_table(v, by)
        ]
        note = f"The figures are of {question_name(fits)}; --where picks another."
        sections = [
            opening,
            design_section(fits, drawn.pop("What was run")),
            _what_was_lost(fits),
            *(
                Section(title, [note] * bool(exhibits and views[1:]), exhibits)
                for title, exhibits in drawn.items()
            ),
            _scores(fits),
        ]
        subtitle = f"A simulation study of {int(fits.present.sum()):,} fits."
        if fits.chosen is not None and not fits.chosen[fits.cells["_is_asked"]].all():
            subtitle += " It shows only the chosen levels of a larger design."
        write_page(path, path.with_suffix(""), study.record.name, subtitle, sections)
    return path, opening.points


def _what_was_lost(fits: Fits) -> Section:
    run, used = int(fits.present.sum()), int(fits.usable.sum())
    points = [
        f"A fit has converged with {fits.collection.limits}. {_RULES[fits.rule]}.",
        f"{used:,} of {run:,} fits are used, and {run - used:,} lost "
        f"({(run - used) / max(run, 1):.2%}).",
    ]
    lost = fits.rows.filter(fits.present & ~fits.usable).select(
        pl.col("_cell").cast(pl.UInt32),
        pl.col("reason").cast(pl.String).fill_null("another fit of its dataset"),
    )
    if lost.is_empty():
        return Section("What was lost", points)
    keys = ["fit_family", "fit_link"]
    lost = lost.join(fits.cells, on="_cell")
    reasons = (
        lost["reason"].value_counts().sort("count", "reason", descending=True)["reason"].to_list()
    )
    table = (
        lost.group_by(keys)
        .agg(pl.len().alias("lost"), *((pl.col("reason") == r).sum().alias(r) for r in reasons))
        .join(summarize(fits, keys, ()).select(*keys, used="fits_used"), on=keys)
        .sort("lost", *keys, descending=True)
    )
    columns = {"model": [model_label(entry) for entry in table.iter_rows(named=True)]}
    columns |= {name: cells(table[name]) for name in ("used", "lost", *reasons)}
    caption = "A fit that misses several limits counts under the first."
    return Section(
        "What was lost",
        points,
        [Exhibit("lost", "By model and reason", caption, table, columns=columns)],
    )


def _scores(fits: Fits) -> Section:
    if not criteria(fits):
        return Section("Scores")
    scales = [name for name in METRIC_SCALE if fits.selected[name].n_unique() > 1]
    keys = ["data_family", "data_link", *scales, *fits.model_factors]
    table = summarize(fits, keys, ("metrics",))
    entries = table.to_dicts()
    columns = {"truth": [f"{e['data_family']}:{e['data_link']}" for e in entries]}
    columns["model"] = [model_label(entry) for entry in entries]
    columns |= {name: cells(table[name], exact=True) for name in scales}
    is_paired = any(table[f"{name}_diff"].is_not_null().any() for name in criteria(fits))
    for name in (f"{name}_diff" if is_paired else name for name in criteria(fits)):
        columns[name] = with_errors(table[name], table[f"{name}_mcse"])
    caption = (
        "Mean differences from the correctly specified model on the same datasets"
        if is_paired
        else "Means"
    )
    caption += (
        ", with Monte Carlo SEs. Larger is better for elpd and residual normality, and smaller "
        "for the rest."
    )
    return Section(
        "Scores",
        exhibits=[
            Exhibit(
                "scores",
                "Criteria and scores",
                caption + pooled_over(fits, keys),
                table,
                columns=columns,
                left=2,
            )
        ],
    )
