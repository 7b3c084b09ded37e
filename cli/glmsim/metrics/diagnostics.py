"""Rank-normalised split R-hat and bulk and tail ESS (Vehtari et al. 2021).

arviz-stats gives the same numbers, and the tests check that, but it takes longer for one parameter
than the fast engine does for a whole fit. Here the three share their work.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.kernels import kernel
from glmsim.numerics.sorting import ascending

# Chains that mix well are done within a few lags, which are quicker to sum than to transform.
_FEW_LAGS = 128
_NO_PRODUCTS = np.zeros(0)
_LEVELS = np.array([0, 0.05, 0.5, 0.95, 1])


class Diagnostics(NamedTuple):
    rhat: float
    ess_bulk: float
    ess_tail: float

    @classmethod
    def worst(cls, several: list["Diagnostics"]) -> "Diagnostics":
        if len(several) == 1:
            return several[0]
        table = np.array(several)
        return cls(float(table[:, 0].max()), *table[:, 1:].min(axis=0).tolist())


@quiet
def diagnose(chains: Array) -> Diagnostics:
    """Diagnostics of a chains × draws array; NaN where the draws are constant or not finite."""
    halves = _split(chains)
    order = ascending(halves)
    ordered = halves.take(order) if halves.size == chains.size else np.sort(chains, axis=None)
    least, low, median, high, most = sorted_quantiles(ordered, _LEVELS).tolist()
    if not -math.inf < least < most < math.inf:
        return Diagnostics(math.nan, math.nan, math.nan)
    series = np.empty((3, *halves.shape))
    rhat = _rank(halves, order, _score_table(halves.size), low, median, high, series)
    bulk, lower, upper = map(_ess, series)
    return Diagnostics(rhat, bulk, upper if math.isnan(upper) else min(lower, upper))


@quiet
def ess_mean(chains: Array) -> float:
    """The effective sample size for the mean, which gives its Monte Carlo error."""
    return _ess(_split(chains))


def sorted_quantiles(ordered: Array, probabilities: Array) -> Array:
    """Quantiles by linear interpolation, R's type 7."""
    position = probabilities * (len(ordered) - 1)
    below = position.astype(int)
    lower = ordered[below]
    return lower + (position - below) * (ordered.take(below + 1, mode="clip") - lower)


def _split(chains: Array) -> Array:
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]], dtype=np.float64)
    return np.ascontiguousarray(halves)


@lru_cache(maxsize=4)
def _score_table(count: int) -> Array:
    """Normal scores of the ranks 1, 1.5, 2, ...: tied draws share their mean rank."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))


@kernel("f8(f8[:, ::1], i8[::1], f8[::1], f8, f8, f8, f8[:, :, ::1])")
def _rank(
    chains: Array, order: Array, table: Array, low: float, median: float, high: float, series: Array
) -> float:
    """Returns R-hat. `series` gets the normal scores, and whether a draw is up to each quantile."""
    (count, length), size = chains.shape, chains.size
    values, scores = chains.reshape(size), series[0].reshape(size)
    keys, folded_keys, folded_order = np.empty(size), np.empty(size), np.empty(size, np.int64)
    for at in range(size):
        keys[at] = values[order[at]]
    # The distances from the median are in order on either side of it, and need only be merged.
    left, right = 0, size - 1
    for at in range(size - 1, -1, -1):
        below, above = abs(keys[left] - median), abs(keys[right] - median)
        is_left = below > above
        folded_keys[at], folded_order[at] = max(below, above), order[left if is_left else right]
        left, right = left + is_left, right - (not is_left)

    worst = 0.0
    for ordered, places in ((folded_keys, folded_order), (keys, order)):
        firsts, first, last = np.zeros(size, np.int64), 0, size - 1
        for at in range(1, size):
            first = first if ordered[at] == ordered[at - 1] else at
            firsts[at] = first
        for at in range(size - 1, -1, -1):
            scores[places[at]] = table[firsts[at] + last]
            last = at - 1 if firsts[at] == at else last
        squares = total = between = 0.0
        for chain in range(count):
            own, mean = series[0, chain], 0.0
            for at in range(length):
                mean += own[at] / length
                squares += own[at] * own[at]
            total, between = total + mean, between + mean * mean
        within = (squares - length * between) / (count * (length - 1))
        rhat = np.sqrt((between - total**2 / count) / (count - 1) / within + (length - 1) / length)
        worst = rhat if rhat > worst or np.isnan(rhat) else worst
    for chain in range(count):
        for at in range(length):
            series[1, chain, at] = chains[chain, at] <= low
            series[2, chain, at] = chains[chain, at] <= high
    return worst


def _ess(chains: Array) -> float:
    if (size := _geyer(chains, _NO_PRODUCTS)) != 0:
        return size
    length = fft.next_fast_len(2 * chains.shape[1], real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=1, keepdims=True), length)
    return _geyer(chains, fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=0), length))


@kernel("f8(f8[:, ::1], f8[::1])")
def _geyer(chains: Array, products: Array) -> float:
    """Geyer's initial monotone sequence estimate.

    `products` are the sums of lagged products over all chains. Without them it takes the first few
    itself, and returns 0 if those are not enough.
    """
    (count, length), size = chains.shape, chains.size
    centred, means = np.empty((count, length)), np.zeros(count)
    for chain in range(count):
        mean = 0.0
        for at in range(length):
            mean += chains[chain, at]
        means[chain] = mean = mean / length
        for at in range(length):
            centred[chain, at] = chains[chain, at] - mean

    def covariance(lag: int) -> float:
        if len(products):
            return float(products[lag] / size)
        total = 0.0
        for chain in range(count):
            early, late = centred[chain], centred[chain, lag:]
            for at in range(length - lag):
                total += early[at] * late[at]
        return total / size

    variance = covariance(0)
    within = variance * length / (length - 1)
    pooled = variance + means.var() * count / (count - 1)
    last, time, lowest = max((length - 4) // 2, 0), -1.0, np.inf
    for at in range(last + 1):
        if 2 * at > _FEW_LAGS and not len(products):
            return 0.0
        even = 1 - (within - covariance(2 * at)) / pooled if at else 1.0
        pair = even + 1 - (within - covariance(2 * at + 1)) / pooled
        if not np.isfinite(pair):
            return np.nan
        if at == last or pair <= 0:
            time += even if pair >= 0 else max(even, 0.0)
            break
        lowest = min(lowest, pair)
        time += 2 * lowest
    return size / max(time, 1 / math.log10(size))
