"""The quantities that a study asks about, and a fit's draws of those on the response's scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.links import IDENTITY, LOG
from glmsim.distributions.parameters import MU
from glmsim.distributions.quadrature import normal_rule
from glmsim.fitting.fit import Fit
from glmsim.formula.frame import Rows
from glmsim.metrics.effect import Marginal
from glmsim.model.covariance import roots, row_sds
from glmsim.model.likelihood import Likelihood
from glmsim.numerics.elementary import Array, quiet

COEFFICIENT, DIFFERENCE, RATIO = "coefficient", "difference", "ratio"
NULLS = {COEFFICIENT: 0.0, DIFFERENCE: 0.0, RATIO: 1.0}

_BLOCK = 80_000
# A quick way is used where it errs by less than this share of the posterior sd.
_TOLERANCE = 0.005
_CHECKED_DRAWS = 6
_ETA_NODES, _PHI_NODES = 256, 6


def contrast(estimand: str, baseline: Array, treated: Array) -> Array:
    with np.errstate(all="ignore"):
        return treated - baseline if estimand == DIFFERENCE else treated / baseline


@dataclass(frozen=True)
class Scenario:
    """A table's rows with the treatment set."""

    rows: Rows

    @cached_property
    def distinct(self) -> tuple[Rows, Array]:
        """Each distinct row once, and its share of the table."""
        rows = self.rows
        columns = [*rows.x.values(), *rows.offsets.values(), rows.trials + np.zeros(len(rows))]
        values = np.column_stack([*columns, *(group.z for group in rows.groups)])
        keys = values @ np.sqrt(np.arange(2, values.shape[1] + 2))
        _, first, position, counts = np.unique(keys, True, True, True)
        if len(first) == len(rows) or (values[first][position] != values).any():
            return rows, np.full(len(rows), 1 / len(rows))
        return rows[first], counts / len(rows)


@quiet
def mean_responses(fit: Fit, scenarios: list[Scenario]) -> list[Marginal]:
    """For each scenario, the draws of E[y] averaged over its rows."""
    likelihood, theta, extra = fit.posterior.likelihood, fit.draws.theta, fit.draws.weighted
    flat = theta.reshape(-1, theta.shape[-1])
    is_new = np.append(True, flat[1:, 0] != flat[:-1, 0])  # a chain that stays need not be redone
    points = flat[is_new] if extra is None else np.vstack([flat[is_new], extra.theta])
    w = fit.posterior.linear(points)
    found = np.array([_quickly(likelihood, *scenario.distinct, w) for scenario in scenarios])

    some = np.linspace(0, is_new.sum() - 1, _CHECKED_DRAWS).astype(int)
    exact = np.array([_directly(likelihood, *s.distinct, w[some], np.float64) for s in scenarios])
    spread = (found[1:] - found[0])[:, : is_new.sum()].std(axis=1).min()
    errors = found[:, some] - exact
    if not (np.isfinite(found).all() and np.abs(errors - errors[0]).max() <= _TOLERANCE * spread):
        found = np.array([_directly(likelihood, *s.distinct, w, np.float64) for s in scenarios])
    return [
        Marginal(
            means[is_new.cumsum() - 1].reshape(theta.shape[:2]),
            extra and (means[is_new.sum() :], extra.weights),
        )
        for means in found
    ]


def marginal_contrast(estimand: str, baseline: Marginal, treated: Marginal) -> Marginal | None:
    """None where the mean does not exist."""
    chains, weighted = contrast(estimand, baseline.chains, treated.chains), None
    if baseline.weighted and treated.weighted:
        weighted = (
            contrast(estimand, baseline.weighted[0], treated.weighted[0]),
            treated.weighted[1],
        )
    return Marginal(chains, weighted) if np.isfinite(chains).all() else None


def _directly(likelihood: Likelihood, rows: Rows, shares: Array, w: Array, dtype: type) -> Array:
    step, total = max(1, _BLOCK // len(w)), np.zeros(len(w))
    for some in (slice(first, first + step) for first in range(0, len(rows), step)):
        for weight, shift in _new_groups(likelihood, rows[some], w, dtype):
            means = likelihood.family_for(rows[some], w, dtype, shift).mean()
            total += weight * (shares[some].astype(means.dtype) @ means)
    return total


def _new_groups(
    likelihood: Likelihood, rows: Rows, w: Array, dtype: type
) -> Iterable[tuple[float, Array | None]]:
    """A rule for the average over group effects."""
    if not rows.groups:
        return [(1.0, None)]
    sds = row_sds(rows.groups, roots(rows.groups, w[:, likelihood.layout.spreads]))
    if likelihood.link is LOG:  # then every mean is a multiple of mu
        return [(1.0, sds**2 / 2)]
    places, weights = normal_rule(7 if dtype is np.float32 else 21)
    return ((weight, place * sds) for place, weight in zip(places, weights, strict=True))


def _quickly(likelihood: Likelihood, rows: Rows, shares: Array, w: Array) -> Array:
    if likelihood.link is IDENTITY:
        average = Rows(rows.y[:1], {name: (shares @ x)[None] for name, x in rows.x.items()})
        offset = shares @ rows.offsets[MU] if MU in rows.offsets else 0.0
        return _directly(likelihood, average, np.ones(1), w, np.float64) + offset
    if not likelihood.family.has_costly_mean(likelihood.link):
        return _directly(likelihood, rows, shares, w, np.float32)
    if len(rows.x) > 1 or rows.groups or len(rows) * len(w) < 4 * _ETA_NODES * _PHI_NODES:
        return _directly(likelihood, rows, shares, w, np.float64)
    return _from_table(likelihood, rows, shares, w)


def _from_table(likelihood: Likelihood, rows: Rows, shares: Array, w: Array) -> Array:
    """The mean is tabulated: by straight lines in eta, and by a polynomial in log phi."""
    (parameter,), u = likelihood.family.parameters, w[:, likelihood.layout.constants["phi"]]
    q = rows.x[MU] @ likelihood.basis.to_coefficients
    offset = rows.offsets.get(MU, np.zeros(len(rows)))
    centre, spread = w[:, likelihood.layout.mu].mean(axis=0), w[:, likelihood.layout.mu].std(axis=0)
    reach = 6 * np.sqrt(q**2 @ spread**2)
    low, high = (q @ centre + offset - reach).min(), (q @ centre + offset + reach).max()

    angles = np.pi * (np.arange(_PHI_NODES) + 0.5) / _PHI_NODES
    middle, half = (u.max() + u.min()) / 2, np.ptp(u) / 2
    phi = parameter.value(middle + half * np.cos(angles))[:, None]
    table = likelihood.family(likelihood.link, np.linspace(low, high, _ETA_NODES), phi).mean()
    vander = np.polynomial.chebyshev.chebvander
    table = np.linalg.solve(vander(np.cos(angles), _PHI_NODES - 1), table).astype(np.float32)
    powers = vander((u - middle) / half, _PHI_NODES - 1).astype(np.float32)

    scale, step, parts = (_ETA_NODES - 1) / (high - low), max(1, _BLOCK // max(len(rows), 400)), []
    slopes, start = (q.T * scale).astype(np.float32), ((offset - low) * scale).astype(np.float32)
    for some in (slice(first, first + step) for first in range(0, len(w), step)):
        places = w[some, likelihood.layout.mu].astype(np.float32) @ slopes + start
        cells = places.clip(0, _ETA_NODES - 2).astype(np.int32)
        own = (powers[some] @ table).ravel()
        places -= cells
        cells += np.arange(len(cells), dtype=np.int32)[:, None] * _ETA_NODES
        left = own.take(cells)
        parts.append((left + places * (own[1:].take(cells) - left)) @ shares.astype(np.float32))
    return np.concatenate(parts, dtype=np.float64)
