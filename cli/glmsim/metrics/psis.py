"""Pareto-smoothed importance sampling (Vehtari et al. 2024), for many sets of weights at once.

arviz-stats gives the same numbers one set at a time, which is too slow to do in every fit.
"""

import math

import numpy as np

from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.kernels import kernel

# Above it, importance ratios are too heavy-tailed to trust.
MAX_PARETO_K = 0.7


def tail_length(draws: int, relative_efficiency: float = 1.0) -> int:
    return math.ceil(min(0.2 * draws, 3 * math.sqrt(draws / relative_efficiency)))


@kernel("f8[:, ::1](f8[:, ::1])")
def _fit_tails(excess: Array) -> Array:
    """Shape k and scale of a generalised Pareto for each ascending row (Zhang & Stephens 2009)."""
    length, found = excess.shape[1], np.empty((2, len(excess)))
    points = 30 + int(length**0.5)
    rates, logs, products = np.empty(points), np.empty(points), np.empty(points)
    for row in range(len(excess)):
        tail = excess[row]
        quartile = tail[int(length / 4 + 0.5) - 1]
        for at in range(points):
            rates[at] = 1 / tail[-1] + (1 - math.sqrt(points / (at + 0.5))) / (3 * quartile)
            logs[at], products[at] = 0.0, 1.0
        # Terms are multiplied, which saves their logs, until the outermost could soon overflow.
        for position in range(length):
            for at in range(points):
                products[at] *= 1 - rates[at] * tail[position]
            if products[0] > 1e100 or products[-1] < 1e-100 or position == length - 1:
                for at in range(points):
                    logs[at], products[at] = logs[at] + np.log(products[at]), 1.0
        top, rate, total, shape = -np.inf, 0.0, 0.0, 0.0
        for at in range(points):
            logs[at] = length * (np.log(-length * rates[at] / logs[at]) - 1) - logs[at]
            top = max(top, logs[at])
        for at in range(points):
            weight = np.exp(logs[at] - top)
            rate, total = rate + rates[at] * weight, total + weight
        rate /= total
        for value in tail:
            shape += np.log1p(-rate * value) / length
        # The weak prior of the loo package draws k towards 0.5.
        k = (length * shape + 5) / (length + 10)
        found[0, row], found[1, row] = np.inf if np.isnan(k) else k, -shape / rate
    return found


@quiet
def pareto_k(log_ratios: Array) -> float:
    first = max(len(log_ratios) - tail_length(len(log_ratios)) - 1, 0)
    top = np.sort(np.partition(log_ratios, first)[first:])
    ratios = np.exp(top - top[-1], dtype=np.float64)
    return float(_fit_tails(ratios[None, 1:] - ratios[0])[0, 0])


@quiet
def leave_one_out(log_likelihood: Array, relative_efficiency: float = 1.0) -> tuple[Array, Array]:
    """Each observation's leave-one-out log predictive density, and its Pareto k.

    `log_likelihood` is observations × draws.
    """
    draws = log_likelihood.shape[1]
    length = tail_length(draws, relative_efficiency)
    ordered = np.partition(log_likelihood, length, axis=1)
    ordered[:, :length].sort(axis=1)
    lowest = ordered[:, :1]
    # The ratios are 1 / likelihood, scaled so that the largest is 1.
    ratios = np.exp(lowest - ordered)
    tail = np.exp((lowest - ordered[:, length::-1]).astype(np.float64))
    cutoff, tail = tail[:, :1], tail[:, 1:]
    k, scale = _fit_tails(np.ascontiguousarray(tail - cutoff))

    levels = -np.log1p(-(np.arange(length) + 0.5) / length)
    smoothed = np.minimum(cutoff + (scale / k)[:, None] * np.expm1(k[:, None] * levels), 1)
    smoothed = np.where(np.isfinite(k)[:, None], smoothed, tail)
    # Outside the tail, ratio × likelihood is the same for every draw.
    weighted = draws - length + (smoothed / tail).sum(axis=1)
    total = ratios[:, length:].sum(axis=1, dtype=np.float64) + smoothed.sum(axis=1)
    return lowest[:, 0] + np.log(weighted / total), k
