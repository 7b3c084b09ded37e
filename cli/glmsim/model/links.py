"""Link functions. Each gives log(mu) and 1 - mu straight from eta, so neither rounds away."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from glmsim.model import numerics
from glmsim.model.numerics import NEGLIGIBLE, Array, patch_below
from glmsim.model.support import POSITIVE, REAL, UNIT, Support


class Link(ABC):
    name: str
    support: Support
    # True where eta is in the units of y, so that its scale follows the data's.
    has_units = False

    @abstractmethod
    def eta(self, mu: Array) -> Array: ...

    @abstractmethod
    def mu(self, eta: Array) -> Array: ...

    @abstractmethod
    def log_slope(self, mu: Array) -> Array:
        """log(d eta / d mu)."""

    @abstractmethod
    def mean_slope(self, eta: Array, variance: Array) -> Array:
        """The mean of d eta / d mu over a normal eta, infinite where there is none."""

    def log_mu(self, eta: Array) -> Array:
        return np.log(self.mu(eta))

    def split(self, eta: Array) -> tuple[Array, Array]:
        """mu and 1 - mu."""
        mu = self.mu(eta)
        return mu, 1 - mu

    def log1m_mu(self, eta: Array) -> Array:
        """log(1 - mu). The default holds for the links that are symmetric about one half."""
        return self.log_mu(-eta)


class Logit(Link):
    name, support = "logit", UNIT

    def eta(self, mu: Array) -> Array:
        return special.logit(mu)

    def mu(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(-eta))

    def log_mu(self, eta: Array) -> Array:
        return -numerics.softplus(-eta)

    def split(self, eta: Array) -> tuple[Array, Array]:
        odds = np.exp(eta)
        return 1 / (1 + 1 / odds), 1 / (1 + odds)

    def log_slope(self, mu: Array) -> Array:
        return -np.log(mu) - np.log1p(-mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return 2 + 2 * np.cosh(eta) * np.exp(variance / 2)


class Cauchit(Link):
    name, support = "cauchit", UNIT

    def eta(self, mu: Array) -> Array:
        return np.sign(mu - 0.5) / np.tan(np.pi * np.minimum(mu, 1 - mu))

    def mu(self, eta: Array) -> Array:
        return np.abs((eta > 0) - numerics.cauchy_tail(np.abs(eta)))

    def split(self, eta: Array) -> tuple[Array, Array]:
        tail = numerics.cauchy_tail(np.abs(eta))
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
        return numerics.one_minus_exp_neg(np.exp(eta))

    def log_mu(self, eta: Array) -> Array:
        return numerics.log1m_exp_neg_exp(eta)

    def log1m_mu(self, eta: Array) -> Array:
        return -np.exp(eta)

    def split(self, eta: Array) -> tuple[Array, Array]:
        hazard = np.exp(eta)
        return numerics.one_minus_exp_neg(hazard), np.exp(-hazard)

    def log_slope(self, mu: Array) -> Array:
        return -self.eta(mu) - np.log1p(-mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return np.full_like(eta + variance, np.inf)  # exp(exp(eta)) outgrows any normal tail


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
        return mu + numerics.log1m_exp(-mu)

    def mu(self, eta: Array) -> Array:
        return numerics.softplus(eta)

    def log_mu(self, eta: Array) -> Array:
        return patch_below(np.log(self.mu(eta)), eta, NEGLIGIBLE, lambda: eta)

    def log_slope(self, mu: Array) -> Array:
        return -numerics.log1m_exp(-mu)

    def mean_slope(self, eta: Array, variance: Array) -> Array:
        return 1 + np.exp(variance / 2 - eta)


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


# The order gives the codes in stan_models/links.stan.
LINKS: dict[str, Link] = {
    link.name: link for link in (Logit(), Cauchit(), Cloglog(), Log(), Softplus(), Identity())
}
