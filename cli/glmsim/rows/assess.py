"""Criteria and scores of one fit, for a study's row and for `check` alike.

Each is computed when first asked for, a block of observations at a time, so that memory does not
grow with observations × draws.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from glmsim.engines.draws import Draws
from glmsim.errors import FitError
from glmsim.metrics import criteria, psis
from glmsim.model.assemble import Assembled
from glmsim.model.families import Family
from glmsim.model.families.base import Response
from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Basis, Posterior

Measures = dict[str, float]

_BLOCK = 100_000
_PLUG_IN_ROWS = 1000
# Single precision is used where its error in a log density is this far below Monte Carlo error.
_SINGLE_ERROR = 2e-4


class Assessment:
    def __init__(self, assembled: Assembled, draws: Draws, with_loo: bool = True) -> None:
        self.posterior, self._penalty = assembled.posterior, assembled.penalty
        self.theta = draws.theta.reshape(-1, self.posterior.dimension)
        self._centre = self.theta.mean(axis=0)
        self._with_loo = with_loo
        share = draws.diagnostics.ess_bulk / len(self.theta)
        self._relative_efficiency = min(share, 1.0) if share > 0 else 1.0

    @quiet
    def _evaluate(self, q: Array, y: Array, theta: Array, dtype: type) -> Array:
        posterior = self.posterior
        eta: Array = q.astype(dtype) @ theta[:, :-1].T.astype(dtype)
        fitted = posterior.family(posterior.link, eta, posterior.phi(theta).astype(dtype))
        return fitted.log_density(Response(y[:, None], dtype))

    def _log_likelihoods(self, x: Array, y: Array) -> Iterator[Array]:
        """Blocks of observations × draws."""
        step, probes = max(1, _BLOCK // len(self.theta)), self.theta[:: len(self.theta) // 8]
        for first in range(0, len(y), step):
            rows = (
                x[first : first + step] @ self.posterior.basis.to_coefficients,
                y[first : first + step],
            )
            block = self._evaluate(*rows, self.theta, np.float32)
            exact = self._evaluate(*rows, probes, np.float64)
            with np.errstate(invalid="ignore"):
                error = np.abs(block[:, :: len(self.theta) // 8] - exact).mean()
            is_good = error < _SINGLE_ERROR and np.isfinite(block.min())
            yield block if is_good else self._evaluate(*rows, self.theta, np.float64)

    @cached_property
    def _in_sample(self) -> Array:
        """Rows: the three of `criteria.moments`, then the leave-one-out density and its k."""
        parts = []
        for block in self._log_likelihoods(self.posterior.basis.x, self.posterior.y):
            loo = psis.leave_one_out(block, self._relative_efficiency) if self._with_loo else ()
            parts.append(np.vstack([criteria.moments(block), *loo]))
        return np.hstack(parts)

    @property
    def loo_pointwise(self) -> Array:
        return self._in_sample[3]

    @property
    def pareto_k(self) -> Array:
        return self._in_sample[4]

    def loo(self) -> Measures:
        elpd, error = criteria.total(self.loo_pointwise)
        penalty = float(self._in_sample[0].sum()) - elpd
        return {
            "elpd_loo": elpd,
            "elpd_loo_se": error,
            "p_loo": penalty,
            "loo_max_k": float(self.pareto_k.max()),
        }

    def waic(self) -> Measures:
        return criteria.waic(self._in_sample[:3])

    def dic(self) -> Measures:
        plug_in = float(self.posterior.log_likelihood(self._centre[None])[0])
        return criteria.dic(float(self._in_sample[1].sum()), plug_in)

    def classical(self) -> Measures:
        fit = criteria.maximum_likelihood(self.posterior, self._penalty, self._centre)
        if fit is None:
            return {}
        deviance = -2 * fit.log_likelihood
        return {
            "log_likelihood": fit.log_likelihood,
            "df": fit.df,
            "aic": deviance + 2 * fit.df,
            "bic": deviance + math.log(self.posterior.count) * fit.df,
        }

    def predictive(self, x: Array, y: Array) -> Array:
        """The log posterior predictive density of each new observation."""
        return np.concatenate([criteria.log_mean_exp(b) for b in self._log_likelihoods(x, y)])

    def plug_in(
        self, measure: Callable[[Family, Array], Array], rows: tuple[Array, Array] | None = None
    ) -> Array:
        """A measure of each observation, under the distribution at the posterior mean."""
        posterior = self.posterior
        x, y = rows or (posterior.basis.x, posterior.y)
        eta, phi = x @ posterior.coefficients(self._centre), posterior.phi(self._centre)
        blocks = (slice(first, first + _PLUG_IN_ROWS) for first in range(0, len(y), _PLUG_IN_ROWS))
        return np.concatenate(
            [measure(posterior.family(posterior.link, eta[b], phi), y[b]) for b in blocks]
        )

    def kfold(self, folds: Array, sample: Callable[[Posterior, int], Draws]) -> Array:
        """Each observation's log predictive density from a fit without its fold.

        All NaN if any of those fits fails or mixes badly.
        """
        whole = self.posterior
        x, y, pointwise = whole.basis.x, whole.y, np.full(whole.count, np.nan)
        for fold in np.unique(folds).tolist():
            held = folds == fold
            try:
                part = Posterior(whole.family, whole.link, Basis(x[~held]), y[~held])
                part = part.with_prior(whole.prior)
                draws = sample(part, fold)
            except FitError:
                return pointwise * np.nan
            if not draws.mixed_well:
                return pointwise * np.nan
            pointwise[held] = Assessment(Assembled(part, self._penalty), draws).predictive(
                x[held], y[held]
            )
        return pointwise


def finite(measures: Measures) -> Measures:
    """An undefined measure is left out, and so becomes null."""
    return {name: float(value) for name, value in measures.items() if math.isfinite(value)}
