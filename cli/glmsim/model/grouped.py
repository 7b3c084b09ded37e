"""The likelihood of a model with group effects, as a function of its other parameters.

Effects lie term by term, and within that group by group. A standard effect is one before the root
of the covariance has scaled it, so that nothing breaks down at an sd of 0.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.linalg import splu

from glmsim.distributions.families import Family
from glmsim.distributions.links import Link
from glmsim.formula.frame import Rows
from glmsim.model import covariance
from glmsim.model.likelihood import Likelihood, stencil
from glmsim.numerics.elementary import Array, quiet

_MAX_ITERATIONS = 40
# Derivatives take the square of this many totals. A larger model is left to CmdStan's own warm-up.
_MAX_DIMENSION = 60


class Anchor(NamedTuple):
    """The rows' likelihood as a normal one in the effects, about their mode at one point."""

    weights: Array  # each row's curvature in eta
    # At w, the slope where the effects are 0 is `scores - pull @ w[mu]`.
    scores: Array
    pull: Array
    information: Array  # each effect's own curvature


class GroupedLikelihood(Likelihood):
    """Its total is only roughly Laplace's, which is enough to whiten a posterior for CmdStan."""

    is_exact = False

    def __init__(self, family: type[Family], link: Link, rows: Rows) -> None:
        super().__init__(family, link, rows, covariance.parameters(rows.groups))
        self.is_linear, self.has_derivatives = False, self.layout.dimension <= _MAX_DIMENSION
        self.columns = [(group, z) for group in rows.groups for z in group.z.T]
        self.edges = np.cumsum([0, *(group.count for group, _ in self.columns)])
        self._start, self._standard = self._first_guess(), np.zeros(self.edges[-1])

    def _first_guess(self) -> Array:
        w, size = self.rough[0].copy(), (self.least_squares[1] / self.count) ** 0.5
        is_rough = self.family.support(self.link).is_discrete and not self.link.has_units
        for group in self.rows.groups:
            for at, z in enumerate(group.z.T):
                sd = 0.6 * (1.0 if is_rough or not size else size) / np.sqrt(np.mean(z**2))
                w[self.layout.constants[group.sd_name(at)]] = np.log(sd)
        return w

    @property
    def start(self) -> Array:
        return self._start

    def settle(self, w: Array) -> None:
        """Make its approximations good near this point."""
        self._start = w
        vars(self).pop("anchor", None)

    def refine(self, w: Array) -> bool:
        """Make `total` accurate at these draws. Returns whether it had to change."""
        return False

    def roots(self, w: Array) -> Array:
        return covariance.roots(self.rows.groups, w[..., self.layout.spreads])

    def shifts(self, rows: Rows, effects: Array) -> Array:
        """What effects, along the first axis, add to each row's eta; 0 from a new group."""
        columns = ((group, z) for group in rows.groups for z in group.z.T)
        tall = (-1, *(1,) * (effects.ndim - 1))
        return sum(  # type: ignore[return-value]
            (z * (group.index >= 0)).reshape(tall).astype(effects.dtype)
            * effects[first + group.index]
            for (group, z), first in zip(columns, self.edges, strict=False)
        )

    def _by_effect(self, values: Array, power: int = 1) -> Array:
        return np.concatenate(
            [np.bincount(group.index, values * z**power, group.count) for group, z in self.columns]
        )

    @cached_property
    def design(self) -> sparse.csr_array:
        """Rows × effects."""
        places = np.arange(self.count)
        parts = (
            sparse.coo_array((z, (places, group.index)), (self.count, group.count))
            for group, z in self.columns
        )
        return sparse.hstack(list(parts), format="csr")

    def _scaling(self, w: Array) -> sparse.csr_array:
        """From standard effects to effects."""
        root, edges = self.roots(w), self.edges
        rows, columns = root.nonzero()
        places = tuple(
            np.concatenate([np.arange(edges[c], edges[c + 1]) for c in some])
            for some in (rows, columns)
        )
        return sparse.csr_array(
            (root[rows, columns].repeat(np.diff(edges)[rows]), places), (edges[-1],) * 2
        )

    def _scaled(self, w: Array, standard: Array) -> Array:
        return self._scaling(w) @ standard

    def _solve(self, w: Array, weights: Array, scores: Array) -> tuple[Array, float]:
        """The standard effects' mode under a normal likelihood, and its log precision."""
        scaling = self._scaling(w)
        scaled = self.design @ scaling
        precision = (scaled.T * weights) @ scaled + sparse.eye_array(self.edges[-1])
        if not np.isfinite(precision.data).all():
            return scores * np.nan, np.nan
        try:
            factors = splu(precision.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        except RuntimeError:  # singular to rounding, at an absurd sd
            return scores * np.nan, np.nan
        return factors.solve(scaling.T @ scores), float(np.log(factors.U.diagonal()).sum())

    @cached_property
    @quiet
    def anchor(self) -> Anchor:
        w, standard, best = self._start, self._standard, -np.inf
        step, found = np.zeros_like(standard), None
        for _ in range(_MAX_ITERATIONS):
            shift = self.shifts(self.rows, self._scaled(w, standard + step))
            values, terms, _ = self.row_derivatives(w, shift)
            height = values.sum() - np.sum((standard + step) ** 2) / 2
            if not (height >= best and np.isfinite(terms).all()):
                standard, step = standard if found else 0 * standard, step / 3
                continue
            weights = np.abs(terms[len(self.layout.per_row)])  # heavy tails can bend upwards
            found, gain = (weights, terms[0] + weights * shift), height - best
            standard, best = standard + step, height
            if gain < 0.01:
                break
            step = self._solve(w, weights, self._by_effect(found[1]))[0] - standard
        weights, slopes = found or np.zeros((2, self.count))
        self._standard = standard
        pull = np.column_stack([self._by_effect(weights * column) for column in self.basis.q.T])
        scores = self._by_effect(slopes) + pull @ w[self.layout.mu]
        return Anchor(weights, scores, pull, self._by_effect(weights, 2))

    @quiet
    def total(self, w: Array, dtype: DTypeLike = np.float64) -> Array:
        def at(point: Array) -> float:
            scores = self.anchor.scores - self.anchor.pull @ point[self.layout.mu]
            standard, log_precision = self._solve(point, self.anchor.weights, scores)
            shift = self.shifts(self.rows, self._scaled(point, standard))
            rows = self.pointwise(point[None], shift=shift).sum()
            return float(rows - (standard @ standard + log_precision) / 2)

        return np.array([at(point) for point in w])

    @cached_property
    def _whole_differences(self) -> tuple[Array, Array, tuple[Array, Array]]:
        (moves, weights, pairs), h = (
            stencil(self.layout.dimension),
            np.full(self.layout.dimension, 1e-3),
        )
        h[self.layout.mu] = 3 * self._steps[0]
        first, second = np.transpose(pairs)
        return (
            moves[..., 0].T * h,
            weights / np.append(h, h[first] * h[second])[:, None],
            (first, second),
        )

    @quiet
    def derivatives(self, w: Array) -> tuple[float, Array, Array]:
        if not self.has_derivatives:
            return np.nan, w, np.eye(len(w))
        moves, weights, pairs = self._whole_differences
        values = self.total(w + moves)
        terms, precision = weights @ (values[1:] - values[0]), np.empty((len(w), len(w)))
        precision[pairs] = precision[pairs[::-1]] = -terms[len(w) :]
        return float(values[0]), terms[: len(w)], precision

    def draw_effects(self, w: Array, rng: np.random.Generator) -> Array:
        """Effects × points, given the data. Only an exact likelihood can."""
        raise NotImplementedError
