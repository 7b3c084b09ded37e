"""A design matrix in orthogonal form.

Orthogonal columns keep Newton's method and single precision accurate whatever the user's units.
"""

from functools import cached_property

import numpy as np

from glmsim.errors import FitError
from glmsim.numerics.elementary import Array

# Below this share of its own size, what is left of a column is rounding error.
_COLLINEAR = 1e-9
SPARE_ROWS = 3  # beyond one for each coefficient


class Basis:
    """`q` is `x @ to_coefficients`. Its columns are orthogonal, each with a mean square of 1."""

    def __init__(self, x: Array) -> None:
        rows, columns = x.shape
        if not np.isfinite(x).all():
            raise FitError("bad design", "the formula gives values that are not finite")
        if rows < columns + SPARE_ROWS:
            raise FitError("bad design", f"{rows} rows are too few for {columns} coefficients")
        q, r = np.linalg.qr(x)
        if (np.abs(np.diag(r)) <= _COLLINEAR * np.linalg.norm(x, axis=0)).any():
            raise FitError("bad design", "a predictor is constant, or collinear with others")
        self.x = x
        self.q = q * rows**0.5
        self.from_coefficients = r / rows**0.5
        self.to_coefficients = np.linalg.inv(self.from_coefficients)
        self.level = self.q.sum(axis=0) / rows  # the fit to a column of ones

    @cached_property
    def leverages(self) -> Array:
        return np.einsum("ij,ij->i", self.q, self.q) / len(self.q)

    @cached_property
    def transposed(self) -> dict[np.dtype, Array]:
        """`q.T` in single and double precision."""
        return {np.dtype(t): np.ascontiguousarray(self.q.T, t) for t in (np.float32, np.float64)}
