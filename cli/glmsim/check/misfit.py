"""Tests on a fit's quantile residuals, each of which raises a false alarm once in 100."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from glmsim.distributions.parameters import MU
from glmsim.fitting.assess import Assessment
from glmsim.formula.formula import Formula
from glmsim.formula.predictors import Table
from glmsim.model.likelihood import Likelihood
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

FALSE_ALARM = 0.01
FITTED = "the fitted value"
_FEW_VALUES, _CURVES, _SLICES = 8, 4, 5
_FEWEST_ROWS = 20
_SIMULATED_ROWS = 4000


@dataclass(frozen=True)
class Test:
    check: str  # trend, spread, dispersion, zeros or shape
    p_value: float  # after allowing for the number of predictors tried
    against: str = ""
    # What was seen: the least and most of a mean or sd over slices; a count and its expectation;
    # a variance and 1; or a skewness and an excess kurtosis.
    sizes: tuple[float, float] = (0.0, 0.0)

    @property
    def is_alarm(self) -> bool:
        return self.p_value < FALSE_ALARM


def explanatory(assessment: Assessment, table: Table, formula: Formula) -> Table:
    """The predictors, after the fitted value. That leaves out group effects, which are shrunk."""
    eta = assessment.likelihood.family_for(assessment.likelihood.rows, assessment.centre).mean()
    return ({FITTED: eta} if np.isfinite(eta).all() and np.ptp(eta) else {}) | {
        n: table[n] for n in formula.predictors
    }


def is_categorical(values: Array) -> bool:
    return values.dtype.kind != "f" or len(np.unique(values)) <= _FEW_VALUES


def slices(values: Array, count: int) -> Array:
    """Each row's category, or else its place among slices of equal size."""
    if not is_categorical(values):
        values = np.quantile(values, np.linspace(0, 1, count + 1)[1:-1]).searchsorted(values)
    return np.unique(values, return_inverse=True)[1]


@quiet
def misfit(assessment: Assessment, against: Table) -> list[Test]:
    likelihood, residuals = assessment.likelihood, assessment.residuals.clip(-8, 8)
    if likelihood.count < _FEWEST_ROWS:
        return []
    rows, support = likelihood.rows, likelihood.family.support(likelihood.link)
    # Normal scores of the sizes, so that heavy tails do not pass for unequal spread.
    sizes = np.abs(residuals) / np.sqrt(1 - likelihood.basis.leverages.clip(max=0.9))
    sizes = special.ndtri((sizes.argsort().argsort() + 0.5) / len(sizes))
    tests = [
        *_along("trend", residuals, rows.x[MU], against, residuals, np.mean),
        *_along(
            "spread", sizes, rows.x.get("phi", np.ones((len(sizes), 1))), against, residuals, np.std
        ),
    ]
    if not support.is_discrete and not support.atoms:
        return [*tests, _shape(residuals)]
    if rows.groups:  # their effects take up some of any excess
        return tests
    if not likelihood.family.parameters and (rows.trials.max() > 1 or support.upper > 1):
        tests.append(_dispersion(residuals, likelihood.layout.dimension))
    if support.is_discrete and support.lower == 0 and support.upper > 1 and not support.atoms:
        tests += _zeros(assessment)
    return tests


def _along(
    check: str,
    values: Array,
    allowed: Array,
    against: Table,
    residuals: Array,
    size: Callable[[Array], float],
) -> Iterator[Test]:
    """F tests of curves in each column, beyond what the model's own terms could have fitted."""
    known, found = (
        linalg.orth(
            np.column_stack([np.ones(len(values)), allowed / np.linalg.norm(allowed, axis=0)])
        ),
        {},
    )
    rest = values - known @ (known.T @ values)
    for name, column in against.items():
        if is_categorical(column):
            curves = np.equal.outer(places := slices(column, 0), range(places.max() + 1)) * 1.0
        else:  # in the ranks, so that no far value decides
            ordered = np.sort(column)
            ranks = (ordered.searchsorted(column) + ordered.searchsorted(column, "right")) / len(
                column
            )
            curves = np.polynomial.legendre.legvander(ranks - 1, _CURVES)[:, 1:]
            curves = (
                curves
                if check == "spread"
                else np.column_stack(
                    [curves[:, 1:3], ((column - column.mean()) / column.std()) ** 2]
                )
            )
        curves /= np.linalg.norm(curves, axis=0)
        directions, weights, _ = np.linalg.svd(
            curves - known @ (known.T @ curves), full_matrices=False
        )
        gains = (rest @ directions[:, weights > 1e-6]) ** 2
        if gains.size and (freedom := len(values) - known.shape[1] - gains.size) > 0:
            ratio = gains.mean() / ((rest @ rest - gains.sum()) / freedom)
            found[name] = float(special.fdtrc(gains.size, freedom, ratio))
    if found:
        # The fitted value shows whatever a predictor does, and is the less useful to name.
        alarms = [
            name for name in found if name != FITTED and found[name] * len(found) < FALSE_ALARM
        ]
        name = min(alarms or found, key=found.__getitem__)
        places = slices(against[name], _SLICES)
        parts = [
            size(residuals[places == at]) for at in np.flatnonzero(np.bincount(places) > 1)
        ] or [0.0]
        yield Test(
            check,
            1 - (1 - min(found.values())) ** len(found),
            name,
            (float(min(parts)), float(max(parts))),
        )


def _shape(residuals: Array) -> Test:
    from scipy import stats  # slow to import

    found = stats.shapiro(residuals) if len(residuals) <= 5000 else stats.jarque_bera(residuals)
    return Test(
        "shape",
        float(found.pvalue),
        sizes=(float(stats.skew(residuals)), float(stats.kurtosis(residuals))),
    )


def _dispersion(residuals: Array, fitted: int) -> Test:
    freedom, total = len(residuals) - fitted, float(residuals @ residuals)
    tail = min(special.chdtr(freedom, total), special.chdtrc(freedom, total))
    return Test("dispersion", 2 * float(tail), sizes=(total / freedom, 1.0))


def _zeros(assessment: Assessment) -> Iterator[Test]:
    """A score test. What the fit's own parameters take up is found on simulated responses."""
    likelihood, w, rng = (
        assessment.likelihood,
        assessment.centre,
        stream(*assessment.names, "zeros"),
    )
    fitted = assessment.fitted(rows := likelihood.rows)
    chances, repeats = np.exp(fitted.log_density(0.0)), -(-_SIMULATED_ROWS // len(rows))
    seen, expected = int(np.sum(rows.y == 0)), float(chances.sum())
    if expected < 5:  # too few for a normal approximation
        yield Test(
            "zeros",
            float(special.pdtrc(seen - 1, expected)) if seen else 1.0,
            sizes=(seen, expected),
        )
        return
    others = [replace(rows, y=fitted.sample(rng)) for _ in range(repeats)]
    slopes = np.vstack(
        [Likelihood(likelihood.family, likelihood.link, own).row_slopes(w) for own in others]
    )
    excess = np.concatenate([(own.y == 0) - chances for own in others])
    if np.isfinite(slopes).all():
        taken = np.linalg.lstsq(slopes, excess)[0]
        gap = seen - expected - likelihood.row_slopes(w).sum(axis=0) @ taken
        sd = np.sqrt(np.sum((excess - slopes @ taken) ** 2) / repeats)
        yield Test("zeros", 2 * float(special.ndtr(-abs(gap) / sd)), sizes=(seen, expected))
