"""Deliberate changes to results, which redoing a few stored fits might not reveal.

Shards record the latest revision of the software that wrote them. A later one makes their rows
outdated for the models that it touches. The golden rows in tests/ fail on a change without one.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from glmsim.design.design import Design
from glmsim.model.model import Model


class Revision(NamedTuple):
    change: str  # completes "outdated, as ..."
    touches: Callable[[Model, Design], bool]


def _adds_comparisons(model: Model, _: Design) -> bool:
    factors = (factor for term in model.formula.terms for factor in term)
    return any(" + " in f and len(re.findall("[<>]|[=!]=", f)) > 1 for f in factors)


def _scores_a_spline(model: Model, design: Design) -> bool:
    is_scored = {"log_score", "crps", "spherical", "rmse"} & set(design.metrics)
    return bool(is_scored) and "bs(" in model.formula.text


def _has_a_plateau(model: Model, _: Design) -> bool:
    is_bounded_normal = model.family == "normal" and model.link != "identity"
    is_named = model.label in ("kumaraswamy:cauchit", "weibull:softplus")
    return is_bounded_normal or is_named or model.family == "inverse_gaussian"


# Numbered from 1. Add at the end, and never remove one.
REVISIONS = [
    Revision("comparisons in a formula now add up, as in R", _adds_comparisons),
    Revision("held-out scores now extend bs() past the fitted range", _scores_a_spline),
    Revision("both engines now find long tails and second modes", _has_a_plateau),
]


def changes_since(revision: int, model: Model, design: Design) -> list[str]:
    return [later.change for later in REVISIONS[revision:] if later.touches(model, design)]
