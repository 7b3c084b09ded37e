"""Independence Metropolis, with every proposal of a run weighed in one vectorised pass.

Proposals do not depend on the chain's state, so they can all be drawn and weighed first, and the
chain is then a quick walk over the weights. Rough weights decide the clear cases. A decision within
their error is redone with better ones, up to the exact density in double precision.
"""

import numpy as np

from glmsim.engines.fast.screen import Screen
from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel


def run_chains(screen: Screen, thresholds: Array) -> Array:
    """The proposal that each step rests on.

    `thresholds` are -log of uniform variates, and inf where a chain starts.
    """
    states = np.empty(len(thresholds), np.int64)
    while True:
        if not screen.sharpen(_walk(screen.ratios, screen.bounds, thresholds, states)):
            return states


@kernel("b1[::1](f8[::1], f8[::1], f8[::1], i8[::1])")
def _walk(ratios: Array, bounds: Array, thresholds: Array, states: Array) -> Array:
    """Fills in `states`, and marks the proposals whose errors could have changed a decision."""
    is_close, held = np.zeros(len(ratios), np.bool_), 0
    for step in range(len(ratios)):
        margin = ratios[step] + thresholds[step] - ratios[held]
        if abs(margin) < bounds[step] + bounds[held]:
            is_close[step] = is_close[held] = True
        held = step if (margin > 0) | (thresholds[step] == np.inf) else held
        states[step] = held
    return is_close
