"""What every family provides, and what it gets for free."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from glmsim.distributions import quadrature
from glmsim.distributions.links import POSITIVE_LINKS, UNIT_LINKS, Link
from glmsim.distributions.parameters import PHI, Parameter
from glmsim.distributions.support import POSITIVE, REAL, Support
from glmsim.numerics import elementary
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.tails import Tails


class Response:
    """Observations that remember their transformations, each taken once in double precision."""

    def __init__(self, y: ArrayLike, dtype: DTypeLike = np.float64) -> None:
        self.exact = np.asarray(y, dtype=np.float64)
        self.values = self.exact.astype(dtype)
        self._known: dict[object, Any] = {}

    def term(self, transform: Callable[[Array], Array]) -> Array:
        if transform not in self._known:
            self._known[transform] = transform(self.exact).astype(self.values.dtype)
        return self._known[transform]

    def inside(self, support: Support) -> "Response":
        """With a harmless value in place of each atom of a continuous range."""
        if support not in self._known:
            inner = np.where(support.is_atom(self.exact), 0.5, self.exact)
            self._known[support] = Response(inner, self.values.dtype)
        return self._known[support]

    def by_value(self, function: Callable[[Array, Array], Array], parameter: Array) -> Array:
        """`function(y, parameter)` in double precision, once for each distinct y if it can be."""
        parameter = parameter.astype(np.float64)
        is_row = self.exact.ndim == 1 and parameter.shape[-1:] == (1,)
        is_column = self.exact.shape[1:] == (1,) and parameter.shape[:-1] == (1,)
        if not (is_row or is_column):
            return function(self.exact, parameter).astype(self.values.dtype)
        distinct, position = self._distinct
        found = function(distinct if is_row else distinct[:, None], parameter)
        return found.astype(self.values.dtype).take(position, axis=-1 if is_row else 0)

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        return np.unique(self.exact.ravel(), return_inverse=True)


class Family(ABC):
    """The distributions of y at linear predictors `eta`, and `values` of the other parameters.

    All arrays broadcast. A subclass must give `_log_density`, `_log_tails` and `_square_integral`.
    The other private methods have defaults, which it replaces where it has a closed form.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # None: the support of the link.
    fixed_support: ClassVar[Support | None]
    parameters: ClassVar[tuple[Parameter, ...]] = (PHI,)
    has_trials: ClassVar[bool] = False
    # What mu is: the "mean" or the "median", of y or else of its `core`.
    centre: ClassVar[str] = "mean"
    # Links under which flat priors let the coefficients grow without bound as phi nears its limit.
    runaway_links: ClassVar[tuple[str, ...]] = ()
    # CPU per density evaluation, relative to the gamma family. It sizes shards, and tells the
    # fast engine which short cuts repay their overhead.
    cost: ClassVar[float] = 1.0

    phi: Array
    zi: Array
    nu: Array

    def __init__(self, link: Link, eta: ArrayLike, *values: ArrayLike, trials: ArrayLike = 1.0):
        self.link, self.eta, self.trials = link, np.asarray(eta), np.asarray(trials)
        self.values = [np.asarray(value) * 1.0 for value in values]
        for parameter, value in zip(self.parameters, self.values, strict=True):
            setattr(self, parameter.name, value)

    @classmethod
    def links(cls) -> list[str]:
        assert cls.fixed_support
        return list(UNIT_LINKS if cls.fixed_support.upper == 1 else POSITIVE_LINKS)

    @classmethod
    def support(cls, link: Link) -> Support:
        return cls.fixed_support or link.support

    @classmethod
    def is_linear(cls, link: Link) -> bool:
        """Whether link(y) is normal about eta, so that least squares holds all the data say."""
        return False

    @classmethod
    def has_costly_mean(cls, link: Link) -> bool:
        """Whether it takes special functions or an integral, and so is worth tabulating."""
        return cls._mean is not Family._mean and cls.centre == "median" and len(cls.parameters) == 1

    @classmethod
    def takes(cls, link: Link, y: Array, trials: Array) -> Array:
        """Which of these responses it can be fitted to."""
        return cls.support(link).contains(y) & (y <= trials if cls.has_trials else True)

    @classmethod
    def over(cls, levels: Array) -> "type[Family]":
        """The family for a response with these values, where its parameters depend on them."""
        return cls

    @classmethod
    def true_values(cls) -> list[str]:
        """What a config must state to generate data, besides the effect."""
        names = ["location", *(p.group for p in cls.parameters), *["trials"] * cls.has_trials]
        return list(dict.fromkeys(names))

    @classmethod
    def from_truth(
        cls, link: Link, truth: Mapping[str, Any], shifts: Mapping[str, Array] | None = None
    ) -> "Family":
        """`shifts` move each parameter that they name along its link."""
        shifts = shifts or {}
        values = (
            p.value(p.unconstrained(truth[p.name]) + shifts[p.name])
            if p.name in shifts
            else truth[p.name]
            for p in cls.parameters
        )
        level = truth.get("intercept") or link.eta(np.asarray(truth["location"], dtype=float))
        eta = level + shifts.get("mu", 0.0)
        return cls(link, eta, *values, trials=truth.get("trials", 1.0))

    @classmethod
    def rough_mu(cls, link: Link, y: Array, trials: Array) -> Array:
        """A guess at each row's mu from its own y, drawn in from the boundary."""
        if link.support == REAL:
            return y
        inside = y[link.support.contains(y)]
        if not inside.size:
            return np.full_like(y, link.mu(np.zeros(1))[0])
        y = np.where(cls.support(link).is_atom(y), inside.mean(), y)
        return 0.9 * np.clip(y, inside.min(), inside.max()) + 0.1 * inside.mean()

    @classmethod
    def rough_parameters(cls, link: Link, y: Array, eta: Array) -> dict[str, float]:
        """Crude estimates of u, for the parameters that a search of one at a time cannot find."""
        return {}

    @classmethod
    def reported(cls, named: dict[str, Array]) -> dict[str, Array]:
        """The draws as users know them, given those of the coefficients and parameters."""
        return named

    @classmethod
    def stan_response(cls, y: Array, trials: Array) -> tuple[Array, Array]:
        """The arguments of its Stan file's first function."""
        return y, trials

    @quiet
    def log_density(self, y: ArrayLike | Response) -> Array:
        """The log probability, where y has one of its own."""
        return self._log_density(y if isinstance(y, Response) else Response(y))

    @quiet
    def log_tails(self, y: ArrayLike) -> Tails:
        """log P(Y ≤ y) and log P(Y > y), each accurate far into its tail."""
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
        return np.broadcast_to(self._mean(), self.shape)

    @quiet
    def sample(self, rng: np.random.Generator) -> Array:
        """One draw from each distribution."""
        return self._sample(rng)

    @quiet
    def square_integral(self) -> Array:
        """The integral of the squared density, plus each squared probability; may be infinite."""
        return self._square_integral() + np.zeros(self.shape)

    @quiet
    def quadrature(self, kink: Array | None = None) -> quadrature.Rule:
        def quantile(levels: list[float]) -> Array:
            return self.core.quantile(np.reshape(levels, (-1,) + (1,) * len(self.shape)))

        return quadrature.panels(self.support(self.link), quantile, self._tail_levels, kink)

    @property
    def _tail_levels(self) -> tuple[float, ...]:
        # On the log scale a very skewed distribution ends far sooner than its quartiles suggest.
        return (0.9, 0.98, 0.999) if self.support(self.link).interior == POSITIVE else ()

    @property
    def core(self) -> "Family":
        """The distribution without any extra probability at the ends of its range."""
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(a.shape for a in (self.eta, self.trials, *self.values)))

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
        for _ in range(56):
            middle = (low + high) / 2
            below = self._is_below(support.from_line(middle)[0], p)
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return support.from_line((low + high) / 2)[0]

    def _is_below(self, y: Array, p: Array) -> Array:
        log_cdf, log_sf = self._log_tails(y)
        return log_cdf - log_sf < np.log(p) - np.log1p(-p)

    def _sample(self, rng: np.random.Generator) -> Array:
        return self._quantile(rng.random(self.shape))


def tails_from_hazard(log_cumulative_hazard: Array) -> Tails:
    return elementary.log1m_exp_neg_exp(log_cumulative_hazard), -np.exp(log_cumulative_hazard)
