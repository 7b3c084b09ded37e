"""Whether ranks are uniform, by simultaneous bands on their ECDF.

After Säilynoja, Bürkner & Vehtari (2022).
"""

from functools import cache

import numpy as np
from scipy import special

from glmsim.numerics.elementary import Array

POINTS = np.linspace(0, 1, 41)[1:-1]


def counts_below(ranks: Array) -> Array:
    return np.sort(ranks).searchsorted(POINTS, side="right")


def _tails(count: int) -> Array:
    """Points × counts: the smaller binomial tail of each."""
    values, points = np.arange(count + 1), POINTS[:, None]
    return np.minimum(special.bdtr(values, count, points), special.bdtrc(values - 1, count, points))


def _chance_of_leaving(is_inside: Array) -> float:
    """The counts are a Poisson process, given its total."""
    count = is_inside.shape[1] - 1
    values, rate = np.arange(count + 1), count / (len(POINTS) + 1)
    step = np.exp(values * np.log(rate) - rate - special.gammaln(values + 1))
    chances, likely = np.eye(1, count + 1)[0], step[: int(rate + 12 * rate**0.5 + 25)]
    for allowed in is_inside:
        chances = np.convolve(chances, likely)[: count + 1] * allowed
    total = np.exp(count * np.log(count) - count - special.gammaln(count + 1))
    return max(1 - float(chances @ step[::-1] / total), 0.0)


def p_value(ranks: Array) -> float:
    tails = _tails(len(ranks))
    least = tails[np.arange(len(POINTS)), counts_below(ranks)].min()
    return _chance_of_leaving(tails > least)


@cache
def band(count: int, level: float) -> tuple[Array, Array]:
    """The least and most counts at each point, which uniform ranks keep within with that chance."""
    tails, low, high = _tails(count), np.log((1 - level) / 4 / len(POINTS)), np.log(1 - level)
    for _ in range(12):
        middle = (low + high) / 2
        is_wide = _chance_of_leaving(tails > np.exp(middle)) <= 1 - level
        low, high = (middle, high) if is_wide else (low, middle)
    is_inside = tails > np.exp(low)
    return is_inside.argmax(axis=1), count - is_inside[:, ::-1].argmax(axis=1)
