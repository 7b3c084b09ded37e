"""One grouping factor's effects integrated out: in closed form, or by quadrature."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from glmsim.distributions.families import Family
from glmsim.distributions.families.base import Response
from glmsim.distributions.links import Link
from glmsim.distributions.quadrature import normal_rule
from glmsim.formula.frame import Rows
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.likelihood import Likelihood
from glmsim.numerics.elementary import Array, quiet

_BLOCK, _CHUNK_ROWS = 100_000, 400
_NODES = (3, 5, 7, 11, 17, 27, 45)
# In log density: the error's sd over the draws, and its worst at the outermost. The first moves a
# posterior mean by less than the Monte Carlo error of 4,000 draws.
_USUAL_ERROR, _WORST_ERROR = 0.015, 0.12
_CHECKED_DRAWS = 32
# An independence chain of this many steps forgets its start, as most of them are accepted.
_EFFECT_STEPS, _EFFECT_FREEDOM = 8, 6


def likelihood_of(family: type[Family], link: Link, rows: Rows) -> Likelihood:
    if not rows.groups:
        return Likelihood(family, link, rows)
    if len({group.name for group in rows.groups}) == 1:
        if family.is_linear(link) and len(rows.x) == 1:
            return ClosedForm(family, link, rows)
        if sum(len(group.terms) for group in rows.groups) == 1:
            return Quadrature(family, link, rows)
    return GroupedLikelihood(family, link, rows)


def _blocks(count: int, size: int) -> Iterator[slice]:
    step = max(_BLOCK // size, 8)
    return (slice(first, first + step) for first in range(0, count, step))


class ClosedForm(GroupedLikelihood):
    """A linear model needs only each group's sums."""

    is_exact = True

    @property
    def cost(self) -> float:
        return 4.0 * self.edges[-1] * len(self.columns)

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """Of each effect's column times: the others, and the basis and the response."""
        shape = len(self.columns), -1
        grams = np.array([self._by_effect(z).reshape(shape) for _, z in self.columns])
        residuals = self.working_response - self.basis.q @ self.least_squares[0]
        sums = np.array([self._by_effect(v).reshape(shape) for v in (residuals, *-self.basis.q.T)])
        return grams.reshape(len(self.columns) ** 2, -1), sums.transpose(1, 0, 2).reshape(
            -1, sums.shape[2]
        )

    def _factored(self, w: Array) -> tuple[Array, Array]:
        """For each point and group, the Cholesky factor of the standard effects' precision, and
        their whitened mean. It is unrolled, as LAPACK is slow on so many tiny matrices.
        """
        (grams, sums), size = self._sums, len(self.columns)
        sd = np.exp(w[:, self.layout.constants["phi"], None])
        root = (self.roots(w) / sd[..., None]).transpose(2, 0, 1)
        pairs = root[:, None, :, :, None] * root[None, :, :, None, :]
        factor = pairs.reshape(size, size, len(w), -1) @ grams
        moves = (
            np.column_stack([np.ones(len(w)), w[:, self.layout.mu] - self.least_squares[0]]) / sd
        )
        means = (root[..., None] * moves[:, None]).reshape(size, len(w), -1) @ sums
        for at in range(size):
            factor[at, at] = pivot = np.sqrt(1 + factor[at, at])
            factor[at + 1 :, at] /= pivot
            means[at] /= pivot
            means[at + 1 :] -= factor[at + 1 :, at] * means[at]
            factor[at + 1 :, at + 1 :] -= factor[at + 1 :, at, None] * factor[None, at + 1 :, at]
        return factor, means

    @quiet
    def total(self, w: Array, dtype: DTypeLike = np.float64) -> Array:
        total = self.linear_total(w)
        for some in _blocks(len(w), self.edges[-1]):
            factor, means = self._factored(w[some])
            total[some] += np.einsum("apj,apj->p", means, means) / 2
            total[some] -= np.log(factor.diagonal()).sum(axis=(1, 2))
        return total

    def draw_effects(self, w: Array, rng: np.random.Generator) -> Array:
        effects = np.empty((self.edges[-1], len(w)), np.float32)
        for some in _blocks(len(w), self.edges[-1]):
            factor, standard = self._factored(w[some])
            standard += rng.standard_normal(standard.shape)
            for at in reversed(range(len(standard))):
                standard[at] /= factor[at, at]
                standard[:at] -= factor[at, :at] * standard[at]
            scaled = np.einsum("pab,bpj->ajp", self.roots(w[some]), standard)
            effects[:, some] = scaled.reshape(len(effects), -1)
        return effects


class _Chunk(NamedTuple):
    """Some whole groups."""

    groups: slice
    rows: Rows
    owners: Array
    z: Array | None  # None for an intercept
    members: sparse.csr_array
    responses: dict[np.dtype, Response]


class Quadrature(GroupedLikelihood):
    """Adaptive Gauss-Hermite. The nodes follow each group's mode as the anchor predicts it."""

    is_exact = True
    nodes = 7

    @property
    def cost(self) -> float:
        return super().cost * self.nodes

    def _scaled(self, w: Array, standard: Array) -> Array:
        return np.exp(w[-1]) * standard

    def _solve(self, w: Array, weights: Array, scores: Array) -> tuple[Array, float]:
        precisions = 1 + np.exp(2 * w[-1]) * self._by_effect(weights, 2)
        return np.exp(w[-1]) * scores / precisions, float(np.log(precisions).sum())

    @cached_property
    def _chunks(self) -> list[_Chunk]:
        ((group, z),) = self.columns
        order = group.index.argsort(kind="stable")
        starts = np.append(0, np.bincount(group.index, minlength=group.count).cumsum())
        edges = np.unique(
            [0, *starts.searchsorted(range(_CHUNK_ROWS, self.count, _CHUNK_ROWS)), group.count]
        )
        chunks = []
        for first, last in pairwise(edges):
            own = order[starts[first] : starts[last]]
            ends, rows = starts[first : last + 1] - starts[first], self.rows[own]
            members = sparse.csr_array(
                (np.ones(len(own), np.float32), np.arange(len(own)), ends), (last - first, len(own))
            )
            responses = {
                np.dtype(t): Response(rows.y[:, None], t) for t in (np.float32, np.float64)
            }
            slopes = None if (z == 1).all() else z[own, None].astype(np.float32)
            chunks.append(
                _Chunk(
                    slice(first, last), rows, group.index[own] - first, slopes, members, responses
                )
            )
        return [chunk for chunk in chunks if len(chunk.rows)]

    def _log_joint(
        self, chunk: _Chunk, w: Array, places: Array, dtype: DTypeLike
    ) -> tuple[Array, Array, Array]:
        """At `places` about each group's mode: the log density of its rows and standard effect,
        and that effect. Both are groups × places × points. Also the places' unit.
        """
        anchor, own, sd = self.anchor, chunk.groups, np.exp(w[:, -1])
        widths = 1 / np.sqrt(1 + anchor.information[own, None] * sd**2)
        centres = (
            (anchor.scores[own, None] - anchor.pull[own] @ w[:, self.layout.mu].T) * sd * widths**2
        )
        standard = centres[:, None].astype(dtype) + widths[:, None].astype(dtype) * places.astype(
            dtype
        )
        shifts = (standard * sd.astype(dtype)).reshape(len(standard), -1)[chunk.owners]
        shifts = shifts if chunk.z is None else shifts * chunk.z
        family = self.family_for(chunk.rows, np.tile(w, (standard.shape[1], 1)), dtype, shifts)
        values = chunk.members @ family.log_density(chunk.responses[np.dtype(dtype)])
        # A node can lie where the link is undefined, and then has no weight.
        return np.fmax(values, -np.inf).reshape(standard.shape) - standard**2 / 2, standard, widths

    @quiet
    def total(self, w: Array, dtype: DTypeLike = np.float64, nodes: int | None = None) -> Array:
        places, weights = (values[:, None] for values in normal_rule(nodes or self.nodes))
        total, lifts = np.zeros(len(w)), (np.log(weights) + places**2 / 2).astype(dtype)
        for chunk in self._chunks:
            for some in _blocks(len(w), len(chunk.rows) * len(places)):
                values, _, widths = self._log_joint(chunk, w[some], places, dtype)
                values += lifts
                top = values.max(axis=1)
                sums = np.exp(values - top[:, None]).sum(axis=1) * widths.astype(dtype)
                total[some] += (top + np.log(sums)).sum(axis=0, dtype=np.float64)
        return total

    @quiet
    def refine(self, w: Array, fewest: int | None = None) -> bool:
        """If no number of nodes will do, it is no longer exact."""
        usual = w[:: -(-len(w) // _CHECKED_DRAWS)]
        points, before = np.vstack([usual, w[w.argmin(axis=0)], w[w.argmax(axis=0)]]), self.nodes
        for self.nodes in (count for count in _NODES if count >= (fewest or before)):
            errors = self.total(points) - self.total(points, nodes=2 * self.nodes + 3)
            errors -= errors[: len(usual)].mean()
            if errors[: len(usual)].std() < _USUAL_ERROR and np.abs(errors).max() < _WORST_ERROR:
                return self.nodes != before
        self.is_exact = False
        return True

    @quiet
    def draw_effects(self, w: Array, rng: np.random.Generator) -> Array:
        effects = np.exp(w[:, -1], dtype=np.float32) * rng.standard_normal(
            (self.edges[-1], len(w)), np.float32
        )
        for chunk in self._chunks:
            for some in _blocks(len(w), len(chunk.rows) * _EFFECT_STEPS):
                shape = chunk.members.shape[0], _EFFECT_STEPS, len(w[some])
                places = rng.standard_t(_EFFECT_FREEDOM, shape)
                ratios, standard, _ = self._log_joint(chunk, w[some], places, np.float64)
                ratios += (_EFFECT_FREEDOM + 1) / 2 * np.log1p(places**2 / _EFFECT_FREEDOM)
                held, kept = ratios[:, 0], standard[:, 0]
                for step in range(1, _EFFECT_STEPS):
                    moves = ratios[:, step] + rng.standard_exponential(held.shape) > held
                    held, kept = (
                        np.where(moves, ratios[:, step], held),
                        np.where(moves, standard[:, step], kept),
                    )
                effects[chunk.groups, some] = kept * np.exp(w[some, -1])
        return effects
