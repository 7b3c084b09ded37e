"""Turn a config's `graph` or `table` into a generator of data."""

import graphlib
import re
from collections import Counter
from pathlib import Path

import numpy as np

from glmsim.config.document import MisplacedError
from glmsim.config.schema import GraphSection, TableSection
from glmsim.config.schema import Variable as VariableSection
from glmsim.design.columns import is_reserved
from glmsim.distributions.parameters import MODELLED
from glmsim.errors import InputError, unknown
from glmsim.formula.formula import Formula
from glmsim.formula.frame import TRIALS
from glmsim.generators.condition import Value
from glmsim.generators.graph import RESPONSE, Graph, Variable
from glmsim.generators.resample import Resampled, by_code_point

_PARAMETERS = {"normal": ("mean", "sd"), "bernoulli": ("p",), "uniform": ("lower", "upper")}


def build_graph(section: GraphSection, true_values: set[str]) -> tuple[Graph, dict[str, Value]]:
    """The graph, and the coefficients that it declares. `true_values` are the data's families'."""
    declared = {RESPONSE: VariableSection()} | section.variables
    if section.treatment not in declared or section.treatment == RESPONSE:
        others = [name for name in declared if name != RESPONSE]
        raise MisplacedError(("graph", "treatment"), unknown("variable", section.treatment, others))
    variables = {name: _variable(name, declared, section.treatment) for name in declared}
    for name in declared.keys() & {"phi", *(true_values & {*MODELLED, TRIALS})}:
        variables[name] = _parameter(name, declared, section.treatment, true_values)

    parents = {name: set(variable.parents) for name, variable in variables.items()}
    parents[RESPONSE] |= {section.treatment, *(n for n, v in variables.items() if v.is_parameter)}
    sorter = graphlib.TopologicalSorter(parents)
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

    graph = Graph(tuple(variables[name] for name in order), section.treatment)
    for name, count in Counter(graph.coefficients).items():
        if count > 1 or is_reserved(name):
            message = f"the coefficient name {name!r} is taken; rename one of its two variables"
            raise MisplacedError(("graph", "variables"), message)
    values = {f"{p}_{name}": v for name in order for p, v in declared[name].parents.items()}
    return graph, values


def _parameter(
    name: str, declared: dict[str, VariableSection], treatment: str, true_values: set[str]
) -> Variable:
    section, place = declared[name], ("graph", "variables", name)
    is_cause = name == treatment or any(name in other.parents for other in declared.values())
    if name == TRIALS:
        raise MisplacedError(place, "data.trials gives the trials; rename this variable")
    if is_cause or section.model_fields_set != {"parents"}:
        raise MisplacedError(
            place,
            f"{name} is a parameter of the response, so it takes only parents, and is no parent "
            f"itself. Give its value under data or shapes, or rename this variable",
        )
    if name not in true_values:
        raise MisplacedError(place, f"none of the families under data has a {name}")
    return Variable(name, "parameter", (), tuple(sorted(section.parents)))


def _variable(name: str, declared: dict[str, VariableSection], treatment: str) -> Variable:
    section, place = declared[name], ("graph", "variables", name)
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise MisplacedError(place, f"{name!r} must be letters, digits and _, led by a letter")
    for parent in section.parents:
        if parent not in declared:
            raise MisplacedError((*place, "parents", parent), unknown("parent", parent, declared))
    parents = tuple(sorted(section.parents))
    if name == RESPONSE:
        if section.model_fields_set - {"parents"}:
            raise MisplacedError(place, "y takes only parents; data.family gives its distribution")
        if treatment in parents:
            message = f"the coefficient of the treatment {treatment!r} is set by data.effect"
            raise MisplacedError((*place, "parents", treatment), message)
        return Variable(name, "response", (), parents)

    keys = _PARAMETERS[section.distribution]
    for key in sorted(section.model_fields_set - {"distribution", "parents", *keys}):
        message = f"a {section.distribution} variable takes {' and '.join(keys)}, not {key}"
        raise MisplacedError((*place, key), message)
    if section.lower >= section.upper:
        raise MisplacedError(place, "lower must be less than upper")
    parameters = tuple(getattr(section, key) for key in keys)
    return Variable(name, section.distribution, parameters, parents)


def build_resampled(section: TableSection, folder: Path, fitted: list[Formula]) -> Resampled:
    from glmsim.tables.responses import load_for

    formula = section.formula
    try:
        loaded = load_for([formula, *fitted], folder / section.file, order=section.levels)
        table, own = loaded.table, formula.needed
        known_gaps = {at for name in own for at in loaded.dropped.get(name, [])}
        for name, gaps in loaded.dropped.items():
            if further := sorted(set(gaps) - known_gaps):
                raise InputError(
                    f"{name!r} is missing on {loaded.describe(np.array(further))}, which the "
                    "truths were fitted to; delete those rows and run glmsim init --from again"
                )
    except InputError as error:
        raise MisplacedError(("table", "file"), str(error)) from None
    rows = {name: table[name].tolist() for name in sorted(table)}
    try:
        # The truths name their coefficients, and so say which level is each one's baseline.
        orders = (loaded.levels, by_code_point(rows))
        candidates = [Resampled(formula, section.treatment, rows, levels) for levels in orders]
        named = set(section.truths[0].coefficients)
        fitting = [c for c in candidates if named <= set(c.frame.names)]
        generator = (fitting[::-1] or candidates)[0]
        check_treatment(generator)
    except InputError as error:
        raise MisplacedError(("table", "treatment"), str(error)) from None
    return generator


def check_treatment(generator: Resampled) -> None:
    formula, treatment = generator.formula, generator.treatment
    if treatment not in formula.own_predictors:
        raise InputError(unknown("treatment", treatment, formula.own_predictors))
    if not all(part.intercept for part in formula.by_parameter.values()):
        raise InputError("the formula of a study from real data needs an intercept")
    uses = [term for term in formula.terms if treatment in formula.columns_in(term)]
    if len(uses) != 1 or treatment in dict(formula.smooths):
        raise InputError(
            f"the treatment {treatment!r} must stand in one plain term of the formula, or a zero "
            "coefficient would not mean no effect"
        )
    generator.frame.mu.effect_index(treatment)
