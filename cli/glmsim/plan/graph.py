"""Turn a config's `graph` into a generator of data."""

import graphlib
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from glmsim.config.document import MisplacedError, Place
from glmsim.config.schema import GraphSection
from glmsim.config.schema import Variable as Section
from glmsim.design.columns import is_reserved
from glmsim.distributions.parameters import MODELLED
from glmsim.distributions.priors import Distribution, label
from glmsim.errors import unknown
from glmsim.formula.frame import TRIALS
from glmsim.generators.base import Truth
from glmsim.generators.graph import RESPONSE, Graph
from glmsim.generators.variables import SETTINGS, Variable, factors
from glmsim.plan.groups import Declared, build_groups, is_effect, placed


def build_graph(section: GraphSection, true_values: set[str]) -> tuple[Graph, Declared]:
    """`true_values` are those of the data's families."""
    sections = {RESPONSE: Section()} | section.variables
    if section.treatment not in sections or section.treatment == RESPONSE:
        others = [name for name in sections if name != RESPONSE]
        raise MisplacedError(("graph", "treatment"), unknown("variable", section.treatment, others))
    declared: Declared = {}
    variables = {name: _variable(name, sections, section.treatment, declared) for name in sections}
    causes = {
        name: {f.name for t in v.parents for f in factors(t)} for name, v in variables.items()
    }
    for name in sections.keys() & {"phi", *(true_values & {*MODELLED, TRIALS})}:
        is_cause = name == section.treatment or any(name in own for own in causes.values())
        _require_parameter(name, sections[name], is_cause, true_values)
        variables[name] = Variable(name, "parameter", (), variables[name].parents)

    causes[RESPONSE] |= {section.treatment, *(n for n, v in variables.items() if v.is_parameter)}
    groups = build_groups(section, declared)
    ordered = [placed(variables[name], section) for name in _in_order(causes)]
    ordered = [replace(v, is_effect=is_effect(v, ordered, section, declared)) for v in ordered]
    graph = Graph(tuple(ordered), section.treatment, groups)
    for name, count in Counter(
        [*graph.coefficients, *declared.keys() & graph.settings, *graph.group_values]
    ).items():
        if count > 1 or is_reserved(name):
            message = f"the coefficient name {name!r} is taken; rename one of its two variables"
            raise MisplacedError(("graph", "variables"), message)
    return graph, declared


def _in_order(causes: dict[str, set[str]]) -> list[str]:
    sorter = graphlib.TopologicalSorter(causes)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        place = ("graph", "variables", cycle[0])
        raise MisplacedError(place, f"the graph has a cycle: {' → '.join(cycle)}") from None
    order: list[str] = []
    while ready := sorted(sorter.get_ready()):  # sorted: the order of declaration changes nothing
        order += ready
        sorter.done(*ready)
    return order


def _require_parameter(name: str, section: Section, is_cause: bool, true_values: set[str]) -> None:
    place = ("graph", "variables", name)
    if name == TRIALS:
        raise MisplacedError(place, "data.trials gives the trials; rename this variable")
    if is_cause or section.model_fields_set != {"parents"}:
        raise MisplacedError(
            place,
            f"{name} is a parameter of the response, so it takes only parents, and is no parent "
            "itself. Give its value under data or shapes, or rename this variable",
        )
    if name not in true_values:
        raise MisplacedError(place, f"none of the families under data has a {name}")


def _variable(
    name: str, sections: dict[str, Section], treatment: str, declared: Declared
) -> Variable:
    """Adds the variable's coefficients to `declared`, and any setting that is drawn or crossed."""
    section, place = sections[name], ("graph", "variables", name)
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise MisplacedError(place, f"{name!r} must be letters, digits and _, not led by a digit")
    terms = {
        _term(key, sections, (*place, "parents", key)): v for key, v in section.parents.items()
    }
    declared |= {f"{term}_{name}": levels for term, levels in terms.items()}
    parents, stated = tuple(sorted(terms)), section.model_fields_set - {"parents"}
    if name == RESPONSE:
        if stated:
            raise MisplacedError(place, "y takes only parents; data.family gives its distribution")
        for term in (
            t for t in parents if t == treatment or re.fullmatch(rf"{treatment}\[.*\]", t)
        ):
            message = f"the coefficient of the treatment {treatment!r} is set by data.effect"
            raise MisplacedError((*place, "parents", term), message)
        return Variable(name, "response", (), parents)

    kind, defaults = section.distribution, SETTINGS[section.distribution]
    keys = ["levels"] if kind == "allocation" and section.levels else list(defaults)
    for key in sorted(stated - {"distribution", "per", "within", *keys}):
        raise MisplacedError(
            (*place, key), f"a {kind} variable takes {' and '.join(keys) or 'no number'}, not {key}"
        )
    if kind in ("allocation", "position") and parents:
        raise MisplacedError((*place, "parents"), f"{kind} is by design, and has no parents")
    if section.levels:
        return Variable(name, kind, tuple(section.levels.values()), (), tuple(section.levels))
    parameters = []
    for key, default in defaults.items():
        first, *others = levels = getattr(section, key) or [default]
        if others or isinstance(first, Distribution):
            declared[f"{name}_{key}"] = levels
        parameters.append(default if others or isinstance(first, Distribution) else first)
    return Variable(name, kind, tuple(parameters), parents)


def _term(key: str, sections: dict[str, Section], place: Place) -> str:
    term = re.sub(r"^I\((.*)\)$", r"\1", re.sub(r"\s*([:*^])\s*", r"\1", key)).replace("**", "^")
    try:
        found = factors(term := term.replace("*", ":"))
    except ValueError:
        raise MisplacedError(place, f"{key!r} should look like z, z^2, x:z or arm[high]") from None
    for factor in found:
        if factor.name not in sections:
            raise MisplacedError(place, unknown("parent", factor.name, sections))
        levels = list(sections[factor.name].levels)
        if levels and factor.level not in levels:
            spelled = [f"{factor.name}[{level}]" for level in levels]
            raise MisplacedError(
                place, f"{factor.name} has levels; name one of {', '.join(spelled)}"
            )
        if factor.level and not levels:
            raise MisplacedError(place, f"{factor.name} has no levels")
    return term


def require_valid_settings(graph: Graph, values: Truth, places: dict[str, Place]) -> None:
    for name in values.keys() & set(graph.group_values):
        if not (isinstance(value := values[name], float) and value >= 1 and value.is_integer()):
            place = places.get(name, ("graph", "groups", *name.rsplit("_", 1)))
            raise MisplacedError(place, f"{name} must be a whole number from 1, not {label(value)}")
    for variable in (v for v in graph.variables if v.settings):
        own: dict[str, Any] = {name: values.get(name, v) for name, v in variable.settings.items()}
        ends = {n: v.bounds if isinstance(v, Distribution) else (v, v) for n, v in own.items()}
        for name, (low, high) in ends.items():
            key, is_drawn = name.rpartition("_")[2], low < high
            problem = {
                "sd": "must not be negative" * (low < 0),
                "p": "must lie between 0 and 1"
                * (low < 0 or high > 1 or (not is_drawn and low in (0, 1))),
                "lower": "must be less than upper"
                * (high >= ends.get(f"{variable.name}_upper", ends[name])[0]),
            }.get(key)
            if problem:
                place = places.get(name, ("graph", "variables", variable.name, key))
                raise MisplacedError(place, f"{key} {problem}, not {label(own[name])}")
