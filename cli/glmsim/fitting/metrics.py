"""The registry of metrics, for a study's rows and for `check` alike."""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from glmsim.errors import FitError, InputError
from glmsim.fitting.assess import Assessment
from glmsim.metrics import criteria, scores
from glmsim.numerics.elementary import quiet

Measures = dict[str, float]
SMALLER, LARGER = 1, -1  # the sign that makes smaller better


class Column(NamedTuple):
    # Which is better, for one that can choose a model.
    direction: int = 0
    # It holds the log-likelihood times this: summed over the rows, or else their mean.
    log_likelihoods: int = 0
    is_mean: bool = False
    # It is in the units of y to this power.
    units: float = 0.0

    @property
    def needs_one_measure(self) -> bool:
        """Whether it is lost on a comparison of probabilities with densities."""
        return bool(self.log_likelihoods) or self.units < 0

    def widened(self, value: float, width: float, count: int, densities: int) -> float:
        """For a response `width` times as large, with `densities` of its rows off any atom."""
        shift = self.log_likelihoods * densities * math.log(width) / (count if self.is_mean else 1)
        return value * width**self.units - shift


class Metric(NamedTuple):
    columns: dict[str, Column]
    compute: Callable[[Assessment], Iterable[float]]  # in the order of the columns
    cost: float = 2e-5  # CPU seconds a row


def _classical(assessment: Assessment) -> Iterable[float]:
    if (fit := assessment.maximum) is None:
        return [math.nan] * 4
    penalties = np.array([2, math.log(assessment.likelihood.count)]) * fit.df
    return fit.log_likelihood, fit.df, *(penalties - 2 * fit.log_likelihood)


def _dic(assessment: Assessment) -> Iterable[float]:
    plug_in = -float(assessment.plug_in(scores.log_score).sum())
    return criteria.dic(float(assessment.in_sample[1].sum()), plug_in).values()


def _loo(assessment: Assessment) -> Iterable[float]:
    elpd, error = criteria.total(assessment.loo_pointwise)
    return elpd, error, assessment.in_sample[0].sum() - elpd, assessment.pareto_k.max()


def _rmse(assessment: Assessment) -> Iterable[float]:
    if (rows := assessment.new_rows).groups:
        means = assessment.new_group_forecasts[0]
    else:
        means = assessment.plug_in(lambda fitted, _: fitted.mean(), rows)
    return [np.sqrt(np.mean((rows.y - means) ** 2))]


def _crps(assessment: Assessment) -> Iterable[float]:
    if (rows := assessment.new_rows).groups:
        return [assessment.new_group_forecasts[1].mean()]
    return [assessment.plug_in(scores.crps, rows).mean()]


def _spherical(assessment: Assessment) -> Iterable[float]:
    rows = assessment.new_rows
    return [math.nan if rows.groups else assessment.plug_in(scores.spherical_score, rows).mean()]


_PLAIN, _DEVIANCE, _ELPD = Column(), Column(SMALLER, -2), Column(LARGER, 1)
_LOG_SCORE, _SPHERICAL = Column(SMALLER, -1, is_mean=True), Column(SMALLER, units=-0.5)
_DISTANCE = Column(SMALLER, units=1)
_CLASSICAL = Metric(
    {"log_likelihood": Column(0, 1), "df": _PLAIN, "aic": _DEVIANCE, "bic": _DEVIANCE}, _classical
)

# Those that a config can ask for. The test_ columns are of new rows.
METRICS = {
    "aic": _CLASSICAL,
    "bic": _CLASSICAL,
    "dic": Metric({"dic": _DEVIANCE, "pd": _PLAIN}, _dic),
    "waic": Metric(
        {"waic": _DEVIANCE, "p_waic": _PLAIN, "waic1": Column(0, -2), "p_waic1": _PLAIN},
        lambda a: criteria.waic(a.in_sample[:3]).values(),
        4e-5,
    ),
    "loo": Metric(
        {"elpd_loo": _ELPD, "elpd_loo_se": _PLAIN, "p_loo": _PLAIN, "loo_max_k": _PLAIN},
        _loo,
        1.2e-4,
    ),
    "kfold": Metric(
        {"elpd_kfold": _ELPD, "elpd_kfold_se": _PLAIN}, lambda a: criteria.total(a.kfold_pointwise)
    ),
    "log_score": Metric(
        {"test_log_score": _LOG_SCORE}, lambda a: [-a.predictive(a.new_rows).mean()], 5e-5
    ),
    "crps": Metric({"test_crps": _DISTANCE}, _crps, 4e-5),
    "spherical": Metric({"test_spherical": _SPHERICAL}, _spherical),
    "rmse": Metric({"test_rmse": _DISTANCE}, _rmse),
    "normality": Metric(
        {"residual_normality": Column(LARGER)}, lambda a: [scores.normality(a.residuals)]
    ),
}
# `check` has no new rows, and scores the fitted ones.
IN_SAMPLE = Metric(
    {"crps": _DISTANCE, "log_score": _LOG_SCORE, "spherical": _SPHERICAL},
    lambda a: [
        a.in_sample_crps.mean(),
        *(a.plug_in(score).mean() for score in (scores.log_score, scores.spherical_score)),
    ],
)
COLUMNS = {
    name: c for metric in (*METRICS.values(), IN_SAMPLE) for name, c in metric.columns.items()
}


def metric_columns(metrics: Iterable[str]) -> list[str]:
    wanted = set(metrics)
    return list(
        dict.fromkeys(c for name in METRICS if name in wanted for c in METRICS[name].columns)
    )


@quiet
def measure(assessment: Assessment, metrics: Iterable[Metric]) -> Measures:
    found: Measures = {}
    for metric in metrics:
        # New rows may hold a category that the fit never saw.
        with contextlib.suppress(InputError, FitError):
            found |= zip(metric.columns, metric.compute(assessment), strict=True)
    return finite(found)


def finite(measures: Measures) -> Measures:
    """An undefined measure is left out, and so becomes null."""
    return {name: float(value) for name, value in measures.items() if math.isfinite(value)}
