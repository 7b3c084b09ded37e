import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.links import POSITIVE_LINKS, UNIT_LINKS, Link
from glmsim.distributions.support import REAL
from glmsim.numerics.elementary import HALF_LOG_2PI, Array
from glmsim.numerics.tails import Tails


def normal_log_density(squared_error: Array, sd: Array, count: int = 1) -> Array:
    """The joint log density of `count` normal errors whose squares sum to `squared_error`."""
    return squared_error * (-0.5 / sd**2) - count * (np.log(sd) + HALF_LOG_2PI)


def normal_tails(z: Array) -> Tails:
    return special.log_ndtr(z), special.log_ndtr(-z)


class Normal(Family):
    """Normal with mean mu and sd phi, under any link. With the identity it is linear regression."""

    name = "normal"
    aliases = ("gaussian",)
    fixed_support = REAL

    @classmethod
    def links(cls) -> list[str]:
        return [*UNIT_LINKS, *POSITIVE_LINKS, "identity"]

    @classmethod
    def is_linear(cls, link: Link) -> bool:
        return link.name == "identity"

    def _log_density(self, y: Response) -> Array:
        return normal_log_density((y.values - self.mu) ** 2, self.phi)

    def _log_tails(self, y: Array) -> Tails:
        return normal_tails((y - self.mu) / self.phi)

    def _quantile(self, p: Array) -> Array:
        return self.mu + self.phi * special.ndtri(p)

    def _square_integral(self) -> Array:
        return 0.5 / (np.sqrt(np.pi) * self.phi)
