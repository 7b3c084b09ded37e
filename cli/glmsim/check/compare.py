"""Fit each model of a problem, measure it on the user's scale, and rank those that converged."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from glmsim.check.problem import Problem
from glmsim.dataset.generate import stream
from glmsim.design.columns import metric_columns
from glmsim.engines import dispatch, program
from glmsim.engines.draws import Draws, Settings
from glmsim.errors import FitError
from glmsim.metrics import criteria, effect, scores
from glmsim.metrics.diagnostics import diagnose
from glmsim.model.assemble import Model, assemble
from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Posterior
from glmsim.rows.assess import Assessment, Measures, finite
from glmsim.store.convergence import Limits

_QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}
_MEASURES = [
    *metric_columns(["aic", "dic", "waic", "loo", "kfold", "normality"]),
    *(
        "loo_high_k",
        "crps",
        "log_score",
        "spherical",
        "rhat",
        "ess_bulk",
        "ess_tail",
        "divergences",
    ),
]
# By pointwise measure: the prefix of its difference, and whether the total is a mean.
_DIFFERENCES = {"loo": ("elpd", False), "kfold": ("elpd_kfold", False), "crps": ("crps", True)}


@dataclass
class Fitted:
    model: Model
    n: int
    problem: str | None = None  # why it is not ranked
    engine: str | None = None
    draws: dict[str, Array] = field(default_factory=dict)  # by coefficient, chains × draws
    phi: Array | None = None
    measures: Measures = field(default_factory=dict)
    pointwise: dict[str, Array] = field(default_factory=dict)


def fit(
    problem: Problem, model: Model, settings: Settings, seed: int, folds: int | None = None
) -> Fitted:
    executable, predictors = program.ensure().executable, problem.predictors

    def sample(posterior: Posterior, fold: int = -1) -> Draws:
        rng = stream("check", seed, model.label, fold)
        return dispatch.sample(posterior, settings, range(posterior.dimension), rng, executable)

    try:
        assembled = assemble(model, predictors, problem.y)
        draws = sample(assembled.posterior)
    except FitError as error:
        return Fitted(model, len(problem.y), f"{error.reason}: {error}", error.engine)
    coefficients = np.moveaxis(assembled.posterior.coefficients(draws.theta), -1, 0)
    diagnostics = draws.diagnostics._asdict() | {"divergences": draws.divergences}
    fitted = Fitted(
        model,
        len(problem.y),
        problem=Limits().reason(diagnostics),
        engine=draws.engine,
        draws=dict(zip(predictors.names, coefficients, strict=True)),
        phi=assembled.posterior.phi(draws.theta),
        measures=finite(diagnostics),
    )
    if fitted.problem is None:
        assessment = Assessment(assembled, draws)
        if folds:
            assigned = stream("folds", seed).permutation(fitted.n) % folds
            fitted.pointwise["kfold"] = assessment.kfold(assigned, sample)
        _measure(fitted, assessment, problem.scale.width)
    return fitted


@quiet
def _measure(fitted: Fitted, assessment: Assessment, width: float) -> None:
    pointwise = fitted.pointwise
    pointwise["loo"] = assessment.loo_pointwise
    pointwise["crps"] = width * assessment.plug_in(scores.crps)
    pointwise["residual"] = assessment.plug_in(scores.quantile_residuals)
    found = assessment.classical() | assessment.dic() | assessment.waic() | assessment.loo()
    if "kfold" in pointwise:
        found["elpd_kfold"], found["elpd_kfold_se"] = criteria.total(pointwise["kfold"])
    # Back on the user's scale, every density is smaller by the factor `width`.
    shift = fitted.n * math.log(width)
    signs = dict.fromkeys(("log_likelihood", "elpd_loo", "elpd_kfold"), -1)
    signs |= dict.fromkeys(("aic", "bic", "dic", "waic", "waic1"), 2)
    found = {name: value + signs.get(name, 0) * shift for name, value in found.items()}
    found |= {
        "loo_high_k": (assessment.pareto_k > 0.7).sum(),
        "crps": pointwise["crps"].mean(),
        "log_score": assessment.plug_in(scores.log_score).mean() + math.log(width),
        "spherical": assessment.plug_in(scores.spherical_score).mean() / math.sqrt(width),
        "residual_normality": scores.normality(pointwise["residual"]),
    }
    fitted.measures |= finite(found)
    if "elpd_loo" not in fitted.measures:
        fitted.problem = "some draws give an observation no density at all"


def ranked(fits: list[Fitted]) -> list[Fitted]:
    """Those that converged, best first by leave-one-out predictive density."""
    return sorted((f for f in fits if f.problem is None), key=lambda f: -f.measures["elpd_loo"])


def rank(fits: list[Fitted]) -> pl.DataFrame:
    order = ranked(fits)
    rows = []
    for position, fitted in enumerate([*order, *(f for f in fits if f.problem)], 1):
        row = {
            "family": fitted.model.family,
            "link": fitted.model.link,
            "n": fitted.n,
            "engine": fitted.engine,
        }
        row |= {"converged": not fitted.problem, "problem": fitted.problem, **fitted.measures}
        if not fitted.problem:
            row |= {"rank": position, **_differences(fitted, order[0])}
        rows.append(row)
    differences = [
        f"{name}_diff{suffix}" for name, _ in _DIFFERENCES.values() for suffix in ("", "_se")
    ]
    schema = {
        **{
            "rank": pl.Int64,
            "family": pl.String,
            "link": pl.String,
            "n": pl.Int64,
            "converged": pl.Boolean,
        },
        **dict.fromkeys([*differences, *_MEASURES], pl.Float64),
        **{"engine": pl.String, "problem": pl.String},
    }
    return pl.DataFrame(rows, schema=schema).cast({"loo_high_k": pl.Int64, "divergences": pl.Int64})


def _differences(fitted: Fitted, best: Fitted) -> Measures:
    found = {}
    for key, (name, is_mean) in _DIFFERENCES.items():
        if key in fitted.pointwise:
            difference = fitted.pointwise[key] - best.pointwise[key]
            found[f"{name}_diff"], found[f"{name}_diff_se"] = criteria.total(
                difference / (fitted.n if is_mean else 1)
            )
    return finite(found)


def coefficient_table(fits: list[Fitted], terms: list[str]) -> pl.DataFrame:
    rows = []
    for fitted in fits:
        if fitted.phi is None:
            continue
        shape = "(phi)" if "phi" in terms else "phi"
        for term, chains in [*((name, fitted.draws[name]) for name in terms), (shape, fitted.phi)]:
            names = {"family": fitted.model.family, "link": fitted.model.link, "term": term}
            numbers = effect.describe(chains, _QUANTILES) | diagnose(chains)._asdict()
            rows.append(names | finite(numbers) | {"converged": not fitted.problem})
    numeric = ["mean", "sd", *_QUANTILES, "prob_positive", "rhat", "ess_bulk", "ess_tail"]
    schema = dict.fromkeys(("family", "link", "term"), pl.String) | dict.fromkeys(
        numeric, pl.Float64
    )
    return pl.DataFrame(rows, schema=schema | {"converged": pl.Boolean})


def cautions(comparison: pl.DataFrame) -> list[str]:
    lines, unreliable = [], []
    for row in comparison.iter_rows(named=True):
        label = f"{row['family']}:{row['link']}"
        if row["problem"]:
            lines.append(f"{label} is not ranked ({row['problem']}).")
        elif row["loo_high_k"] and row["elpd_kfold"] is None:
            unreliable.append(f"{label} ({row['loo_high_k']})")
    if unreliable:
        lines.append(
            "Some observations have a Pareto k above 0.7, so elpd_loo may be too kind to "
            f"{', '.join(unreliable)}. --kfold 10 gives a safer figure."
        )
    return lines
