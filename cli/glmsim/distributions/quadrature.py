"""Quadrature rules laid over each of many distributions at once.

Each gives points y and weights w, along a new first axis, so that sum(w g(y)) integrates g.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from glmsim.distributions.support import UNIT, Support
from glmsim.numerics.elementary import Array

Rule = tuple[Array, Array]

# Panel edges, in half interquartile ranges from the middle, on the support's real-line scale.
_REACH = np.array([0.0, 1, 2, 3.5, 6, 10, 20, 45, 120])
_EDGES = np.concatenate([-_REACH[:0:-1], _REACH])
# The logistic map bends here, wherever the distribution lies.
_UNIT_EDGES = np.array([-12.0, -4, 0, 4, 12])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(7)
# A sum over more whole numbers than this takes them in runs, each at its middle.
_MAX_TERMS = 300


def panels(
    support: Support,
    quantile: Callable[[list[float]], Array],
    tail_levels: tuple[float, ...],
    kink: Array | None = None,
) -> Rule:
    """Over an interval. `quantile` gives its values along a new first axis.

    There are further panel edges at the `tail_levels`, and at `kink` for an integrand that is not
    smooth there.
    """
    limits = support.line_limits
    low, high, *edges = np.clip(support.to_line(quantile([0.25, 0.75, *tail_levels])), *limits)
    edges += [(low + high) / 2 + edge * (high - low) / 2 for edge in _EDGES]
    if support.interior == UNIT:
        edges += list(_UNIT_EDGES)
    if kink is not None:
        edges.append(np.where(support.is_atom(kink), low, support.to_line(kink)))
    ordered = np.sort(np.clip(np.stack(np.broadcast_arrays(*edges)), *limits), axis=0)
    half_width = np.diff(ordered, axis=0) / 2
    y, slope = support.from_line(ordered[:-1] + np.multiply.outer(_NODES + 1, half_width))
    weights = np.multiply.outer(_WEIGHTS, half_width) * slope
    shape = (-1, *ordered.shape[1:])
    y, weights = y.reshape(shape), weights.reshape(shape)
    for atom in support.atoms:  # the CDF is level from there to the nearest panel
        end = support.from_line(ordered[[0 if atom == support.lower else -1]])[0]
        y, weights = (
            np.concatenate([y, (end + atom) / 2]),
            np.concatenate([weights, abs(end - atom)]),
        )
    return y, weights


def runs(first: Array, last: Array, *breaks: Array | float) -> Rule:
    """Over the whole numbers: closely from `first` to `last`, and in one run out to each break."""
    count = last - first + 1
    terms = int(min(np.nanmax(count, initial=1), _MAX_TERMS))
    steps = np.linspace(0, 1, terms + 1).reshape(-1, *(1,) * count.ndim)
    edges = [*(first + np.round(steps * count))]
    if terms == _MAX_TERMS:  # a skewed count has most of its mass on the first few
        edges += [*(first + np.round(count**steps))]
    ordered = np.sort(np.stack(np.broadcast_arrays(*edges, *breaks)), axis=0)
    width = np.diff(ordered, axis=0)
    return ordered[:-1] + (width - 1).clip(0) // 2, width


@cache
def normal_rule(count: int) -> Rule:
    """Gauss-Hermite, for an average over a standard normal."""
    places, weights = np.polynomial.hermite_e.hermegauss(count)
    return places, weights / weights.sum()
