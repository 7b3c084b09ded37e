"""Information criteria from pointwise log-likelihoods, and the fit behind the classical ones."""

import math
from dataclasses import dataclass

import numpy as np

from glmsim.model.mode import Mode, find_mode
from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Posterior
from glmsim.model.priors import Prior, ShapePrior


def total(pointwise: Array) -> tuple[float, float]:
    """A sum over observations, and its standard error."""
    return float(pointwise.sum()), math.sqrt(len(pointwise) * pointwise.var(ddof=1))


@quiet
def log_mean_exp(log_likelihood: Array) -> Array:
    """Each observation's log posterior predictive density, from observations × draws."""
    top = log_likelihood.max(axis=1)
    return top + np.log(np.exp(log_likelihood - top[:, None]).mean(axis=1).astype(np.float64))


@quiet
def moments(log_likelihood: Array) -> Array:
    """For each observation: the log mean density, and the mean and variance of the log density."""
    mean = log_likelihood.mean(axis=1, dtype=np.float64)
    centred = log_likelihood - mean[:, None].astype(log_likelihood.dtype)
    variance = np.einsum("ij,ij->i", centred, centred) / (log_likelihood.shape[1] - 1)
    return np.array([log_mean_exp(log_likelihood), mean, variance])


def waic(pointwise_moments: Array) -> dict[str, float]:
    """On the deviance scale. `waic` uses the variance penalty, as the loo package does."""
    lppd, mean, variance = pointwise_moments.sum(axis=1).tolist()
    first = 2 * (lppd - mean)
    return {
        "waic": -2 * (lppd - variance),
        "p_waic": variance,
        "waic1": -2 * (lppd - first),
        "p_waic1": first,
    }


def dic(mean_log_likelihood: float, at_posterior_mean: float) -> dict[str, float]:
    penalty = 2 * (at_posterior_mean - mean_log_likelihood)
    return {"dic": -2 * mean_log_likelihood + penalty, "pd": penalty}


@dataclass(frozen=True)
class MaximumLikelihood:
    mode: Mode
    log_likelihood: float
    df: float  # counts phi; under smoothing, the effective number


def maximum_likelihood(
    posterior: Posterior, penalty: Array, start: Array | None = None
) -> MaximumLikelihood | None:
    """Without any prior, but with the smooths' penalty."""
    bare = posterior.with_prior(Prior(penalty, np.zeros(len(penalty)), ShapePrior(power=0.0)))
    # A maximum at the limit of phi is only ever approached, so the rough search is kept as well.
    rough = find_mode(bare, start, tolerance=1e-3)
    if rough is None:
        return None
    mode = find_mode(bare, rough.theta, tolerance=1e-7) or rough
    shrinkage = float(np.sum((bare.prior_rows @ mode.scale[:-1]) ** 2))
    return MaximumLikelihood(
        mode, float(bare.log_likelihood(mode.theta[None])[0]), bare.dimension - shrinkage
    )
