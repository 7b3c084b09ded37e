import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.support import UNIT
from glmsim.numerics.elementary import HALF_LOG_2PI, Array
from glmsim.numerics.tails import Tails, from_smaller_tail


def _root_odds(y: Array) -> Array:
    return np.sqrt(y / (1 - y))


def _log_base(y: Array) -> Array:
    return -HALF_LOG_2PI - 1.5 * (np.log(y) + np.log1p(-y))


class Simplex(Family):
    """f(y) = exp(-d / (2 phi²)) / sqrt(2π phi² (y (1 - y))³), with mean mu.

    The deviance is d = (y - mu)² / (y (1 - y) mu² (1 - mu)²). Barndorff-Nielsen & Jørgensen (1991).
    """

    name = "simplex"
    fixed_support = UNIT
    cost = 1.2

    def _log_density(self, y: Response) -> Array:
        mu, rest = self.link.split(self.eta)
        root_odds = y.term(_root_odds)
        root_deviance = root_odds / mu - (1 / root_odds) / rest
        return root_deviance**2 * (-0.5 / self.phi**2) - np.log(self.phi) + y.term(_log_base)

    def _log_tails(self, y: Array) -> Tails:
        # The odds of y mix an inverse Gaussian with its size-biased twin; both have closed CDFs.
        mu, rest = self.link.split(self.eta)
        left, right = _root_odds(y) / mu, 1 / (_root_odds(y) * rest)
        near, far = (left - right) / self.phi, (left + right) / self.phi
        is_lower = near < 0
        weight = np.where(is_lower, rest - mu, mu - rest)
        scaled = special.erfcx(np.abs(near) / 2**0.5) + weight * special.erfcx(far / 2**0.5)
        return from_smaller_tail(np.log(scaled / 2) - near**2 / 2, is_lower)

    def _sample(self, rng: np.random.Generator) -> Array:
        mu, rest = self.link.split(self.eta + np.zeros(self.shape))
        # The odds of y over those of mu: inverse Gaussian with mean 1, or with probability mu its
        # size-biased twin, which is the same as its reciprocal.
        shape = np.minimum(1 / (self.phi**2 * mu * rest), 1e300)
        ratio = rng.wald(1.0, shape)
        ratio = np.where(rng.random(self.shape) < mu, 1 / ratio, ratio)
        return mu * ratio / (rest + mu * ratio)

    def _square_integral(self) -> Array:
        # In the ratio r of `_sample`, f² dy is a Laurent polynomial times exp(-k (r + 1/r - 2)),
        # and each power of r integrates to a Bessel function.
        mu, rest = self.link.split(self.eta)
        k = 1 / (self.phi**2 * mu * rest)
        k0, k1 = special.k0e(2 * k), special.k1e(2 * k)
        total = (
            (mu**4 + rest**4) * (k0 + k1 / k)
            + 4 * mu * rest * (mu**2 + rest**2) * k1
            + 6 * (mu * rest) ** 2 * k0
        )
        return total / (np.pi * (self.phi * mu * rest) ** 2)
