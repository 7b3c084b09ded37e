"""Rank-normalised split R-hat and bulk and tail ESS (Vehtari et al. 2021).

arviz-stats gives the same numbers, and the tests check that, but it takes as long for one
parameter as the fast engine does for a whole fit. Here the three share their work.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from glmsim.numerics.elementary import Array, quiet

_FEW_LAGS = 32


class Diagnostics(NamedTuple):
    rhat: float
    ess_bulk: float
    ess_tail: float

    @classmethod
    def worst(cls, several: list["Diagnostics"]) -> "Diagnostics":
        table = np.array(several)
        return cls(float(table[:, 0].max()), *table[:, 1:].min(axis=0).tolist())


@quiet
def diagnose(chains: Array) -> Diagnostics:
    """Diagnostics of a chains × draws array; NaN where the draws are constant or not finite."""
    ordered = np.sort(chains, axis=None)
    if not (np.isfinite(ordered[[0, -1]]).all() and ordered[0] < ordered[-1]):
        return Diagnostics(math.nan, math.nan, math.nan)
    low, median, high = sorted_quantiles(ordered, np.array([0.05, 0.5, 0.95]))
    halves = _split(chains)
    scores = _normal_scores(halves)
    rhat = np.maximum(_rhat(scores), _rhat(_normal_scores(np.abs(halves - median))))
    bulk, *tails = _ess(np.stack([scores, halves <= low, halves <= high]))
    return Diagnostics(float(rhat), bulk, float(np.min(tails)))


@quiet
def ess_mean(chains: Array) -> float:
    """The effective sample size for the mean, which gives its Monte Carlo error."""
    return _ess(_split(chains)[None])[0]


def sorted_quantiles(ordered: Array, probabilities: Array) -> Array:
    """Quantiles by linear interpolation, R's type 7."""
    position = probabilities * (len(ordered) - 1)
    below = position.astype(int)
    above = np.minimum(below + 1, len(ordered) - 1)
    return ordered[below] + (position - below) * (ordered[above] - ordered[below])


def _split(chains: Array) -> Array:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


@lru_cache(maxsize=4)
def _score_table(count: int) -> Array:
    """Normal scores of the ranks 1, 1.5, 2, ...: tied draws share their mean rank."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))


def _normal_scores(values: Array) -> Array:
    flat = values.ravel()
    order = flat.argsort()
    ordered = flat[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    scores = np.empty(flat.size)
    tied_scores = _score_table(flat.size)[edges[:-1] + edges[1:] - 1]
    scores[order] = np.repeat(tied_scores, edges[1:] - edges[:-1])
    return scores.reshape(values.shape)


def _rhat(chains: Array) -> float:
    count, length = chains.shape
    means = chains.sum(axis=1) / length
    within = (np.vdot(chains, chains) - length * (means @ means)) / (count * (length - 1))
    between = (means @ means - means.sum() ** 2 / count) / (count - 1)
    return np.sqrt(between / within + (length - 1) / length)


def _lagged_products(centred: Array, lags: int) -> Array:
    """For each slice and lag, the sum over all chains."""
    slices, count, length = centred.shape
    if lags < length:
        padded = np.zeros((slices, count * (length + lags) + lags - 1))
        padded[:, : 1 - lags].reshape(slices, count, -1)[..., :length] = centred
        return np.array([np.correlate(row, row[: 1 - lags]) for row in padded])
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(centred, size)
    return fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=1), size)[:, :length]


def _ess(series: Array) -> list[float]:
    """Geyer's initial monotone sequence estimate, for each chains × draws slice of `series`."""
    _, count, length = series.shape
    means = series.mean(axis=2)
    centred, between = series - means[..., None], means.var(axis=1, ddof=1)
    # Chains that mix well are done within a few lags, which are quicker to sum than to transform.
    for lags in (_FEW_LAGS, length) if length > 4 * _FEW_LAGS else (length,):
        covariance = _lagged_products(centred, lags) / (count * length)
        within = covariance[:, :1] * length / (length - 1)
        correlations = 1 - (within - covariance) / (covariance[:, :1] + between[:, None])
        correlations[:, 0] = 1
        pairs = correlations[:, 0 : lags - 1 : 2] + correlations[:, 1::2]
        if not (pairs > 0).all(axis=1).any():
            break

    last = max((length - 4) // 2, 0)
    sizes = []
    for rho in correlations:
        pairs = rho[0 : 2 * last + 2 : 2] + rho[1 : 2 * last + 2 : 2]
        ended = ~(pairs > 0)
        stop = int(ended.argmax()) if ended.any() else last
        extra = rho[2 * stop] if pairs[stop] >= 0 else max(rho[2 * stop], 0)
        time = 2 * np.minimum.accumulate(pairs[:stop]).sum() - 1 + extra
        floor = 1 / math.log10(count * length)
        sizes.append(float(count * length / max(time, floor)) if np.isfinite(rho[1]) else math.nan)
    return sizes
