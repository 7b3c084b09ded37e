"""Student-t proposals shaped to a posterior, and what a weighted sample says about their fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import Mode
from glmsim.numerics.streams import normals, stream

# From z to theta, with the log Jacobian up to a constant. Both arrays are points × dimension, but
# lie transposed in memory, so that NumPy's inner loops run along the points.
Map = Callable[[Array], tuple[Array, Array | float]]
_WIDEST_FLARE = 0.35


class Proposes(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> "Proposed": ...


@dataclass(frozen=True)
class AffineMap:
    centre: Array
    scale: Array

    def __call__(self, z: Array) -> tuple[Array, float]:
        theta = self.scale @ z.T.astype(self.scale.dtype, copy=False)
        theta += self.centre[:, None]
        return theta.T, 0.0


@dataclass(frozen=True)
class Funnel:
    """The other parameters spread out as the last one grows, as coefficients do with an sd."""

    affine: AffineMap
    flares: Array  # the slope of each one's log sd in the last entry of z

    @classmethod
    def at(cls, posterior: Posterior, mode: Mode) -> "Funnel | AffineMap":
        affine = AffineMap(mode.theta, mode.scale)
        if posterior.dimension - 1 not in posterior.layout.constants.values():
            return affine
        precision = posterior.derivatives(mode.theta + mode.scale[:, -1])[2]
        flares = -0.5 * np.log((precision @ mode.scale * mode.scale).sum(axis=0))
        flares[-1] = 0
        if not np.abs(flares).max() < _WIDEST_FLARE:
            return affine
        # The room that the others gain moves the last one's marginal away from the mode.
        centre = mode.theta + flares.sum() * mode.scale[:, -1]
        widths = np.exp(flares * flares.sum())
        return cls(AffineMap(centre, mode.scale * widths), flares.astype(np.float32))

    def __call__(self, z: Array) -> tuple[Array, Array]:
        last = z.T[-1]
        spread = np.exp(self.flares[:, None] * last)
        spread *= z.T
        return self.affine(spread.T)[0], self.flares.sum() * last


class Proposed(NamedTuple):
    z: Array
    theta: Array
    log_density: Array  # of the proposal at theta, up to a constant


def student(rng: np.random.Generator, dimension: int, count: int, freedom: int) -> Array:
    """Dimension × count, in single precision. With even `freedom`, a χ² is a sum of logs."""
    t, uniforms = normals(rng, (dimension, count)), rng.random((freedom // 2, count), np.float32)
    t *= np.sqrt(-(freedom // 2) / np.log(1 - uniforms).sum(axis=0))
    return t


def _log_student(t: Array, freedom: int) -> Array:
    return -(freedom + len(t)) / 2 * np.log(1 + np.einsum("ij,ij->j", t, t) / freedom)


def usual_freedom(dimension: int) -> int:
    return max(10, 2 * dimension)


@lru_cache(maxsize=16)
def standard_points(dimension: int, count: int) -> Array:
    """A fixed Student sample, dimension × count, in which a standard normal has exact moments.

    So a pilot on it finds a near-normal posterior's moments with hardly any noise.
    """
    freedom = usual_freedom(dimension)
    t = student(stream("standard points"), dimension, count, freedom).astype(np.float64)
    for _ in range(3):
        weights = normalised(-0.5 * np.sum(t**2, axis=0) - _log_student(t, freedom))
        t = t - (t @ weights)[:, None]
        t = np.linalg.solve(np.linalg.cholesky((t * weights) @ t.T), t)
    return t


@dataclass(frozen=True)
class Proposal:
    """theta = shape(adjust(t)) for a multivariate Student t; a pilot run tunes `adjust`."""

    shape: Map
    dimension: int
    freedom: int
    adjust: AffineMap | None = None

    def draw(self, rng: np.random.Generator, count: int) -> Proposed:
        return self.place(student(rng, self.dimension, count, self.freedom))

    def place(self, t: Array) -> Proposed:
        z = self.adjust(t.T)[0] if self.adjust else t.T
        theta, log_jacobian = self.shape(z)
        return Proposed(z, theta, _log_student(t, self.freedom) - log_jacobian)

    def refit(self, pilot: Proposed, log_ratios: Array) -> "Proposal":
        """Move towards the pilot's weighted moments, as far as its effective size warrants."""
        # Truncation (Ionides 2008) keeps one lucky point from deciding the outcome.
        weights = np.minimum(normalised(log_ratios), len(log_ratios) ** -0.5)
        weights /= weights.sum()
        size, mean = 1 / (weights @ weights), weights @ pilot.z
        centred, trust = pilot.z.T - mean[:, None], size / (size + self.dimension**2)
        before = self.adjust.scale @ self.adjust.scale.T if self.adjust else np.eye(self.dimension)
        covariance = (centred * (trust * weights)) @ centred.T + (1 - trust) * before
        root, not_definite = lapack.dpotrf(covariance, lower=True)
        if not_definite:
            return self
        adjust = AffineMap(mean.astype(np.float32), root.astype(np.float32))
        return Proposal(self.shape, self.dimension, self.freedom, adjust)


def normalised(log_ratios: Array) -> Array:
    weights = np.exp(log_ratios - log_ratios.max())
    return weights / weights.sum()


def efficiency(log_ratios: Array) -> float:
    """Kish's effective sample size as a share of the sample: 1 for a perfect proposal."""
    weights = normalised(log_ratios)
    return float(1 / (weights @ weights) / len(weights))
