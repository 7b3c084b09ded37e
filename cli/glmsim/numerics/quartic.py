"""A polynomial of degree four in several variables, fitted at points that never change.

Its terms are the products of four among 1 and the variables, in lexicographic order.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel

_BLOCK = 256  # points at a time, so that the partial sums stay in the CPU's nearest cache


def term_count(dimension: int) -> int:
    return math.comb(dimension + 4, 4)


@kernel("f4[::1](f4[::1], f4[:, ::1])")
def evaluate(coefficients: Array, z: Array) -> Array:
    """At each column of z, by Horner's rule."""
    size, count = len(z) + 1, z.shape[1]
    found, x = np.zeros(count + _BLOCK, np.float32), np.ones((size, _BLOCK), np.float32)
    inner, outer = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for first in range(0, count, _BLOCK):
        for a in range(1, size):
            given = z[a - 1, first:]
            for at in range(min(_BLOCK, count - first)):
                x[a, at] = given[at]
        term, total = 0, found[first:]
        for a in range(size):
            for b in range(a, size):
                outer[:] = 0
                for c in range(b, size):
                    inner[:] = 0
                    for d in range(c, size):
                        coefficient, term = coefficients[term], term + 1
                        for at in range(_BLOCK):
                            inner[at] += coefficient * x[d, at]
                    for at in range(_BLOCK):
                        outer[at] += inner[at] * x[c, at]
                for at in range(_BLOCK):
                    total[at] += outer[at] * x[a, at] * x[b, at]
    return found[:count]


class QuarticFitter:
    """Weighted least squares, solved once for any values at the columns of z."""

    def __init__(self, z: Array, weights: Array) -> None:
        factors = np.vstack([np.ones(z.shape[1]), z])
        terms = np.array(list(combinations_with_replacement(range(len(factors)), 4)))
        design, self._weights = factors[terms].prod(axis=1) * weights, weights
        self._solution = np.linalg.solve(design @ design.T, design).astype(np.float32)
        self._z = np.ascontiguousarray(z, np.float32)

    def fit(self, values: Array) -> tuple[Array, float]:
        """The coefficients, and the sd of the weighted residuals."""
        coefficients = self._solution @ (values * self._weights).astype(np.float32)
        residuals = (values - evaluate(coefficients, self._z)) * self._weights
        return coefficients, math.sqrt(residuals @ residuals / (len(values) - len(coefficients)))
