"""The files that `check` writes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import matplotlib
import polars as pl

from glmsim.check import compare, effects, figures, misfit_figures, wording
from glmsim.check.coefficients import coefficient_table
from glmsim.check.compare import Checked
from glmsim.check.misfit import explanatory
from glmsim.check.newdata import NewRows, predictions
from glmsim.check.predict import Forecaster
from glmsim.check.problem import Problem
from glmsim.errors import InputError
from glmsim.report import style
from glmsim.report.page import Exhibit, Section, write_page
from glmsim.store import layout
from glmsim.store.convergence import Limits
from glmsim.tables.text import BLANK, cells, with_errors
from glmsim.tables.write import write_csv

_TABLES = ("comparison.csv", "coefficients.csv", "residuals.csv", "fitted.csv", "predictions.csv")
# With more models, only the best gets every figure.
_FEW_MODELS = 3


def require_usable(folder: Path, *inputs: Path | None) -> None:
    layout.require_not_own(folder)
    if layout.is_study(folder):
        raise InputError(
            f"{folder} is a study, whose report would be overwritten; choose another folder"
        )
    for data in filter(None, inputs):
        if data.resolve() in [(folder / name).resolve() for name in _TABLES]:
            raise InputError(f"{data} would be overwritten; choose another folder")


def write_check(
    problem: Problem, fits: list[Checked], folder: Path, new: NewRows | None
) -> list[str]:
    """Returns the findings."""
    folder.mkdir(parents=True, exist_ok=True)
    order, comparison = compare.ranked(fits), compare.rank(fits)
    every = [*order, *(fit for fit in fits if fit.problem)]
    residuals = {problem.data.unit: problem.data.positions} | {
        f.label: f.pointwise["residual"] for f in order
    }
    tables = [comparison, coefficients := coefficient_table(fits), pl.DataFrame(residuals)]
    tables += [predictions(problem, order, rows) for rows in [None, *[new] * bool(new)] if order]
    for name, table in zip(_TABLES, tables, strict=False):
        write_csv(table, folder / name)
    with matplotlib.rc_context(style.RC):
        scale = problem.scale
        subtitle = f"{' | '.join(problem.frames)}, on {len(problem.frame.rows):,} rows."
        subtitle += f" Prior: {fits[0].model.prior.name}."
        if scale.support:
            subtitle += (
                " Coefficients are for the response rescaled from "
                f"{scale.describe(scale.support)} to {scale.support}; scores are on its own scale."
            )
        points = [
            *wording.verdict(fits),
            *(wording.misfit(problem, order[0]) if order else ()),
            *wording.cautions(fits),
        ]
        sections = [
            Section(
                "Comparison",
                [*points, *problem.notes],
                _comparison_tables(comparison, [f.label for f in every]),
            )
        ]
        sections += [
            _model_section(problem, fit, coefficients, fit is every[0] or len(every) <= _FEW_MODELS)
            for fit in every
        ]
        title = f"Models for {Path(problem.data.source).name}"
        write_page(folder / "report.html", folder / "figures", title, subtitle, sections)
    return points


def _comparison_tables(comparison: pl.DataFrame, labels: list[str]) -> list[Exhibit]:
    def table(name: str, title: str, caption: str, *columns: str) -> Exhibit:
        shown = {"model": labels}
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


def _model_section(
    problem: Problem, fit: Checked, coefficients: pl.DataFrame, in_full: bool
) -> Section:
    model, place = fit.model, list(problem.frames).index(fit.model.formula.text)
    points = (
        [f"Do not rely on this fit ({fit.problem})."]
        if fit.problem
        else wording.misfit(problem, fit)
    )
    exhibits = (
        []
        if fit.problem
        else [_residuals(fit, in_full), *(_in_depth(problem, fit) if in_full else ())]
    )
    if len(
        own := coefficients.filter(family=model.family, link=model.link, formula=model.formula.text)
    ):
        caption = "Coefficients are on their link's scale; mle is by maximum likelihood. "
        caption += wording.definition(model.family)
        caption += "".join(
            f" {name} has {edf:.1f} effective degrees of freedom." for name, edf in fit.edf.items()
        )
        exhibits.append(
            Exhibit("coefficients", "Coefficients", caption, columns=coefficient_cells(own), left=2)
        )
    stem = f"{model.family}_{model.link}" + f"_{place + 1}" * bool(place)
    return Section(fit.label, points, [replace(e, name=f"{e.name}_{stem}") for e in exhibits])


def coefficient_cells(own: pl.DataFrame) -> dict[str, list[str]]:
    columns = {"parameter": own["parameter"].to_list(), "term": own["term"].to_list()}
    for name in ("mean", "sd", "q025", "q975", "mle"):
        columns[name] = [BLANK if value is None else f"{value:.4g}" for value in own[name]]
    return columns | {name: cells(own[name]) for name in ("rhat", "ess_bulk")}


def _residuals(fit: Checked, has_pdf: bool) -> Exhibit:
    caption = (
        "Under the right model, quantile residuals are standard normal (dashed), and the worm "
        "stays flat and mostly inside its pointwise 95% band. A U shows skew that the model "
        "lacks, an S the wrong tails, and a slope the wrong spread. Crosses are off the scale."
    )
    return Exhibit(
        "residuals", "Residuals", caption, figure=figures.residual_plots(fit), has_pdf=has_pdf
    )


def _in_depth(problem: Problem, fit: Checked) -> Iterator[Exhibit]:
    assert fit.assessment
    formula, forecaster = fit.model.formula, Forecaster(fit.assessment, problem.scale)
    if against := explanatory(fit.assessment, problem.data.table, formula):
        figure, data = misfit_figures.against_predictors(fit, against)
        caption = "The 10, 50 and 90% quantiles of each slice should follow the dashed lines."
        yield Exhibit("against", "Residuals against each predictor", caption, data, figure)
        caption = "By slices of the predictor that the checks suspect most."
        yield Exhibit(
            "worms", "Worm plots", caption, figure=misfit_figures.sliced_worms(fit, against)
        )
    figure, data, is_rootogram = misfit_figures.predictive_check(fit, forecaster)
    caption = "The data (black) should look like those that the model simulates."
    if is_rootogram:
        caption = "Observed frequencies hang from the expected ones, and should end near 0."
    yield Exhibit(
        "predictive", "Rootogram" if is_rootogram else "Simulated data", caption, data, figure
    )
    if formula.predictors:
        figure, data = effects.effect_plots(problem, fit, forecaster)
        caption = "With 95% intervals. The other columns are at their median or commonest value"
        yield Exhibit(
            "effects",
            "Effects",
            caption + ", and group effects at 0" * bool(formula.groups) + ".",
            data,
            figure,
        )
    if fit.edf:
        figure, data = effects.smooth_plots(problem, fit)
        caption = "On the link's scale, with 95% bands that take the estimated smoothness as known."
        yield Exhibit("smooths", "Smooths", caption, data, figure)
