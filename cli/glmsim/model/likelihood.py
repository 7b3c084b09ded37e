"""The likelihood of one family and link on some rows, at points `w` of a layout."""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import DTypeLike

from glmsim.distributions.families import Family
from glmsim.distributions.families.base import Response
from glmsim.distributions.families.normal import normal_log_density
from glmsim.distributions.links import Link
from glmsim.distributions.parameters import MU, Parameter
from glmsim.formula.frame import Rows
from glmsim.model.layout import Layout
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.kernels import kernel

# Density evaluations at a time: few enough to stay in the CPU's cache.
_BLOCK = 40_000
_STEP = 3e-4  # of central differences, in a parameter without units
_U_GRID = np.arange(-21.0, 22.0, 1.5)
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@cache
def stencil(count: int) -> tuple[Array, Array, list[tuple[int, int]]]:
    """Steps in `count` predictors, and weights that turn the values there into derivatives.

    The weights give each first derivative, and then the second one of each listed pair.
    """
    axes, pairs = np.eye(count), [(j, k) for j in range(count) for k in range(j + 1)]
    forward = np.array([axes[j] if j == k else axes[j] + axes[k] for j, k in pairs])
    picks = dict(zip(pairs, np.eye(len(pairs)), strict=True))
    first = np.array([picks[j, j] / 2 for j in range(count)])
    second = np.array(
        [picks[j, j] if j == k else (picks[j, k] - picks[j, j] - picks[k, k]) / 2 for j, k in pairs]
    )
    steps = np.vstack([np.zeros(count), forward, -forward])
    return steps.T[..., None], np.block([[first, -first], [second, second]]), pairs


class Likelihood:
    # Whether `total` is the likelihood itself, and not a stand-in.
    is_exact = True

    def __init__(
        self, family: type[Family], link: Link, rows: Rows, spreads: Sequence[Parameter] = ()
    ) -> None:
        self.family, self.link, self.rows = family, link, rows
        self.layout, self.count = Layout(family, rows.bases, spreads), len(rows)
        self.basis = rows.bases[MU]
        self.is_linear = family.is_linear(link) and len(rows.x) == 1
        self._responses: dict[np.dtype, Response] = {
            dtype: Response(rows.y, dtype) for dtype in (_SINGLE, _DOUBLE)
        }

    def _family(self, predictors: list[Array], trials: Array) -> Family:
        eta, *others = predictors
        values = (p.value(u) for p, u in zip(self.family.parameters, others, strict=True))
        return self.family(self.link, eta, *values, trials=trials)

    def _predictors(self, w: Array, dtype: np.dtype, shift: Array | None = None) -> list[Array]:
        """For each parameter, points × rows; or for a constant, points × 1."""
        found = []
        for name, block in self.layout.per_row.items():
            values = w[..., block.at].astype(dtype, copy=False)
            if block.basis:
                values = values @ block.basis.transposed[dtype]
            if name in self.rows.offsets:
                values += self.rows.offsets[name].astype(dtype, copy=False)
            found.append(values)
        return found if shift is None else [found[0] + shift, *found[1:]]

    @quiet
    def pointwise(self, w: Array, dtype: DTypeLike = _DOUBLE, shift: Array | None = None) -> Array:
        """The log-likelihood of each fitted row (columns) at each point (rows)."""
        family = self._family(self._predictors(w, np.dtype(dtype), shift), self.rows.trials)
        return family.log_density(self._responses[np.dtype(dtype)])

    @quiet
    def family_for(
        self, rows: Rows, w: Array, dtype: DTypeLike = _DOUBLE, shift: Array | None = None
    ) -> Family:
        """The distribution of each of any rows; for several points, rows × points.

        `shift` is what group effects add to eta.
        """
        column, found = (-1, *(1,) * (w.ndim - 1)), []
        for name, block in self.layout.per_row.items():
            values = w[..., block.at].T.astype(dtype)
            if block.basis:
                values = (rows.x[name] @ block.basis.to_coefficients).astype(dtype) @ values
            if name in rows.offsets:
                values += rows.offsets[name].reshape(column).astype(dtype)
            found.append(values)
        if shift is not None:
            found[0] += shift
        return self._family(found, rows.trials.reshape(column))

    @quiet
    def total(self, w: Array, dtype: DTypeLike = _DOUBLE) -> Array:
        if self.is_linear:
            return self.linear_total(w)
        step = max(1, _BLOCK // self.count)
        found = np.empty(len(w))
        for first in range(0, len(w), step):
            block = self.pointwise(w[first : first + step], dtype)
            if block.dtype == _SINGLE:
                _sum_in_double(np.ascontiguousarray(block), found[first:])
            else:
                block.sum(axis=1, out=found[first : first + step])
        return found

    def linear_total(self, w: Array) -> Array:
        """From sufficient statistics."""
        fit, squared_error = self.least_squares
        offset = w[:, self.layout.mu] - fit
        squared_errors = squared_error + self.count * np.einsum("ij,ij->i", offset, offset)
        sd = np.exp(w[:, self.layout.constants["phi"]])
        return normal_log_density(squared_errors, sd, self.count) + self._jacobian

    @property
    def cost(self) -> float:
        """Of `total` at one point, in densities of one gamma observation."""
        return 0.0 if self.is_linear else self.count * self.family.cost * len(self.rows.x)

    @property
    def start(self) -> Array:
        return self.rough[0]

    @cached_property
    def _jacobian(self) -> float:
        return float(self.link.log_slope(self.rows.y).sum())

    @cached_property
    @quiet
    def rough_mu(self) -> Array:
        if self.family.is_linear(self.link):
            return self.rows.y
        return self.family.rough_mu(self.link, self.rows.y, self.rows.trials)

    @cached_property
    def working_response(self) -> Array:
        """Roughly, the part of each row's eta that the coefficients must supply."""
        return self.link.eta(self.rough_mu) - self.rows.offsets.get(MU, 0.0)

    @cached_property
    def least_squares(self) -> tuple[Array, float]:
        """The fit to the working response, and its residual sum of squares."""
        fit = self.working_response @ self.basis.q / self.count
        return fit, float(np.sum((self.working_response - self.basis.q @ fit) ** 2))

    @cached_property
    @quiet
    def rough(self) -> tuple[Array, dict[str, float]]:
        """A rough maximum, and a still rougher u for each parameter, which the weak prior uses."""
        layout, (fit, squared_error) = self.layout, self.least_squares
        offset = self.rows.offsets.get(MU, 0.0)
        if not np.isfinite(self.link.mu(self.basis.q @ fit + offset)).all():
            fit = layout.level(MU)[layout.mu] * self.working_response.mean()
        eta = self.basis.q @ fit + offset
        known = self.family.rough_parameters(self.link, self.rows.y, eta)
        if self.family.is_linear(self.link):
            known["phi"] = 0.5 * np.log(squared_error / (self.count - 1))
        u = {p.name: known.get(p.name, p.weak_centre or 0.0) for p in self.family.parameters}
        nudges = {}
        for name, parameter in ((name, layout.parameters[name]) for name in list(u)):
            if name not in known and parameter.weak_centre is None:
                others = [_U_GRID[:, None] if n == name else np.array(v) for n, v in u.items()]
                grid = self._family([eta, *others], self.rows.trials)
                values = grid.log_density(self._responses[_DOUBLE]).sum(axis=1)
                u[name], nudges[name] = _best_on_grid(
                    np.fmax(values, -np.inf), parameter.levels_off
                )
        w = layout.along(MU, fit)
        for name in u:
            u[name] -= float(self.rows.offsets[name].mean()) if name in self.rows.offsets else 0.0
            w += layout.level(name) * (u[name] + nudges.get(name, 0.0))
        return w, u

    @cached_property
    def _steps(self) -> Array:
        """Eta's is small beside both the noise in eta and the bend of the link."""
        steps = np.full(len(self.layout.per_row), _STEP)
        if self.is_linear:  # differences of a parabola are exact, so a longer step loses nothing
            steps[0] = 0.01 * (self.least_squares[1] / self.count) ** 0.5
            return steps
        residuals = self.working_response - self.basis.q @ self.least_squares[0]
        median = np.sort(np.abs(residuals))[self.count // 2]
        noise = max(float(median), 0.1 * (self.least_squares[1] / self.count) ** 0.5) or 1.0
        support = self.family.support(self.link)
        if support.is_discrete or support.atoms:  # its working response may fit exactly
            noise = max(noise, 0.1)
        steps[0] = 3 * _STEP * (noise if self.link.has_units else min(noise, 0.3))
        return steps

    @quiet
    def row_derivatives(
        self, w: Array, shift: Array | None = None
    ) -> tuple[Array, Array, list[tuple[int, int]]]:
        """Each row's log-likelihood, and its derivatives in its own K predictors.

        A row depends on w only through those, so 1 + K + K² evaluations of the density give every
        derivative, and a family needs to supply none. They come in the order of `stencil`.
        """
        moves, weights, pairs = self._differences
        moved = [
            at + move for at, move in zip(self._predictors(w, _DOUBLE, shift), moves, strict=True)
        ]
        at = self._family(moved, self.rows.trials).log_density(self._responses[_DOUBLE])
        return np.ascontiguousarray(at[0]), weights @ (at[1:] - at[0]), pairs

    def row_slopes(self, w: Array) -> Array:
        """Rows × w: the gradient of each row's log-likelihood."""
        design, owners = self._design
        return (design * self.row_derivatives(w)[1][owners]).T

    @cached_property
    def _differences(self) -> tuple[Array, Array, list[tuple[int, int]]]:
        (moves, weights, pairs), h = stencil(len(self._steps)), self._steps
        sizes = np.array([*h, *(h[j] * h[k] for j, k in pairs)])
        return moves * h[:, None, None], weights / sizes[:, None], pairs

    def derivatives(self, w: Array) -> tuple[float, Array, Array]:
        """The log-likelihood, its gradient, and its negative Hessian."""
        values, terms, _ = self.row_derivatives(w)
        gradient, precision = np.zeros(len(w)), np.zeros((len(w), len(w)))
        return _sum_rows(values, terms, *self._design, gradient, precision), gradient, precision

    @cached_property
    def _design(self) -> tuple[Array, Array]:
        """For each entry of w, its multiple in each row's predictor, and which predictor."""
        blocks, ones = self.layout.per_row.values(), np.ones((1, self.count))
        parts = [block.basis.transposed[_DOUBLE] if block.basis else ones for block in blocks]
        owners = [at for at, part in enumerate(parts) for _ in range(len(part))]
        return np.concatenate(parts), np.array(owners)


@kernel("void(f4[:, ::1], f8[::1])")
def _sum_in_double(values: Array, sums: Array) -> None:
    for point in range(len(values)):
        own, total = values[point], 0.0
        for row in range(len(own)):
            total += own[row]
        sums[point] = total


@kernel("f8(f8[::1], f8[:, ::1], f8[:, ::1], i8[::1], f8[::1], f8[:, ::1])")
def _sum_rows(
    values: Array, terms: Array, design: Array, owners: Array, gradient: Array, precision: Array
) -> float:
    """Adds the rows' derivatives to the last two, a cache's worth of rows at a time."""
    for first in range(0, len(values), 512):
        for j in range(len(design)):
            left, slopes = design[j, first : first + 512], terms[owners[j], first : first + 512]
            total = 0.0
            for row in range(len(left)):
                total += left[row] * slopes[row]
            gradient[j] += total
            for k in range(j + 1):
                pair = owners[-1] + 1 + owners[j] * (owners[j] + 1) // 2 + owners[k]
                right, bends, total = design[k, first:], terms[pair, first:], 0.0
                for row in range(len(left)):
                    total += left[row] * right[row] * bends[row]
                precision[k, j] = precision[j, k] = precision[j, k] - total
    return float(values.sum())


def _best_on_grid(values: Array, levels_off: bool) -> tuple[float, float]:
    """A point of the grid, and the way from there to the top of a parabola."""
    if levels_off:  # the first that does about as well as any
        return float(_U_GRID[np.argmax(values > values.max() - 1)]), 0.0
    # A likelihood can be flat towards the parameter's limit; the Jacobian keeps the start off it.
    values = values + _U_GRID
    best = int(values.argmax())
    before, after = values[best] - values.take([best - 1, best + 1], mode="clip")
    nudge = float((before - after) / (before + after) * (_U_GRID[1] - _U_GRID[0]) / 2)
    return float(_U_GRID[best]), nudge if math.isfinite(nudge) else 0.0
