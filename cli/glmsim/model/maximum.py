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
    shrinkage = float(np.sum((bare.prior_rows @ mode.scale) ** 2))
    return MaximumLikelihood(
        mode, float(likelihood.total(mode.theta[None])[0]), bare.dimension - shrinkage
    )
