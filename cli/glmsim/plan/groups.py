"""Check a graph's `groups`, and its variables' `per` and `within`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from glmsim.config.document import MisplacedError
from glmsim.config.schema import GraphSection
from glmsim.distributions.priors import Distribution
from glmsim.errors import unknown
from glmsim.generators.condition import Value
from glmsim.generators.graph import RESPONSE
from glmsim.generators.groups import Group
from glmsim.generators.variables import Variable, factors

# By true value, the levels that the graph gives it. One with several is a factor.
Declared = dict[str, list[Value]]


def build_groups(section: GraphSection, declared: Declared) -> tuple[Group, ...]:
    """Outer ones first. Adds their sizes or counts to `declared`."""
    groups = []
    for name, own in section.groups.items():
        place = ("graph", "groups", name)
        if not name.isidentifier() or name in (RESPONSE, *section.variables):
            raise MisplacedError(place, f"{name!r} must be a name that no variable has")
        if bool(own.size) == bool(own.count):
            raise MisplacedError(place, "give a size or a count; n settles the other")
        list(_enclosing(section, name))
        key, levels = ("size", own.size) if own.size else ("count", own.count)
        sizes = next((level for level in levels if isinstance(level, Distribution)), None)
        if sizes and (levels[1:] or own.count):
            raise MisplacedError((*place, key), "only a size can be drawn, and then has one level")
        declared |= {} if sizes else {f"{name}_{key}": levels}
        groups.append(Group(name, own.within, sizes))
    return tuple(sorted(groups, key=lambda g: (len(list(_enclosing(section, g.name))), g.name)))


def _enclosing(section: GraphSection, name: str) -> Iterator[str]:
    """It, and the groups that it lies in."""
    for _ in section.groups:
        yield name
        place, name = ("graph", "groups", name, "within"), section.groups[name].within
        if not name:
            return
        if name not in section.groups:
            raise MisplacedError(place, unknown("group", name, section.groups))
    raise MisplacedError(place, "these groups lie within each other")


def placed(variable: Variable, section: GraphSection) -> Variable:
    """With its `per` and `within`."""
    name, place = variable.name, ("graph", "variables", variable.name)
    if name not in section.variables:
        return variable
    own = section.variables[name]
    for key, group in (("per", own.per), ("within", own.within)):
        if group and group not in section.groups:
            raise MisplacedError((*place, key), unknown("group", group, section.groups))
    if own.within and own.distribution not in ("allocation", "position"):
        raise MisplacedError((*place, "within"), "within goes with allocation or position")
    if own.per:
        outer = list(_enclosing(section, own.per))
        if own.within and own.within not in outer[1:]:
            raise MisplacedError((*place, "within"), f"{own.per} does not lie within {own.within}")
        for parent in (f.name for term in variable.parents for f in factors(term)):
            if parent == RESPONSE or section.variables[parent].per not in outer:
                raise MisplacedError((*place, "parents"), f"{parent} varies within a {own.per}")
    return replace(variable, per=own.per, within=own.within)


def is_effect(
    variable: Variable, variables: Iterable[Variable], section: GraphSection, declared: Declared
) -> bool:
    """A normal about 0 for each group, which only enters y, with a coefficient of 1."""
    name = variable.name
    is_noise = variable.per and variable.distribution == "normal" and not variable.parents
    if not is_noise or variable.parameters[0] or f"{name}_mean" in declared:
        return False
    uses = {
        (child.name, factor.power, *declared[f"{term}_{child.name}"])
        for child in variables
        for term in child.parents
        for factor in factors(term)
        if factor.name == name
    }
    return name != section.treatment and uses == {(RESPONSE, 1, 1.0)}
