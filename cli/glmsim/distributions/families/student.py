import numpy as np
from scipy import special

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.parameters import NU, PHI
from glmsim.distributions.support import REAL
from glmsim.numerics.elementary import LOG_2, Array, log1p
from glmsim.numerics.tails import Tails, beta_tails, from_smaller_tail

_FAR = 10.0 ** -np.arange(2, 10)


class Student(Family):
    """(y - mu) / phi is Student's t with nu degrees of freedom. With nu = 1 it is Cauchy.

    mu is the median, and stands for the mean even where nu ≤ 1 leaves none.
    """

    name = "student"
    aliases = ("student_t", "t")
    fixed_support = REAL
    parameters = (PHI, NU)
    centre = "median"
    cost = 1.4

    @classmethod
    def links(cls) -> list[str]:
        return ["identity"]

    def _log_peak(self) -> Array:
        return (
            -special.betaln(self.nu / 2, np.float32(0.5)) - 0.5 * np.log(self.nu) - np.log(self.phi)
        )

    def _log_density(self, y: Response) -> Array:
        squares = (y.values - self.eta) ** 2 / (self.phi**2 * self.nu)
        return self._log_peak() - (self.nu + 1) / 2 * log1p(squares)

    def _log_tails(self, y: Array) -> Tails:
        squares = ((y - self.eta) / self.phi) ** 2
        total = self.nu + squares
        both, _ = beta_tails(self.nu / 2, np.array(0.5), self.nu / total, squares / total)
        return from_smaller_tail(both - LOG_2, y < self.eta)

    def _quantile(self, p: Array) -> Array:
        return self.eta + self.phi * special.stdtrit(self.nu, p)

    def _sample(self, rng: np.random.Generator) -> Array:
        return self.eta + self.phi * rng.standard_t(self.nu, self.shape)

    @property
    def _tail_levels(self) -> tuple[float, ...]:
        return (*_FAR, *(1 - _FAR))

    def _square_integral(self) -> Array:
        log_width = np.log(self.phi) + 0.5 * np.log(self.nu) + special.betaln(self.nu + 0.5, 0.5)
        return np.exp(2 * self._log_peak() + log_width)
