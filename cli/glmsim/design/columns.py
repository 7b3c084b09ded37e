"""The columns of a result row. docs/output.md describes each."""

import re
from collections.abc import Iterable

import pyarrow as pa

from glmsim.fitting.metrics import COLUMNS, metric_columns

QUANTILES = {
    **{"q025": 0.025, "q05": 0.05, "q10": 0.1, "q25": 0.25, "q50": 0.5},
    **{"q75": 0.75, "q90": 0.9, "q95": 0.95, "q975": 0.975},
}
CONDITION_FACTORS = ("data_family", "data_link", "shape", "effect_label", "n")
MODEL_FACTORS = ("fit_family", "fit_link", "formula", "prior")
QUESTION_FACTORS = ("estimand", "contrast")
GLM = "glm"  # the method of every built-in model
# What a row has for each estimand and contrast. `effect` is the truth.
ESTIMATE = ("effect", "mean", "sd", *QUANTILES, "prob_positive", "bias", "rmse", "truth_rank")
# Kept in shards only: a number that changes with any value of the row's dataset.
FINGERPRINT = "fingerprint"

# True values that are columns only in a study whose data have them.
OPTIONAL_TRUTHS = ("zi", "nu", "trials")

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
    "truth_rank": pa.float64(),
    "method": pa.string(),
}
# The names that summaries and reports give their own columns.
_SUMMARY = re.compile(
    r"(fits|choices|estimates|(fpr|tpr|power|wrong_sign|width)\d*|auc|exaggeration|bias|mse|rmse|abs_bias|coverage"
    rf"|be_coverage|model_se|empirical_se|redrawn_share|true_family|true_model|{'|'.join(COLUMNS)})"
    r"(_(planned|used|lost|mcse|diff|lower|upper|median|q025|q975))*"
    r"|(n|replicates)_(needed|lower|upper)|worst_(rate|lower|upper|cell)|_(is|has|same)_\w+"
    r"|estimand|contrast|reason|fingerprint|true_coefficient|other_target|_other_target"
)


def is_reserved(name: str) -> bool:
    return name in _FIXED or bool(_SUMMARY.fullmatch(name))


def row_schema(added: dict[str, pa.DataType], metrics: Iterable[str]) -> pa.Schema:
    return pa.schema(_FIXED | added | dict.fromkeys(metric_columns(metrics), pa.float64()))
