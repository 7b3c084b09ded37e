"""What the metrics of one fit share.

Each part is computed when first asked for, a block of rows at a time, so that memory does not grow
with rows × draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.families import Family
from glmsim.distributions.families.base import Response
from glmsim.errors import FitError
from glmsim.fitting.fit import Fit
from glmsim.formula.frame import Rows
from glmsim.metrics import criteria, psis, scores
from glmsim.model.likelihood import Likelihood
from glmsim.model.maximum import MaximumLikelihood, maximum_likelihood
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

_BLOCK = 100_000
_PLUG_IN_ROWS = 1000
# Single precision is used where its error in a log density is this far below Monte Carlo error.
_SINGLE_ERROR = 2e-4


@dataclass(frozen=True)
class Assessment:
    fit: Fit
    # These name the streams that all models of one table share: its folds, and its residuals'.
    names: tuple[object, ...] = ()
    with_loo: bool = True
    folds: int = 10
    held_out: Callable[[], Rows] | None = None

    @property
    def likelihood(self) -> Likelihood:
        return self.fit.posterior.likelihood

    @cached_property
    def points(self) -> Array:
        return self.fit.posterior.linear(self.fit.draws.theta).reshape(
            -1, self.fit.posterior.dimension
        )

    @cached_property
    def centre(self) -> Array:
        return self.points.mean(axis=0)

    @cached_property
    def new_rows(self) -> Rows:
        assert self.held_out
        return self.held_out()

    def _evaluate(self, rows: Rows, points: Array, dtype: type) -> Array:
        family = self.likelihood.family_for(rows, points, dtype)
        return family.log_density(Response(rows.y[:, None], dtype))

    def _log_likelihoods(self, rows: Rows) -> Iterator[Array]:
        """Blocks of rows × draws."""
        step, stride = max(1, _BLOCK // len(self.points)), len(self.points) // 8
        for some in (rows[first : first + step] for first in range(0, len(rows), step)):
            block = self._evaluate(some, self.points, np.float32)
            exact = self._evaluate(some, self.points[::stride], np.float64)
            with np.errstate(invalid="ignore"):
                error = np.abs(block[:, ::stride] - exact).mean()
            is_good = error < _SINGLE_ERROR and np.isfinite(block.min())
            yield block if is_good else self._evaluate(some, self.points, np.float64)

    @cached_property
    def in_sample(self) -> Array:
        """Rows: the three of `criteria.moments`, then the leave-one-out density and its k."""
        share = self.fit.draws.diagnostics.ess_bulk / len(self.points)
        parts = []
        for block in self._log_likelihoods(self.likelihood.rows):
            loo = (
                psis.leave_one_out(block, min(share, 1) if share > 0 else 1)
                if self.with_loo
                else ()
            )
            parts.append(np.vstack([criteria.moments(block), *loo]))
        return np.hstack(parts)

    @property
    def loo_pointwise(self) -> Array:
        return self.in_sample[3]

    @property
    def pareto_k(self) -> Array:
        return self.in_sample[4]

    @cached_property
    def maximum(self) -> MaximumLikelihood | None:
        return maximum_likelihood(self.likelihood, self.fit.assembled.penalty, self.centre)

    def predictive(self, rows: Rows) -> Array:
        """The log posterior predictive density of each row."""
        return np.concatenate([criteria.log_mean_exp(b) for b in self._log_likelihoods(rows)])

    def plug_in(
        self, measure: Callable[..., Array], rows: Rows | None = None, *extra: Array
    ) -> Array:
        """`measure(distribution, y, *extra)` of each row, at the posterior mean."""
        rows = self.likelihood.rows if rows is None else rows

        def block(some: slice) -> Array:
            fitted: Family = self.likelihood.family_for(rows[some], self.centre)
            return measure(fitted, rows.y[some], *(values[some] for values in extra))

        starts = range(0, len(rows), _PLUG_IN_ROWS)
        return np.concatenate([block(slice(first, first + _PLUG_IN_ROWS)) for first in starts])

    @cached_property
    def in_sample_crps(self) -> Array:
        return self.plug_in(scores.crps)

    @cached_property
    def residuals(self) -> Array:
        uniform = stream(*self.names, "residuals").random(self.likelihood.count)
        return self.plug_in(scores.quantile_residuals, None, uniform)

    @cached_property
    @quiet
    def kfold_pointwise(self) -> Array:
        """Each row's log predictive density from a fit without its fold.

        All NaN if any of those fits fails or mixes badly.
        """
        rows = self.likelihood.rows
        folds = stream(*self.names, "folds").permutation(len(rows)) % self.folds
        pointwise = np.full(len(rows), np.nan)
        for fold in np.unique(folds).tolist():
            try:
                part = self.fit.refit(folds != fold, "fold", fold)
            except FitError:
                return pointwise * np.nan
            if not part.draws.mixed_well:
                return pointwise * np.nan
            pointwise[folds == fold] = Assessment(part).predictive(rows[folds == fold])
        return pointwise
