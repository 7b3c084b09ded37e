import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.support import POSITIVE
from glmsim.numerics.elementary import Array, log_gamma
from glmsim.numerics.tails import Tails, beta_tails


def _log_share(y: Array) -> Array:
    return -np.log1p(1 / y)


class BetaPrime(Family):
    """Beta prime with shapes mu (phi + 1) and phi + 2: mu is the mean and phi the precision.

    y / (1 + y) is beta with the same shapes. Bourguignon, Santos-Neto & de Castro (2021).
    """

    name = "beta_prime"
    fixed_support = POSITIVE
    cost = 3.0

    def _shapes(self) -> tuple[Array, Array]:
        return self.mu * (self.phi + 1), self.phi + 2

    def _log_density(self, y: Response) -> Array:
        a, b = self._shapes()
        kernel = a * y.term(_log_share) - b * y.term(np.log1p) - y.term(np.log)
        return kernel + (log_gamma(a + b) - log_gamma(a) - log_gamma(b))

    def _log_tails(self, y: Array) -> Tails:
        return beta_tails(*self._shapes(), y / (1 + y), 1 / (1 + y))

    def _quantile(self, p: Array) -> Array:
        a, b = self._shapes()
        return special.betaincinv(a, b, p) / special.betainccinv(b, a, p)

    def _sample(self, rng: np.random.Generator) -> Array:
        a, b = self._shapes()
        return rng.standard_gamma(a, self.shape) / rng.standard_gamma(b, self.shape)

    def _square_integral(self) -> Array:
        a, b = self._shapes()
        integral = np.exp(special.betaln(2 * a - 1, 2 * b + 1) - 2 * special.betaln(a, b))
        return np.where(a > 0.5, integral, np.inf)
