"""Weigh a small sample against the posterior, in single precision where that is measured to be
safe.
"""

from typing import NamedTuple

import numpy as np

from glmsim.engines.proposal import Proposed
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array, quiet

# With a larger error, so many decisions would be redone in double precision that none is saved.
_MAX_TOLERANCE = 0.08
_PROBES = 12


def log_densities(posterior: Posterior, theta: Array, single: bool) -> Array:
    """In single precision, if asked, wherever that gives a finite value."""
    values = posterior.log_density(theta, np.float32 if single else np.float64)
    if not np.isfinite(values.sum()):
        lost = ~np.isfinite(values)
        # As in Stan, a point that cannot be evaluated is rejected.
        values[lost] = log_densities(posterior, theta[lost], False) if single else -np.inf
    return values


class Pilot(NamedTuple):
    proposed: Proposed
    log_ratios: Array  # log posterior over log proposal
    # A bound on the error of single precision in a log density; 0 if it was not used.
    tolerance: float

    @property
    def is_usable(self) -> bool:
        return bool(np.isfinite(self.log_ratios.max()))


@quiet
def run_pilot(
    posterior: Posterior, proposed: Proposed, most_error: float = _MAX_TOLERANCE
) -> Pilot:
    if not posterior.likelihood.is_linear:
        values = log_densities(posterior, proposed.theta, single=True)
        ratios = values - proposed.log_density
        probes = (ratios > ratios.max() - 10).nonzero()[0][:_PROBES]
        if probes.size == _PROBES:
            errors = posterior.log_density(proposed.theta[probes]) - values[probes]
            if (tolerance := 3 * float(np.abs(errors).max()) + 5e-5) < most_error:
                return Pilot(proposed, ratios, tolerance)
    values = log_densities(posterior, proposed.theta, single=False)
    return Pilot(proposed, values - proposed.log_density, 0.0)
