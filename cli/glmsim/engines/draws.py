"""What an engine is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glmsim.metrics.diagnostics import Diagnostics, diagnose
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Settings:
    """A setting left as None is the engine's to choose; any other is used as it stands."""

    engine: str = "cmdstan"
    chains: int = 2
    draws: int = 2000
    warmup: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int = 10
    time_limit: float | None = None  # CPU seconds for one run of CmdStan


class Weighted(NamedTuple):
    theta: Array
    weights: Array  # summing to 1


@dataclass(frozen=True)
class Draws:
    theta: Array  # chains × draws × dimension
    engine: str
    divergences: int
    diagnostics: Diagnostics  # the worst over the coefficients that were watched
    pareto_k: float | None = None
    # All proposals. They give the mean and sd where too few draws fall in a far tail to weigh it.
    weighted: Weighted | None = None
    # Group effects × draws, where the likelihood cannot draw them itself.
    effects: Array | None = None

    @classmethod
    def judged(
        cls,
        posterior: Posterior,
        watched: Sequence[int],
        theta: Array,
        engine: str,
        divergences: int = 0,
        pareto_k: float | None = None,
    ) -> "Draws":
        """`watched` indexes `posterior.coefficients`."""
        w, rows = posterior.linear(theta), posterior.layout.to_coefficients
        worst = Diagnostics.worst([diagnose(w @ rows[index]) for index in watched])
        return cls(theta, engine, divergences, worst, pareto_k)

    @property
    def mixed_well(self) -> bool:
        """Whether another attempt is needless: the paper's limits, eased for very short runs."""
        count = self.theta.shape[0] * self.theta.shape[1]
        found, shortfall = self.diagnostics, max(1, 1000 / count)
        needed = max(count / 10, 400 / shortfall**2)
        return (
            found.rhat < 1 + 0.01 * shortfall
            and found.ess_bulk > needed
            and found.ess_tail > needed
            and self.divergences < 10
        )
