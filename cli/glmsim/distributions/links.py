"""Link functions. Each gives log(mu) and 1 - mu straight from eta, so neither rounds away."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from glmsim.distributions.support import POSITIVE, REAL, UNIT, Support
from glmsim.numerics import elementary
from glmsim.numerics.elementary import NEGLIGIBLE, Array, patch_below


class Link(ABC):
    name: str
    support: Support
    # True where eta has units, so that its scale follows the data's.
    has_units = False
    is_increasing = True
    is_symmetric = False  # whether mu(-eta) is 1 - mu(eta)

    @abstractmethod
    def eta(self, mu: Array) -> Array: ...

    @abstractmethod
    def mu(self, eta: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, mu: Array) -> Array:
        """log |d eta / d mu|."""

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        """The mean of d eta / d mu over a normal eta. By default there is none."""
        return np.full_like(eta + variance, np.inf)

    def log_mu(self, eta: Array) -> Array:
        return np.log(self.mu(eta))

    def split(self, eta: Array) -> tuple[Array, Array]:
        """mu and 1 - mu."""
        mu = self.mu(eta)
        return mu, 1 - mu

    def log1m_mu(self, eta: Array) -> Array:
        """log(1 - mu). The default holds for the symmetric links."""
        return self.log_mu(-eta)


class Logit(Link):
    name, support, is_symmetric = "logit", UNIT, True

    def eta(self, mu: Array) -> Array:
        return special.logit(mu)

    def mu(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(-eta))

    def log_mu(self, eta: Array) -> Array:
        return -elementary.softplus(-eta)

    def split(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(eta)
        return 1 / (1 + 1 / odds), 1 / (1 + odds)

    def log_slope(self, mu: Array) -> Array:
        return -np.log(mu) - np.log1p(-mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return 2 + 2 * np.cosh(eta) * np.exp(variance / 2)


class Cauchit(Link):
    name, support, is_symmetric = "cauchit", UNIT, True

    def eta(self, mu: Array) -> Array:
        return np.sign(mu - 0.5) / np.tan(np.pi * np.minimum(mu, 1 - mu))

    def mu(self, eta: Array) -> Array:
        return np.abs((eta > 0) - elementary.cauchy_tail(np.abs(eta)))

    def split(self, eta: Array) -> tuple[Array, Array]:
        tail = elementary.cauchy_tail(np.abs(eta))
        return np.abs((eta > 0) - tail), np.abs((eta <= 0) - tail)

    def log_slope(self, mu: Array) -> Array:
        return np.log(np.pi) - 2 * np.log(np.sin(np.pi * np.minimum(mu, 1 - mu)))

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return np.pi * (1 + eta**2 + variance)


class Cloglog(Link):
    name, support = "cloglog", UNIT

    def eta(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def mu(self, eta: Array) -> Array:
        return elementary.one_minus_exp_neg(np.exp(eta))

    def log_mu(self, eta: Array) -> Array:
        return elementary.log1m_exp_neg_exp(eta)

    def log1m_mu(self, eta: Array) -> Array:
        return -np.exp(eta)

    def split(self, eta: Array) -> tuple[Array, Array]:
        hazard = np.exp(eta)
        return elementary.one_minus_exp_neg(hazard), np.exp(-hazard)

    def log_slope(self, mu: Array) -> Array:
        return -self.eta(mu) - np.log1p(-mu)


class Loglog(Link):
    """The mirror image of the cloglog."""

    name, support = "loglog", UNIT
    _mirrored = Cloglog()

    def eta(self, mu: Array) -> Array:
        return -np.log(-np.log(mu))

    def mu(self, eta: Array) -> Array:
        return np.exp(-np.exp(-eta))

    def log_mu(self, eta: Array) -> Array:
        return self._mirrored.log1m_mu(-eta)

    def log1m_mu(self, eta: Array) -> Array:
        return self._mirrored.log_mu(-eta)

    def split(self, eta: Array) -> tuple[Array, Array]:
        rest, mu = self._mirrored.split(-eta)
        return mu, rest

    def log_slope(self, mu: Array) -> Array:
        return self.eta(mu) - np.log(mu)


class Probit(Link):
    name, support, is_symmetric = "probit", UNIT, True

    def eta(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def mu(self, eta: Array) -> Array:
        return np.abs((eta > 0) - elementary.normal_tail(np.abs(eta)))

    def log_mu(self, eta: Array) -> Array:
        return patch_below(np.log(self.mu(eta)), eta, -10, lambda: special.log_ndtr(eta))

    def split(self, eta: Array) -> tuple[Array, Array]:
        tail = elementary.normal_tail(np.abs(eta))
        return np.abs((eta > 0) - tail), np.abs((eta <= 0) - tail)

    def log_slope(self, mu: Array) -> Array:
        return self.eta(mu) ** 2 / 2 + elementary.HALF_LOG_2PI

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        rest = 1 - variance
        return np.where(rest > 0, np.sqrt(2 * np.pi / rest) * np.exp(eta**2 / (2 * rest)), np.inf)


class Log(Link):
    name, support = "log", POSITIVE

    def eta(self, mu: Array) -> Array:
        return np.log(mu)

    def mu(self, eta: Array) -> Array:
        return np.exp(eta)

    def log_mu(self, eta: Array) -> Array:
        return eta

    def log_slope(self, mu: Array) -> Array:
        return -np.log(mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return np.exp(variance / 2 - eta)


class Softplus(Link):
    name, support, has_units = "softplus", POSITIVE, True

    def eta(self, mu: Array) -> Array:
        return mu + elementary.log1m_exp(-mu)

    def mu(self, eta: Array) -> Array:
        return elementary.softplus(eta)

    def log_mu(self, eta: Array) -> Array:
        return patch_below(np.log(self.mu(eta)), eta, NEGLIGIBLE, lambda: eta)

    def log_slope(self, mu: Array) -> Array:
        return -elementary.log1m_exp(-mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return 1 + np.exp(variance / 2 - eta)


class Inverse(Link):
    """Undefined where eta is not positive."""

    name, support, has_units, is_increasing = "inverse", POSITIVE, True, False

    def eta(self, mu: Array) -> Array:
        return 1 / mu

    def mu(self, eta: Array) -> Array:
        return np.exp(self.log_mu(eta))

    def log_mu(self, eta: Array) -> Array:
        return -np.log(eta)

    def log_slope(self, mu: Array) -> Array:
        return -2 * np.log(mu)


class Identity(Link):
    name, support, has_units = "identity", REAL, True

    def eta(self, mu: Array) -> Array:
        return mu

    def mu(self, eta: Array) -> Array:
        return eta

    def log_slope(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return np.ones_like(eta + variance)


LOGIT, LOG, IDENTITY = Logit(), Log(), Identity()
LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        *(LOGIT, Cauchit(), Cloglog(), LOG, Softplus(), IDENTITY),
        *(Probit(), Loglog(), Inverse()),
    )
}
UNIT_LINKS = ("logit", "cauchit", "cloglog", "probit", "loglog")
POSITIVE_LINKS = ("log", "softplus")
