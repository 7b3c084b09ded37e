import numpy as np

from glmsim.distributions.families.base import Response
from glmsim.distributions.families.discrete import Discrete, draw_poisson, log_factorial
from glmsim.numerics.elementary import Array
from glmsim.numerics.tails import Tails, gamma_tails


def _log_count(y: Array) -> Array:
    return np.log(np.maximum(y, 1))


def _at_own_mean(y: Array) -> Array:
    return y * _log_count(y) - y - log_factorial(y)


class Poisson(Discrete):
    """P(y) = mu^y exp(-mu) / y!, with mean and variance mu."""

    name = "poisson"
    parameters = ()
    cost = 0.9

    def _log_density(self, y: Response) -> Array:
        # Measured from mu = y, so that large counts do not cancel.
        gain = y.values * (self.log_mu - y.term(_log_count))
        return gain + (y.values - self.mu) + y.term(_at_own_mean)

    def _log_tails(self, y: Array) -> Tails:
        upper, lower = gamma_tails(y + 1, self.mu)
        return lower, upper

    def _sample(self, rng: np.random.Generator) -> Array:
        return draw_poisson(rng, self.mean())
