"""How smooth each s() is: the maximum of the Laplace marginal likelihood (Wood & Fasiolo 2017)."""

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.errors import FitError
from glmsim.formula.frame import Frame
from glmsim.model.likelihood import Likelihood
from glmsim.model.posterior import Posterior
from glmsim.model.prior import Prior
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import find_mode


def estimate_penalty(likelihood: Likelihood, prior: Prior, frame: Frame) -> Array:
    """Rows R, such that the smooths' prior is the penalty |R·coefficients|² / 2."""
    layout, wiggles, information = likelihood.layout, [], []
    for name, predictors in frame.predictors.items():
        for smooth in predictors.smooths:
            columns = predictors.block(smooth)
            wiggles.append(np.eye(layout.dimension)[layout.blocks[name].at][columns][1:])
            is_known = name == MU and not likelihood.family.support(likelihood.link).is_discrete
            noise = likelihood.least_squares[1] / likelihood.count if is_known else 1.0
            information.append(np.sum(predictors.x[:, columns][:, 1:] ** 2) / noise)
    if not wiggles:
        return np.zeros((0, layout.dimension))
    natural, sizes = np.array(information), np.array([*map(len, wiggles)])
    strengths = 1e-3 * natural
    start, freedom = None, np.full(len(wiggles), np.inf)
    for _ in range(200):
        penalty = np.vstack([rows * s**0.5 for rows, s in zip(wiggles, strengths, strict=True)])
        posterior = Posterior(likelihood, prior.with_penalty(penalty))
        if (mode := find_mode(posterior, start)) is None:
            raise FitError("no mode", "the smoothness of s() cannot be estimated without a mode")
        start = mode.theta
        spread = layout.to_coefficients @ posterior.jacobian(start) @ mode.scale
        variances = np.array([np.sum((rows @ spread) ** 2) for rows in wiggles])
        before, freedom = freedom, sizes - strengths * variances
        if np.abs(freedom - before).max() < 2e-3:
            break
        squares = np.array(
            [np.sum((rows @ posterior.coefficients(start)) ** 2) for rows in wiggles]
        )
        strengths = np.clip(freedom / squares, 1e-12 * natural, 1e3 * natural)
    return penalty
