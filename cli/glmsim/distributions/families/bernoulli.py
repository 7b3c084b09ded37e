import numpy as np

from glmsim.distributions.families.base import Response
from glmsim.distributions.families.binomial import Binomial
from glmsim.distributions.support import BINARY
from glmsim.numerics.elementary import Array


def _sign(y: Array) -> Array:
    return 2 * y - 1


class Bernoulli(Binomial):
    """1 with probability mu, and else 0. With the logit link it is logistic regression."""

    name = "bernoulli"
    fixed_support = BINARY
    has_trials = False
    cost = 1.2

    def _log_density(self, y: Response) -> Array:
        if self.link.is_symmetric:
            return self.link.log_mu(y.term(_sign) * self.eta)
        return np.where(y.values > 0, self.log_mu, self.link.log1m_mu(self.eta))
