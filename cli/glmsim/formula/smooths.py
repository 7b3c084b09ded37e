"""Thin-plate regression splines of one variable (Wood 2003), as in mgcv and bamlss."""

import numpy as np

from glmsim.errors import InputError
from glmsim.numerics.elementary import Array

_MAX_KNOTS = 200


class Smooth:
    """A centred basis: one straight line, then columns whose squared coefficients sum to the
    integrated squared second derivative, up to a factor."""

    def __init__(self, column: str, x: Array, size: int, where: str = "") -> None:
        self.column, self.name, self.seen = column, f"s({column}){where}", x
        distinct = np.unique(x)
        if x.dtype.kind not in "fiu" or len(distinct) < 4:
            raise InputError(
                f"{self.name} needs a numeric column with 4 or more distinct values; "
                f"use {column} or C({column}) instead"
            )
        self._centre, self._spread = x.mean(), x.std()
        picked = np.linspace(0, len(distinct) - 1, min(len(distinct), _MAX_KNOTS)).round()
        self._knots = (distinct[picked.astype(int)] - self._centre) / self._spread

        values, vectors = np.linalg.eigh(self._radial(self._knots))
        largest = np.argsort(-np.abs(values))[: min(size, len(distinct))]
        values, vectors = values[largest], vectors[:, largest]
        free = np.linalg.qr(vectors.T @ _line(self._knots), mode="complete").Q[:, 2:]
        penalties, directions = np.linalg.eigh(free.T * values @ free)
        self._weights = vectors @ free @ directions / np.sqrt(penalties)
        self._weights *= np.sign(self._weights[0])  # LAPACK's signs differ between machines

        self._trend = np.zeros((2, self._weights.shape[1]))
        raw = self.basis(x)
        self._trend = np.linalg.lstsq(_line(raw[:, 0]), raw[:, 1:])[0]

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{index}]" for index in range(self._weights.shape[1] + 1)]

    def _radial(self, standard: Array) -> Array:
        return np.abs(standard[:, None] - self._knots) ** 3

    def basis(self, x: Array) -> Array:
        distinct, position = np.unique((x - self._centre) / self._spread, return_inverse=True)
        blocks = np.array_split(distinct, len(distinct) // 5000 + 1)
        wiggles = np.vstack([self._radial(block) @ self._weights for block in blocks])
        return np.column_stack([distinct, wiggles - _line(distinct) @ self._trend])[position]


def _line(x: Array) -> Array:
    return np.column_stack([np.ones_like(x), x])
