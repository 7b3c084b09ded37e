"""A first look at a posterior, which both engines start from."""

from dataclasses import dataclass

import numpy as np

from glmsim.engines.proposal import AffineMap, Proposal, Proposed
from glmsim.engines.ridge import DEPTH, RUNAWAY_U, Ridge, is_walled_in, trace_ridge
from glmsim.errors import FitError
from glmsim.model.mode import Mode, find_mode
from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Posterior

RUNAWAY = "runaway posterior"
RUNAWAY_DETAIL = "the coefficients grow without bound at no cost in likelihood"
# In log density. Plain NUTS on the paper's data crossed every valley shallower than 6.
_NO_BARRIER = 2.5
# A plateau this far below the mode has no half-way ledges worth looking for.
_REMOTE_PLATEAU = 100.0
# A chain this many posterior sds from the mode is on a plateau, and will not find its way back.
_ESCAPE_DISTANCE = 2000.0


@dataclass(frozen=True)
class Survey:
    mode: Mode | None
    ridge: Ridge | None = None
    # A chain might or might not run away: only a real run can tell.
    is_doubtful: bool = False
    # Where such a run is given up: below this u, or this far from the mode.
    escape_u: float = -1e300
    escape_distance: float = 1e150

    def proposal(self) -> Proposal:
        assert self.mode
        dimension = len(self.mode.theta)
        shape = AffineMap(self.mode.theta, self.mode.scale)
        return Proposal.around(shape, dimension, freedom=max(10, 2 * dimension))


@quiet
def survey(posterior: Posterior) -> Survey:
    """Raises FitError for a posterior that is certain to run away."""
    mode = find_mode(posterior)
    if posterior.can_run_away:
        return _survey_valley(posterior, mode)
    theta = mode.theta if mode else posterior.start
    plateau = posterior.family.plateau(posterior.link, posterior.y, posterior.basis.q @ theta[:-1])
    if not posterior.flat_directions or (mode is None and plateau == -np.inf):
        return Survey(mode, is_doubtful=mode is None)
    if plateau == -np.inf:
        return Survey(mode, escape_distance=_ESCAPE_DISTANCE)
    # The plateau's volume grows with each flat direction, and makes up for more of its depth.
    depth = posterior.log_likelihood(theta[None])[0] - plateau
    is_doubtful = (
        mode is None
        or not depth > 16 + 2 * posterior.flat_directions
        or (depth < _REMOTE_PLATEAU and not is_walled_in(posterior, mode))
    )
    return Survey(mode, is_doubtful=is_doubtful, escape_distance=_ESCAPE_DISTANCE)


def _survey_valley(posterior: Posterior, mode: Mode | None) -> Survey:
    ridge = trace_ridge(posterior, mode) if mode else None
    if ridge is None:
        return Survey(mode, is_doubtful=True, escape_u=RUNAWAY_U)
    depth, escape_u = ridge.barrier()
    if depth < _NO_BARRIER and ridge.u[0] < RUNAWAY_U and ridge.log_marginal.argmax() == 0:
        raise FitError(RUNAWAY, RUNAWAY_DETAIL)
    return Survey(mode, ridge.up_to_valley(), depth < DEPTH, escape_u)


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


@quiet
def run_pilot(
    posterior: Posterior, proposal: Proposal, rng: np.random.Generator, size: int
) -> Pilot:
    proposed = proposal.draw(rng, size)
    if not posterior.is_linear:
        ratios = screened_ratios(posterior, proposed)
        probes = np.flatnonzero(ratios > ratios.max() - 10)[:24]
        if probes.size > 8:
            exact = posterior.log_density(proposed.theta[probes]) - proposed.log_density[probes]
            tolerance = 4 * float(np.abs(exact - ratios[probes]).max()) + 1e-4
            if tolerance < 0.15:
                return Pilot(proposed, ratios, tolerance)
    return Pilot(proposed, screened_ratios(posterior, proposed, single=False), 0.0)
