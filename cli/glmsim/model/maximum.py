"""The maximum of the likelihood."""

import copy
from dataclasses import dataclass

import numpy as np

from glmsim.model.integrated import Quadrature
from glmsim.model.likelihood import Likelihood
from glmsim.model.posterior import Posterior
from glmsim.model.prior import Prior
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import Mode, find_mode

# A point this much higher shows that rounding misled the search.
_SHORTFALL = 0.005


@dataclass(frozen=True)
class MaximumLikelihood:
    mode: Mode  # its theta is the layout's w
    log_likelihood: float
    df: float  # counts every parameter; under smoothing, the effective number


def maximum_likelihood(
    likelihood: Likelihood, penalty: Array, start: Array | None = None
) -> MaximumLikelihood | None:
    """Without any prior, but with the smooths' penalty."""
    if not likelihood.is_exact:
        return None
    if isinstance(likelihood, Quadrature):  # a sampler can ignore a constant error; this cannot
        likelihood = copy.copy(likelihood)
        likelihood.nodes = 2 * likelihood.nodes + 3
    bare = Posterior(likelihood, Prior.none(likelihood.layout.dimension).with_penalty(penalty))
    # A maximum at a parameter's limit is only ever approached, so the rough search is kept as well.
    rough = find_mode(bare, start, tolerance=1e-3)
    if rough is None:
        return None
    mode = find_mode(bare, rough.theta, tolerance=1e-7) or rough
    if _is_beaten_nearby(bare, mode):
        return None
    shrinkage = float(np.sum((bare.prior_rows @ mode.scale) ** 2))
    return MaximumLikelihood(
        mode, float(likelihood.total(mode.theta[None])[0]), bare.dimension - shrinkage
    )


def _is_beaten_nearby(posterior: Posterior, mode: Mode) -> bool:
    """At several distances, as the curvature may be no more than rounding too."""
    lengths = np.outer([-0.15, 0.15], 4.0 ** np.arange(5)).ravel()
    steps = [length * axis for axis in mode.scale.T for length in lengths]
    moves = np.array([0 * mode.theta, *(s / max(posterior.overreach(s), 1) for s in steps)])
    at_mode, *nearby = posterior.log_density(mode.theta + moves)
    return any(value > at_mode + _SHORTFALL for value in nearby)
