"""The fast engine: try proposals, from the cheapest on, until one's run passes every check."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmsim.engines.draws import Draws, Settings, Weighted
from glmsim.engines.fast.metropolis import run_chains
from glmsim.engines.fast.mixture import Mixture
from glmsim.engines.pilot import Pilot, run_pilot, screened_ratios
from glmsim.engines.proposal import Proposal, Proposes, efficiency, normalised
from glmsim.engines.ridge import Ridge, RidgeMap, trace_constant
from glmsim.engines.survey import Survey
from glmsim.metrics.psis import MAX_PARETO_K, pareto_k
from glmsim.model.posterior import Posterior

_WARMUP = 20
# Efficiencies of a pilot. Above the first, the mode's own shape will do. Below the second, a run
# falls short of the ESS that `mixed_well` asks for, unless it is thinned.
_GOOD, _POOR = 0.55, 0.3
_MAX_THINNING = 8
_MAX_PROPOSALS = 2_000_000  # for memory's sake; a longer run is not thinned
_MAX_RIDGES = 3


class _Attempt(NamedTuple):
    proposal: Proposes
    pilot: Pilot
    thinning: int = 1


def sample(
    posterior: Posterior,
    found: Survey,
    settings: Settings,
    watched: Sequence[int],
    rng: np.random.Generator,
) -> Draws | None:
    """Draws that passed every check, or None if no proposal fits this posterior."""
    if found.is_doubtful:
        return None
    warmup = _WARMUP if settings.warmup is None else settings.warmup
    for proposal, pilot, wanted in _attempts(posterior, found, rng):
        thinning = max(1, min(wanted, _MAX_PROPOSALS // (settings.chains * settings.draws)))
        length = (1 + warmup + settings.draws) * thinning
        proposed = proposal.draw(rng, settings.chains * length)
        ratios = screened_ratios(posterior, proposed, single=pilot.tolerance > 0)
        k = pareto_k(ratios)
        if not k < MAX_PARETO_K:
            continue
        thresholds = rng.standard_exponential(len(ratios))
        thresholds[::length] = np.inf  # a chain starts wherever its first proposal falls
        states = run_chains(posterior, proposed, ratios, thresholds, pilot.tolerance)
        kept = states.reshape(settings.chains, length)[:, ::thinning][:, -settings.draws :]
        draws = Draws.judged(
            posterior, watched, proposed.theta.take(kept, axis=0), "fast", pareto_k=k
        )
        if draws.mixed_well and found.is_scattered:
            return replace(draws, weighted=Weighted(proposed.theta, normalised(ratios)))
        if draws.mixed_well:
            return draws
    return None


def _attempts(posterior: Posterior, found: Survey, rng: np.random.Generator) -> Iterator[_Attempt]:
    assert found.mode
    dimension = posterior.dimension
    size = max(256, 40 * dimension)
    ridges = [found.ridge] if found.ridge else []
    if found.is_scattered:
        ridges = [*found.long_ridges, *(ridges or _skewed_ridges(posterior, found))]
        yield from _mixtures(posterior, Mixture.over([found.mode, *found.other_modes], ridges), rng)
        return

    proposal = Proposal.at(found.mode)
    if not ridges:
        pilot = run_pilot(posterior, proposal, rng, size)
        if pilot.is_usable and efficiency(pilot.log_ratios) > _GOOD:
            yield _Attempt(proposal.refit(pilot.proposed, pilot.log_ratios), pilot)
        ridges = _skewed_ridges(posterior, found, most=1)
    if ridges and (shape := RidgeMap(ridges[0])).is_usable:
        proposal = Proposal.around(shape, dimension, proposal.freedom)
    for attempt, freedom in enumerate((1.6, 1.0, 0.7)):
        proposal = replace(proposal, freedom=freedom * max(dimension, 5))
        pilot = run_pilot(posterior, proposal, rng, size * (1 + 3 * attempt))
        if pilot.is_usable:
            proposal = proposal.refit(pilot.proposed, pilot.log_ratios)
            if (share := efficiency(pilot.log_ratios)) > _POOR or (attempt and share > 0.05):
                yield _Attempt(proposal, pilot, _thinning(share))
    ridges = [found.ridge] if found.ridge else _skewed_ridges(posterior, found)
    yield from _mixtures(posterior, Mixture.over([found.mode], ridges), rng)


def _thinning(share: float) -> int:
    return min(math.ceil(_POOR / share), _MAX_THINNING)


def _mixtures(
    posterior: Posterior, mixture: Mixture, rng: np.random.Generator
) -> Iterator[_Attempt]:
    size = max(1500, 150 * posterior.dimension)
    for turn in range(5):
        pilot = run_pilot(posterior, mixture, rng, size * (1 + turn // 2))
        if not pilot.is_usable:
            return
        mixture = mixture.refit(pilot.proposed, pilot.log_ratios)
        if (share := efficiency(pilot.log_ratios)) > _GOOD or (turn and share > 0.03):
            yield _Attempt(mixture, pilot, min(1 + turn // 2 + _thinning(share), _MAX_THINNING))


def _skewed_ridges(posterior: Posterior, found: Survey, most: int = _MAX_RIDGES) -> list[Ridge]:
    """A posterior that is far from normal is nearly always so through a parameter other than mu."""
    mode, layout = found.mode, posterior.layout
    assert mode
    rows = np.array([layout.level(name) for name in layout.parameters]).reshape(
        -1, layout.dimension
    )
    rows = rows @ posterior.chart
    if len(rows) > most:
        spread = rows @ mode.scale
        moves = 2.5 * spread / np.linalg.norm(spread, axis=1, keepdims=True) @ mode.scale.T
        above, below = (posterior.log_density(mode.theta + sign * moves) for sign in (1, -1))
        rows = rows[np.argsort(-np.fmax(above, below))[:most]]
    return list(filter(None, (trace_constant(posterior, mode, row) for row in rows)))
