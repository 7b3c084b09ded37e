"""One model fitted from Python. docs/python.md is the guide."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from glmsim.check import wording
from glmsim.check.coefficients import coefficient_table
from glmsim.check.compare import Checked
from glmsim.check.newdata import NewRows, new_rows, predictions
from glmsim.check.predict import Forecaster
from glmsim.check.problem import Problem
from glmsim.errors import GlmsimError, InputError
from glmsim.numerics.elementary import Array


def as_source(data: Any) -> Any:
    return Path(data) if isinstance(data, str | PathLike) else data


@dataclass(frozen=True)
class Fit:
    """One converged model. Without `newdata`, its methods are about the fitted rows."""

    coefficients: pl.DataFrame  # as in check's coefficients.csv
    draws: pl.DataFrame  # a column for each coefficient and parameter; chain after chain
    measures: dict[str, float]  # as in check's comparison.csv
    residuals: Array
    rows: Array  # each residual's row of a frame, from 1, or its line of a file
    notes: list[str]
    findings: list[str]
    _problem: Problem = field(repr=False)
    _checked: Checked = field(repr=False)

    @classmethod
    def of(cls, problem: Problem, fit: Checked) -> "Fit":
        draws = pl.DataFrame({name: own.chains.ravel() for name, own in fit.marginals.items()})
        rows = fit.pointwise["residual"], problem.data.positions
        texts = [*problem.notes, *wording.cautions([fit])], wording.misfit(problem, fit)
        return cls(coefficient_table([fit]), draws, fit.measures, *rows, *texts, problem, fit)

    @property
    def _forecaster(self) -> Forecaster:
        assert self._checked.assessment
        return Forecaster(self._checked.assessment, self._problem.scale)

    def _new(self, newdata: Any) -> NewRows | None:
        return None if newdata is None else new_rows(self._problem, as_source(newdata))

    def _rows(self, newdata: Any) -> Any:
        if not (new := self._new(newdata)):
            return self._forecaster.assessment.likelihood.rows
        if new.notes and new.data.dropped:
            raise InputError(f"{new.notes[-1]} Drop them first, so that the results line up")
        return new.rows[self._checked.model.formula.text]

    def predict(self, newdata: Any = None) -> pl.DataFrame:
        """As check's fitted.csv or predictions.csv."""
        return predictions(self._problem, [self._checked], self._new(newdata))

    def cdf(self, y: ArrayLike, newdata: Any = None) -> Array:
        """The posterior predictive P(Y ≤ y), for one y or one a row."""
        return self._forecaster.cdf(self._rows(newdata), np.asarray(y, dtype=float))

    def quantile(self, p: float, newdata: Any = None) -> Array:
        if not 0 < p < 1:
            raise InputError(f"p must lie between 0 and 1, not {p}")
        return self._forecaster.quantile(self._rows(newdata), p)

    def simulate(self, count: int = 1, newdata: Any = None, seed: int = 0) -> Array:
        """Count × rows of responses, each set from one posterior draw."""
        return self._forecaster.simulate(self._rows(newdata), count, seed)

    def to_arviz(self) -> Any:
        """The posterior, the observed data and each row's log-likelihood, as a DataTree."""
        try:
            import arviz_base
        except ImportError:
            raise GlmsimError("this needs ArviZ: pip install 'glmsim[arviz]'") from None
        assessment, scale = self._forecaster.assessment, self._problem.scale
        likelihood, name = assessment.likelihood, self._checked.model.formula.left
        is_density = ~likelihood.family.support(likelihood.link).has_mass_at(likelihood.rows.y)
        pointwise = np.vstack(
            list(assessment.log_likelihoods(likelihood.rows))
        ).T - is_density * np.log(scale.width)
        # A DataTree takes a / in a name for a path.
        groups = {
            "posterior": {
                key.replace("/", "÷"): m.chains for key, m in self._checked.marginals.items()
            },
            "log_likelihood": {
                name.replace("/", "÷"): pointwise.reshape(*assessment.fit.draws.theta.shape[:2], -1)
            },
            "observed_data": {
                name.replace("/", "÷"): scale.offset + scale.width * likelihood.rows.y
            },
        }
        return arviz_base.from_dict(
            groups, coords={"row": self.rows}, dims={name.replace("/", "÷"): ["row"]}
        )
