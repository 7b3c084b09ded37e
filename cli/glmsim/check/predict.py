"""What a fit says of any rows, on the user's scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from glmsim.check.problem import Scale
from glmsim.distributions.families import Family
from glmsim.distributions.parameters import MODELLED, MU
from glmsim.distributions.support import Support
from glmsim.fitting.assess import Assessment
from glmsim.formula.frame import Rows
from glmsim.metrics import scores
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.streams import stream

_BLOCK = 200_000
# Rows × draws that a table may take, and the fewest draws: for its means, and for its quantiles,
# which cost a dozen CDFs each. Where the rows are many, the posterior adds little to their spread.
_MEAN_WORK, _MEAN_DRAWS = 2_000_000, 800
_QUANTILE_WORK, _QUANTILE_DRAWS = 30_000, 8
_LEVELS = {"q025": 0.025, "q975": 0.975}


@dataclass(frozen=True)
class Forecaster:
    assessment: Assessment
    scale: Scale

    def _spaced(self, wanted: float) -> Array:
        count = len(self.assessment.points)
        return np.linspace(0, count - 1, min(int(wanted), count)).astype(int)

    def _family(self, rows: Rows, draws: Array) -> Family:
        own = self.assessment
        return own.likelihood.family_for(
            rows, own.points[draws], shift=own.shifts(rows, draws=draws)
        )

    def _blocks(self, rows: Rows, draws: Array) -> Iterator[tuple[slice, Family]]:
        step = max(_BLOCK // len(draws), 1)
        for some in (slice(first, first + step) for first in range(0, len(rows), step)):
            yield some, self._family(rows[some], draws)

    def _unscaled(self, y: Array) -> Array:
        return self.scale.offset + self.scale.width * y

    @quiet
    def expected(self, rows: Rows) -> dict[str, Array]:
        """Each parameter's posterior mean; the expected response, with its interval; and eta's
        mean and sd.
        """
        parts = []
        for _, family in self._blocks(rows, self._spaced(max(_MEAN_WORK / len(rows), _MEAN_DRAWS))):
            means, named = family.mean(), {MU: family.mu}
            named |= {
                n: getattr(family, n)
                for n in MODELLED
                if n in self.assessment.likelihood.layout.blocks
            }
            part = {
                name: np.broadcast_to(values.mean(axis=-1), len(means))
                for name, values in named.items()
            }
            ordered = np.sort(means)[:, [round(p * (means.shape[1] - 1)) for p in _LEVELS.values()]]
            part |= zip(
                ("mean", *_LEVELS),
                map(self._unscaled, (means.mean(axis=1), *ordered.T)),
                strict=True,
            )
            parts.append(part | {"_centre": family.eta.mean(axis=1), "_sd": family.eta.std(axis=1)})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _mixtures(
        self, rows: Rows, expected: dict[str, Array] | None = None
    ) -> Iterator[tuple[slice, Family]]:
        """The posterior predictive, from few draws that have each row's own mean and sd of eta."""
        expected = expected or self.expected(rows)
        for some, family in self._blocks(
            rows, self._spaced(max(_QUANTILE_WORK / len(rows), _QUANTILE_DRAWS))
        ):
            eta = family.eta - family.eta.mean(axis=1, keepdims=True)
            eta *= expected["_sd"][some, None] / eta.std(axis=1, keepdims=True).clip(1e-300)
            yield (
                some,
                type(family)(
                    family.link,
                    expected["_centre"][some, None] + eta,
                    *family.values,
                    trials=family.trials,
                ),
            )

    @quiet
    def cdf(self, rows: Rows, y: Array) -> Array:
        y = (y + np.zeros(len(rows)) - self.scale.offset) / self.scale.width
        return np.concatenate([_cdf(family, y[some]) for some, family in self._mixtures(rows)])

    @quiet
    def quantile(self, rows: Rows, p: float, expected: dict[str, Array] | None = None) -> Array:
        found = [_quantile(family, p) for _, family in self._mixtures(rows, expected)]
        return self._unscaled(np.concatenate(found))

    def simulate(self, rows: Rows, count: int, seed: int) -> Array:
        """Count × rows, each from one draw."""
        rng = stream("simulate", seed)
        draws = rng.choice(
            len(self.assessment.points), count, replace=count > len(self.assessment.points)
        )
        return self._unscaled(
            np.vstack([family.sample(rng) for _, family in self._blocks(rows, draws)]).T
        )

    @quiet
    def table(self, rows: Rows) -> pl.DataFrame:
        expected = self.expected(rows)
        columns = {name: values for name, values in expected.items() if name[0] != "_"}
        columns |= {f"y_{name}": self.quantile(rows, p, expected) for name, p in _LEVELS.items()}
        columns["y"], own = self._unscaled(rows.y), self.assessment
        if rows is own.likelihood.rows:
            columns |= self._scored(rows, own.residuals, own.in_sample_crps) | {
                "pareto_k": own.pareto_k
            }
        elif (known := self._support.contains(rows.y)).any():
            uniform, some = stream(*own.names, "new residuals").random(known.sum()), rows[known]
            found = self._scored(
                some,
                own.plug_in(scores.quantile_residuals, some, uniform),
                own.plug_in(scores.crps, some),
            )
            columns |= {
                name: np.where(known, values[known.cumsum() - 1], np.nan)
                for name, values in found.items()
            }
        return pl.DataFrame(columns).fill_nan(None)

    @property
    def _support(self) -> Support:
        return self.assessment.likelihood.family.support(self.assessment.likelihood.link)

    def _scored(self, rows: Rows, residuals: Array, crps: Array) -> dict[str, Array]:
        log_score = self.assessment.plug_in(scores.log_score, rows)
        log_score += np.log(self.scale.width) * ~self._support.has_mass_at(rows.y)
        return {"residual": residuals, "log_score": log_score, "crps": self.scale.width * crps}


def _cdf(mixture: Family, y: Array) -> Array:
    support = mixture.support(mixture.link)
    y = np.floor(y) if support.is_discrete else y
    top = np.minimum(support.upper, mixture.trials.ravel() if mixture.has_trials else np.inf)
    is_inside = support.contains(y) & (y < top)
    inner = np.where(is_inside, y, support.examples()[0])
    return np.where(is_inside, np.exp(mixture.log_cdf(inner[:, None])).mean(axis=1), y >= top)


def _quantile(mixture: Family, p: float) -> Array:
    """It lies between those of the mixture's parts."""
    each, is_discrete = np.sort(mixture.quantile(p)), mixture.support(mixture.link).is_discrete
    low, high, quarter = each[:, 0] - is_discrete, each[:, -1], each.shape[1] // 4
    enough = (
        1
        if is_discrete
        else 0.01 * (each[:, -1 - quarter] - each[:, quarter]) + 1e-9 * np.abs(high)
    )
    if not is_discrete and mixture.support(mixture.link).atoms:
        high = np.where(_cdf(mixture, low) >= p, low, high)
    for _ in range(80):
        if not (high - low > enough).any():
            break
        middle = np.ceil((low + high) / 2) if is_discrete else (low + high) / 2
        is_short = _cdf(mixture, middle) < p
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return high
