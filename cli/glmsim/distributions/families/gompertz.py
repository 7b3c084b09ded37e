import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response, tails_from_hazard
from glmsim.distributions.support import POSITIVE
from glmsim.numerics.elementary import LOG_2, NEGLIGIBLE, Array, one_minus_exp_neg, softplus
from glmsim.numerics.tails import Tails


def _log_expm1(x: Array) -> Array:
    return x + np.log(one_minus_exp_neg(x))


class Gompertz(Family):
    """Survival exp(-log 2 · expm1(phi·y) / expm1(phi·mu)): mu is the median.

    The hazard grows at the rate phi; as phi falls to 0 the distribution becomes exponential.
    """

    name = "gompertz"
    fixed_support = POSITIVE
    centre = "median"
    cost = 2.5

    def _log_level(self) -> Array:
        """log c, where the cumulative hazard is c·expm1(phi·y)."""
        return np.log(LOG_2) - _log_expm1(self.phi * self.mu)

    def _log_density(self, y: Response) -> Array:
        at_y, at_median = self.phi * y.values, self.phi * self.mu
        log_growth = at_y - at_median - np.log(one_minus_exp_neg(at_median))
        hazard = LOG_2 * np.exp(log_growth) * one_minus_exp_neg(at_y)
        return log_growth - hazard + np.log(LOG_2 * self.phi)

    def _log_tails(self, y: Array) -> Tails:
        return tails_from_hazard(self._log_level() + _log_expm1(self.phi * y))

    def _quantile(self, p: Array) -> Array:
        return softplus(np.log(-np.log1p(-p)) - self._log_level()) / self.phi

    def _mean(self) -> Array:
        # exp(c) E1(c) / phi, by its expansions where c underflows or exp(c) overflows.
        log_level = self._log_level()
        c = np.exp(log_level)
        large = (1 - (1 - (2 - (6 - 24 / c) / c) / c) / c) / c
        scaled = np.where(c > 600, large, np.exp(c) * special.exp1(c))
        return np.where(log_level < NEGLIGIBLE, -np.euler_gamma - log_level, scaled) / self.phi

    def _square_integral(self) -> Array:
        return self.phi * (0.25 + np.exp(self._log_level()) / 2)
