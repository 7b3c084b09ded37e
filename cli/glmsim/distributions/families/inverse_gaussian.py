import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.support import POSITIVE
from glmsim.numerics.elementary import HALF_LOG_2PI, Array
from glmsim.numerics.tails import Tails, from_smaller_tail


class InverseGaussian(Family):
    """f(y) = sqrt(phi / (2π y³)) exp(-phi (y - mu)² / (2 mu² y)): mu is the mean.

    The variance is mu³ / phi. Tweedie (1957).
    """

    name = "inverse_gaussian"
    aliases = ("wald",)
    fixed_support = POSITIVE

    def _log_density(self, y: Response) -> Array:
        deviance = (y.values / self.mu - 1) ** 2 / y.values
        return 0.5 * (np.log(self.phi) - self.phi * deviance) - 1.5 * y.term(np.log) - HALF_LOG_2PI

    def _log_tails(self, y: Array) -> Tails:
        root = np.sqrt(self.phi / (2 * y))
        near, far = root * (y / self.mu - 1), root * (y / self.mu + 1)
        is_lower = near < 0
        scaled = special.erfcx(np.abs(near)) + np.where(is_lower, 1, -1) * special.erfcx(far)
        return from_smaller_tail(np.log(np.maximum(scaled, 0) / 2) - near**2, is_lower)

    def _sample(self, rng: np.random.Generator) -> Array:
        return self.mu * rng.wald(1.0, self.phi / self.mu, self.shape)

    def _square_integral(self) -> Array:
        k = self.phi / self.mu
        return (k * special.k0e(2 * k) + special.k1e(2 * k)) / (np.pi * self.mu)
