import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response, tails_from_hazard
from glmsim.distributions.support import POSITIVE
from glmsim.numerics.elementary import LOG_2, Array, log_gamma
from glmsim.numerics.tails import Tails


class Weibull(Family):
    """Weibull with shape phi and scale mu / Γ(1 + 1/phi): mu is the mean.

    (y / scale)^phi is standard exponential, so with phi = 1 it is exponential itself.
    """

    name = "weibull"
    fixed_support = POSITIVE
    cost = 1.2

    @property
    def power(self) -> Array:
        return self.phi

    def _log_scale(self) -> Array:
        return self.log_mu - log_gamma(1 + 1 / self.power)

    def _log_density(self, y: Response) -> Array:
        log_y = y.term(np.log)
        z = self.power * (log_y - self._log_scale())
        return z - np.exp(z) + np.log(self.phi) - log_y

    def _log_tails(self, y: Array) -> Tails:
        return tails_from_hazard(self.power * (np.log(y) - self._log_scale()))

    def _from_exponential(self, exponential: Array) -> Array:
        return np.exp(self._log_scale() + np.log(exponential) / self.power)

    def _quantile(self, p: Array) -> Array:
        return self._from_exponential(-np.log1p(-p))

    def _square_integral(self) -> Array:
        order = 2 - 1 / self.power
        integral = self.phi * np.exp(special.gammaln(order) - order * LOG_2 - self._log_scale())
        return np.where(order > 0, integral, np.inf)
