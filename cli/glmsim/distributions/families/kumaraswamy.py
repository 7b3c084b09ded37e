import math

import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response, tails_from_hazard
from glmsim.distributions.support import UNIT
from glmsim.numerics.elementary import (
    LOG_2,
    NEGLIGIBLE,
    Array,
    log1m_exp,
    log1m_exp_neg_exp,
    patch_below,
)
from glmsim.numerics.tails import Tails


def _log_hazard(log_power: Array, log_rest: Array) -> Array:
    """log(-log(1 - v)), given log(v) and log(1 - v)."""
    return patch_below(np.log(-log_rest), log_power, NEGLIGIBLE, lambda: log_power)


class Kumaraswamy(Family):
    """F(y) = 1 - (1 - y^phi)^q with q = -log 2 / log(1 - mu^phi), so that mu is the median.

    Mitnik & Baek (2013). With mu = 1/2 and phi = 1 it is uniform.
    """

    name = "kumaraswamy"
    fixed_support = UNIT
    centre = "median"
    cost = 3.5

    def _log_q(self) -> Array:
        log_power = self.phi * self.log_mu
        # Next to 1, 1 - mu^phi is phi (1 - mu), whose log outlives the underflow of log(mu).
        log_rest = patch_below(
            log1m_exp(log_power),
            -log_power,
            1e-30,
            lambda: np.log(self.phi) + self.link.log1m_mu(self.eta),
        )
        return math.log(LOG_2) - _log_hazard(log_power, log_rest)

    def _log_density(self, y: Response) -> Array:
        log_y, log_q = y.term(np.log), self._log_q()
        log_power = self.phi * log_y
        log_rest = log1m_exp(log_power)
        log_survival = patch_below(
            np.exp(log_q) * log_rest, log_power, NEGLIGIBLE, lambda: -np.exp(log_q + log_power)
        )
        return log_q + log_power + log_survival - log_rest + np.log(self.phi) - log_y

    def _log_tails(self, y: Array) -> Tails:
        log_power = self.phi * np.log(y)
        return tails_from_hazard(self._log_q() + _log_hazard(log_power, log1m_exp(log_power)))

    def _quantile(self, p: Array) -> Array:
        return np.exp(log1m_exp_neg_exp(np.log(-np.log1p(-p)) - self._log_q()) / self.phi)

    def _log_scaled_beta(self, a: Array | float, slope: float, offset: float) -> Array:
        """log B(a, slope·q + offset), also where q overflows."""
        log_q = self._log_q()
        limit = special.gammaln(a) - a * (log_q + math.log(slope))
        return np.where(
            log_q > -NEGLIGIBLE, limit, special.betaln(a, slope * np.exp(log_q) + offset)
        )

    def _mean(self) -> Array:
        return np.exp(self._log_q() + self._log_scaled_beta(1 + 1 / self.phi, 1, 0))

    def _square_integral(self) -> Array:
        log_q = self._log_q()
        integral = self.phi * np.exp(2 * log_q + self._log_scaled_beta(2 - 1 / self.phi, 2, -1))
        return np.where((self.phi > 0.5) & (log_q > -LOG_2), integral, np.inf)
