"""Fit each model of a problem, measure it on the user's scale, and rank those that converged."""

import math
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from glmsim.check.problem import Problem
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.parameters import MU
from glmsim.engines.draws import Settings
from glmsim.engines.stan import program
from glmsim.errors import FitError
from glmsim.fitting.assess import Assessment
from glmsim.fitting.fit import Fitter
from glmsim.fitting.metrics import (
    COLUMNS,
    IN_SAMPLE,
    METRICS,
    Measures,
    finite,
    measure,
    metric_columns,
)
from glmsim.metrics import criteria
from glmsim.metrics.diagnostics import diagnose
from glmsim.metrics.effect import Marginal
from glmsim.metrics.psis import MAX_PARETO_K
from glmsim.model.model import Model
from glmsim.numerics.elementary import Array, quiet
from glmsim.store.convergence import Limits

_METRICS = ["aic", "dic", "waic", "loo", "kfold", "normality"]
_QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}
_MEASURES = [*metric_columns(_METRICS), "loo_high_k", *IN_SAMPLE.columns]
_MEASURES += ["rhat", "ess_bulk", "ess_tail", "divergences"]
# By pointwise measure: the prefix of its difference, and whether the total is a mean.
_DIFFERENCES = {"loo": ("elpd", False), "kfold": ("elpd_kfold", False), "crps": ("crps", True)}


@dataclass(eq=False)
class Checked:
    """What is kept of one model's fit."""

    model: Model
    n: int
    problem: str | None = None  # why it is not ranked
    engine: str | None = None
    marginals: dict[str, Marginal] = field(default_factory=dict)
    measures: Measures = field(default_factory=dict)
    pointwise: dict[str, Array] = field(default_factory=dict)
    # How many rows it gives a density, and not a probability. Likelihoods compare where it agrees.
    densities: int = 0


def check(
    problem: Problem, model: Model, settings: Settings, seed: int, folds: int | None = None
) -> Checked:
    count = len(problem.frame.rows)
    fitter = Fitter(
        settings,
        lambda: program.for_models([*problem.models, model]).executable,
        ("check", seed, model.label, -1),
    )
    try:
        fit = fitter.fit(model, problem.frame)
    except FitError as error:
        return Checked(model, count, f"{error.reason}: {error}", error.engine)
    reason = Limits().reason(fit.diagnostics)
    checked = Checked(
        model, count, reason, fit.draws.engine, fit.marginals, finite(fit.diagnostics)
    )
    if reason is None:
        _measure(checked, Assessment(fit, ("check", seed), folds=folds or 0), problem.scale.width)
    return checked


@quiet
def _measure(checked: Checked, assessment: Assessment, width: float) -> None:
    likelihood = assessment.likelihood
    is_mass = likelihood.family.support(likelihood.link).has_mass_at(likelihood.rows.y)
    checked.densities = int(np.sum(~is_mass))
    wanted = [METRICS[name] for name in _METRICS if name != "kfold" or assessment.folds]
    found = measure(assessment, [*wanted, IN_SAMPLE])
    if width != 1 and is_mass.any():  # it adds probabilities to densities, and has no one unit
        found.pop("spherical", None)
    checked.measures |= {
        name: COLUMNS[name].widened(value, width, checked.n, checked.densities)
        for name, value in found.items()
    }
    checked.measures["loo_high_k"] = float(np.sum(assessment.pareto_k > MAX_PARETO_K))
    checked.pointwise = {
        "loo": assessment.loo_pointwise,
        "crps": width * assessment.in_sample_crps,
        "residual": assessment.residuals,
    } | ({"kfold": assessment.kfold_pointwise} if assessment.folds else {})
    if "elpd_loo" not in found:
        checked.problem = "some draws give an observation no density at all"


def ranked(fits: list[Checked]) -> list[Checked]:
    """Those that converged, best first by leave-one-out predictive density.

    A probability does not compare with a density. So models are ranked within each kind, and the
    kinds by their best CRPS.
    """
    converged = [fit for fit in fits if fit.problem is None]

    def key(fit: Checked) -> tuple[float, int, float]:
        kin = (other for other in converged if other.densities == fit.densities)
        best = min(other.measures.get("crps", math.inf) for other in kin)
        return best, fit.densities, -fit.measures["elpd_loo"]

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
            "n": fitted.n,
            "engine": fitted.engine,
        }
        row |= {"converged": not fitted.problem, "problem": fitted.problem, **fitted.measures}
        if not fitted.problem:
            row |= {"rank": position, **differences(fitted, order[0])}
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
        **{"engine": pl.String, "problem": pl.String},
    }
    return pl.DataFrame(rows, schema=schema).cast({"loo_high_k": pl.Int64, "divergences": pl.Int64})


def differences(fitted: Checked, best: Checked) -> Measures:
    found = {}
    for key, (name, is_mean) in _DIFFERENCES.items():
        if key in fitted.pointwise and (key == "crps" or fitted.densities == best.densities):
            difference = fitted.pointwise[key] - best.pointwise[key]
            found[f"{name}_diff"], found[f"{name}_diff_se"] = criteria.total(
                difference / (fitted.n if is_mean else 1)
            )
    return finite(found)


def coefficient_table(fits: list[Checked]) -> pl.DataFrame:
    """Every parameter but the coefficients of smooths."""
    rows = []
    for fit in fits:
        smooths = [
            f"s({c})[" for part in fit.model.formula.by_parameter.values() for c, _ in part.smooths
        ]
        own = {
            "thresholds",
            *(parameter.group for parameter in FAMILIES[fit.model.family].parameters),
        }
        for name, marginal in fit.marginals.items():
            parameter, term = MU, name
            if (head := name.partition(" ~ ")[0]) in own and head != name:
                parameter, term = head, name.partition(" ~ ")[2]
            elif (
                group := name.strip("()").partition("[")[0]
            ) in own and f"({name})" not in fit.marginals:
                parameter = group
            if term.startswith(tuple(smooths)):
                continue
            names = {"family": fit.model.family, "link": fit.model.link, "term": term}
            numbers = marginal.describe(_QUANTILES) | diagnose(marginal.chains)._asdict()
            rows.append(
                names | finite(numbers) | {"converged": not fit.problem, "parameter": parameter}
            )
    numeric = ["mean", "sd", *_QUANTILES, "prob_positive", "rhat", "ess_bulk", "ess_tail"]
    schema = dict.fromkeys(("family", "link", "term"), pl.String) | dict.fromkeys(
        numeric, pl.Float64
    )
    return pl.DataFrame(rows, schema=schema | {"converged": pl.Boolean, "parameter": pl.String})


def cautions(comparison: pl.DataFrame) -> list[str]:
    lines, unreliable = [], []
    for row in comparison.iter_rows(named=True):
        label = f"{row['family']}:{row['link']}"
        if row["problem"]:
            lines.append(f"{label} is not ranked ({row['problem']}).")
        elif row["loo_high_k"] and row["elpd_kfold"] is None:
            unreliable.append(f"{label} ({row['loo_high_k']})")
    if len(apart := comparison.filter(pl.col("converged"), pl.col("elpd_diff").is_null())):
        labels = ", ".join(
            f"{family}:{link}" for family, link in apart.select("family", "link").rows()
        )
        lines.append(
            f"The likelihoods of {labels} do not compare with the best model's, as one gives "
            "probabilities where the other gives densities. They are ranked after it by CRPS."
        )
    if unreliable:
        lines.append(
            "Some observations have a Pareto k above 0.7, so elpd_loo may be too kind to "
            f"{', '.join(unreliable)}. --kfold 10 gives a safer figure."
        )
    return lines
