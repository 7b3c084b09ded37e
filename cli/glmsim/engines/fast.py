"""Independence Metropolis, with every proposal of a run evaluated in one vectorised pass.

Proposals do not depend on the chain's state, so they can all be drawn and weighed first, and the
chain is then a quick walk over the weights. Single precision decides the clear cases; a decision
within its error is redone in double, so the chain is the one that double precision would give.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from glmsim.engines.draws import Draws, Settings
from glmsim.engines.proposal import Proposal, Proposed, efficiency
from glmsim.engines.ridge import RidgeMap, trace_ridge
from glmsim.engines.survey import Pilot, Survey, run_pilot, screened_ratios
from glmsim.metrics.psis import pareto_k
from glmsim.model.numerics import Array
from glmsim.model.posterior import Posterior

MAX_PARETO_K = 0.7
_WARMUP = 20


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
    length = 1 + warmup + settings.draws
    for proposal, pilot in _tuned_proposals(posterior, found, rng):
        proposed = proposal.draw(rng, settings.chains * length)
        ratios = screened_ratios(posterior, proposed, single=pilot.tolerance > 0)
        k = pareto_k(ratios)
        if not k < MAX_PARETO_K:
            continue
        thresholds = rng.standard_exponential(len(ratios))
        thresholds[::length] = np.inf  # a chain starts wherever its first proposal falls
        states = run_chains(posterior, proposed, ratios, thresholds, pilot.tolerance)
        kept = states.reshape(settings.chains, length)[:, -settings.draws :]
        draws = Draws.judged(posterior, watched, proposed.theta[kept], "fast", pareto_k=k)
        if draws.mixed_well:
            return draws
    return None


def _tuned_proposals(
    posterior: Posterior, found: Survey, rng: np.random.Generator
) -> Iterator[tuple[Proposal, Pilot]]:
    """Proposals worth a full run, from the cheapest to the most robust."""
    assert found.mode
    dimension = posterior.dimension
    size = max(256, 40 * dimension)
    ridge = found.ridge
    proposal = found.proposal()
    if ridge is None:
        pilot = run_pilot(posterior, proposal, rng, size)
        if _is_usable(pilot) and efficiency(pilot.log_ratios) > 0.55:
            yield proposal.refit(pilot.proposed, pilot.log_ratios), pilot
        ridge = trace_ridge(posterior, found.mode)

    shape = RidgeMap(ridge) if ridge and len(ridge.u) > 3 else proposal.shape
    proposal = Proposal.around(shape, dimension, proposal.freedom)
    for attempt, freedom in enumerate((1.6, 1.0, 0.7, 0.6)):
        proposal = Proposal(shape, proposal.adjust, freedom * max(dimension, 5))
        pilot = run_pilot(posterior, proposal, rng, size * (1 + 3 * attempt))
        if _is_usable(pilot):
            proposal = proposal.refit(pilot.proposed, pilot.log_ratios)
            if efficiency(pilot.log_ratios) > 0.1:
                yield proposal, pilot


def _is_usable(pilot: Pilot) -> bool:
    return bool(np.isfinite(pilot.log_ratios.max()))


def run_chains(
    posterior: Posterior, proposed: Proposed, ratios: Array, thresholds: Array, tolerance: float
) -> Array:
    """The proposal that each step rests on. `thresholds` are -log of uniform variates."""
    ratios = ratios.copy()
    is_exact = np.zeros(len(ratios), dtype=bool)
    states = _walk(ratios, thresholds)
    while tolerance:
        with np.errstate(invalid="ignore"):
            margins = ratios[1:] + thresholds[1:] - ratios[states[:-1]]
        close = np.flatnonzero(np.abs(margins) < tolerance)
        doubtful = np.union1d(close + 1, states[close])
        doubtful = doubtful[~is_exact[doubtful]]
        if not doubtful.size:
            break
        exact = posterior.log_density(proposed.theta[doubtful])
        ratios[doubtful], is_exact[doubtful] = exact - proposed.log_density[doubtful], True
        accepts = ratios[close + 1] + thresholds[close + 1] > ratios[states[close]]
        if (accepts == (margins[close] > 0)).all():
            break
        states = _walk(ratios, thresholds)
    return states


def _walk(ratios: Array, thresholds: Array) -> Array:
    with np.errstate(invalid="ignore"):
        bids = np.where(np.isinf(thresholds), np.inf, ratios + thresholds)
    held = ratios.tolist()
    current = -np.inf
    rejected = []
    for step, bid in enumerate(bids.tolist()):
        if bid > current:
            current = held[step]
        else:
            rejected.append(step)
    states = np.arange(len(ratios))
    states[rejected] = 0
    return np.maximum.accumulate(states)
