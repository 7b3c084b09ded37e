from typing import ClassVar

import numpy as np
from scipy import special

from glmsim.distributions.families.base import Response
from glmsim.distributions.families.discrete import Discrete
from glmsim.distributions.links import UNIT_LINKS, Link
from glmsim.distributions.parameters import Parameter
from glmsim.numerics.elementary import Array
from glmsim.numerics.tails import Tails, beta_tails


class Binomial(Discrete):
    """The successes among `trials`, each with probability mu. The mean is trials · mu."""

    name = "binomial"
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    has_trials = True
    cost = 1.8

    @classmethod
    def links(cls) -> list[str]:
        return list(UNIT_LINKS)

    @classmethod
    def rough_mu(cls, link: Link, y: Array, trials: Array) -> Array:
        overall = (y.sum() + 0.5) / (np.broadcast_to(trials, y.shape).sum() + 1)
        return (y + overall) / (trials + 1)

    def _log_density(self, y: Response) -> Array:
        failures = (self.trials - y.exact).astype(y.values.dtype)
        kernel = y.values * self.log_mu + failures * self.link.log1m_mu(self.eta)
        return kernel + self._log_choose(y)

    def _log_choose(self, y: Response) -> Array:
        value = -special.betaln(self.trials - y.exact + 1, y.exact + 1) - np.log1p(self.trials)
        return value.astype(y.values.dtype)

    def _log_tails(self, y: Array) -> Tails:
        mu, rest = self.link.split(self.eta)
        lower, upper = beta_tails(np.maximum(self.trials - y, 1), y + 1, rest, mu)
        return np.where(y < self.trials, lower, 0.0), np.where(y < self.trials, upper, -np.inf)

    def _mean(self) -> Array:
        return self.trials.astype(np.result_type(self.eta, 1.0)) * self.mu

    def _sample(self, rng: np.random.Generator) -> Array:
        return rng.binomial(self.trials.astype(np.int64), self._chance(rng), self.shape) * 1.0

    def _chance(self, rng: np.random.Generator) -> Array:
        return self.mu
