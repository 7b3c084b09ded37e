import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.families.normal import normal_log_density, normal_tails
from glmsim.distributions.links import POSITIVE_LINKS, UNIT_LINKS, Link
from glmsim.numerics.elementary import Array
from glmsim.numerics.tails import Tails


class TransformedNormal(Family):
    """link(y) is normal with mean eta and sd phi, so mu is the median of y.

    Densities are on the scale of y. With the log link it is the log-normal.
    """

    name = "transformed_normal"
    fixed_support = None
    centre = "median"

    @classmethod
    def links(cls) -> list[str]:
        return [*UNIT_LINKS, *POSITIVE_LINKS]

    @classmethod
    def is_linear(cls, link: Link) -> bool:
        return True

    @classmethod
    def has_costly_mean(cls, link: Link) -> bool:
        return link.name != "log"

    def _log_density(self, y: Response) -> Array:
        error = y.term(self.link.eta) - self.eta
        return normal_log_density(error**2, self.phi) + y.term(self.link.log_slope)

    def _log_tails(self, y: Array) -> Tails:
        return normal_tails((self.link.eta(y) - self.eta) / self.phi)

    def _quantile(self, p: Array) -> Array:
        return self.link.mu(self.eta + self.phi * special.ndtri(p))

    def _mean(self) -> Array:
        if self.link.name == "log":
            return np.exp(self.eta + self.phi**2 / 2)
        # The trapezoid rule converges geometrically, once its step is short beside the link's bend.
        step = float(np.clip(0.3 / self.phi.max(), 0.025, 0.5))
        grid = np.arange(-8, 8 + step, step)
        weights = np.exp(-(grid**2) / 2)
        return self.link.mu(self.eta[..., None] + self.phi[..., None] * grid) @ (
            weights / weights.sum()
        )

    def _square_integral(self) -> Array:
        slope = self.link.mean_slope(self.eta, self.phi**2 / 2)
        return slope / (2 * np.sqrt(np.pi) * self.phi)
