"""Families that are another one, its core, with extra probability at the ends of its range."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from glmsim.distributions.families.base import Family, Response
from glmsim.distributions.families.discrete import Discrete
from glmsim.distributions.links import Link
from glmsim.distributions.support import NON_NEGATIVE, Support
from glmsim.numerics.elementary import Array, log1m, log_add
from glmsim.numerics.tails import Tails


class Inflated(Family):
    core_family: ClassVar[type[Family]]

    @property
    def core(self) -> Family:
        values = self.values[: len(self.core_family.parameters)]
        return self.core_family(self.link, np.broadcast_to(self.eta, self.shape), *values)

    @abstractmethod
    def _log_shares(self) -> tuple[Array, Array, Array | float]:
        """Of 0, of the core, and of 1."""

    def _log_density(self, y: Response) -> Array:
        (low, middle, high), support = self._log_shares(), self.support(self.link)
        value = np.where(y.values == 0, low, middle + self.core.log_density(y.inside(support)))
        return np.where(y.values == 1, high, value) if 1 in support.atoms else value

    def _log_tails(self, y: Array) -> Tails:
        low, middle, high = self._log_shares()
        support = self.support(self.link)
        lower, upper = self.core.log_tails(
            y if support.is_discrete else Response(y).inside(support).values
        )
        if not support.is_discrete:
            lower, upper = np.where(y == 0, -np.inf, lower), np.where(y == 0, 0, upper)
        is_last = y == support.upper
        return (
            np.where(is_last, 0, np.logaddexp(low, middle + lower)),
            np.where(is_last, -np.inf, np.logaddexp(high, middle + upper)),
        )

    def _spliced(self, p: Array, inner: Array) -> Array:
        low, _, high = map(np.exp, self._log_shares())
        return np.where(p <= low, 0.0, np.where(p > 1 - high, 1.0, inner))

    def _quantile(self, p: Array) -> Array:
        low, middle, _ = map(np.exp, self._log_shares())
        return self._spliced(p, self.core.quantile(np.clip((p - low) / middle, 1e-300, 1 - 1e-16)))

    def _sample(self, rng: np.random.Generator) -> Array:
        inner = self.core.sample(rng)
        # A draw that rounds to an end must not pass for an atom.
        inner = np.where(self.core.support(self.link).contains(inner), inner, np.nan)
        return self._spliced(rng.random(self.shape), inner)

    def _mean(self) -> Array:
        _, middle, high = map(np.exp, self._log_shares())
        return middle * self.core.mean() + high

    def _square_integral(self) -> Array:
        low, middle, high = map(np.exp, self._log_shares())
        return low**2 + middle**2 * self.core.square_integral() + high**2


class Hurdle(Inflated):
    """0 with probability zi, and else the core."""

    fixed_support: ClassVar[Support | None] = NON_NEGATIVE

    @classmethod
    def links(cls) -> list[str]:
        return ["log"]

    def _log_shares(self) -> tuple[Array, Array, float]:
        return np.log(self.zi), log1m(self.zi), -np.inf


class ZeroInflated(Discrete, Hurdle):
    """The same, for a core that has zeros of its own."""

    fixed_support = Support(0, np.inf, is_discrete=True, atoms=(0,))

    @classmethod
    def links(cls) -> list[str]:
        return cls.core_family.links()

    @classmethod
    def rough_mu(cls, link: Link, y: Array, trials: Array) -> Array:
        return cls.core_family.rough_mu(link, np.where(y == 0, y.mean(), y), trials)

    def _log_density(self, y: Response) -> Array:
        low, middle, _ = self._log_shares()
        value = middle + self.core.log_density(y)
        return np.where(y.values == 0, log_add(low, value), value)

    _quantile = Inflated._quantile
