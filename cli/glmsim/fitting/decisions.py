"""Decision rules, such as `P(effect > 0) > 0.975 and width95 < 0.7`."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmsim.errors import InputError, unknown
from glmsim.fitting.estimands import NULLS
from glmsim.metrics.effect import Belief

EFFECT = "effect"  # the study's first estimand
TARGET_RATE = 0.8

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_CLAUSE = re.compile(
    rf"(?:pr?\((?P<event>.+)\)|width(?P<level>\d\d)(?:\((?P<of>\w+)\))?)"
    rf"(?P<test>[<>]=?)(?P<limit>{_NUMBER})(?P<percent>%?)"
)
_EVENT = re.compile(rf"(?:({_NUMBER})([<>])=?)?([a-z_]+)(?:([<>])=?({_NUMBER}))?")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EXAMPLES = "P(effect > 0) > 0.975, P(-0.1 < effect < 0.1) > 0.9 or width95 < 0.7"


class _Clause(NamedTuple):
    quantity: str
    test: str
    limit: float
    # The probability between two ends, or else the width of a central interval.
    ends: tuple[float, float] | None
    level: float = 0.0

    def holds(self, belief: Belief) -> bool:
        if self.ends:
            value = belief.below(self.ends[1]) - belief.below(self.ends[0], "right")
        else:
            value = float(np.ptp(belief.quantiles(0.5 + np.array([-0.5, 0.5]) * self.level)))
        return _TESTS[self.test](value, self.limit)


@dataclass(frozen=True)
class Decision:
    rule: str
    target: float = TARGET_RATE  # the rate that a sample size is sought for

    @cached_property
    def _options(self) -> list[list[_Clause]]:
        """It is met if all clauses of any one option hold."""
        text = self.rule.lower().replace("\u2212", "-").replace("≤", "<=").replace("≥", ">=")
        return [
            [_clause(re.sub(r"\s", "", clause)) for clause in re.split(r"\band\b", option)]
            for option in re.split(r"\bor\b", text)
        ]

    @property
    def quantities(self) -> set[str]:
        """Raises InputError for a rule that cannot be read."""
        return {clause.quantity for option in self._options for clause in option}

    def is_met(self, beliefs: Mapping[str, Belief]) -> bool | None:
        """None if the fit does not estimate all that the rule is about."""
        if not self.quantities <= beliefs.keys():
            return None
        return any(all(c.holds(beliefs[c.quantity]) for c in option) for option in self._options)


def _clause(text: str) -> _Clause:
    found = _CLAUSE.fullmatch(text)
    event = found and found["event"] and _EVENT.fullmatch(found["event"])
    if not found or (found["event"] and not (event and (event[1] or event[5]))):
        raise InputError(f"{text[:80]!r} should look like {_EXAMPLES}")
    quantity = event[3] if event else found["of"] or EFFECT
    if quantity not in (EFFECT, *NULLS):
        raise InputError(unknown("quantity", quantity, (EFFECT, *NULLS)))
    limit = float(found["limit"]) / (100 if found["percent"] else 1)
    if not event:
        return _Clause(quantity, found["test"], limit, None, int(found["level"]) / 100)
    if not 0 < limit < 1:
        raise InputError(f"{text!r}: a probability lies between 0 and 1, as in 0.975")
    ends = {"<": -math.inf, ">": math.inf}  # by how the end compares with the quantity
    if event[1]:
        ends[event[2]] = float(event[1])
    if event[5]:
        ends[">" if event[4] == "<" else "<"] = float(event[5])
    if not ends["<"] < ends[">"] or (event[1] and event[5] and event[2] != event[4]):
        raise InputError(f"{text!r} can never happen; write it as in P(-0.1 < effect < 0.1)")
    return _Clause(quantity, found["test"], limit, (ends["<"], ends[">"]))
