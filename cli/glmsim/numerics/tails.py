"""Log CDF and log survival function of the beta and gamma distributions.

SciPy gives the probabilities, which underflow far out. There the continued fractions of
DLMF 8.17.22 and 8.9 take over, and converge in a few terms.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from glmsim.numerics.elementary import Array, log1m_exp

Tails = tuple[Array, Array]

_UNDERFLOW = 1e-290
_DEPTH = 80


def from_smaller_tail(log_tail: Array, is_lower: Array) -> Tails:
    other = log1m_exp(log_tail)
    return np.where(is_lower, log_tail, other), np.where(is_lower, other, log_tail)


def beta_tails(a: Array, b: Array, x: Array, one_minus_x: Array) -> Tails:
    a, b, x, one_minus_x = np.broadcast_arrays(a, b, x, one_minus_x)
    is_lower = x * (b + 1) < one_minus_x * (a + 1)
    a, b = np.where(is_lower, a, b), np.where(is_lower, b, a)
    x = np.where(is_lower, x, one_minus_x)
    near = special.betainc(a, b, x)
    log_near = _log(near, _far_beta, a, b, x)
    # With a tiny shape the tail next to x holds nearly all the mass; its complement has the digits.
    heavy = near > 0.99
    log_near[heavy] = np.log1p(-special.betaincc(a[heavy], b[heavy], x[heavy]))
    return from_smaller_tail(log_near, is_lower)


def gamma_tails(a: Array, x: Array) -> Tails:
    a, x = np.broadcast_arrays(a, x)
    lower = special.gammainc(a, x)
    is_lower = lower < 0.99
    log_tail = _log(lower, _far_gamma_lower, a, x)
    a, x = a[~is_lower], x[~is_lower]
    log_tail[~is_lower] = _log(special.gammaincc(a, x), _far_gamma_upper, a, x)
    return from_smaller_tail(log_tail, is_lower)


def _log(probability: Array, far: Callable[..., Array], *arguments: Array) -> Array:
    result = np.asarray(np.log(probability))
    lost = probability < _UNDERFLOW
    if lost.any():
        result[lost] = far(*(argument[lost] for argument in arguments))
    return result


def _far_beta(a: Array, b: Array, x: Array) -> Array:
    fraction = np.ones_like(x)
    for step in range(_DEPTH, 0, -1):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        fraction = 1 + top * x / ((a + step - 1) * (a + step)) / fraction
    return a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b) - np.log(a * fraction)


def _far_gamma_lower(a: Array, x: Array) -> Array:
    fraction = a + _DEPTH
    for step in range(_DEPTH, 0, -1):
        m = step // 2
        fraction = a + step - 1 + (-(a + m) if step % 2 else m) * x / fraction
    return a * np.log(x) - x - special.gammaln(a) - np.log(fraction)


def _far_gamma_upper(a: Array, x: Array) -> Array:
    fraction = x + 2 * _DEPTH + 1 - a
    for step in range(_DEPTH, 0, -1):
        fraction = x + 2 * step - 1 - a - step * (step - a) / fraction
    log_tail = a * np.log(x) - x - special.gammaln(a) - np.log(fraction)
    return np.where(np.isinf(x), -np.inf, log_tail)
