"""The registry of families. docs/adding-a-family.md says how to extend it."""

from glmsim.model.families.base import Family
from glmsim.model.families.beta import Beta
from glmsim.model.families.beta_prime import BetaPrime
from glmsim.model.families.frechet import Frechet
from glmsim.model.families.gamma import Gamma
from glmsim.model.families.gompertz import Gompertz
from glmsim.model.families.inverse_gaussian import InverseGaussian
from glmsim.model.families.kumaraswamy import Kumaraswamy
from glmsim.model.families.normal import Normal
from glmsim.model.families.simplex import Simplex
from glmsim.model.families.transformed_normal import TransformedNormal
from glmsim.model.families.weibull import Weibull

# The order gives the codes in stan_models/glm.stan, counted from 1. Add new ones at the end.
_REGISTERED: list[type[Family]] = [
    Beta,
    Kumaraswamy,
    Simplex,
    Gamma,
    Weibull,
    Frechet,
    BetaPrime,
    Gompertz,
    TransformedNormal,
    Normal,
    InverseGaussian,
]
FAMILIES = {family.name: family for family in _REGISTERED}
