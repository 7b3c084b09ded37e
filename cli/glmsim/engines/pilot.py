"""Weigh proposals against the posterior, in single precision where that is measured to be safe."""

from dataclasses import dataclass

import numpy as np

from glmsim.engines.proposal import Proposed, Proposes
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array, quiet

# With a larger error, so many decisions would be redone in double precision that none is saved.
_MAX_TOLERANCE = 0.15


@quiet
def screened_ratios(posterior: Posterior, proposed: Proposed, single: bool = True) -> Array:
    """Log posterior over log proposal, in single precision wherever that gives a finite value."""
    values = posterior.log_density(proposed.theta, np.float32 if single else np.float64)
    lost = ~np.isfinite(values)
    if single and lost.any():
        values[lost] = posterior.log_density(proposed.theta[lost])
        lost = ~np.isfinite(values)
    values[lost] = -np.inf  # as in Stan, a point that cannot be evaluated is rejected
    return values - proposed.log_density


@dataclass(frozen=True)
class Pilot:
    proposed: Proposed
    log_ratios: Array
    # A bound on the error of single precision in a difference of log ratios; 0 if it was not used.
    tolerance: float

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.log_ratios.max()))


@quiet
def run_pilot(
    posterior: Posterior, proposal: Proposes, rng: np.random.Generator, size: int
) -> Pilot:
    proposed = proposal.draw(rng, size)
    if not posterior.likelihood.is_linear:
        ratios = screened_ratios(posterior, proposed)
        probes = np.flatnonzero(ratios > ratios.max() - 10)[:24]
        if probes.size > 8:
            exact = posterior.log_density(proposed.theta[probes]) - proposed.log_density[probes]
            tolerance = 4 * float(np.abs(exact - ratios[probes]).max()) + 1e-4
            if tolerance < _MAX_TOLERANCE:
                return Pilot(proposed, ratios, tolerance)
    return Pilot(proposed, screened_ratios(posterior, proposed, single=False), 0.0)
