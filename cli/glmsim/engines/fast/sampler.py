"""The fast engine: try proposals, from the cheapest on, until one's run passes every check."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmsim.engines.draws import Draws, Settings, Weighted
from glmsim.engines.fast.metropolis import run_chains
from glmsim.engines.fast.mixture import Mixture
from glmsim.engines.fast.screen import Screen
from glmsim.engines.fast.surrogate import MAX_NOISE, Surrogate, design_size
from glmsim.engines.pilot import Pilot, run_pilot
from glmsim.engines.proposal import (
    Funnel,
    Proposal,
    Proposes,
    efficiency,
    normalised,
    standard_points,
    usual_freedom,
)
from glmsim.engines.ridge import Ridge, RidgeMap, trace_constant
from glmsim.engines.survey import Survey
from glmsim.metrics.psis import MAX_PARETO_K, pareto_k
from glmsim.model.posterior import Posterior

_WARMUP = 20
# Efficiencies of a pilot. Above the first, the mode's own shape will do, and above the second a
# mixture's first. Below the third, a run falls short of the ESS that `mixed_well` asks for, unless
# it is thinned.
_GOOD, _FAIR, _POOR = 0.65, 0.55, 0.3
_MAX_THINNING = 8
_MAX_PROPOSALS = 2_000_000  # for memory's sake; a longer run is not thinned
_MAX_RIDGES = 3
# A chain that rests on one point for more draws than both has missed a tail, perhaps of a parameter
# that the diagnostics do not watch.
_LONGEST_STAY, _STAY_SHARE = 40, 0.015


class _Attempt(NamedTuple):
    proposal: Proposes
    pilot: Pilot
    thinning: int = 1
    surrogate: Surrogate | None = None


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
    posterior = posterior.within(found.walls) if found.walls else posterior
    warmup = _WARMUP if settings.warmup is None else settings.warmup
    count = settings.chains * settings.draws
    for proposal, pilot, wanted, surrogate in _attempts(posterior, found, rng, count):
        thinning = max(1, min(wanted, _MAX_PROPOSALS // count))
        length = (1 + warmup + settings.draws) * thinning
        proposed = proposal.draw(rng, settings.chains * length)
        screen = Screen(posterior, proposed, pilot.tolerance, surrogate)
        thresholds = rng.standard_exponential(len(screen.ratios))
        thresholds[::length] = np.inf  # a chain starts wherever its first proposal falls
        states = run_chains(screen, thresholds)
        if not (k := pareto_k(screen.ratios)) < MAX_PARETO_K:
            continue
        kept = states.reshape(settings.chains, length)[:, ::thinning][:, -settings.draws :]
        if np.bincount(kept.ravel()).max() > max(_LONGEST_STAY, _STAY_SHARE * count):
            continue
        theta = proposed.theta.T.take(kept, axis=1).transpose(1, 2, 0)
        draws = Draws.judged(posterior, watched, theta, "fast", pareto_k=k)
        if draws.mixed_well and found.is_scattered:
            return replace(draws, weighted=Weighted(proposed.theta, normalised(screen.ratios)))
        if draws.mixed_well:
            return draws
    return None


def _attempts(
    posterior: Posterior, found: Survey, rng: np.random.Generator, count: int
) -> Iterator[_Attempt]:
    assert found.mode
    dimension = posterior.dimension
    size = max(256, 40 * dimension)
    ridges = [found.ridge] if found.ridge else []
    if found.is_scattered:
        ridges = [*found.long_ridges, *(ridges or _skewed_ridges(posterior, found))]
        yield from _mixtures(posterior, Mixture.over([found.mode, *found.other_modes], ridges), rng)
        return

    proposal = Proposal(Funnel.at(posterior, found.mode), dimension, usual_freedom(dimension))
    if not ridges:
        needed = design_size(posterior, count)
        placed = proposal.place(standard_points(dimension, needed or size))
        pilot = run_pilot(posterior, placed, MAX_NOISE) if needed else run_pilot(posterior, placed)
        if pilot.is_usable and efficiency(pilot.log_ratios) > _GOOD:
            surrogate = Surrogate.fitted(pilot) if needed else None
            yield _Attempt(proposal.refit(pilot.proposed, pilot.log_ratios), pilot, 1, surrogate)
        ridges = _skewed_ridges(posterior, found, most=1)
    if ridges and (shape := RidgeMap(ridges[0])).is_usable:
        proposal = replace(proposal, shape=shape)
    for attempt, freedom in enumerate((1.6, 1.1, 0.8)):
        proposal = replace(proposal, freedom=2 * round(freedom * max(dimension, 5) / 2))
        pilot = run_pilot(posterior, proposal.draw(rng, size * (1 + 3 * attempt)))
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
        pilot = run_pilot(posterior, mixture.draw(rng, size * (1 + turn // 2)))
        if not pilot.is_usable:
            return
        mixture = mixture.refit(pilot.proposed, pilot.log_ratios)
        if (share := efficiency(pilot.log_ratios)) > _FAIR or (turn and share > 0.03):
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
