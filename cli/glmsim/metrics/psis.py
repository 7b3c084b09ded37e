"""Pareto-smoothed importance sampling (Vehtari et al. 2024), for many sets of weights at once.

arviz-stats gives the same numbers one set at a time, which is too slow to do in every fit.
"""

import math

import numpy as np

from glmsim.numerics.elementary import Array, quiet

# Above it, importance ratios are too heavy-tailed to trust.
MAX_PARETO_K = 0.7


def tail_length(draws: int, relative_efficiency: float = 1.0) -> int:
    return math.ceil(min(0.2 * draws, 3 * math.sqrt(draws / relative_efficiency)))


@quiet
def fit_tail(excess: Array) -> tuple[Array, Array]:
    """Shape k and scale of a generalised Pareto for each ascending row (Zhang & Stephens 2009)."""
    length = excess.shape[1]
    points = 30 + int(length**0.5)
    grid = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[:, -1:] + grid / (3 * excess[:, [int(length / 4 + 0.5) - 1]])
    # Multiplying four terms before each log saves most of the logs, and cannot overflow.
    padded = np.zeros((len(excess), 1, -(-length // 4) * 4))
    padded[:, 0, :length] = excess
    a, b, c, d = np.split(1 - rates[..., None] * padded, 4, axis=2)
    shapes = np.log(a * b * c * d).sum(axis=2) / length
    profile = length * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    rate = (rates * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    # The weak prior of the loo package draws k towards 0.5.
    k = (length * shape + 5) / (length + 10)
    return np.where(np.isnan(k), np.inf, k), -shape / rate


@quiet
def pareto_k(log_ratios: Array) -> float:
    top = np.sort(log_ratios)[-tail_length(len(log_ratios)) - 1 :]
    ratios = np.exp(top - top[-1])
    return float(fit_tail(ratios[None, 1:] - ratios[0])[0][0])


@quiet
def leave_one_out(log_likelihood: Array, relative_efficiency: float = 1.0) -> tuple[Array, Array]:
    """Each observation's leave-one-out log predictive density, and its Pareto k.

    `log_likelihood` is observations × draws.
    """
    draws = log_likelihood.shape[1]
    length = tail_length(draws, relative_efficiency)
    ordered = np.sort(log_likelihood, axis=1)
    lowest = ordered[:, :1]
    # The ratios are 1 / likelihood, scaled so that the largest is 1.
    ratios = np.exp(lowest - ordered)
    tail = np.exp((lowest - ordered[:, length::-1]).astype(np.float64))
    cutoff, tail = tail[:, :1], tail[:, 1:]
    k, scale = fit_tail(tail - cutoff)

    levels = -np.log1p(-(np.arange(length) + 0.5) / length)
    smoothed = np.minimum(cutoff + (scale / k)[:, None] * np.expm1(k[:, None] * levels), 1)
    smoothed = np.where(np.isfinite(k)[:, None], smoothed, tail)
    # Outside the tail, ratio × likelihood is the same for every draw.
    weighted = draws - length + (smoothed / tail).sum(axis=1)
    total = ratios[:, length:].sum(axis=1, dtype=np.float64) + smoothed.sum(axis=1)
    return lowest[:, 0] + np.log(weighted / total), k
