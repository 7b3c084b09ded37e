import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.support import UNIT
from glmsim.numerics.elementary import Array, log1m, log_gamma, patch_below
from glmsim.numerics.tails import Tails, beta_tails

_TINY = 1e-30


class Beta(Family):
    """Beta with shapes mu·phi and (1 - mu)·phi: mu is the mean and phi the precision.

    Ferrari & Cribari-Neto (2004). With mu = 1/2 and phi = 2 it is uniform.
    """

    name = "beta"
    fixed_support = UNIT
    cost = 2.8

    def _shapes(self) -> tuple[Array, Array]:
        mu, rest = self.link.split(self.eta)
        return mu * self.phi, rest * self.phi

    def _log_density(self, y: Response) -> Array:
        a, b = self._shapes()
        # Γ(s) tends to 1 / s, whose log outlives the underflow of s.
        log_phi = np.log(self.phi)
        gamma_a = patch_below(log_gamma(a), a, _TINY, lambda: -log_phi - self.log_mu)
        gamma_b = patch_below(
            log_gamma(b), b, _TINY, lambda: -log_phi - self.link.log1m_mu(self.eta)
        )
        kernel = (a - 1) * y.term(np.log) + (b - 1) * y.term(log1m)
        return kernel + (log_gamma(self.phi) - gamma_a - gamma_b)

    def _log_tails(self, y: Array) -> Tails:
        return beta_tails(*self._shapes(), y, 1 - y)

    def _quantile(self, p: Array) -> Array:
        return special.betaincinv(*self._shapes(), p)

    def _sample(self, rng: np.random.Generator) -> Array:
        a, b = self._shapes()
        smallest = np.finfo(float).tiny
        return np.asarray(rng.beta(np.maximum(a, smallest), np.maximum(b, smallest)))

    def _square_integral(self) -> Array:
        a, b = self._shapes()
        integral = np.exp(special.betaln(2 * a - 1, 2 * b - 1) - 2 * special.betaln(a, b))
        return np.where((a > 0.5) & (b > 0.5), integral, np.inf)
