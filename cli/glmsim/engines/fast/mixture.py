"""A mixture of Student t's, for a posterior that no single shape fits.

It starts from modes and ridges, and is tuned by weighted EM (Cappé et al. 2008). It works in the
coordinates z that are standard at the main mode.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.engines.proposal import AffineMap, Proposed, normalised, student
from glmsim.engines.ridge import Ridge
from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel
from glmsim.numerics.newton import Mode


@dataclass(frozen=True)
class Mixture:
    shape: AffineMap
    means: Array
    scales: Array  # lower triangular roots
    masses: Array  # the posterior's share in each

    @classmethod
    def over(cls, modes: list[Mode], ridges: Iterable[Ridge]) -> "Mixture":
        """The first mode is the main one."""
        main, to_z = modes[0], np.linalg.inv(modes[0].scale)
        parts = [(mode.theta, mode.scale, mode.log_mass - main.log_mass) for mode in modes]
        for ridge in ridges:
            line, widths = ridge.line, np.gradient(ridge.places)
            masses = ridge.heights - ridge.heights[ridge.middle] + np.log(widths / line.sd / 2.5)
            for index, node in enumerate(ridge.nodes):
                if index != ridge.middle and widths[index] > 0:  # rounding can reverse a step
                    along = 0.8 * widths[index] * line.tangent(node)
                    root = np.column_stack([line.free @ node.scale, along])
                    parts.append((node.theta, root, masses[index]))
        centres, roots, log_masses = map(np.array, zip(*parts, strict=True))
        means, roots = (centres - main.theta) @ to_z.T, to_z @ roots
        masses = normalised(log_masses)
        kept = masses * (1 + np.sum(means**2, axis=1)) > 1e-5
        scales = np.asarray(np.linalg.qr(roots[kept].mT, mode="r")).mT
        return cls(AffineMap(main.theta, main.scale), means[kept], scales, masses[kept])

    @property
    def _freedom(self) -> int:
        return max(8, 2 * self.means.shape[1])

    @cached_property
    def _chances(self) -> Array:
        """A far part has little mass, but is drawn often enough to measure its part in the
        variance.
        """
        variance = self.masses * (1 + np.sum(self.means**2, axis=1))
        chances = 0.7 * self.masses / self.masses.sum() + 0.22 * variance / variance.sum()
        return chances + 0.08 / len(chances)

    @cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.scales)

    def _densities(self, z: Array) -> Array:
        """Parts × points, up to a constant."""
        heights = normalised(-np.log(np.abs(np.einsum("kii->ki", self.scales))).sum(axis=1))
        found = np.empty((len(self.means), len(z)))
        _weigh(np.ascontiguousarray(z.T), self.means, self._inverses, heights, self._freedom, found)
        return found

    def draw(self, rng: np.random.Generator, count: int) -> Proposed:
        parts = self._chances[:-1].cumsum().searchsorted(rng.random(count))
        z = student(rng, self.means.shape[1], count, self._freedom).astype(np.float64)
        _move_to_parts(z, parts, self.means, self.scales)
        blocks = (z.T[first : first + 2048] for first in range(0, count, 2048))
        densities = np.concatenate([self._chances @ self._densities(block) for block in blocks])
        return Proposed(z.T, self.shape(z.T)[0], np.log(densities))

    def refit(self, pilot: Proposed, log_ratios: Array) -> "Mixture":
        """Each part moves towards its points' moments, as far as their number warrants."""
        z, dimension = pilot.z, pilot.z.shape[1]
        shares = self.masses[:, None] * self._densities(z)
        weights = shares * (normalised(log_ratios) / (shares.sum(axis=0) + 1e-300)) + 1e-150
        masses = weights.sum(axis=1)
        # Truncation (Ionides 2008) keeps one lucky point from deciding the outcome.
        weights = np.minimum(weights / masses[:, None], (len(z) * self._chances[:, None]) ** -0.5)
        weights /= weights.sum(axis=1, keepdims=True)
        sizes = 1 / np.einsum("ij,ij->i", weights, weights)
        means = self.means + (sizes / (sizes + dimension))[:, None] * (weights @ z - self.means)
        # In each part's own standard coordinates, where no rounding can make a variance negative.
        centred = (
            to @ (z.T - mean[:, None]) for to, mean in zip(self._inverses, means, strict=True)
        )
        spreads = np.array([(own * row) @ own.T for own, row in zip(centred, weights, strict=True)])
        trust = (sizes / (sizes + dimension**2))[:, None, None]
        scales = self.scales @ np.linalg.cholesky(trust * spreads + (1 - trust) * np.eye(dimension))
        trust = sizes / (sizes + 5)
        return Mixture(self.shape, means, scales, trust * masses + (1 - trust) * self.masses)


@kernel("void(f8[:, ::1], i8[::1], f8[:, :], f8[:, :, :])")
def _move_to_parts(z: Array, parts: Array, means: Array, scales: Array) -> None:
    for point, part in enumerate(parts):
        for j in range(len(z) - 1, -1, -1):
            total = means[part, j]
            for k in range(j + 1):
                total += scales[part, j, k] * z[k, point]
            z[j, point] = total


@kernel("void(f8[:, ::1], f8[:, :], f8[:, :, :], f8[::1], i8, f8[:, ::1])")
def _weigh(
    z: Array, means: Array, inverses: Array, heights: Array, freedom: int, found: Array
) -> None:
    """Each part's density at each point. Its power is whole, so it needs no logarithm."""
    dimension, count = z.shape
    standard, squares = np.empty(count), np.empty(count)
    for part in range(len(means)):
        squares[:] = 0.0
        for j in range(dimension):
            standard[:] = 0.0
            for k in range(j + 1):
                weight, mean, row = inverses[part, j, k], means[part, k], z[k]
                for at in range(count):
                    standard[at] += weight * (row[at] - mean)
            for at in range(count):
                squares[at] += standard[at] * standard[at]
        own, power = found[part], freedom + dimension
        for at in range(count):
            own[at], squares[at] = heights[part], math.sqrt(freedom / (freedom + squares[at]))
        while power:
            for at in range(count):
                own[at] *= squares[at] if power % 2 else 1.0
                squares[at] *= squares[at]
            power //= 2
