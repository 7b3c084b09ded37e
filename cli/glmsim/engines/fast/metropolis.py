"""Independence Metropolis, with every proposal of a run evaluated in one vectorised pass.

Proposals do not depend on the chain's state, so they can all be drawn and weighed first, and the
chain is then a quick walk over the weights. Single precision decides the clear cases; a decision
within its error is redone in double, so the chain is the one that double precision would give.
"""

import numpy as np

from glmsim.engines.proposal import Proposed
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array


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
    bids = np.append(bids, np.inf)
    # The proposals that would hold a chain past the next step, and the step that would end each
    # stay.
    stays = np.flatnonzero(~(bids[1:] > ratios))
    ends, held, waiting = stays + 2, ratios[stays], np.arange(len(stays))
    while waiting.size:
        waiting = waiting[~(bids[ends[waiting]] > held[waiting])]
        ends[waiting] += 1
    # A stay happens unless its proposal was rejected during an earlier one.
    free, real = 0, []
    for index, (stay, end) in enumerate(zip(stays.tolist(), ends.tolist(), strict=True)):
        if stay >= free:
            real.append(index)
            free = end
    edges = np.zeros(len(bids), int)
    edges[stays[real] + 1], edges[ends[real]] = 1, -1
    return np.maximum.accumulate(np.where(edges[:-1].cumsum(), 0, np.arange(len(ratios))))
