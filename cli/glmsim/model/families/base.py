"""What every family provides, and what it gets for free."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from glmsim.model import numerics, quadrature
from glmsim.model.links import LINKS, Link
from glmsim.model.numerics import Array, quiet
from glmsim.model.support import Support
from glmsim.model.tails import Tails


class Response:
    """Observations that remember their transformations, each taken once in double precision."""

    def __init__(self, y: ArrayLike, dtype: DTypeLike = np.float64) -> None:
        self._exact = np.asarray(y, dtype=np.float64)
        self._terms: dict[Callable[[Array], Array], Array] = {}
        self.values = self._exact.astype(dtype)

    def term(self, transform: Callable[[Array], Array]) -> Array:
        if transform not in self._terms:
            self._terms[transform] = transform(self._exact).astype(self.values.dtype)
        return self._terms[transform]


class Family(ABC):
    """The distributions of y at linear predictors `eta` and shapes `phi`. All arrays broadcast.

    A subclass must give `_log_density`, `_log_tails` and `_square_integral`. The other private
    methods have defaults, which it replaces where it has a closed form.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # None: the support of the link.
    fixed_support: ClassVar[Support | None]
    phi_lower: ClassVar[float] = 0.0
    # Links under which flat priors let the coefficients grow without bound as phi nears its limit.
    runaway_links: ClassVar[tuple[str, ...]] = ()
    # CPU per density evaluation, relative to the gamma family; sizes shards.
    cost: ClassVar[float] = 1.0

    def __init__(self, link: Link, eta: ArrayLike, phi: ArrayLike) -> None:
        self.link = link
        self.eta = np.asarray(eta)
        self.phi = np.asarray(phi) * 1.0

    @classmethod
    def links(cls) -> list[str]:
        return [name for name, link in LINKS.items() if link.support == cls.fixed_support]

    @classmethod
    def support(cls, link: Link) -> Support:
        return cls.fixed_support or link.support

    @classmethod
    def is_linear(cls, link: Link) -> bool:
        """Whether link(y) is normal about eta, so that least squares holds all the data say."""
        return False

    @classmethod
    def plateau(cls, link: Link, y: Array, eta: Array) -> float:
        """The log-likelihood that remains when the coefficients grow without bound.

        `eta` is a fit to y. Most families keep none; one that does has an improper posterior
        under flat priors, which matters when the plateau is nearly as high as the mode.
        """
        return -np.inf

    @quiet
    def log_density(self, y: ArrayLike | Response) -> Array:
        return self._log_density(y if isinstance(y, Response) else Response(y))

    @quiet
    def log_tails(self, y: ArrayLike) -> Tails:
        """The log CDF and the log survival function, each accurate far into its tail."""
        return self._log_tails(np.asarray(y, dtype=np.float64))

    def log_cdf(self, y: ArrayLike) -> Array:
        return self.log_tails(y)[0]

    def log_sf(self, y: ArrayLike) -> Array:
        return self.log_tails(y)[1]

    @quiet
    def quantile(self, p: ArrayLike) -> Array:
        return self._quantile(np.asarray(p, dtype=np.float64))

    @quiet
    def mean(self) -> Array:
        return self._mean() + np.zeros(self.shape)

    @quiet
    def sample(self, rng: np.random.Generator) -> Array:
        """One draw from each distribution."""
        return self._sample(rng)

    @quiet
    def square_integral(self) -> Array:
        """The integral of the squared density; infinite where it diverges."""
        return self._square_integral() + np.zeros(self.shape)

    @quiet
    def quadrature(self, kink: Array | None = None) -> tuple[Array, Array]:
        def quantile(levels: list[float]) -> Array:
            return self.quantile(np.reshape(levels, (-1,) + (1,) * len(self.shape)))

        return quadrature.panels(self.support(self.link), quantile, kink)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.eta.shape, self.phi.shape)

    @property
    def mu(self) -> Array:
        return self.link.mu(self.eta)

    @property
    def log_mu(self) -> Array:
        return self.link.log_mu(self.eta)

    @abstractmethod
    def _log_density(self, y: Response) -> Array: ...

    @abstractmethod
    def _log_tails(self, y: Array) -> Tails: ...

    @abstractmethod
    def _square_integral(self) -> Array: ...

    def _mean(self) -> Array:
        return self.mu

    def _quantile(self, p: Array) -> Array:
        support = self.support(self.link)
        shape = np.broadcast_shapes(p.shape, self.shape)
        low, high = (np.full(shape, limit) for limit in support.line_limits)
        log_odds = np.log(p) - np.log1p(-p)
        for _ in range(56):
            middle = (low + high) / 2
            log_cdf, log_sf = self._log_tails(support.from_line(middle)[0])
            below = log_cdf - log_sf < log_odds
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return support.from_line((low + high) / 2)[0]

    def _sample(self, rng: np.random.Generator) -> Array:
        return self._quantile(rng.random(self.shape))


def tails_from_hazard(log_cumulative_hazard: Array) -> Tails:
    return numerics.log1m_exp_neg_exp(log_cumulative_hazard), -np.exp(log_cumulative_hazard)
