"""Put a model and a table together into a posterior."""

from dataclasses import dataclass

import numpy as np

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.errors import FitError
from glmsim.formula.formula import qualified
from glmsim.formula.frame import Frame
from glmsim.model.covariance import correlations
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.integrated import ClosedForm, Quadrature, likelihood_of
from glmsim.model.likelihood import Likelihood
from glmsim.model.model import Model
from glmsim.model.posterior import Posterior
from glmsim.model.prior import Prior
from glmsim.model.smoothness import estimate_penalty
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import find_mode
from glmsim.numerics.streams import stream

_MAX_SETTLINGS, _NEAR_SDS = 6, 4.0


@dataclass(frozen=True)
class Assembled:
    frame: Frame
    posterior: Posterior
    # Rows R of the smooths' prior, which is the penalty |R·coefficients|² / 2.
    penalty: Array

    @property
    def entries(self) -> list[str]:
        """A name for each of `posterior.coefficients`."""
        layout, names = self.posterior.layout, []
        for parameter in layout.blocks:
            own = self.frame.predictors.get(parameter)
            names += [qualified(parameter, name) for name in own.names] if own else [parameter]
        return names

    def named(self, theta: Array) -> dict[str, Array]:
        return self.named_at(self.posterior.linear(theta))

    def named_at(self, w: Array) -> dict[str, Array]:
        """Every coefficient, and every constant parameter on its own scale."""
        layout, names = self.posterior.layout, self.entries
        values = list(np.moveaxis(w @ layout.to_coefficients.T, -1, 0))
        for name, index in layout.constants.items():
            values[index] = layout.parameters[name].value(values[index])
            names[index] = f"({name})" if name in self.frame.names else name
        named, groups = dict(zip(names, values, strict=True)), self.frame.rows.groups
        if groups:
            named |= correlations(groups, w[..., layout.spreads])
        return self.posterior.likelihood.family.reported(named)


def assemble(model: Model, frame: Frame, possible: Array | None = None) -> Assembled:
    """`possible` are the values that an ordinal response could have had, where they are known."""
    rows, family, link = frame.rows, FAMILIES[model.family], LINKS[model.link]
    if not family.takes(link, rows.y, rows.trials).all():
        raise FitError("bad design", f"some responses are outside the range of {model.label}")
    # Under a flat prior, nothing would bound the threshold of a level that never occurs.
    is_flat = model.prior.base == "flat" and "gaps" not in model.prior.stated
    levels = rows.y if possible is None or is_flat else possible
    family = family.over(levels)
    if family.support(link).lower == family.support(link).upper:
        raise FitError("bad design", "every response is at the same level")
    if len(family.support(link).atoms) == 2 and family.support(link).is_atom(rows.y).all():
        raise FitError("bad design", "no response is between 0 and 1 to keep the cutpoints apart")
    for group in rows.groups:
        if group.count < 2 or not (np.isfinite(group.z).all() and group.z.any(axis=0).all()):
            raise FitError("bad design", f"{group.name} has one group, or an effect without data")
    likelihood = likelihood_of(family, link, rows)
    prior = model.prior.build(likelihood, frame)
    penalty = estimate_penalty(likelihood, prior, frame)
    prior = prior.with_penalty(penalty) if len(penalty) else prior
    return Assembled(frame, settled(likelihood, prior), penalty)


def settled(likelihood: Likelihood, prior: Prior) -> Posterior:
    """With whatever stands in for group effects made good about the posterior's mode."""
    posterior = Posterior(likelihood, prior)
    if not isinstance(likelihood, GroupedLikelihood) or not likelihood.has_derivatives:
        return posterior
    for _ in range(_MAX_SETTLINGS):
        if (mode := find_mode(posterior, tolerance=0.1)) is None:
            return posterior
        move = mode.theta - posterior.start
        likelihood.settle(posterior.linear(mode.theta))
        posterior = Posterior(likelihood, prior)
        if isinstance(likelihood, ClosedForm) or move @ mode.precision @ move < _NEAR_SDS**2:
            break
    if mode and isinstance(likelihood, Quadrature):  # a first guess at the nodes that it needs
        around = stream("nodes").standard_normal((32, posterior.dimension)) @ mode.scale.T
        likelihood.refine(posterior.linear(mode.theta + 1.3 * around), fewest=3)
    return posterior
