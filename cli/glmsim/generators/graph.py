"""Data from a causal graph. The coefficient of parent p in variable v is named p_v."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.formula.formula import INTERCEPT, Formula, qualified
from glmsim.formula.frame import TRIALS
from glmsim.formula.groups import sd_name
from glmsim.formula.predictors import Levels, Table, row_count
from glmsim.generators.base import Branch, DrawResponse, Generator, Truth, over_new_groups
from glmsim.generators.groups import Group
from glmsim.generators.variables import Variable, as_fitted, factors
from glmsim.numerics.elementary import Array

RESPONSE = "y"


@dataclass(frozen=True)
class Graph(Generator):
    variables: tuple[Variable, ...]  # parents before their children
    treatment: str
    groups: tuple[Group, ...] = ()  # outer ones first
    levels: Levels = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "levels", {v.name: list(v.levels) for v in self.variables if v.levels}
        )

    @property
    def response(self) -> str:
        return RESPONSE

    @property
    def coefficients(self) -> list[str]:
        return sorted(
            f"{parent}_{child.name}" for child in self.variables for parent in child.parents
        )

    @cached_property
    def settings(self) -> dict[str, float]:
        return {name: value for v in self.variables for name, value in v.settings.items()}

    def column_for(self, name: str) -> str | None:
        return name if name in self.settings or name in self.group_values else None

    @cached_property
    def group_values(self) -> list[str]:
        return [f"{group.name}_{key}" for group in self.groups for key in ("size", "count")]

    @property
    def clusters(self) -> list[str]:
        return [group.name for group in self.groups]

    @cached_property
    def _effects(self) -> dict[str, Variable]:
        """By the term of the response that holds it, each group effect."""
        terms = self.by_name[RESPONSE].parents
        found = ((term, self.by_name[factor.name]) for term in terms for factor in factors(term))
        return {term: variable for term, variable in found if variable.is_effect}

    def _slope_of(self, term: str) -> str:
        """What a group effect's term multiplies; nothing for an intercept."""
        return ":".join(piece for piece in term.split(":") if piece != self._effects[term].name)

    def _held(self, formula: Formula, columns: list[str]) -> list[str]:
        """Those columns, and the group effects that the formula allows for."""
        known = {*formula.grouping, *columns}
        return [*columns, *(v.name for v in self._effects.values() if v.per in known)]

    @property
    def columns(self) -> list[str]:
        return self.clusters + [v.name for v in self.variables if not v.is_parameter]

    @cached_property
    def arranged(self) -> list[str]:
        laid_out = (
            v for v in self.variables if v.per or v.distribution in ("allocation", "position")
        )
        return self.clusters + [variable.name for variable in laid_out]

    @cached_property
    def by_name(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in self.variables}

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: Truth,
        draw_response: DrawResponse,
        kept: Table,
    ) -> Table:
        table = kept | ({TRIALS: np.full(count, truth[TRIALS])} if TRIALS in truth else {})
        for group in (group for group in self.groups if group.name not in kept):
            table[group.name] = group.draw(rng, count, truth, table)
        for variable in self.variables:
            if variable.name == RESPONSE:
                table[RESPONSE] = draw_response(self._shifts(table, truth), None)
            elif not (variable.is_parameter or variable.name in kept):
                table[variable.name] = variable.draw_rows(rng, truth, table, count)
        return table

    def _shifts(self, table: Table, truth: Truth) -> dict[str, Array]:
        count, x = row_count(table), table[self.treatment]
        arms = self.levels.get(self.treatment, [])[1:]
        effects = self.true_coefficients(truth)
        direct = (
            sum(e * (x == a) for e, a in zip(effects, arms, strict=True))
            if arms
            else effects[0] * x
        )
        others = (v for v in self.variables if v.is_parameter and v.name in truth)
        shifts = {variable.name: variable.shift(table, truth, count) for variable in others}
        return shifts | {MU: self.by_name[RESPONSE].shift(table, truth, count) + direct}

    def branches(self, table: Table, truth: Truth, treatment: Array) -> Iterator[Branch]:
        """A mediator keeps each row's own noise. A binary one takes both values in turn."""
        count, mediators = row_count(table), self.mediators(truth)
        ways: list[tuple[Array | float, Table]] = [(1.0, table | {self.treatment: treatment})]
        for variable in (v for v in self.variables if v.name in mediators):
            name, before, earlier, ways = (
                variable.name,
                variable.shift(table, truth, count),
                ways,
                [],
            )
            for chance, own in earlier:
                shift = variable.shift(own, truth, count)
                if variable.distribution == "bernoulli":
                    p = variable.chance(truth, shift)
                    ways.append((chance * p, own | {name: np.ones(count)}))
                    ways.append((chance * (1 - p), own | {name: np.zeros(count)}))
                else:
                    ways.append((chance, own | {name: variable.moved(table[name], shift - before)}))
        for chance, own in ways:
            yield from (
                b._replace(chance=chance * b.chance) for b in self._in_new_groups(own, truth)
            )

    def _in_new_groups(self, table: Table, truth: Truth) -> Iterable[Branch]:
        if not self._effects:
            return [Branch(1.0, self._shifts(table, truth))]
        effects, count = set(self._effects.values()), row_count(table)
        without = table | {variable.name: np.zeros(count) for variable in effects}
        shifts, variances = self._shifts(without, truth), np.zeros(count)
        for name in sorted(variable.name for variable in effects):
            sd = truth.get(f"{name}_sd", self.settings[f"{name}_sd"])
            variances += (
                self._shifts(without | {name: np.full(count, sd)}, truth)[MU] - shifts[MU]
            ) ** 2
        return over_new_groups(shifts, np.sqrt(variances))

    def fitted_names(self, parameters: Collection[str]) -> dict[str, str]:
        arms = self.levels.get(self.treatment, [])[1:]
        terms = [f"{self.treatment}[{arm}]" for arm in arms] or [self.treatment]
        keys = ["effect", *(f"effect[{arm}]" for arm in arms[1:])]
        names = dict(zip(keys, map(as_fitted, terms), strict=True))
        for v in self.variables:
            if v.name == RESPONSE or (v.is_parameter and v.name in parameters):
                owner = v.name if v.is_parameter else MU
                names |= {
                    f"{term}_{v.name}": qualified(owner, as_fitted(term))
                    for term in v.parents
                    if term not in self._effects
                }
        for term, variable in self._effects.items():
            slope = as_fitted(self._slope_of(term)) if self._slope_of(term) else INTERCEPT
            names[f"{variable.name}_sd"] = sd_name(variable.per, slope)
        return names

    def _terms(self, name: str, truth: Truth) -> list[str]:
        """Those with a coefficient that is not 0, the response's direct effect aside."""
        return [term for term in self.by_name[name].parents if truth.get(f"{term}_{name}")]

    def _causes(self, name: str, truth: Truth) -> set[str]:
        return {factor.name for term in self._terms(name, truth) for factor in factors(term)}

    def varying(self, truth: Truth) -> list[str]:
        return [v.name for v in self.variables if v.is_parameter and self._terms(v.name, truth)]

    def treatment_shifts(self, truth: Truth, contrast: int) -> dict[str, float]:
        arms = self.levels.get(self.treatment)
        term = f"{self.treatment}[{arms[contrast + 1]}]" if arms else self.treatment
        own = {name: truth.get(f"{term}_{name}", 0.0) for name in self.varying(truth)}
        return super().treatment_shifts(truth, contrast) | own

    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        wanted = {MU: {self.treatment, *self.by_name[RESPONSE].parents} - self._effects.keys()}
        wanted |= {name: set(self.by_name[name].parents) for name in parameters}
        parts = formula.by_parameter
        effects = {
            (v.per, _key(self._slope_of(t)) if self._slope_of(t) else ())
            for t, v in self._effects.items()
        }
        fitted = {
            (term.columns[-1], key)
            for term in formula.groups
            for key in (*_fitted(term.effects), *[()] * term.effects.intercept)
        }
        return (
            not formula.is_transformed
            and effects == fitted
            and wanted.keys() == parts.keys()
            and all(
                part.intercept
                and not part.smooths
                and _fitted(part) == set(map(_key, wanted[name]))
                for name, part in parts.items()
            )
        )

    def _upstream(self, names: Collection[str], truth: Truth, held: Collection[str]) -> set[str]:
        """These and their ancestors, by paths that pass through nothing that is held."""
        found = set(names) - set(held)
        for variable in reversed(self.variables):
            if variable.name in found:
                found |= self._causes(variable.name, truth) - set(held)
        return found

    def _loose(self, truth: Truth, held: Collection[str]) -> set[str]:
        causes = {c for name in (RESPONSE, *self.varying(truth)) for c in self._causes(name, truth)}
        return self._upstream(causes, truth, [self.treatment, *held])

    def mediators(self, truth: Truth) -> set[str]:
        reached, upstream = {self.treatment}, self._loose(truth, ())
        for variable in self.variables:
            if variable.name in upstream and self._causes(variable.name, truth) & reached:
                reached.add(variable.name)
        return reached - {self.treatment}

    def has_open_mediator(self, truth: Truth, formula: Formula) -> bool:
        loose = self._loose(truth, formula.predictors)
        return any(self.treatment in self._causes(name, truth) for name in loose)

    def blocks_mediator(self, truth: Truth, formula: Formula) -> bool:
        return bool(self.mediators(truth) & set(formula.predictors))

    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        held = self._held(formula, formula.own_predictors)
        loose = self._upstream(self._causes(RESPONSE, truth), truth, held)
        behind = self._upstream(self._causes(self.treatment, truth), truth, held)
        return bool(loose) and not loose & behind

    def omits_modifier(self, truth: Truth, formula: Formula) -> bool:
        terms = (
            t
            for t in self._terms(RESPONSE, truth)
            if self.treatment in _key(t) and t not in self._effects
        )
        return not set(map(_key, terms)) <= _fitted(formula)


def _key(term: str) -> tuple[str, ...]:
    """The same for all spellings of one product."""
    return tuple(sorted(f.name for f in factors(term) for _ in range(f.power)))


def _fitted(formula: Formula) -> set[tuple[str, ...]]:
    """The formula's terms and offsets, as keys where they have one."""
    keys = set()
    for term in (*formula.terms, *zip(formula.offsets)):
        text = re.sub(r"\b[IC]\(|[) ]", "", formula.readable(":".join(term)))
        try:
            keys.add(_key(text.replace("**", "^").replace("*", ":")))
        except ValueError:
            keys.add((text,))
    return keys
