"""Fit each model of a problem, measure it on the user's scale, and rank those that converged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from glmsim.check.misfit import Test, explanatory, misfit
from glmsim.check.problem import Problem
from glmsim.engines.draws import Settings
from glmsim.engines.stan import program
from glmsim.errors import FitError
from glmsim.fitting.assess import Assessment
from glmsim.fitting.fit import Fit, Fitter
from glmsim.fitting.metrics import (
    COLUMNS,
    IN_SAMPLE,
    METRICS,
    Measures,
    finite,
    measure,
    metric_columns,
)
from glmsim.formula.formula import qualified
from glmsim.formula.groups import coarsest
from glmsim.metrics import criteria
from glmsim.metrics.effect import Marginal
from glmsim.metrics.psis import MAX_PARETO_K
from glmsim.model.model import Model
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.newton import find_mode
from glmsim.store.convergence import Limits
from glmsim.threads import keep_memory

_METRICS = ["aic", "dic", "waic", "loo", "kfold", "normality"]
_FOLDS = 10
_MEASURES = [*metric_columns(_METRICS), "loo_high_k", *IN_SAMPLE.columns]
_MEASURES += ["rhat", "ess_bulk", "ess_tail", "divergences"]
# By pointwise measure: the prefix of its difference, and whether the total is a mean.
_DIFFERENCES = {"loo": ("elpd", False), "kfold": ("elpd_kfold", False), "crps": ("crps", True)}


@dataclass(eq=False)
class Checked:
    """What is kept of one model's fit."""

    model: Model
    label: str  # with its formula, where there are several
    n: int
    problem: str | None = None  # why it is not ranked
    engine: str | None = None
    marginals: dict[str, Marginal] = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    pointwise: dict[str, Array] = field(default_factory=dict)
    # How many rows it gives a density, and not a probability. Likelihoods compare where it agrees.
    densities: int = 0
    assessment: Assessment | None = None
    folds: int = 0  # of the cross-validation that was tried
    maximum: Measures = field(default_factory=dict)  # maximum-likelihood estimates
    edf: Measures = field(default_factory=dict)  # of each smooth
    tests: list[Test] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # why measures are missing


def check_all(
    problem: Problem,
    settings: Settings,
    seed: int,
    folds: int | None,
    started: Callable[[str], None],
) -> list[Checked]:
    fits = []
    for model in problem.models:
        started(_label(problem, model))
        fits.append(check(problem, model, settings, seed))
    order = ranked(fits)
    # Where leave-one-out fails it is too kind, so only an unreliable leader can mislead.
    if folds or (order[1:] and order[0].measures["loo_high_k"]):
        started(f"each again, for {folds or _FOLDS}-fold cross-validation")
        for fit in order:
            _cross_validate(problem, fit, folds or _FOLDS)
    return fits


def _label(problem: Problem, model: Model) -> str:
    return model.label + f" ({model.formula.text})" * (len(problem.frames) > 1)


def check(problem: Problem, model: Model, settings: Settings, seed: int) -> Checked:
    keep_memory()
    frame, label = problem.frame_of(model), _label(problem, model)
    fitter = Fitter(
        settings,
        lambda: program.for_models([*problem.models, model]).executable,
        ("check", seed, model.label, -1),
    )
    try:
        fit = fitter.fit(model, frame)
    except FitError as error:
        return Checked(model, label, len(frame.rows), f"{error.reason}: {error}", error.engine)
    reason, edf = Limits().reason(fit.diagnostics), _freedoms(fit)
    checked = Checked(
        model,
        label,
        len(frame.rows),
        reason,
        fit.draws.engine,
        fit.marginals,
        finite(fit.diagnostics),
        edf=edf,
    )
    if reason is None:
        checked.assessment = assessment = Assessment(fit, ("check", seed))
        _measure(checked, assessment, problem.scale.width)
        checked.tests = misfit(
            assessment, explanatory(assessment, problem.data.table, model.formula)
        )
    return checked


def _freedoms(fit: Fit) -> Measures:
    """Each smooth's coefficients, less what its penalty takes back."""
    posterior, penalty, found = fit.posterior, fit.assembled.penalty, {}
    mode = find_mode(posterior) if len(penalty) else None
    for parameter, predictors in fit.assembled.frame.predictors.items():
        for smooth in predictors.smooths:
            columns = np.arange(posterior.dimension)[posterior.layout.blocks[parameter].at][
                predictors.block(smooth)
            ]
            rows = penalty[penalty[:, columns].any(axis=1)] @ posterior.layout.to_coefficients
            taken = (
                np.sum((rows @ posterior.jacobian(mode.theta) @ mode.scale) ** 2)
                if mode
                else math.nan
            )
            found[qualified(parameter, smooth.name)] = len(columns) - float(taken)
    return found


@quiet
def _measure(checked: Checked, assessment: Assessment, width: float) -> None:
    likelihood = assessment.likelihood
    is_mass = likelihood.family.support(likelihood.link).has_mass_at(likelihood.rows.y)
    checked.densities = int(np.sum(~is_mass))
    found = measure(
        assessment, [*(METRICS[name] for name in _METRICS if name != "kfold"), IN_SAMPLE]
    )
    if width != 1 and is_mass.any():  # it adds probabilities to densities, and has no one unit
        found.pop("spherical", None)
    _record(checked, found, width)
    checked.measures["loo_high_k"] = float(np.sum(assessment.pareto_k > MAX_PARETO_K))
    checked.pointwise = {
        "loo": assessment.loo_pointwise,
        "crps": width * assessment.in_sample_crps,
        "residual": assessment.residuals,
    }
    if assessment.maximum:
        estimates = assessment.fit.assembled.named_at(assessment.maximum.mode.theta)
        checked.maximum = {name: float(value) for name, value in estimates.items()}
    else:
        cause = (
            "a parameter runs to its limit, or rounding hides the maximum"
            if likelihood.is_exact
            else "these group effects cannot be integrated out"
        )
        checked.gaps.append(f"there is no log-likelihood, AIC or BIC, as {cause}")
    if "elpd_loo" not in found:
        checked.problem = "some draws give an observation no density at all"


def _record(checked: Checked, found: Measures, width: float) -> None:
    checked.measures |= {
        name: COLUMNS[name].widened(value, width, checked.n, checked.densities)
        for name, value in found.items()
    }


def _cross_validate(problem: Problem, checked: Checked, folds: int) -> None:
    assert checked.assessment
    groupings = (term.columns for frame in problem.frames.values() for term in frame.formula.groups)
    assessment = replace(
        checked.assessment, folds=folds, units=coarsest(problem.data.table, groupings)
    )
    checked.folds = folds
    try:
        checked.pointwise["kfold"] = assessment.kfold_pointwise
    except FitError as error:
        hint = "; a category that has only a row or two does that" * (error.reason == "bad design")
        checked.gaps.append(f"there is no K-fold figure, as without one of the folds {error}{hint}")
    else:
        _record(checked, measure(assessment, [METRICS["kfold"]]), problem.scale.width)


def ranking_measure(fits: list[Checked]) -> str:
    """K-fold, where every model has it and leave-one-out is unreliable for any."""
    measures = [fit.measures for fit in fits if fit.problem is None]
    is_unreliable = any(own["loo_high_k"] for own in measures)
    return (
        "elpd_kfold" if is_unreliable and all("elpd_kfold" in own for own in measures) else "elpd"
    )


def ranked(fits: list[Checked]) -> list[Checked]:
    """Those that converged, best first by predictive density.

    A probability does not compare with a density. So models are ranked within each kind, and the
    kinds by their best CRPS.
    """
    converged = [fit for fit in fits if fit.problem is None]
    measure = {"elpd": "elpd_loo"}.get(name := ranking_measure(fits), name)

    def key(fit: Checked) -> tuple[float, int, float]:
        kin = (other for other in converged if other.densities == fit.densities)
        best = min(other.measures.get("crps", math.inf) for other in kin)
        return best, fit.densities, -fit.measures[measure]

    return sorted(converged, key=key)


def is_clearly_behind(difference: float, error: float) -> bool:
    """In elpd.

    Differences under 4 are too small to act on, whatever their SE (Sivula et al. 2020).
    """
    return -difference >= max(2 * error, 4)


def rank(fits: list[Checked]) -> pl.DataFrame:
    order = ranked(fits)
    rows = []
    for position, fitted in enumerate([*order, *(f for f in fits if f.problem)], 1):
        row = {
            "family": fitted.model.family,
            "link": fitted.model.link,
            "formula": fitted.model.formula.text,
            "n": fitted.n,
            "engine": fitted.engine,
        }
        row |= {"converged": not fitted.problem, "problem": fitted.problem, **fitted.measures}
        if not fitted.problem:
            row |= {"rank": position, **differences(fitted, order[0])}
            row["ranked_by"] = {"elpd": "elpd_loo"}.get(name := ranking_measure(fits), name)
            row |= {f"p_{test.check}": test.p_value for test in fitted.tests}
        rows.append(row)
    gaps = [f"{name}_diff{suffix}" for name, _ in _DIFFERENCES.values() for suffix in ("", "_se")]
    schema = {
        **{
            "rank": pl.Int64,
            "family": pl.String,
            "link": pl.String,
            "n": pl.Int64,
            "converged": pl.Boolean,
        },
        **dict.fromkeys([*gaps, *_MEASURES], pl.Float64),
        **dict.fromkeys(("engine", "problem", "formula", "ranked_by"), pl.String),
        **{f"p_{name}": pl.Float64 for name in ("trend", "spread", "dispersion", "zeros", "shape")},
    }
    return pl.DataFrame(rows, schema=schema).cast({"loo_high_k": pl.Int64, "divergences": pl.Int64})


def differences(fitted: Checked, best: Checked) -> Measures:
    found = {}
    for key, (name, is_mean) in _DIFFERENCES.items():
        if key in fitted.pointwise.keys() & best.pointwise.keys() and (
            key == "crps" or fitted.densities == best.densities
        ):
            difference = fitted.pointwise[key] - best.pointwise[key]
            found[f"{name}_diff"], found[f"{name}_diff_se"] = criteria.total(
                difference / (fitted.n if is_mean else 1)
            )
    return finite(found)
