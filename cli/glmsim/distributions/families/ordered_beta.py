import numpy as np
from scipy import special

from glmsim.distributions.families.beta import Beta
from glmsim.distributions.families.inflated import Inflated
from glmsim.distributions.links import Link
from glmsim.distributions.parameters import CUTPOINTS, PHI
from glmsim.distributions.support import CLOSED_UNIT
from glmsim.numerics.elementary import Array, log1m_exp, softplus


class OrderedBeta(Inflated):
    """P(0) = expit(c₁ - eta) and P(1) = expit(eta - c₂), for cutpoints c₁ < c₂.

    In between it is beta, with mean mu and precision phi. Kubinec (2023).
    """

    name = "ordered_beta"
    aliases = ("ordbeta",)
    fixed_support = CLOSED_UNIT
    core_family = Beta
    parameters = (PHI, *CUTPOINTS)
    cost = 6.0

    @classmethod
    def links(cls) -> list[str]:
        return ["logit"]

    @classmethod
    def rough_parameters(cls, link: Link, y: Array, eta: Array) -> dict[str, float]:
        below = (np.array([np.sum(y == 0) + 0.5, np.sum(y < 1) + 1])) / (len(y) + 1.5)
        cuts = eta.mean() + special.logit(below)
        return {cutpoint.name: cut for cutpoint, cut in zip(CUTPOINTS, cuts, strict=True)}

    def _log_shares(self) -> tuple[Array, Array, Array]:
        _, first, second = self.values
        over, under = self.eta - first, second - self.eta
        low, high = -softplus(over), -softplus(under)
        return low, low + high + (second - first + log1m_exp(first - second)), high
