from glmsim.distributions.families.inflated import ZeroInflated
from glmsim.distributions.families.negative_binomial import NegativeBinomial
from glmsim.distributions.parameters import ZI


class ZeroInflatedNegativeBinomial(ZeroInflated):
    """0 with probability zi, and else negative binomial with mean mu."""

    name = "zero_inflated_negative_binomial"
    aliases = ("zinb", "zero_inflated_negbinomial")
    core_family = NegativeBinomial
    parameters = (*NegativeBinomial.parameters, ZI)
    cost = 4.5
