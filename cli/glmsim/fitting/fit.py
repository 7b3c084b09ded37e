"""The one way from a model and a table to draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from glmsim.engines import dispatch
from glmsim.engines.draws import Draws, Settings
from glmsim.formula.frame import Frame
from glmsim.metrics.effect import Marginal
from glmsim.model.assemble import Assembled, assemble, settled
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.integrated import likelihood_of
from glmsim.model.model import Model
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array
from glmsim.numerics.streams import stream


@dataclass(frozen=True)
class Fitter:
    settings: Settings
    executable: Callable[[], Path]  # called only for a fit that needs CmdStan
    names: tuple[object, ...]  # of its random stream

    def fit(
        self, model: Model, frame: Frame, watched: Sequence[int] = (), possible: Array | None = None
    ) -> "Fit":
        """Convergence is judged on the `watched` coefficients, or else on all. Raises FitError."""
        assembled = assemble(model, frame, possible)
        return self.sample(assembled, watched or range(assembled.posterior.dimension))

    def sample(self, assembled: Assembled, watched: Sequence[int]) -> "Fit":
        rng = stream(*self.names)
        draws = dispatch.sample(assembled.posterior, self.settings, watched, rng, self.executable)
        return Fit(assembled, draws, self, watched)


@dataclass(frozen=True)
class Fit:
    assembled: Assembled
    draws: Draws
    fitter: Fitter
    watched: Sequence[int]

    @property
    def posterior(self) -> Posterior:
        return self.assembled.posterior

    @property
    def diagnostics(self) -> dict[str, float]:
        return self.draws.diagnostics._asdict() | {"divergences": self.draws.divergences}

    def marginal(self, function: Callable[[Array], Array]) -> Marginal:
        """Of a function of theta."""
        extra = self.draws.weighted
        return Marginal(
            function(self.draws.theta), extra and (function(extra.theta), extra.weights)
        )

    def coefficient(self, index: int) -> Marginal:
        row = self.posterior.layout.to_coefficients[index]
        return self.marginal(lambda theta: self.posterior.linear(theta) @ row)

    @cached_property
    def marginals(self) -> dict[str, Marginal]:
        """Of every coefficient and constant, by name."""
        extra = self.draws.weighted
        larger = self.assembled.named(extra.theta) if extra else {}
        return {
            name: Marginal(chains, extra and (larger[name], extra.weights))
            for name, chains in self.assembled.named(self.draws.theta).items()
        }

    @cached_property
    def effects(self) -> Array:
        """Group effects × draws."""
        likelihood, w = self.posterior.likelihood, self.posterior.linear(self.draws.theta)
        assert isinstance(likelihood, GroupedLikelihood)
        if self.draws.effects is not None:
            return self.draws.effects
        return likelihood.draw_effects(
            w.reshape(-1, w.shape[-1]), stream(*self.fitter.names, "effects")
        )

    def refit(self, kept: Array, *names: object) -> "Fit":
        """To some of the rows, with the priors and smoothness of all."""
        whole = self.posterior.likelihood
        part = settled(
            likelihood_of(whole.family, whole.link, whole.rows[kept]), self.posterior.prior
        )
        fitter = replace(self.fitter, names=(*self.fitter.names, *names))
        return fitter.sample(replace(self.assembled, posterior=part), self.watched)
