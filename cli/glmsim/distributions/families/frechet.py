import numpy as np

from glmsim.distributions.families.weibull import Weibull
from glmsim.distributions.parameters import Parameter
from glmsim.numerics.elementary import Array
from glmsim.numerics.tails import Tails


class Frechet(Weibull):
    """Fréchet with shape phi > 1 and scale mu / Γ(1 - 1/phi): mu is the mean.

    (y / scale)^-phi is standard exponential: a Weibull with a negative power and swapped tails.
    """

    name = "frechet"
    aliases = ("inverse_weibull",)
    parameters = (Parameter("phi", lower=1.0),)
    runaway_links = ("softplus",)
    cost = 1.2

    @property
    def power(self) -> Array:
        return -self.phi

    def _log_tails(self, y: Array) -> Tails:
        upper, lower = super()._log_tails(y)
        return lower, upper

    def _quantile(self, p: Array) -> Array:
        return self._from_exponential(-np.log(p))
