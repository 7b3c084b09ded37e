"""Whether a model aims at the true effect, or at some other quantity.

Aiming elsewhere is no fault of the model, so no verdict may rest on it.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmsim.design.questions import Question
from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.families.inflated import Inflated
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MU
from glmsim.distributions.support import BINARY
from glmsim.errors import FitError
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.formula.frame import outcome
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition
from glmsim.generators.dataset import Dataset
from glmsim.model.model import Model
from glmsim.numerics.elementary import quiet

TOTAL, DIRECT, MARGINAL, AVERAGE = (
    f"{kind} effect" for kind in ("total", "direct", "marginal", "average")
)
# Leaving out a cause of the response keeps a coefficient on these scales, and shrinks it on others.
_COLLAPSIBLE = ("identity", "log")
_TRIED_ROWS = 300
_NEGLIGIBLE_SHARE = 0.01  # of the true effect


class Target(NamedTuple):
    # The other quantity, if any: one of those above, "mean", "median" or "latent".
    other: str | None = None
    # Whether that quantity is not 0 even where the true effect is.
    moves_null: bool = False


class Targets:
    """Of the models fitted under one condition."""

    def __init__(self, generator: Generator, condition: Condition, question: Question) -> None:
        self._generator, self._condition, self._truth = generator, condition, condition.truth(1)
        self._shifts = (
            generator.treatment_shifts(self._truth, question.arm)
            if question.estimand == COEFFICIENT
            else {}
        )
        self._gaps: dict[tuple[str, bool, bool], float] = {}

    def of(self, model: Model) -> Target:
        generator, truth, condition = self._generator, self._truth, self._condition
        if generator.own_code:  # nothing is known of its structure
            return Target()
        if not self._shifts:  # every model's E[y] is the mean, so only a mediator is in the way
            is_blocked = generator.blocks_mediator(truth, model.formula)
            return Target(DIRECT, True) if is_blocked else Target()
        if generator.has_open_mediator(truth, model.formula):
            return Target(TOTAL, True)
        if generator.omits_modifier(truth, model.formula):
            return Target(AVERAGE, True)
        family = FAMILIES[model.family]
        is_own = model.family == condition.family and model.formula.left == generator.response
        centre = family.centre if model.formula.left == generator.response else "median"
        has_core = issubclass(family, Inflated)
        moves_shape = any(shift for name, shift in self._shifts.items() if name != MU)
        if moves_shape and not is_own and not abs(self._gap(centre, has_core, False)) < 1e-6:
            return Target(centre, True)
        if not self._shifts[MU] or model.scale != generator.scale(condition.link):
            return Target()
        miss = 0.0 if is_own else self._gap(centre, has_core, True) - self._shifts[MU]
        if not abs(miss) <= _NEGLIGIBLE_SHARE * abs(self._shifts[MU]):
            return Target(centre)
        is_linear = is_own and family.is_linear(LINKS[model.link])
        if condition.link not in _COLLAPSIBLE and not is_linear:
            return Target(MARGINAL if generator.omits_cause(truth, model.formula) else None)
        return Target()

    @cached_property
    def _is_binary(self) -> bool:
        return self._condition.support == BINARY and LINKS[self._condition.link].is_symmetric

    @quiet
    def _gap(self, centre: str, of_core: bool, with_effect: bool) -> float:
        """How far a unit of treatment moves that centre, on the true link's scale."""
        if (key := (centre, of_core, with_effect)) not in self._gaps:
            shifts = {
                name: np.array([0.0, shift * (with_effect or name != MU)])
                for name, shift in self._shifts.items()
            }
            member: Family = self._condition.member(self._truth, shifts)
            member = member.core if of_core else member
            if centre == "mean" or (centre == "latent" and self._is_binary):
                centres = member.mean() / member.trials
            else:
                centres = member.quantile(0.5) * (np.nan if centre == "latent" else 1)
            self._gaps[key] = float(np.diff(member.link.eta(centres))[0])
        return self._gaps[key]


def has_null_truth(generator: Generator, condition: Condition, question: Question) -> bool:
    """Never runs the user's own generator."""
    dataset = Dataset(generator, replace(condition, n=min(condition.n, _TRIED_ROWS)), 1)
    try:
        value = dataset.true_values(question.estimand)[question.arm]
    except FitError:
        return dataset.truth["effect"] == 0
    if question.estimand == COEFFICIENT or generator.own_code:
        return value == question.null
    return abs(dataset.true_values("ratio")[question.arm] - 1) < 1e-12 or value == question.null


def direction(generator: Generator, model: Model) -> int:
    """1 if a larger response means a larger coefficient, and else -1."""
    formula, sign = model.formula, 1 if LINKS[model.link].is_increasing else -1
    if formula.left == generator.response:
        return sign
    table = {name: np.ones(7) for name in formula.needed}
    y = outcome(formula, table | {generator.response: np.array([0, 0.2, 0.8, 1, 2, 30, 1e6])})[0]
    y = y[np.isfinite(y)]
    return -sign if y.size and y[-1] < y[0] else sign
