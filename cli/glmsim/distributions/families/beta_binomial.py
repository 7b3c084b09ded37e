from collections.abc import Callable

import numpy as np

from glmsim.distributions.families.base import Response
from glmsim.distributions.families.beta import Beta
from glmsim.distributions.families.binomial import Binomial
from glmsim.distributions.parameters import OVERDISPERSION
from glmsim.numerics.elementary import Array, log_rising
from glmsim.numerics.tails import Tails

_TABLE_ENTRIES = 200_000


class BetaBinomial(Binomial):
    """Binomial with a beta probability, whose shapes are mu·phi and (1 - mu)·phi.

    The mean is trials · mu. As phi grows it becomes the binomial.
    """

    name = "beta_binomial"
    parameters = (OVERDISPERSION,)
    cost = 5.3

    def _log_density(self, y: Response) -> Array:
        mu, rest = self.link.split(self.eta)
        trials = self.trials.astype(y.values.dtype)
        kernel = log_rising(mu * self.phi, y.values) + log_rising(
            rest * self.phi, trials - y.values
        )
        return kernel + (self._log_choose(y) - log_rising(self.phi, trials))

    def _from_tables(self, at: Array, look_up: Callable[[Array, Array, Array], Array]) -> Array:
        """Apply `look_up(log CDF, log survival, at)` to each distribution's table of all values."""
        shape = np.broadcast_shapes(at.shape, self.shape)
        own = shape[len(shape) - len(self.shape) :]
        eta, phi, trials = (
            np.broadcast_to(a, own).ravel() for a in (self.eta, self.phi, self.trials)
        )
        at, parts = np.broadcast_to(at, shape).reshape(-1, len(eta)), []
        step = max(1, int(_TABLE_ENTRIES // (trials.max() + 1)))
        for rows in (slice(first, first + step) for first in range(0, len(eta), step)):
            values = np.arange(trials[rows].max() + 2)[:, None]
            some = BetaBinomial(self.link, eta[rows], phi[rows], trials=trials[rows])
            mass = np.where(values > trials[rows], -np.inf, some.log_density(values))
            above = np.logaddexp.accumulate(mass[::-1])[-2::-1]
            parts.append(look_up(np.logaddexp.accumulate(mass)[:-1], above, at[:, rows]))
        return np.concatenate(parts, axis=-1).reshape(parts[0].shape[:-2] + shape)

    def _log_tails(self, y: Array) -> Tails:
        def look_up(below: Array, above: Array, y: Array) -> Array:
            index = y.astype(int).clip(max=len(below) - 1)
            return np.stack([np.take_along_axis(table, index, 0) for table in (below, above)])

        lower, upper = self._from_tables(y, look_up)
        return np.minimum(lower, 0), np.minimum(upper, 0)

    def _quantile(self, p: Array) -> Array:
        def look_up(below: Array, above: Array, p: Array) -> Array:
            return np.array([(below - above < odds).sum(axis=0) for odds in np.log(p / (1 - p))])

        return self._from_tables(p, look_up) * 1.0

    def _chance(self, rng: np.random.Generator) -> Array:
        return Beta(self.link, self.eta + np.zeros(self.shape), self.phi).sample(rng)
