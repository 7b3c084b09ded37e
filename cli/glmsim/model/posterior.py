"""The posterior of one model on one dataset.

A point `theta` is the coefficients of an orthogonalised design, then u = log(phi - its limit).
Orthogonal columns keep Newton's method and single precision accurate whatever the user's units.
"""

import copy
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from glmsim.errors import FitError
from glmsim.model.families import Family
from glmsim.model.families.base import Response
from glmsim.model.families.normal import normal_log_density
from glmsim.model.links import Link
from glmsim.model.numerics import Array, quiet
from glmsim.model.priors import Prior
from glmsim.model.support import REAL

# Density evaluations at a time: few enough to stay in the CPU's cache.
_BLOCK = 70_000
# Steps in (eta, u) for central differences, and the weights that turn them into derivatives.
_STENCIL = np.array([[0, 1, -1, 0, 0, 1, -1], [0, 0, 0, 1, -1, 1, -1]], dtype=float)[..., None]
_DERIVATIVES = np.array(
    [
        [1, 0, 0, 0, 0, 0, 0],
        [0, 0.5, -0.5, 0, 0, 0, 0],
        [0, 0, 0, 0.5, -0.5, 0, 0],
        [-2, 1, 1, 0, 0, 0, 0],
        [-2, 0, 0, 1, 1, 0, 0],
        [1, -0.5, -0.5, -0.5, -0.5, 0.5, 0.5],
    ]
)
_STEP = 3e-4
_U_GRID = np.arange(-21.0, 22.0, 1.5)


class Basis:
    """A design matrix, and its orthogonal form. Models with one formula share it."""

    def __init__(self, x: Array) -> None:
        rows, columns = x.shape
        if not np.isfinite(x).all():
            raise FitError("bad design", "the formula gives values that are not finite")
        if rows < columns + 3:
            raise FitError("bad design", f"{rows} rows are too few for {columns} coefficients")
        q, r = np.linalg.qr(x)
        if (np.abs(np.diag(r)) <= 1e-9 * np.linalg.norm(x, axis=0)).any():
            raise FitError("bad design", "a predictor is constant, or collinear with others")
        self.x = x
        self.q = q * rows**0.5
        self.to_coefficients = np.linalg.inv(r / rows**0.5)


class Posterior:
    def __init__(self, family: type[Family], link: Link, basis: Basis, y: Array) -> None:
        self.family, self.link, self.basis, self.y = family, link, basis, y
        self.count, columns = basis.x.shape
        self.dimension = columns + 1
        self.is_linear = family.is_linear(link)
        self._responses = {np.dtype(t): Response(y, t) for t in (np.float32, np.float64)}
        self._set_prior(Prior.flat(columns))

    def _set_prior(self, prior: Prior) -> None:
        self.prior = prior
        self.prior_rows = prior.rows @ self.basis.to_coefficients

    def with_prior(self, prior: Prior) -> "Posterior":
        other = copy.copy(self)
        other._set_prior(prior)
        return other

    def coefficients(self, theta: Array) -> Array:
        return theta[..., :-1] @ self.basis.to_coefficients.T

    def phi(self, theta: Array) -> Array:
        return self.family.phi_lower + np.exp(theta[..., -1])

    @property
    def flat_directions(self) -> int:
        return self.dimension - 1 - len(self.prior_rows)

    @property
    def can_run_away(self) -> bool:
        """Whether phi can fall to its limit while the coefficients grow to make up for it."""
        is_prone = self.link.name in self.family.runaway_links
        return is_prone and self.flat_directions > 0 and not self.prior.shape.precision

    @cached_property
    def working_response(self) -> Array:
        """y on the link's scale; unless the model is linear, first drawn in from the boundary."""
        if self.is_linear:
            return self.link.eta(self.y)
        support = self.link.support
        inside = self.y[support.contains(self.y)]
        if not inside.size or support == REAL:
            return self.y if support == REAL else np.zeros_like(self.y)
        return self.link.eta(
            0.9 * np.clip(self.y, inside.min(), inside.max()) + 0.1 * inside.mean()
        )

    @cached_property
    def least_squares(self) -> tuple[Array, float]:
        """The fit to the working response, and its residual sum of squares."""
        fit = self.working_response @ self.basis.q / self.count
        return fit, float(np.sum((self.working_response - self.basis.q @ fit) ** 2))

    @cached_property
    @quiet
    def start(self) -> Array:
        """A rough maximum of the likelihood."""
        fit, squared_error = self.least_squares
        if self.is_linear:
            return np.append(fit, 0.5 * np.log(squared_error / (self.count - 1)))
        eta = self.basis.q @ fit
        grid = self.family(self.link, eta, self.family.phi_lower + np.exp(_U_GRID)[:, None])
        values = grid.log_density(self._responses[np.dtype(float)]).sum(axis=1)
        # A likelihood can be flat towards the limit of phi; the Jacobian keeps the start off it.
        return np.append(fit, _U_GRID[np.nan_to_num(values + _U_GRID, nan=-np.inf).argmax()])

    @quiet
    def pointwise(self, theta: Array, dtype: DTypeLike = np.float64) -> Array:
        """The log-likelihood of each observation (columns) at each point (rows)."""
        eta = theta[:, :-1].astype(dtype) @ self._transposed[np.dtype(dtype)]
        phi = self.phi(theta)[:, None].astype(dtype)
        return self.family(self.link, eta, phi).log_density(self._responses[np.dtype(dtype)])

    @cached_property
    def _transposed(self) -> dict[np.dtype, Array]:
        return {dtype: np.ascontiguousarray(self.basis.q.T, dtype) for dtype in self._responses}

    @quiet
    def log_likelihood(self, theta: Array, dtype: DTypeLike = np.float64) -> Array:
        if self.is_linear:
            fit, squared_error = self.least_squares
            offset = theta[:, :-1] - fit
            squared_errors = squared_error + self.count * np.einsum("ij,ij->i", offset, offset)
            return normal_log_density(squared_errors, self.phi(theta), self.count) + self._jacobian
        step = max(1, _BLOCK // self.count)
        blocks = (self.pointwise(theta[at : at + step], dtype) for at in range(0, len(theta), step))
        if self.count > 500:  # a long sum needs double precision, whatever its terms have
            return np.concatenate([block.sum(axis=1, dtype=np.float64) for block in blocks])
        ones = np.ones(self.count, dtype)
        return np.concatenate([block @ ones for block in blocks], dtype=np.float64)

    @cached_property
    def _jacobian(self) -> float:
        return float(self.link.log_slope(self.y).sum())

    @quiet
    def log_density(self, theta: Array, dtype: DTypeLike = np.float64) -> Array:
        """The log posterior at each row of `theta`, up to a constant."""
        value = self.log_likelihood(theta, dtype) + self.prior.shape.log_density(theta[:, -1])
        if len(self.prior_rows):
            value -= 0.5 * np.sum((theta[:, :-1] @ self.prior_rows.T - self.prior.means) ** 2, 1)
        return value

    @cached_property
    def _eta_step(self) -> float:
        """A step that is small beside both the noise in eta and the bend of the link."""
        if self.is_linear:  # differences of a parabola are exact, so a longer step loses nothing
            return 0.01 * (self.least_squares[1] / self.count) ** 0.5
        residuals = self.working_response - self.basis.q @ self.least_squares[0]
        noise = max(float(np.median(np.abs(residuals))), 0.1 * float(residuals.std())) or 1.0
        return 3 * _STEP * (noise if self.link.has_units else min(noise, 0.3))

    @quiet
    def derivatives(self, theta: Array) -> tuple[float, Array, Array]:
        """The log posterior, its gradient, and its negative Hessian.

        Each observation depends on theta only through its own eta and u, so seven evaluations of
        the density give every derivative, and a family needs to supply none.
        """
        q, h, u = self.basis.q, self._eta_step, theta[-1]
        eta = q @ theta[:-1] + h * _STENCIL[0]
        phi = self.family.phi_lower + np.exp(u + _STEP * _STENCIL[1])
        at = self.family(self.link, eta, phi).log_density(self._responses[np.dtype(float)])
        terms = _DERIVATIVES @ (at - at[0])
        totals, projected = terms.sum(axis=1), terms @ q
        u_slope, u_curvature = self.prior.shape.slopes(u)

        value = at[0].sum() + self.prior.shape.log_density(u)
        gradient = np.empty(self.dimension)
        gradient[:-1], gradient[-1] = projected[1] / h, totals[2] / _STEP + u_slope
        precision = np.empty((self.dimension, self.dimension))
        precision[:-1, :-1] = (q.T * terms[3]) @ q / -(h * h)
        precision[-1, :-1] = precision[:-1, -1] = projected[5] / -(h * _STEP)
        precision[-1, -1] = -totals[4] / _STEP**2 - u_curvature
        if len(self.prior_rows):
            error = self.prior_rows @ theta[:-1] - self.prior.means
            value -= 0.5 * error @ error
            gradient[:-1] -= error @ self.prior_rows
            precision[:-1, :-1] += self.prior_rows.T @ self.prior_rows
        return float(value), gradient, precision
