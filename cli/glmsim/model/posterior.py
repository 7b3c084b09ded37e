"""The posterior of one model on one table.

Samplers move in `theta`. That is the layout's w, unless the prior keeps some coefficients
positive: then theta holds their logs, and `linear` gives w.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg

from glmsim.model.likelihood import Likelihood
from glmsim.model.prior import Prior
from glmsim.numerics.elementary import Array, quiet

# Newton's method moves a parameter by at most this on a log or logit scale.
_MAX_U_STEP = 2.0


class Wall(NamedTuple):
    """Beyond it, `row @ theta` is above `place`."""

    row: Array
    place: float


class Posterior:
    walls: Sequence[Wall] = ()

    def __init__(self, likelihood: Likelihood, prior: Prior) -> None:
        self.likelihood, self.prior, self.layout = likelihood, prior, likelihood.layout
        self.dimension, to_coefficients = self.layout.dimension, self.layout.to_coefficients
        # The prior, for w.
        self.prior_rows, self.tilt = prior.rows @ to_coefficients, prior.tilt @ to_coefficients
        self.term_rows = to_coefficients[[term.entry for term in prior.terms]]
        self._terms = list(zip(prior.terms, self.term_rows, strict=True))
        self._prior_precision = self.prior_rows.T @ self.prior_rows
        # w = chart @ theta, once the first `logged` entries of theta are exponentiated.
        self.logged = len(prior.positive)
        self.chart: Array = np.eye(self.dimension)
        self.inverse_chart = self.chart
        if self.logged:
            bounded = to_coefficients[prior.positive]
            self.inverse_chart = np.vstack([bounded, linalg.null_space(bounded).T])
            self.chart = np.linalg.inv(self.inverse_chart)

    def within(self, walls: Sequence[Wall]) -> "Posterior":
        """Whose `log_density` is -inf beyond them."""
        walled = copy.copy(self)
        walled.walls = walls
        return walled

    def linear(self, theta: Array) -> Array:
        if not self.logged:
            return theta
        first = self.logged
        return (
            np.exp(theta[..., :first]) @ self.chart.T[:first]
            + theta[..., first:] @ self.chart.T[first:]
        )

    def jacobian(self, theta: Array) -> Array:
        """Of w, in theta."""
        if not self.logged:
            return self.chart
        return self.chart * np.where(np.arange(len(theta)) < self.logged, np.exp(theta), 1.0)

    def coefficients(self, theta: Array) -> Array:
        """As the formula has them; a constant's entry is on its link's scale."""
        return self.linear(theta) @ self.layout.to_coefficients.T

    def gradients(self, theta: Array, entries: Sequence[int]) -> Array:
        """In theta, of those of `coefficients`."""
        return self.layout.to_coefficients[list(entries)] @ self.jacobian(theta)

    @property
    def is_improper(self) -> bool:
        """Whether the prior is; the posterior may still be proper."""
        return bool(self.prior.is_flat.any())

    @cached_property
    def has_flat_coefficients(self) -> bool:
        return bool(self.prior.is_flat[self.layout.is_coefficient].any())

    @cached_property
    def start(self) -> Array:
        w = self.likelihood.start
        if not self.logged:
            return w
        theta = self.inverse_chart @ w
        noise = (self.likelihood.least_squares[1] ** 0.5 or 1.0) / self.likelihood.count
        sds = noise * np.linalg.norm(self.layout.to_coefficients[self.prior.positive], axis=1)
        theta[: self.logged] = np.log(np.maximum(theta[: self.logged], sds))
        return theta

    def overreach(self, step: Array) -> float:
        w = self.chart[:, self.logged :] @ step[self.logged :] if self.logged else step
        sizes = np.abs(w[self.layout.others]).tolist() + np.abs(step[: self.logged]).tolist()
        return max(sizes, default=0.0) / _MAX_U_STEP

    @quiet
    def log_density(self, theta: Array, dtype: DTypeLike = np.float64) -> Array:
        """The log posterior at each row of `theta`, up to a constant."""
        w = self.linear(theta)
        value = self.likelihood.total(w, dtype) + w @ self.tilt
        if len(self.prior_rows):
            errors = self.prior_rows @ w.T - self.prior.means[:, None]
            value -= 0.5 * np.einsum("ij,ij->j", errors, errors)
        for term, row in self._terms:
            value += term.log_density(w @ row)
        for wall in self.walls:
            value[theta @ wall.row > wall.place] = -np.inf
        return value + theta[:, : self.logged].sum(axis=1) if self.logged else value

    @quiet
    def derivatives(self, theta: Array) -> tuple[float, Array, Array]:
        """The log posterior, its gradient, and its negative Hessian."""
        w = self.linear(theta)
        value, gradient, precision = self.likelihood.derivatives(w)
        value, gradient = value + float(w @ self.tilt), gradient + self.tilt
        if len(self.prior_rows):
            error = self.prior_rows @ w - self.prior.means
            value -= 0.5 * float(error @ error)
            gradient -= error @ self.prior_rows
            precision += self._prior_precision
        for term, row in self._terms:
            height, slope, bend = term.slopes(w @ row)
            value += height
            gradient += slope * row
            precision -= bend * np.outer(row, row)
        if self.logged:
            jacobian, is_logged = self.jacobian(theta), np.arange(len(theta)) < self.logged
            gradient = gradient @ jacobian
            precision = jacobian.T @ precision @ jacobian - np.diag(gradient * is_logged)
            value, gradient = value + float(theta @ is_logged), gradient + is_logged
        return float(value), gradient, precision
