"""Turn a config's `graph` or `table` into a process that generates data."""

import graphlib
import re
from collections import Counter
from pathlib import Path

import numpy as np

from glmsim.config.document import MisplacedError
from glmsim.config.schema import GraphSection, TableSection
from glmsim.config.schema import Variable as VariableSection
from glmsim.dataset.graph import RESPONSE, Graph, Variable
from glmsim.dataset.resample import Resampled, by_code_point
from glmsim.dataset.values import Value
from glmsim.design.columns import RESERVED
from glmsim.errors import InputError, unknown
from glmsim.model.formula import Formula

_PARAMETERS = {"normal": ("mean", "sd"), "bernoulli": ("p",), "uniform": ("lower", "upper")}


def build_graph(section: GraphSection) -> tuple[Graph, dict[str, Value]]:
    """The graph, and the coefficients that it declares."""
    declared = {RESPONSE: VariableSection()} | section.variables
    if section.treatment not in declared or section.treatment == RESPONSE:
        others = [name for name in declared if name != RESPONSE]
        raise MisplacedError(("graph", "treatment"), unknown("variable", section.treatment, others))
    variables = {name: _variable(name, declared, section.treatment) for name in declared}

    parents = {name: set(variable.parents) for name, variable in variables.items()}
    parents[RESPONSE].add(section.treatment)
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
        if count > 1 or name in RESERVED:
            message = f"the coefficient name {name!r} is taken; rename one of its two variables"
            raise MisplacedError(("graph", "variables"), message)
    values = {f"{p}_{name}": v for name in order for p, v in declared[name].parents.items()}
    return graph, values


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
    from glmsim.tables.select import load_columns

    formula = section.formula
    needed = [formula.response, *(name for f in (formula, *fitted) for name in f.predictors)]
    try:
        loaded = load_columns(
            folder / section.file, list(dict.fromkeys(needed)), formula.categorical
        )
        table, own = loaded.table, [formula.response, *formula.predictors]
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
        fitting = [c for c in candidates if named <= set(c.predictors.names)]
        process = (fitting[::-1] or candidates)[0]
        check_treatment(process)
    except InputError as error:
        raise MisplacedError(("table", "treatment"), str(error)) from None
    return process


def check_treatment(process: Resampled) -> None:
    formula, treatment = process.formula, process.treatment
    if treatment not in formula.predictors:
        raise InputError(unknown("treatment", treatment, formula.predictors))
    if not formula.intercept:
        raise InputError("the formula of a study from real data needs an intercept")
    uses = [term for term in formula.terms if treatment in formula.columns_in(term)]
    if len(uses) != 1 or treatment in dict(formula.smooths):
        raise InputError(
            f"the treatment {treatment!r} must stand in one plain term of the formula, or a zero "
            "coefficient would not mean no effect"
        )
    process.predictors.effect_index(treatment)
