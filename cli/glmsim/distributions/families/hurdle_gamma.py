from glmsim.distributions.families.gamma import Gamma
from glmsim.distributions.families.inflated import Hurdle
from glmsim.distributions.parameters import ZI


class HurdleGamma(Hurdle):
    """0 with probability zi, and else gamma with mean mu and shape phi."""

    name = "hurdle_gamma"
    core_family = Gamma
    parameters = (*Gamma.parameters, ZI)
    cost = 1.6
