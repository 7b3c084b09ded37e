"""Scores and residuals of one distribution for each observation. Smaller scores are better."""

import numpy as np
from scipy import special

from glmsim.distributions.families import Family
from glmsim.numerics.elementary import Array, quiet


def log_score(fitted: Family, y: Array) -> Array:
    return -fitted.log_density(y)


@quiet
def spherical_score(fitted: Family, y: Array) -> Array:
    """NaN where the squared density has no finite integral, which each family knows exactly."""
    norm = np.sqrt(fitted.square_integral())
    return np.where(np.isfinite(norm), -np.exp(fitted.log_density(y)) / norm, np.nan)


@quiet
def crps(fitted: Family, y: Array) -> Array:
    """The integral of F² below y and of (1 - F)² above it."""
    points, weights = fitted.quadrature(kink=y)
    points = np.where(weights > 0, points, y)
    log_cdf, log_sf = fitted.log_tails(points)
    return (weights * np.exp(2 * np.where(points < y, log_cdf, log_sf))).sum(axis=0)


def sample_crps(draws: Array, y: Array) -> Array:
    """From rows × draws, without bias."""
    count = draws.shape[1]
    half_gap = np.sort(draws) @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(draws - y[:, None]).mean(axis=1) - half_gap


@quiet
def quantile_residuals(fitted: Family, y: Array, uniform: Array) -> Array:
    """Φ⁻¹(F(y)), from whichever tail is smaller, so that an outlier stays finite.

    Where y has a probability of its own, `uniform` picks a point of the step that F takes there
    (Dunn & Smyth 1996).
    """
    log_cdf, log_sf = fitted.log_tails(y)
    if (is_step := fitted.support(fitted.link).has_mass_at(y)).any():
        moved = np.where(is_step, fitted.log_density(y) + np.log(uniform), -np.inf)
        log_cdf, log_sf = log_cdf + np.log1p(-np.exp(moved - log_cdf)), np.logaddexp(log_sf, moved)
    return np.where(log_cdf < log_sf, special.ndtri_exp(log_cdf), -special.ndtri_exp(log_sf))


def normal_positions(count: int) -> Array:
    """Where the ordered residuals are expected (Blom's plotting positions)."""
    return special.ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))


@quiet
def normality(residuals: Array) -> float:
    """The correlation in the normal Q-Q plot (Filliben 1975); 1 is perfect."""
    return float(np.corrcoef(np.sort(residuals), normal_positions(len(residuals)))[0, 1])
