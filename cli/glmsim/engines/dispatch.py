"""Send a posterior to the engine that was asked for, and on to the other if that one cannot do."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from glmsim.engines.draws import Draws, Settings
from glmsim.engines.fast import sampler as fast
from glmsim.engines.stan import sampler as stan
from glmsim.engines.survey import LONG_TAIL, RUNAWAY, RUNAWAY_DETAIL, SEVERAL_MODES, Survey, survey
from glmsim.errors import FitError
from glmsim.metrics.effect import Marginal
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import quiet
from glmsim.numerics.newton import find_mode

# Draws are too narrow if they have less than this share of the sd that a ridge shows.
_RIDGE_ACCURACY = 0.85
# An sd over this many interquartile ranges comes from a far tail. A normal's is half as large.
_TAIL_HEAVY = 1.5


@quiet
def sample(
    posterior: Posterior,
    settings: Settings,
    watched: Sequence[int],
    rng: np.random.Generator,
    executable: Callable[[], Path],
) -> Draws:
    """Raises FitError where there are no draws to give."""
    likelihood = posterior.likelihood
    found = survey(posterior, watched) if likelihood.is_exact else Survey(find_mode(posterior))
    # NUTS does not cross to another mode, and visits a long tail too seldom to weigh it.
    is_fast = settings.engine == "fast" or found.is_scattered
    while is_fast and likelihood.is_exact:
        if not (draws := fast.sample(posterior, found, settings, watched, rng)):
            break
        if found.walls and _rests_on_walls(posterior, draws, watched):
            raise FitError(RUNAWAY, RUNAWAY_DETAIL)
        w = posterior.linear(draws.theta).reshape(-1, posterior.dimension)
        if not (isinstance(likelihood, GroupedLikelihood) and likelihood.refine(w)):
            return draws
    draws = stan.sample(posterior, found, settings, watched, rng, executable())
    if found.is_doubtful or found.walls or not found.mode:
        return draws
    if found.has_rival_mode:
        raise FitError(SEVERAL_MODES, "no sampler could weigh the posterior's peaks", "cmdstan")
    rows = posterior.gradients(found.mode.theta, watched)
    sds = (draws.theta @ rows.T).std(axis=(0, 1))
    if any((sds < _RIDGE_ACCURACY * ridge.sds(rows)).any() for ridge in found.long_ridges):
        raise FitError(LONG_TAIL, "no sampler reached the whole of the posterior", "cmdstan")
    return draws


def _rests_on_walls(posterior: Posterior, draws: Draws, watched: Sequence[int]) -> bool:
    """Whether an improper posterior's mean and sd would tell more of where it was cut off."""
    assert draws.weighted
    chains, proposals = (posterior.coefficients(t) for t in (draws.theta, draws.weighted.theta))
    for index in watched:
        marginal = Marginal(chains[..., index], (proposals[:, index], draws.weighted.weights))
        if marginal.moments[1] > _TAIL_HEAVY * np.ptp(marginal.quantiles(np.array([0.25, 0.75]))):
            return True
    return False
