"""The columns of a result row. docs/output.md describes each."""

from collections.abc import Iterable

import pyarrow as pa

QUANTILES = {
    **{"q025": 0.025, "q05": 0.05, "q10": 0.1, "q25": 0.25, "q50": 0.5},
    **{"q75": 0.75, "q90": 0.9, "q95": 0.95, "q975": 0.975},
}
CONDITION_FACTORS = ("data_family", "data_link", "shape", "effect_label", "n")
MODEL_FACTORS = ("fit_family", "fit_link", "formula", "prior")
# Kept in shards only: a number that changes with any value of the row's dataset.
FINGERPRINT = "fingerprint"

# The extra metrics that a config can ask for, and the columns that each adds.
METRICS = {
    "aic": ("log_likelihood", "df", "aic", "bic"),
    "bic": ("log_likelihood", "df", "aic", "bic"),
    "dic": ("dic", "pd"),
    "waic": ("waic", "p_waic", "waic1", "p_waic1"),
    "loo": ("elpd_loo", "elpd_loo_se", "p_loo", "loo_max_k"),
    "kfold": ("elpd_kfold", "elpd_kfold_se"),
    "log_score": ("test_log_score",),
    "crps": ("test_crps",),
    "spherical": ("test_spherical",),
    "rmse": ("test_rmse",),
    "normality": ("residual_normality",),
}

_FIXED = {
    **dict.fromkeys(("fit_id", "dataset_id", "condition_id", "model_id"), pa.string()),
    "replicate": pa.int64(),
    **dict.fromkeys(("data_family", "data_link", "shape", "effect_label"), pa.string()),
    "effect": pa.float64(),
    "n": pa.int64(),
    **dict.fromkeys(("location", "phi"), pa.float64()),
    "redrawn_rows": pa.int64(),
    **dict.fromkeys((*MODEL_FACTORS, "engine"), pa.string()),
    **dict.fromkeys(("mean", "sd", *QUANTILES, "prob_positive", "bias", "rmse"), pa.float64()),
    **dict.fromkeys(("rhat", "ess_bulk", "ess_tail"), pa.float64()),
    "divergences": pa.int64(),
    "pareto_k": pa.float64(),
    **dict.fromkeys(("failure", "failure_detail"), pa.string()),
    "cpu_seconds": pa.float64(),
}
RESERVED = {*_FIXED, "reason", *(column for columns in METRICS.values() for column in columns)}


def metric_columns(metrics: Iterable[str]) -> list[str]:
    wanted = set(metrics)
    return list(dict.fromkeys(c for name in METRICS if name in wanted for c in METRICS[name]))


def row_schema(coefficients: Iterable[str], metrics: Iterable[str]) -> pa.Schema:
    return pa.schema(
        _FIXED | dict.fromkeys([*coefficients, *metric_columns(metrics)], pa.float64())
    )
