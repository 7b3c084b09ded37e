"""A quadrature rule laid over each of many distributions at once."""

from collections.abc import Callable

import numpy as np

from glmsim.model.numerics import Array
from glmsim.model.support import POSITIVE, UNIT, Support

# Panel edges, in half interquartile ranges from the middle, on the support's real-line scale.
_REACH = np.array([0.0, 1, 2, 3.5, 6, 10, 20, 45, 120])
_EDGES = np.concatenate([-_REACH[:0:-1], _REACH])
# The logistic map bends here, wherever the distribution lies.
_UNIT_EDGES = np.array([-12.0, -4, 0, 4, 12])
# On the log scale a very skewed distribution ends far more abruptly than its quartiles suggest.
_UPPER_TAIL = [0.9, 0.98, 0.999]
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(7)


def panels(
    support: Support, quantile: Callable[[list[float]], Array], kink: Array | None = None
) -> tuple[Array, Array]:
    """Points y and weights w, along a new first axis, so that sum(w g(y)) integrates g.

    `quantile` gives its values along a new first axis. `kink` is a further panel edge, for an
    integrand that is not smooth there.
    """
    limits = support.line_limits
    levels = [0.25, 0.75, *(_UPPER_TAIL if support == POSITIVE else [])]
    low, high, *edges = np.clip(support.to_line(quantile(levels)), *limits)
    edges += [(low + high) / 2 + edge * (high - low) / 2 for edge in _EDGES]
    if support == UNIT:
        edges += list(_UNIT_EDGES)
    if kink is not None:
        edges.append(support.to_line(kink))
    ordered = np.sort(np.clip(np.stack(np.broadcast_arrays(*edges)), *limits), axis=0)
    half_width = np.diff(ordered, axis=0) / 2
    line = ordered[:-1] + np.multiply.outer(_NODES + 1, half_width)
    y, slope = support.from_line(line)
    weights = np.multiply.outer(_WEIGHTS, half_width) * slope
    shape = (-1, *ordered.shape[1:])
    return y.reshape(shape), weights.reshape(shape)
