"""The models to try on a response, where the user names none.

Those that suit it best come first.
"""

import numpy as np

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.support import BINARY, CLOSED_UNIT, COUNTS, POSITIVE, UNIT, Support
from glmsim.formula.frame import Frame

Pair = tuple[str, str]

LINEAR_REGRESSION = ("normal", "identity")
# Whole numbers beyond this are rounded amounts more often than counts.
_LARGEST_COUNT = 1000
_MOST_RATINGS = 10  # whole numbers with no more values than this may be a scale


def suitable_pairs(frame: Frame, stated: Support | None, is_ordinal: bool) -> list[Pair]:
    y = frame.rows.y
    if frame.formula.trials:
        return [*_under("binomial", "logit", "probit", "cloglog"), ("beta_binomial", "logit")]
    if BINARY.contains(y).all():
        return [*_under("bernoulli", "logit", "probit", "cloglog"), LINEAR_REGRESSION]
    if is_ordinal:
        return [*_under("cumulative", "logit", "probit", "cloglog"), LINEAR_REGRESSION]
    pairs: list[Pair] = []
    is_whole = stated is None and (y == np.floor(y)).all()
    has_exposure = bool(frame.formula.offsets)
    if is_whole and COUNTS.contains(y).all() and (y.max() <= _LARGEST_COUNT or has_exposure):
        names = ["poisson", "negative_binomial"]
        names += [f"zero_inflated_{name}" for name in names if y.min() == 0]
        pairs = [(name, "log") for name in names]
    if is_whole and len(np.unique(y)) <= _MOST_RATINGS and not has_exposure:
        pairs.append(("cumulative", "logit"))

    if stated != POSITIVE and UNIT.contains(y).all():
        pairs += _all_of(UNIT, "logit") + _under("beta", "cauchit", "cloglog")
    elif stated != POSITIVE and CLOSED_UNIT.contains(y).all():
        pairs.append(("ordered_beta", "logit"))
    elif POSITIVE.contains(y).all() and len(np.unique(y)) > _MOST_RATINGS * is_whole:
        pairs += _all_of(POSITIVE, "log") + _under("gamma", "softplus")
    elif not pairs and y.min() == 0:
        pairs = [("hurdle_gamma", "log"), ("hurdle_lognormal", "log")]
    return [*pairs, LINEAR_REGRESSION, *[("student", "identity")] * (not pairs)]


def _under(family: str, *links: str) -> list[Pair]:
    return [(family, link) for link in links]


def _all_of(support: Support, link: str) -> list[Pair]:
    """Every family of that range, and the two that take any link."""
    names = [name for name, family in FAMILIES.items() if family.fixed_support == support]
    return [(name, link) for name in (*names, "transformed_normal", "normal")]
