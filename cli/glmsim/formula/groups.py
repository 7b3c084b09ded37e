"""The arrays of one term such as (1 + x | g)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmsim.formula.formula import INTERCEPT, GroupTerm
from glmsim.formula.predictors import Levels, Predictors, Table
from glmsim.numerics.elementary import Array

SD, CORRELATION = "sd", "cor"


@dataclass(frozen=True)
class Grouped:
    name: str
    terms: list[str]  # those that vary from group to group
    count: int
    index: Array  # each row's group; -1 for one that the first table lacked
    z: Array  # rows × terms

    def __getitem__(self, rows: Array | slice) -> "Grouped":
        return replace(self, index=self.index[rows], z=self.z[rows])

    def sd_name(self, at: int) -> str:
        return sd_name(self.name, self.terms[at])

    def correlation_name(self, first: int, second: int) -> str:
        return f"{CORRELATION}[{self.name}: {self.terms[first]}, {self.terms[second]}]"

    @property
    def spread_names(self) -> list[str]:
        """Term by term: its sd, and its correlation with each earlier one."""
        return [
            name
            for at in range(len(self.terms))
            for name in (self.sd_name(at), *(self.correlation_name(k, at) for k in range(at)))
        ]


def sd_name(group: str, term: str) -> str:
    return f"{SD}[{group}]" if term == INTERCEPT else f"{SD}[{group}: {term}]"


def _keys(table: Table, columns: Sequence[str]) -> list[tuple[object, ...]]:
    return list(zip(*(table[name].tolist() for name in columns), strict=True))


def numbered(table: Table, columns: Sequence[str]) -> Array:
    """Each row's group, from 0 in the order that they appear."""
    known: dict[object, int] = {}
    return np.array([known.setdefault(key, len(known)) for key in _keys(table, columns)])


def coarsest(table: Table, groupings: Iterable[Sequence[str]]) -> Array | None:
    """Each row's group under the grouping that has the fewest, which folds keep whole."""
    return min((numbered(table, columns) for columns in groupings), key=np.max, default=None)


class Grouping:
    """Codes any table as it coded the first."""

    def __init__(self, term: GroupTerm, table: Table, levels: Levels | None) -> None:
        self.term, self._effects = term, Predictors(term.effects, table, levels)
        self.labels = {key: at for at, key in enumerate(dict.fromkeys(_keys(table, term.columns)))}

    def of(self, table: Table) -> Grouped:
        z = self._effects.matrix(table)
        index = np.full(len(z), -1)
        if all(name in table for name in self.term.columns):
            index = np.array([self.labels.get(key, -1) for key in _keys(table, self.term.columns)])
        return Grouped(self.term.name, self._effects.names, len(self.labels), index, z)
