"""Stable elementary functions that keep the precision of their argument.

The fast engine screens its proposals in single precision. NumPy vectorises exp, log and tanh for
that type on every CPU, but not log1p, expm1 or arctan. The single-precision branches here rebuild
those from the vectorised ones, three times as fast.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from glmsim.numerics.kernels import kernel

Array = NDArray[Any]
_Given = ParamSpec("_Given")
_Found = TypeVar("_Found")

LOG_2 = math.log(2)
HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# Below exp(-36), 1 + x is 1 and first-order expansions are exact to double precision.
NEGLIGIBLE = -36.0
# Below this x, 1 - exp(-x) keeps fewer than five digits in single precision.
_CANCELS = 0.005
_FEW = 300  # values, for which a call costs more than the work
_STIRLING_SERIES = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)

_is_quiet = ContextVar("is_quiet", default=False)


def quiet(function: Callable[_Given, _Found]) -> Callable[_Given, _Found]:
    """Far from the data a density overflows to -inf, which is the right answer and no warning.

    Only the outermost of nested calls changes NumPy's state, which is slow.
    """

    @wraps(function)
    def wrapped(*arguments: _Given.args, **named: _Given.kwargs) -> _Found:
        if _is_quiet.get():
            return function(*arguments, **named)
        token = _is_quiet.set(True)
        try:
            with np.errstate(all="ignore"):
                return function(*arguments, **named)
        finally:
            _is_quiet.reset(token)

    return wrapped


def _single(x: Array) -> bool:
    return x.dtype == np.float32


def patch_below(values: Array, x: Array, limit: float, exact: Callable[[], Array]) -> Array:
    """`values`, with `exact()` where x < limit; costs one pass when there is no such place."""
    return values if x.min() >= limit else np.where(x < limit, exact(), values)


def log1p(x: Array) -> Array:
    if not _single(x):
        return np.log1p(x)
    rounded = 1 + x
    lost = x - (rounded - 1)
    lost /= rounded
    lost += np.log(rounded)
    return lost


def log1m(x: Array) -> Array:
    return np.log1p(-x)


def log_add(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b)), where at least one of them is finite."""
    return np.maximum(a, b) + np.log(1 + np.exp(-np.abs(a - b)))


def one_minus_exp_neg(x: Array) -> Array:
    """1 - exp(-x), for x >= 0."""
    if not _single(x):
        return -np.expm1(-x)
    if x.min() > _CANCELS:
        return 1 - np.exp(-x)
    t = np.tanh(0.5 * x)
    return t / (0.5 + 0.5 * t)


@quiet
def log1m_exp(x: Array) -> Array:
    """log(1 - exp(x)), for x <= 0."""
    if not _single(x):
        return np.where(x > -LOG_2, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))
    power = np.exp(x)
    rest = 1 - power if x.max() < -_CANCELS else np.tanh(-0.5 * x) * (1 + power)
    # The second term restores what rounding took from `rest` when it is near 1.
    return np.log(rest) + ((1 - rest) - power)


def log1m_exp_neg_exp(x: Array) -> Array:
    """log(1 - exp(-exp(x))): the log CDF, given the log cumulative hazard."""
    return patch_below(log1m_exp(-np.exp(x)), x, NEGLIGIBLE, lambda: x)


def softplus(x: Array) -> Array:
    if _single(x) and x.max() < 80:  # nothing can overflow, so the short way is safe
        return np.log(1 + np.exp(x)) if x.min() > -4 else log1p(np.exp(x))
    return np.maximum(x, 0) + log1p(np.exp(-np.abs(x)))


def _horner(coefficients: list[float], x: Array) -> Array:
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]


_ARCTAN_RATIO: Array = (
    np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 8, domain=[0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


def cauchy_tail(x: Array) -> Array:
    """P(X > x) for a standard Cauchy X, for x >= 0."""
    if not _single(x):
        return np.arctan2(1, x) / np.pi
    half_angle = 1 / (x + np.sqrt(1 + x * x))
    return half_angle * _horner((_ARCTAN_RATIO * 2 / np.pi).tolist(), half_angle * half_angle)


def _scaled_normal_tail(t: Array) -> Array:
    return special.erfcx((1 / t - 1) * 3 / 2**0.5) / (2 * t)


_NORMAL_TAIL: Array = (
    np.polynomial.Chebyshev.interpolate(_scaled_normal_tail, 8, domain=[0.17, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef
)


def normal_tail(x: Array) -> Array:
    """P(X > x) for a standard normal X, for x >= 0."""
    if not _single(x):
        return special.ndtr(-x)
    t = 3 / (3 + x)
    return t * _horner(_NORMAL_TAIL.tolist(), t) * np.exp(-0.5 * x * x)


def log_gamma(x: Array) -> Array:
    """log Γ(x), for x > 0.

    It takes a tenth of SciPy's time, and is as good but for its last digits.
    """
    if x.size < _FEW:
        return special.gammaln(x)
    flat, parts = x.ravel(), np.empty((2, x.size), x.dtype)
    raised, stirling = _STIRLING[x.dtype]
    raised(flat, parts)
    stirling(flat, np.log(parts, out=parts))
    return parts[0].reshape(x.shape)


def _raised(x: Array, parts: Array) -> None:
    """Stirling's series needs a large z. Γ(z) is Γ(x) times the second of `parts`."""
    steps, one = np.finfo(x.dtype).bits // 8, x.dtype.type(1)  # double precision needs more of them
    z, products = parts[0], parts[1]
    for at in range(len(x)):
        value, product = x[at], one
        is_small = value < x.dtype.type(steps)
        for _ in range(steps):
            value, product = value + one, product * value
        z[at] = value if is_small else x[at]
        products[at] = product if is_small else one


def _stirling(x: Array, logs: Array) -> None:
    """From the logs of what `_raised` gave. The result replaces the first of them."""
    real = x.dtype.type
    steps, found, log_products = real(np.finfo(x.dtype).bits // 8), logs[0], logs[1]
    for at in range(len(x)):
        z = x[at] + steps if x[at] < steps else x[at]
        inverse, series = real(1) / z, real(0)
        for coefficient in _STIRLING_SERIES:
            series = series * inverse * inverse + real(coefficient)
        leading = (z - real(0.5)) * (found[at] - real(1)) + real(HALF_LOG_2PI - 0.5)
        found[at] = leading + series * inverse - log_products[at]


_STIRLING = {
    np.dtype(t): [kernel(f"void({t}[::1], {t}[:, ::1])")(f) for f in (_raised, _stirling)]
    for t in ("f4", "f8")
}


def log_rising(x: Array, count: Array) -> Array:
    """log Γ(x + count) - log Γ(x). For large x that cancels, and Stirling's series is used."""

    def far() -> Array:
        end = x + count
        leading = (x - 0.5) * log1p(count / x) + count * (np.log(end) - 1)
        return leading + (1 / end - 1 / x) / 12

    return patch_below(log_gamma(x + count) - log_gamma(x), -x, -20 if _single(x) else -2e3, far)
