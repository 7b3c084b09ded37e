from glmsim.distributions.families.inflated import Hurdle
from glmsim.distributions.families.transformed_normal import TransformedNormal
from glmsim.distributions.parameters import ZI


class HurdleLognormal(Hurdle):
    """0 with probability zi, and else log-normal with median mu and log sd phi."""

    name = "hurdle_lognormal"
    centre = "median"
    core_family = TransformedNormal
    parameters = (*TransformedNormal.parameters, ZI)
    cost = 1.4
