"""Information criteria from pointwise log-likelihoods."""

import math

import numpy as np

from glmsim.numerics.elementary import Array, quiet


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
