"""A response as people have it: numbers, yes and no, or ordered labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glmsim.distributions.families.cumulative import MAX_LEVELS
from glmsim.errors import InputError
from glmsim.formula.formula import Formula
from glmsim.tables.files import Reading
from glmsim.tables.select import AS_FOUND, Loaded, load_columns

# Labels whose order is beyond doubt, each from the lowest up.
_SCALES = [
    scale.split(", ")
    for scale in (
        *("false, true", "f, t", "no, yes", "n, y", "absent, present", "negative, positive"),
        *("failure, success", "fail, pass", "control, case", "alive, dead"),
        "none, very low, low, medium, moderate, high, very high",
        "none, mild, moderate, severe, very severe",
        "never, rarely, seldom, sometimes, often, very often, always",
        "very poor, poor, fair, good, very good, excellent",
        "strongly disagree, disagree, somewhat disagree, neutral, neither agree nor disagree, "
        "somewhat agree, agree, strongly agree",
    )
]


def load_for(
    formulas: Sequence[Formula],
    source: Any,
    reading: Reading = AS_FOUND,
    order: Sequence[str] = (),
) -> Loaded:
    """The columns that these need. Two labels of a response become 0 and 1, and more 1, 2, ..."""
    first = formulas[0]
    needed = list(dict.fromkeys(name for formula in formulas for name in formula.needed))
    parts = [part for formula in formulas for part in formula.by_parameter.values()]
    in_terms = {name for part in parts for term in part.terms for name in part.columns_in(term)}
    # Trials and exposures may be the same in every row.
    grouping = {name for formula in formulas for name in formula.grouping} - in_terms
    constant = set(needed[1:]) - in_terms - grouping
    categorical = [name for formula in formulas for name in formula.categorical]
    loaded = load_columns(source, needed, categorical, reading, constant, grouping)
    name, values = first.response, loaded.table[first.response]
    where = f"{loaded.source}, column {name!r}"
    if values.dtype.kind == "f" or first.is_transformed:
        if order:
            raise InputError(f"{where}: levels are for a response of labels, used as it stands")
        return loaded
    labels = _ordered(loaded, name, order, where)
    codes = {label: index + (len(labels) > 2) for index, label in enumerate(labels)}
    table = loaded.table | {name: np.array([codes[label] for label in values], dtype=float)}
    levels = {key: own for key, own in loaded.levels.items() if key != name}
    return replace(loaded, table=table, levels=levels, labels=labels)


def _ordered(loaded: Loaded, name: str, order: Sequence[str], where: str) -> list[str]:
    present = loaded.levels[name]
    if order:
        spelled = {label.casefold(): label for label in present}
        stated = [spelled.get(label.strip().casefold()) for label in order]
        for label in (label for label in present if stated.count(label) != 1):
            places = loaded.places(loaded.table[name] == label)
            raise InputError(f"{where}: the levels must list {label!r} ({places}) once")
        return list(filter(None, stated))
    if len(present) > MAX_LEVELS:
        raise InputError(f"{where}: it holds text such as {present[0]!r}, and no numbers")
    if name in loaded.declared:
        return present
    for scale in _SCALES:
        if all(label.casefold() in scale for label in present):
            return sorted(present, key=lambda label: scale.index(label.casefold()))
    numbered = {int(m[0]): label for label in present if (m := re.match(r"\d{1,9}\b", label))}
    if len(numbered) == len(present):
        return [numbered[number] for number in sorted(numbered)]
    if len(present) == 2:
        return present
    raise InputError(
        f"{where}: its labels have no known order. List them from the lowest up, as in "
        f"--levels {','.join(present)}"
    )
