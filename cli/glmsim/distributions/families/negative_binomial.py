import numpy as np
from scipy import special

from glmsim.distributions.families.base import Response
from glmsim.distributions.families.discrete import Discrete, draw_poisson
from glmsim.distributions.parameters import OVERDISPERSION
from glmsim.numerics.elementary import Array, log1p
from glmsim.numerics.tails import Tails, beta_tails


def _log_choose(y: Array, phi: Array) -> Array:
    return -special.betaln(phi, y + 1) - np.log(phi + y)


class NegativeBinomial(Discrete):
    """Poisson with a gamma mean: mu is the mean, and the variance is mu + mu² / phi.

    With phi = 1 it is geometric, and as phi grows it becomes the Poisson.
    """

    name = "negative_binomial"
    aliases = ("negbinomial", "negbin", "nbinom")
    parameters = (OVERDISPERSION,)
    cost = 2.1

    def _log_density(self, y: Response) -> Array:
        odds = self.mu / self.phi
        kernel = y.values * log1p(1 / odds) + self.phi * log1p(odds)
        return y.by_value(_log_choose, self.phi) - kernel

    def _log_tails(self, y: Array) -> Tails:
        total = self.mu + self.phi
        return beta_tails(self.phi, y + 1, self.phi / total, self.mu / total)

    def _sample(self, rng: np.random.Generator) -> Array:
        return draw_poisson(rng, rng.standard_gamma(self.phi, self.shape) * self.mu / self.phi)
