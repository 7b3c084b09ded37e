"""A mixture of Student t's, for a posterior that no single shape fits.

It starts from modes and ridges, and is tuned by weighted EM (Cappé et al. 2008). It works in the
coordinates z that are standard at the main mode.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.engines.proposal import AffineMap, Proposed, normalised
from glmsim.engines.ridge import Ridge
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import Mode


@dataclass(frozen=True)
class Mixture:
    shape: AffineMap
    means: Array
    scales: Array  # triangular roots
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
                if index != ridge.middle:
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

    def _log_densities(self, z: Array) -> Array:
        """Parts × points."""
        squares = np.empty((len(self.means), len(z)))
        for part, (mean, inverse) in enumerate(
            zip(self.means, np.linalg.inv(self.scales), strict=True)
        ):
            standard = inverse @ z.T - (inverse @ mean)[:, None]
            squares[part] = np.einsum("ij,ij->j", standard, standard)
        volumes = np.log(np.abs(np.einsum("kii->ki", self.scales))).sum(axis=1)
        power = (self._freedom + z.shape[1]) / 2
        return -power * np.log(1 + squares / self._freedom) - volumes[:, None]

    def draw(self, rng: np.random.Generator, count: int) -> Proposed:
        parts = rng.choice(len(self.means), count, p=self._chances)
        z = rng.standard_normal((count, self.means.shape[1]))
        z *= np.sqrt(self._freedom / rng.chisquare(self._freedom, count))[:, None]
        for part, (mean, scale) in enumerate(zip(self.means, self.scales, strict=True)):
            own = np.flatnonzero(parts == part)
            z[own] = mean + z[own] @ scale.T
        log_density = np.empty(count)
        for some in (slice(first, first + 4096) for first in range(0, count, 4096)):
            each = self._log_densities(z[some])
            top = each.max(axis=0)
            log_density[some] = top + np.log(self._chances @ np.exp(each - top))
        return Proposed(z, self.shape(z)[0], log_density)

    def refit(self, pilot: Proposed, log_ratios: Array) -> "Mixture":
        """Each part moves towards its points' moments, as far as their number warrants."""
        z, dimension = pilot.z, pilot.z.shape[1]
        each = self._log_densities(z)
        shares = self.masses[:, None] * np.exp(each - each.max(axis=0))
        weights = shares / shares.sum(axis=0) * normalised(log_ratios) + 1e-300
        masses = weights.sum(axis=1)
        # Truncation (Ionides 2008) keeps one lucky point from deciding the outcome.
        weights = np.minimum(weights / masses[:, None], (len(z) * self._chances[:, None]) ** -0.5)
        weights /= weights.sum(axis=1, keepdims=True)
        sizes = 1 / np.einsum("ij,ij->i", weights, weights)
        means, scales = self.means.copy(), self.scales.copy()
        for part, (own, size) in enumerate(zip(weights, sizes, strict=True)):
            means[part] += size / (size + dimension) * (own @ z - means[part])
            centred, trust = z - means[part], size / (size + dimension**2)
            before = scales[part] @ scales[part].T
            scales[part] = np.linalg.cholesky(
                trust * (centred.T * own) @ centred + (1 - trust) * before
            )
        trust = sizes / (sizes + 5)
        return Mixture(self.shape, means, scales, trust * masses + (1 - trust) * self.masses)
