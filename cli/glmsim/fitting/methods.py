"""A user's own Stan program or Python estimator, which stands beside the GLMs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glmsim.distributions.priors import label
from glmsim.engines.draws import Settings
from glmsim.engines.stan.nuts import Nuts, run_nuts
from glmsim.engines.stan.sampler import FULL_ADAPT_DELTA, FULL_WARMUP, default_time_limit
from glmsim.errors import CodeError, FitError, FitFailed
from glmsim.fitting.code import Code
from glmsim.formula.formula import Formula
from glmsim.formula.predictors import Levels, Predictors, Table, alphabetical, row_count
from glmsim.metrics.diagnostics import diagnose
from glmsim.metrics.effect import Belief, Marginal, Wald

if TYPE_CHECKING:
    import polars as pl

PYTHON = "python"  # as a row's engine
_FEWEST_DRAWS = 40  # for a 95% interval to have an end


@dataclass(frozen=True)
class Method:
    name: str
    code: Code = field(compare=False)
    estimand: str
    constants: dict[str, Any] = field(default_factory=dict)
    # The rest is for Stan.
    effect: str = ""
    formula: Formula | None = None
    inputs: dict[str, str] = field(default_factory=dict, compare=False)  # each one's type

    @property
    def is_stan(self) -> bool:
        return bool(self.effect)

    @property
    def label(self) -> str:
        levels = ", ".join(f"{name}={label(value)}" for name, value in self.constants.items())
        return f"{self.name} ({levels})" if levels else self.name

    def estimate(self, rng: np.random.Generator, table: "pl.DataFrame") -> Belief:
        """Raises FitFailed where the function says so."""
        found = self.code.call(rng, table, **self.constants)
        try:
            belief = self._wald(found) if isinstance(found, Mapping) else self._draws(found)
        except (TypeError, ValueError, KeyError):
            raise self.code.error(
                f'it must return {_FEWEST_DRAWS} or more draws, or {{"estimate": ..., "se": ...}} '
                f'with an optional "df"; it returned {repr(found)[:120]}'
            ) from None
        if not (math.isfinite(sum(belief.moments)) and belief.moments[1] > 0):
            raise FitFailed(f"the estimate and its error are {belief.moments}")
        return belief

    @staticmethod
    def _wald(found: Mapping[str, Any]) -> Wald:
        freedom = math.inf if found.get("df") is None else float(found["df"])
        if found.keys() - {"estimate", "se", "df"} or float(found["se"]) < 0 or freedom <= 0:
            raise ValueError
        return Wald(float(found["estimate"]), float(found["se"]) + 0 * min(freedom, 1), freedom)

    @staticmethod
    def _draws(found: Any) -> Marginal:
        draws = np.asarray(found, dtype=float).ravel()
        if draws.size < _FEWEST_DRAWS:
            raise ValueError
        return Marginal(np.where(np.isfinite(draws), draws, np.nan))

    def sample(
        self, executable: Path, table: Table, levels: Levels, settings: Settings, seed: int
    ) -> tuple[Marginal, dict[str, float]]:
        """The effect's draws, and their diagnostics."""
        nuts = Nuts(
            chains=settings.chains,
            draws=settings.draws,
            warmup=FULL_WARMUP if settings.warmup is None else settings.warmup,
            adapt_delta=settings.adapt_delta or FULL_ADAPT_DELTA,
            step_size=1.0,
            max_treedepth=settings.max_treedepth,
            learn_metric=True,
            watch_warmup=False,
            reach=2.0,
            digits=12,
        )
        column = self.effect.replace("[", ".").replace(",", ".").replace("]", "").replace(" ", "")
        limit = settings.time_limit or 10 * default_time_limit(settings, row_count(table), 10)
        try:
            draws, divergences = run_nuts(
                executable, self._data(table, levels), nuts, seed, limit, [column]
            )
        except LookupError:
            raise CodeError(
                f"{self.code.file} gives no single value called {self.effect}"
            ) from None
        except FitError as error:
            if error.reason == "sampler failed" and "nitializ" not in str(error):
                raise CodeError(f"{self.code.file}: {error}") from None
            raise
        chains = draws[..., 0]
        return Marginal(chains), diagnose(chains)._asdict() | {"divergences": divergences}

    def _data(self, table: Table, levels: Levels) -> dict[str, Any]:
        offered: dict[str, Any] = {"N": row_count(table)} | table | self.constants
        if self.formula:
            x = Predictors(self.formula, table, levels).x
            offered |= {"K": x.shape[1], "X": x}
        data = {}
        for name, kind in self.inputs.items():
            if name not in offered:
                raise CodeError(
                    f"{self.code.file} needs the data {name!r}. It can have {', '.join(offered)}; "
                    "add constants under data, or a formula for K and X"
                )
            values = np.asarray(offered[name])
            if values.dtype.kind not in "fiub":  # categories count from 1
                order = levels.get(name) or alphabetical(values.tolist())
                values = np.array([order.index(value) + 1 for value in values.tolist()])
            if kind == "int" and (values != values.round()).any():
                raise CodeError(f"{self.code.file} declares {name} as int, and it is not whole")
            data[name] = values.astype(int if kind == "int" else float).tolist()
        return data
