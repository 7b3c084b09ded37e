"""Put a family, a link, predictors and a prior together into a posterior."""

from dataclasses import dataclass

import numpy as np

from glmsim.errors import FitError
from glmsim.model.families import FAMILIES
from glmsim.model.formula import Formula
from glmsim.model.links import LINKS
from glmsim.model.mode import find_mode
from glmsim.model.numerics import Array
from glmsim.model.posterior import Posterior
from glmsim.model.predictors import Predictors
from glmsim.model.priors import FLAT, PriorSpec


@dataclass(frozen=True)
class Model:
    family: str
    link: str
    formula: Formula
    prior: PriorSpec = FLAT

    @property
    def label(self) -> str:
        return f"{self.family}:{self.link}"


@dataclass(frozen=True)
class Assembled:
    posterior: Posterior
    # Rows R of the smooths' prior, which is the penalty |R·coefficients|² / 2.
    penalty: Array


def assemble(model: Model, predictors: Predictors, y: Array) -> Assembled:
    link = LINKS[model.link]
    posterior = Posterior(FAMILIES[model.family], link, predictors.basis, y)
    if model.prior != FLAT:
        named = {predictors.names[index]: index for index in predictors.unpenalised}
        prior = model.prior.build(
            named, predictors.x, posterior.working_response, link.has_units, posterior.start[-1]
        )
        posterior = posterior.with_prior(prior)
    if not predictors.smooths:
        return Assembled(posterior, np.zeros((0, len(predictors.names))))
    penalty = _estimate_penalty(posterior, predictors)
    return Assembled(posterior.with_prior(posterior.prior.with_rows(penalty)), penalty)


def _estimate_penalty(posterior: Posterior, predictors: Predictors) -> Array:
    """Maximise the Laplace marginal likelihood in each smoothness (Wood & Fasiolo 2017)."""
    identity = np.eye(len(predictors.names))
    wiggles = [identity[predictors.block(smooth)][1:] for smooth in predictors.smooths]
    noise = posterior.least_squares[1] / posterior.count
    natural = np.array([np.sum((predictors.x @ rows.T) ** 2) / noise for rows in wiggles])
    strengths = 1e-3 * natural
    start, freedom = None, np.full(len(wiggles), np.inf)
    for _ in range(200):
        penalty = np.vstack([rows * s**0.5 for rows, s in zip(wiggles, strengths, strict=True)])
        mode = find_mode(posterior.with_prior(posterior.prior.with_rows(penalty)), start)
        if mode is None:
            raise FitError("no mode", "the smoothness of s() cannot be estimated without a mode")
        start = mode.theta
        spread = posterior.basis.to_coefficients @ mode.scale[:-1]
        variances = np.array([np.sum((rows @ spread) ** 2) for rows in wiggles])
        before, freedom = freedom, np.array([*map(len, wiggles)]) - strengths * variances
        if np.abs(freedom - before).max() < 2e-3:
            break
        sizes = np.array([np.sum((rows @ posterior.coefficients(start)) ** 2) for rows in wiggles])
        strengths = np.clip(freedom / sizes, 1e-12 * natural, 1e3 * natural)
    return penalty
