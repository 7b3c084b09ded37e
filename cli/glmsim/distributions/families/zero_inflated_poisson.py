from glmsim.distributions.families.inflated import ZeroInflated
from glmsim.distributions.families.poisson import Poisson
from glmsim.distributions.parameters import ZI


class ZeroInflatedPoisson(ZeroInflated):
    """0 with probability zi, and else Poisson with mean mu. Lambert (1992)."""

    name = "zero_inflated_poisson"
    aliases = ("zip",)
    core_family = Poisson
    parameters = (*Poisson.parameters, ZI)
    cost = 2.4
