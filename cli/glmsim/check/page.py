"""The files that `check` writes."""

from pathlib import Path

import matplotlib
import polars as pl

from glmsim.check import compare, figures
from glmsim.check.compare import Checked
from glmsim.check.problem import Problem
from glmsim.errors import InputError
from glmsim.report import style
from glmsim.report.page import Exhibit, Section, write_page
from glmsim.store import layout
from glmsim.store.convergence import Limits
from glmsim.tables.text import cells, with_errors
from glmsim.tables.write import write_csv

_TABLES = ("comparison.csv", "coefficients.csv", "residuals.csv")


def require_usable(folder: Path, data: Path) -> None:
    layout.require_not_own(folder)
    if layout.is_study(folder):
        raise InputError(
            f"{folder} is a study, whose report would be overwritten; choose another folder"
        )
    if data.resolve() in [(folder / name).resolve() for name in _TABLES]:
        raise InputError(f"{data} would be overwritten; choose another folder")


def write_check(
    problem: Problem, fits: list[Checked], comparison: pl.DataFrame, folder: Path
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    order = compare.ranked(fits)
    coefficients = compare.coefficient_table(fits)
    residuals = {problem.data.unit: problem.data.positions} | {
        f.model.label: f.pointwise["residual"] for f in order
    }
    for name, table in zip(
        _TABLES, (comparison, coefficients, pl.DataFrame(residuals)), strict=True
    ):
        write_csv(table, folder / name)

    model, scale = fits[0].model, problem.scale
    subtitle = (
        f"{model.formula.text}, on {len(problem.frame.rows):,} rows. Prior: {model.prior.name}."
    )
    if scale.support:
        subtitle += (
            f" Coefficients are for the response rescaled from {scale.describe(scale.support)} to "
            f"{scale.support}; scores are on its own scale."
        )
    points = [*_verdict(comparison), *compare.cautions(comparison), *problem.notes]
    with matplotlib.rc_context(style.RC):
        sections = [Section("Comparison", points, _comparison_tables(comparison))]
        sections += [
            _model_section(problem, f, coefficients)
            for f in [*order, *(f for f in fits if f.problem)]
        ]
        title = f"Models for {Path(problem.data.source).name}"
        write_page(folder / "report.html", folder / "figures", title, subtitle, sections)


def _labels(comparison: pl.DataFrame) -> list[str]:
    return [f"{family}:{link}" for family, link in comparison.select("family", "link").rows()]


def _verdict(comparison: pl.DataFrame) -> list[str]:
    ranked = comparison.drop_nulls("elpd_diff")
    if len(ranked) < 2:
        return []
    gaps = ranked[1:].select("elpd_diff", "elpd_diff_se").rows()
    close = ranked[1:].filter([not compare.is_clearly_behind(*gap) for gap in gaps])
    best, second = _labels(ranked)[:2]
    text = (
        f"{best} predicts best. It leads {second} by {-ranked['elpd_diff'][1]:,.1f} in "
        f"leave-one-out log predictive density, with an SE of {ranked['elpd_diff_se'][1]:,.1f}."
    )
    return [
        text,
        *[f"These data cannot tell it from {', '.join(_labels(close))}."] * bool(len(close)),
    ]


def _comparison_tables(comparison: pl.DataFrame) -> list[Exhibit]:
    def table(name: str, title: str, caption: str, *columns: str) -> Exhibit:
        shown = {"model": _labels(comparison)}
        for column in columns:
            if f"{column}_se" in comparison.columns and comparison[column].is_not_null().any():
                shown[column] = with_errors(comparison[column], comparison[f"{column}_se"])
            elif comparison[column].is_not_null().any() or "kfold" not in column:
                shown[column] = cells(comparison[column])
        return Exhibit(name, title, caption, columns=shown)

    return [
        table(
            "ranking",
            "Out of sample",
            "Posterior predictive; larger is better. Differences are from the best model, with "
            "SEs in brackets.",
            "rank",
            "elpd_diff",
            "elpd_loo",
            "p_loo",
            "loo_high_k",
            "elpd_kfold_diff",
            "elpd_kfold",
        ),
        table(
            "criteria",
            "Information criteria",
            "Smaller is better. AIC and BIC are at the maximum-likelihood fit; DIC and WAIC use "
            "the posterior.",
            "log_likelihood",
            "df",
            "aic",
            "bic",
            "dic",
            "pd",
            "waic",
            "waic1",
        ),
        table(
            "scores",
            "In sample",
            "Plug-in, at the posterior mean. Smaller scores are better, and normality nearer 1. "
            "A dash is a score that is undefined for that model.",
            "crps",
            "crps_diff",
            "log_score",
            "spherical",
            "residual_normality",
        ),
        table(
            "convergence",
            "Convergence",
            f"The worst over all parameters. To be ranked a model needs {Limits()}.",
            "engine",
            "rhat",
            "ess_bulk",
            "ess_tail",
            "divergences",
        ),
    ]


def _model_section(problem: Problem, fitted: Checked, coefficients: pl.DataFrame) -> Section:
    model = fitted.model
    stem = f"{model.family}_{model.link}"
    section = Section(
        model.label, [f"Do not rely on this fit ({fitted.problem})."] * bool(fitted.problem)
    )
    if not fitted.problem:
        caption = (
            "Under the right model, quantile residuals are standard normal, and the worm stays "
            "flat and mostly inside its pointwise 95% band. A U shows skew that the model lacks, "
            "an S the wrong tails, and a slope the wrong spread. Crosses are off the scale."
        )
        figure = figures.residual_plots(fitted, worm_reach=max(0.8, 12 / fitted.n**0.5))
        section.exhibits.append(Exhibit(f"residuals_{stem}", "Residuals", caption, figure=figure))
        if any(own.smooths for own in problem.frame.predictors.values()):
            figure, curves = figures.smooth_plots(problem, fitted)
            caption = (
                "On the link's scale, with 95% bands that take the estimated smoothness as known."
            )
            section.exhibits.append(Exhibit(f"smooths_{stem}", "Smooths", caption, curves, figure))
    if len(own := coefficients.filter(family=model.family, link=model.link)):
        columns = {"parameter": own["parameter"].to_list(), "term": own["term"].to_list()}
        columns |= {
            name: [f"{v:.4g}" for v in own[name]] for name in ("mean", "sd", "q025", "q975")
        }
        columns |= {name: cells(own[name]) for name in ("rhat", "ess_bulk")}
        section.exhibits.append(
            Exhibit(
                f"coefficients_{stem}",
                "Coefficients",
                "Each on its link's scale.",
                columns=columns,
                left=2,
            )
        )
    return section
