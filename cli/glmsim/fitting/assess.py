"""What the metrics of one fit share.

Each part is computed when first asked for, a block of rows at a time, so that memory does not grow
with rows × draws. With group effects, a fitted row has those of its own group, and a new row those
of a new group.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmsim.distributions.families import Family
from glmsim.distributions.families.base import Response
from glmsim.errors import FitError
from glmsim.fitting.fit import Fit
from glmsim.formula.frame import Rows
from glmsim.metrics import criteria, psis, scores
from glmsim.model.covariance import roots, row_sds
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.likelihood import Likelihood
from glmsim.model.maximum import MaximumLikelihood, maximum_likelihood
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

_BLOCK = 100_000
_PLUG_IN_ROWS, _NEW_GROUPS = 1000, 400
_ALL = slice(None)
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
    units: Array | None = None  # each row's group, from 0, if folds must keep groups whole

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

    def shifts(self, rows: Rows, is_new: bool = False, draws: Array | slice = _ALL) -> Array | None:
        """Rows × draws: what group effects add to eta. A row of an unknown group is new too."""
        if not isinstance(likelihood := self.likelihood, GroupedLikelihood):
            return None
        if is_new:
            return row_sds(rows.groups, self._roots[draws]) * self._noise[draws]
        shifts = likelihood.shifts(rows, self.fit.effects[:, draws])
        unknown = [replace(group, z=group.z * (group.index < 0)[:, None]) for group in rows.groups]
        if any(group.z.any() for group in unknown):
            return shifts + row_sds(unknown, self._roots[draws]) * self._noise[draws]
        return shifts

    @cached_property
    def _roots(self) -> Array:
        return roots(self.likelihood.rows.groups, self.points[:, self.likelihood.layout.spreads])

    @cached_property
    def _noise(self) -> Array:
        """A standard normal for each draw, evenly spread."""
        return stream(*self.names, "new groups").permutation(
            scores.normal_positions(len(self.points))
        )

    @cached_property
    def _mean_effects(self) -> Array:
        return self.fit.effects.mean(axis=1, dtype=np.float64)

    def fitted(self, rows: Rows) -> Family:
        """The distribution of each of the fitted rows, at the posterior mean."""
        likelihood, shift = self.likelihood, None
        if isinstance(likelihood, GroupedLikelihood):
            shift = likelihood.shifts(rows, self._mean_effects)
        return likelihood.family_for(rows, self.centre, shift=shift)

    def _evaluate(self, rows: Rows, is_new: bool, dtype: type, draws: slice = _ALL) -> Array:
        shifts = self.shifts(rows, is_new, draws)
        family = self.likelihood.family_for(rows, self.points[draws], dtype, shifts)
        return family.log_density(Response(rows.y[:, None], dtype))

    def log_likelihoods(self, rows: Rows, is_new: bool = False) -> Iterator[Array]:
        """Blocks of rows × draws."""
        step, stride = max(1, _BLOCK // len(self.points)), len(self.points) // 8
        for some in (rows[first : first + step] for first in range(0, len(rows), step)):
            block = self._evaluate(some, is_new, np.float32)
            exact = self._evaluate(some, is_new, np.float64, slice(None, None, stride))
            with np.errstate(invalid="ignore"):
                error = np.abs(block[:, ::stride] - exact).mean()
            is_good = error < _SINGLE_ERROR and np.isfinite(block.min())
            yield block if is_good else self._evaluate(some, is_new, np.float64)

    @cached_property
    def in_sample(self) -> Array:
        """Rows: the three of `criteria.moments`, then the leave-one-out density and its k."""
        share = self.fit.draws.diagnostics.ess_bulk / len(self.points)
        parts = []
        for block in self.log_likelihoods(self.likelihood.rows):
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
        """The log posterior predictive density of each of some new rows."""
        return np.concatenate(
            [criteria.log_mean_exp(b) for b in self.log_likelihoods(rows, is_new=True)]
        )

    def plug_in(
        self, measure: Callable[..., Array], rows: Rows | None = None, *extra: Array
    ) -> Array:
        """`measure(distribution, y, *extra)` of each row, at the posterior mean."""
        rows = self.likelihood.rows if rows is None else rows

        def block(some: slice) -> Array:
            return measure(
                self.fitted(rows[some]), rows.y[some], *(values[some] for values in extra)
            )

        starts = range(0, len(rows), _PLUG_IN_ROWS)
        return np.concatenate([block(slice(first, first + _PLUG_IN_ROWS)) for first in starts])

    @cached_property
    def new_group_forecasts(self) -> Array:
        """Each new row's mean and CRPS, under the plug-in's mixture over new groups."""
        rng, places, found = (
            stream(*self.names, "forecasts"),
            scores.normal_positions(_NEW_GROUPS),
            [],
        )
        root = roots(self.new_rows.groups, self.centre[self.likelihood.layout.spreads])
        for first in range(0, len(self.new_rows), _BLOCK // _NEW_GROUPS):
            rows = self.new_rows[first : first + _BLOCK // _NEW_GROUPS]
            shifts = np.outer(row_sds(rows.groups, root), places)
            mixture = self.likelihood.family_for(
                rows, np.tile(self.centre, (_NEW_GROUPS, 1)), shift=shifts
            )
            found.append(
                [mixture.mean().mean(axis=1), scores.sample_crps(mixture.sample(rng), rows.y)]
            )
        return np.hstack(found)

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

        Raises FitError if any of those fits fails or mixes badly.
        """
        rows = self.likelihood.rows
        units = np.arange(len(rows)) if self.units is None else self.units
        folds = (stream(*self.names, "folds").permutation(units.max() + 1) % self.folds)[units]
        pointwise = np.full(len(rows), np.nan)
        for fold in np.unique(folds).tolist():
            part = self.fit.refit(folds != fold, "fold", fold)
            if not part.draws.mixed_well:
                raise FitError("low ESS", "the chains did not mix")
            pointwise[folds == fold] = Assessment(part).predictive(rows[folds == fold])
        return pointwise
