"""Means and quantiles by group, with Monte Carlo errors that hold when a group pools fits.

Fits to one dataset are correlated, so the error is taken over datasets. Conditions are fixed by
design, not sampled, so the differences between them are no part of it. For a group of one
condition and one model this reduces to the formulas of Morris, White & Crowther (2019).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from glmsim.numerics.elementary import Array, quiet


class Estimate(NamedTuple):
    """One entry a group; NaN where there is too little to go on."""

    value: Array
    mcse: Array


@quiet
def rate_bounds(rate: Estimate, used: Array, level: float = 0.95) -> tuple[Array, Array]:
    """Clopper-Pearson limits, at the number of independent fits that the MCSE is worth."""
    size = np.fmin(rate.value * (1 - rate.value) / rate.mcse**2, used)
    hits, tail = rate.value * size, (1 - level) / 2
    lower = np.where(hits == 0, 0, special.betaincinv(hits, size - hits + 1, tail))
    return lower, np.where(hits == size, 1, special.betainccinv(hits + 1, size - hits, tail))


class Strata(NamedTuple):
    """Each row's stratum (a group and a condition) and replicate, and each stratum's group."""

    stratum: Array
    replicate: Array
    group_of: Array
    groups: int
    replicates: int

    def take(self, rows: Array) -> "Strata":
        return self._replace(stratum=self.stratum[rows], replicate=self.replicate[rows])

    @property
    def group(self) -> Array:
        return self.group_of[self.stratum]

    @property
    def cluster(self) -> Array:
        return self.stratum * self.replicates + self.replicate

    def per_dataset(self, cluster: Array, weights: Array | None = None) -> Array:
        totals = np.bincount(cluster, weights, len(self.group_of) * self.replicates)
        return totals.reshape(-1, self.replicates)


class Pool:
    """The `used` rows among those that were `run`. Methods take one value for each used row."""

    def __init__(self, strata: Strata, run: Array, used: Array) -> None:
        self.rows = np.flatnonzero(run & used).astype(np.int32)
        own, attempted = strata.take(self.rows), strata.take(run)
        self._strata, self.group, self._cluster = strata, own.group, own.cluster
        self.used = self.total()
        self.lost = np.bincount(attempted.group, minlength=strata.groups) - self.used
        self._attempted = (strata.per_dataset(attempted.cluster) > 0).sum(axis=1)
        self._datasets = (strata.per_dataset(self._cluster) > 0).sum(axis=1)
        self.datasets = np.bincount(strata.group_of, self._datasets, strata.groups)

    def total(self, values: Array | None = None) -> Array:
        return np.bincount(self.group, values, self._strata.groups)

    @quiet
    def mean(self, values: Array) -> Estimate:
        value = self.total(values) / self.used
        sums = self._strata.per_dataset(self._cluster, values - value[self.group])
        squares = np.einsum("ij,ij->i", sums, sums)
        # A lone dataset cannot be centred on itself; leaving it errs on the safe side.
        centred = (squares - sums.sum(axis=1) ** 2 / self._attempted).clip(0)
        spread = np.where(
            self._datasets > 1, centred * self._datasets / (self._datasets - 1), squares
        )
        variance = np.bincount(self._strata.group_of, spread, len(value)) / self.used**2
        return Estimate(value, np.where(self.datasets > 1, np.sqrt(variance), np.nan))

    @quiet
    def share(self, happened: Array) -> Estimate:
        value, mcse = self.mean(happened.astype(float))
        return Estimate(value, mcse * np.sqrt(1 - 1 / self.datasets))

    @quiet
    def root_mean(self, values: Array) -> Estimate:
        value, mcse = self.mean(values)
        return Estimate(np.sqrt(value), mcse / (2 * np.sqrt(value)))

    def quantiles(self, values: Array, probabilities: list[float]) -> list[Estimate]:
        """The error is that of the share below the quantile, mapped back (Woodruff 1952)."""
        order = values.argsort()
        ordered = np.append(values[order[self.group[order].argsort(kind="stable")]], np.nan)
        first = np.cumsum(self.used) - self.used

        def at(probability: Array) -> Array:
            is_known = (self.used > 0) & np.isfinite(probability)
            position = np.where(is_known, first + probability.clip(0, 1) * (self.used - 1), -1)
            below, above = (
                ordered[np.floor(position).astype(int)],
                ordered[np.ceil(position).astype(int)],
            )
            return below + position % 1 * (above - below)

        estimates = []
        for probability in probabilities:
            value = at(np.full(len(first), probability))
            reach = self.share(values <= value[self.group]).mcse
            low, high = (probability - reach).clip(0), (probability + reach).clip(max=1)
            with np.errstate(all="ignore"):
                mcse = (at(high) - at(low)) / (high - low) * reach
            estimates.append(Estimate(value, mcse))
        return estimates
