"""Student-t proposals shaped to a posterior, and what a weighted sample says about their fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import Mode

# From z to theta, with the log Jacobian up to a constant.
Map = Callable[[Array], tuple[Array, Array | float]]


class Proposes(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> "Proposed": ...


@dataclass(frozen=True)
class AffineMap:
    centre: Array
    scale: Array

    def __call__(self, z: Array) -> tuple[Array, float]:
        # Transposed, so that NumPy's inner loops run along the draws, not the few parameters.
        return (self.scale @ z.T + self.centre[:, None]).T, 0.0


@dataclass(frozen=True)
class Proposed:
    z: Array
    theta: Array
    log_density: Array  # of the proposal at theta, up to a constant


@dataclass(frozen=True)
class Proposal:
    """theta = shape(adjust(t)) for a multivariate Student t; a pilot run tunes `adjust`."""

    shape: Map
    adjust: AffineMap
    freedom: float

    @classmethod
    def around(cls, shape: Map, dimension: int, freedom: float) -> "Proposal":
        return cls(shape, AffineMap(np.zeros(dimension), np.eye(dimension)), freedom)

    @classmethod
    def at(cls, mode: Mode) -> "Proposal":
        dimension = len(mode.theta)
        return cls.around(AffineMap(mode.theta, mode.scale), dimension, max(10, 2 * dimension))

    def draw(self, rng: np.random.Generator, count: int) -> Proposed:
        dimension = len(self.adjust.centre)
        t = rng.standard_normal((dimension, count))
        t *= np.sqrt(self.freedom / 2 / rng.standard_gamma(self.freedom / 2, count))
        z, _ = self.adjust(t.T)
        theta, log_jacobian = self.shape(z)
        log_kernel = np.log(1 + np.einsum("ij,ij->j", t, t) / self.freedom)
        return Proposed(z, theta, -(self.freedom + dimension) / 2 * log_kernel - log_jacobian)

    def refit(self, pilot: Proposed, log_ratios: Array) -> "Proposal":
        """Move towards the pilot's weighted moments, as far as its effective size warrants."""
        # Truncation (Ionides 2008) keeps one lucky point from deciding the outcome.
        weights = normalised(log_ratios)
        weights = np.minimum(weights, len(weights) ** -0.5)
        weights /= weights.sum()
        size, dimension = 1 / (weights @ weights), pilot.z.shape[1]
        mean = weights @ pilot.z
        centred = pilot.z - mean
        trust = size / (size + dimension**2)
        before = self.adjust.scale @ self.adjust.scale.T
        covariance = trust * (centred.T * weights) @ centred + (1 - trust) * before
        return Proposal(self.shape, AffineMap(mean, np.linalg.cholesky(covariance)), self.freedom)


def normalised(log_ratios: Array) -> Array:
    weights = np.exp(log_ratios - log_ratios.max())
    return weights / weights.sum()


def efficiency(log_ratios: Array) -> float:
    """Kish's effective sample size as a share of the sample: 1 for a perfect proposal."""
    weights = normalised(log_ratios)
    return float(1 / (weights @ weights) / len(weights))
