import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.support import POSITIVE
from glmsim.numerics.elementary import LOG_2, Array, log_gamma
from glmsim.numerics.tails import Tails, gamma_tails


class Gamma(Family):
    """Gamma with shape phi and rate phi / mu: mu is the mean. With phi = 1 it is exponential."""

    name = "gamma"
    fixed_support = POSITIVE

    @classmethod
    def links(cls) -> list[str]:
        return [*super().links(), "inverse"]

    def _log_density(self, y: Response) -> Array:
        log_y, phi = y.term(np.log), self.phi
        log_ratio = log_y - self.log_mu
        return phi * (log_ratio - np.exp(log_ratio)) + (phi * np.log(phi) - log_gamma(phi)) - log_y

    def _log_tails(self, y: Array) -> Tails:
        return gamma_tails(self.phi, self.phi * y / self.mu)

    def _quantile(self, p: Array) -> Array:
        return special.gammaincinv(self.phi, p) * self.mu / self.phi

    def _sample(self, rng: np.random.Generator) -> Array:
        return rng.standard_gamma(self.phi, self.shape) * self.mu / self.phi

    def _square_integral(self) -> Array:
        phi = self.phi
        log_ratio = special.gammaln(2 * phi - 1) - 2 * special.gammaln(phi) - (2 * phi - 1) * LOG_2
        return np.where(phi > 0.5, phi * np.exp(log_ratio - self.log_mu), np.inf)
