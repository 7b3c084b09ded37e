"""The extra metrics that a study's config asks for."""

import contextlib
from collections.abc import Callable

import numpy as np

from glmsim.dataset.generate import Dataset, stream
from glmsim.engines.draws import Draws
from glmsim.errors import FitError, InputError
from glmsim.metrics import criteria, scores
from glmsim.model.numerics import quiet
from glmsim.model.posterior import Posterior
from glmsim.model.predictors import Predictors
from glmsim.rows.assess import Assessment, Measures, finite

FOLDS = 10


@quiet
def extra_metrics(
    wanted: list[str],
    assessment: Assessment,
    dataset: Dataset,
    predictors: Predictors,
    refit: Callable[[Posterior, int], Draws],
) -> Measures:
    found: Measures = {}
    if "aic" in wanted or "bic" in wanted:
        found |= assessment.classical()
    for name in ("dic", "waic", "loo"):
        if name in wanted:
            found |= getattr(assessment, name)()
    if "normality" in wanted:
        found["residual_normality"] = scores.normality(
            assessment.plug_in(scores.quantile_residuals)
        )
    if "kfold" in wanted:
        folds = stream(dataset.id, "folds").permutation(dataset.condition.n) % FOLDS
        found["elpd_kfold"], found["elpd_kfold_se"] = criteria.total(assessment.kfold(folds, refit))
    if {"log_score", "crps", "spherical", "rmse"} & set(wanted):
        # New rows may hold a category, or lie outside a spline, that the fit never saw.
        with contextlib.suppress(InputError, FitError):
            found |= _held_out(wanted, assessment, dataset, predictors)
    return finite(found)


def _held_out(
    wanted: list[str], assessment: Assessment, dataset: Dataset, predictors: Predictors
) -> Measures:
    table = dataset.held_out
    rows = predictors.matrix(table), table[predictors.formula.response]
    found = {}
    if "log_score" in wanted:
        found["test_log_score"] = -assessment.predictive(*rows).mean()
    for name, score in (("crps", scores.crps), ("spherical", scores.spherical_score)):
        if name in wanted:
            found[f"test_{name}"] = assessment.plug_in(score, rows).mean()
    if "rmse" in wanted:
        errors = assessment.plug_in(lambda fitted, y: y - fitted.mean(), rows)
        found["test_rmse"] = np.sqrt(np.mean(errors**2))
    return found
