"""Whether a fit that was done again agrees with its stored row."""

import math

import numpy as np

from glmsim.design.columns import FINGERPRINT, QUANTILES
from glmsim.errors import GlmsimError
from glmsim.fitting.methods import PYTHON
from glmsim.numerics.elementary import Array
from glmsim.run.rows import DatasetFitter, Row
from glmsim.store.convergence import COLUMNS, Limits
from glmsim.store.record import Study

MAX_ERRORS = 5  # Monte Carlo SEs; by chance, about one comparison in two million goes past this
_ROUNDING = 1e-9
_ESTIMATOR_DRAWS = 2000  # what the user's estimator is taken to be worth, as it has no ESS


def require_same_data(study: Study, stored: Row, fitter: DatasetFitter) -> None:
    for name, value in ({"redrawn_rows": math.nan} | fitter.data_columns).items():
        if isinstance(value, str):
            continue
        floor = _ROUNDING * (name == FINGERPRINT)
        # Rows of format 1 have no fingerprint, and none has a table's coefficients.
        if stored.get(name) is not None and not math.isclose(
            stored[name], value, rel_tol=_ROUNDING, abs_tol=floor
        ):
            raise GlmsimError(
                f"this software would generate other data than those of {study.folder}, as for "
                f"dataset {stored['dataset_id']}, so the study takes no new rows from it. Go back "
                "to the software that the report names, or plan into a new folder. The stored "
                "rows can still be collected and reported."
            )


def is_repeat(stored: Row, redone: Row) -> bool:
    """Whether the chain took the very same path."""
    return all(
        abs(redone.get(n, math.inf) - stored[n]) < 1e-6 * stored["sd"] for n in ("mean", "sd")
    )


def agree(pairs: list[tuple[Row, Row]]) -> bool:
    """For one model's stored rows, which converged, and the same fits done again.

    Each must agree, and so must their sum, which shows a small change that they all share.
    """
    if any(redone.get("failure") == "numerical error" for _, redone in pairs):
        return False
    scores = np.array([z_scores(*pair) for pair in pairs if has_converged(pair[1])])
    if not len(scores):
        return len(pairs) < 2  # one fit may fail to converge by chance; all do not
    pooled = scores.sum(axis=0) / len(scores) ** 0.5
    return bool(max(np.abs(scores).max(), np.abs(pooled).max()) < MAX_ERRORS)


def disagreeing(by_model: dict[str, list[tuple[Row, Row]]]) -> list[str]:
    """A change to a sampler may be too small to show in any one model, and yet show in all."""
    apart = [model for model, pairs in by_model.items() if not agree(pairs)]
    rest = [pair for model, pairs in by_model.items() if model not in apart for pair in pairs]
    return apart if agree(rest) else list(by_model)


def has_converged(row: Row) -> bool:
    if row.get("failure") or row.get("engine") == PYTHON:
        return not row.get("failure")
    return not Limits().reason({name: row[name] for name in COLUMNS[1:]})


def z_scores(first: Row, second: Row) -> Array:
    """The differences in mean, inner quantiles and spread, in Monte Carlo SEs.

    A range of quantiles stands in for the sd, whose error a row cannot tell where tails are heavy.
    """
    (one, one_error), (other, other_error) = _estimates(first), _estimates(second)
    return (one - other) / np.hypot(one_error, other_error)


def _estimates(row: Row) -> tuple[Array, Array]:
    size = (
        _ESTIMATOR_DRAWS if row.get("engine") == PYTHON else min(row["ess_bulk"], row["ess_tail"])
    )
    p, q = np.array(list(QUANTILES.values())), np.array([row[name] for name in QUANTILES])
    errors = (np.sqrt(p * (1 - p) / size) * np.gradient(q, p))[1:-1]
    values = [row["mean"], *q[1:-1], q[-2] - q[1]]
    return np.array(values), np.array([row["sd"] / size**0.5, *errors, np.hypot(*errors[[0, -1]])])
