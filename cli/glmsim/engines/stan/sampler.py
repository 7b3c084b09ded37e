"""Hamiltonian Monte Carlo through CmdStan, where the posterior is close to standard normal.

With the whitening done beforehand there is no metric to learn. Where a normal fits well, the best
step size and trajectory are known too. Any other run is NUTS, at last with the paper's settings.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from glmsim.engines.draws import Draws, Settings
from glmsim.engines.pilot import run_pilot
from glmsim.engines.proposal import (
    AffineMap,
    Funnel,
    Proposal,
    efficiency,
    standard_points,
    usual_freedom,
)
from glmsim.engines.stan.data import stan_data
from glmsim.engines.stan.nuts import Nuts, run_nuts
from glmsim.engines.survey import Survey
from glmsim.errors import FitError
from glmsim.model.posterior import Posterior

FULL_WARMUP, FULL_ADAPT_DELTA = 500, 0.8
# With few groups, the posterior narrows as their sd falls, and needs shorter steps there.
_GROUPED_ADAPT_DELTA, _CAREFUL_ADAPT_DELTA = 0.88, 0.95
# A pilot's efficiencies. Above the second a fixed trajectory mixes as well as NUTS, but below the
# first only in shorter steps.
_NEAR_NORMAL, _ROUGHLY_NORMAL = 0.55, 0.2
# Below this, the whitening is too poor to do without a learnt metric.
_FAR_FROM_NORMAL = 0.01
# On a standard normal, a little over a quarter turn leaves a draw and its square both uncorrelated.
_TRAJECTORY = 1.74
# A fixed trajectory has no warm-up to warn of trouble, so its ESS must be this share of the draws.
_FIXED_ESS = 0.3


def sample(
    posterior: Posterior,
    found: Survey,
    settings: Settings,
    watched: Sequence[int],
    rng: np.random.Generator,
    executable: Path,
) -> Draws:
    whitening, normality = _whiten(posterior, found)
    data = stan_data(posterior, whitening, found)
    limit = settings.time_limit or default_time_limit(
        settings, posterior.likelihood.count * (1 + 10 * data["C"]), posterior.dimension
    )
    columns = [f"z.{index + 1}" for index in range(posterior.dimension)]

    columns += [
        f"effects.{index + 1}" for index in range(data["edges"][-1] * data["writes_effects"])
    ]

    def run(nuts: Nuts) -> Draws:
        table, divergences = run_nuts(
            executable, data, nuts, int(rng.integers(2**31)), limit, columns
        )
        z, effects = np.split(table, [posterior.dimension], axis=-1)
        theta = whitening(z.reshape(-1, posterior.dimension))[0].reshape(z.shape)
        draws = Draws.judged(posterior, watched, theta, "cmdstan", divergences)
        return (
            replace(draws, effects=np.concatenate(effects).T.astype(np.float32))
            if effects.size
            else draws
        )

    attempts = list(_attempts(settings, found, normality, posterior))
    for nuts in attempts:
        try:
            draws = run(nuts)
        except FitError as error:
            if error.reason != "sampler failed" or nuts is attempts[-1]:
                raise
            continue
        needed = _FIXED_ESS * nuts.chains * nuts.draws if nuts.steps else 0
        if draws.mixed_well and min(draws.diagnostics[1:]) > needed:
            return draws
    # Where only divergences remain, shorter steps may end them.
    if settings.adapt_delta is None and replace(draws, divergences=0).mixed_well:
        return run(
            replace(
                attempts[-1], adapt_delta=round(1 - (1 - (attempts[-1].adapt_delta or 0)) / 4, 4)
            )
        )
    return draws


def default_time_limit(settings: Settings, rows: int, dimension: int) -> float:
    """A minute for the paper's fits, some 200 times their usual cost, and more for larger ones."""
    iterations = settings.chains * (settings.draws + (settings.warmup or FULL_WARMUP))
    size = rows * max(dimension, 10) / 1000
    return 60 * max(1, iterations / 5000) * max(1, size / 4)


def _whiten(posterior: Posterior, found: Survey) -> tuple[AffineMap, float]:
    """The map from z to theta, and how well a normal fits the posterior, from 0 to 1."""
    if found.mode is None:
        likelihood = posterior.likelihood
        sds = np.full(posterior.dimension, likelihood.count**-0.5)
        if not (posterior.logged or likelihood.family.support(likelihood.link).is_discrete):
            sds[posterior.layout.mu] = likelihood.least_squares[1] ** 0.5 / likelihood.count or 1.0
        return AffineMap(np.nan_to_num(posterior.start, neginf=-20), np.diag(sds)), 0.0
    if not posterior.likelihood.is_exact:
        return AffineMap(found.mode.theta, found.mode.scale), 0.0
    laplace, dimension = Funnel.at(posterior, found.mode), posterior.dimension
    laplace = laplace.affine if isinstance(laplace, Funnel) else laplace
    proposal = Proposal(laplace, dimension, usual_freedom(dimension))
    points = standard_points(dimension, max(600, 60 * dimension))
    pilot = run_pilot(posterior, proposal.place(points))
    adjust = pilot.is_usable and proposal.refit(pilot.proposed, pilot.log_ratios).adjust
    if not adjust:
        return laplace, 0.0
    centre = laplace.centre + laplace.scale @ adjust.centre
    return AffineMap(centre, laplace.scale @ adjust.scale), efficiency(pilot.log_ratios)


def _attempts(
    settings: Settings, found: Survey, normality: float, posterior: Posterior
) -> Iterator[Nuts]:
    def nuts(warmup: int, adapt_delta: float | None, learn_metric: bool = False) -> Nuts:
        return Nuts(
            chains=settings.chains,
            draws=settings.draws,
            warmup=warmup if settings.warmup is None else settings.warmup,
            adapt_delta=settings.adapt_delta or adapt_delta,
            step_size=min(1.05, 1.55 * posterior.dimension**-0.25),
            max_treedepth=settings.max_treedepth,
            learn_metric=learn_metric,
            watch_warmup=learn_metric,
        )

    if posterior.likelihood.rows.groups:
        if found.mode and posterior.likelihood.is_exact and not found.is_doubtful:
            yield nuts(100, _GROUPED_ADAPT_DELTA)
        yield nuts(FULL_WARMUP, _CAREFUL_ADAPT_DELTA, learn_metric=True)
        return
    if not (found.is_doubtful or found.is_scattered):
        steps = math.ceil(_TRAJECTORY / (0.88 * min(1, (7 / posterior.dimension) ** 0.25)))
        steps += 0 if normality > _NEAR_NORMAL else (steps + 1) // 2
        is_free = settings.adapt_delta is None and settings.warmup is None
        if normality > _ROUGHLY_NORMAL and is_free and steps < 2**settings.max_treedepth:
            yield replace(nuts(20, None), steps=steps, step_size=_TRAJECTORY / steps, digits=4)
        if normality > _FAR_FROM_NORMAL:
            yield nuts(100, FULL_ADAPT_DELTA)
    yield nuts(FULL_WARMUP, FULL_ADAPT_DELTA, learn_metric=True)
