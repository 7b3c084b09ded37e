"""All the arrays that a formula takes from a table. Models with one formula share them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.formula.formula import Formula, qualified
from glmsim.formula.groups import Grouped, Grouping
from glmsim.formula.predictors import MAX_COLUMNS, Levels, Predictors, Table, values_of
from glmsim.numerics.basis import Basis
from glmsim.numerics.elementary import Array

# The column of trials, where a formula names none.
TRIALS = "trials"


@dataclass(frozen=True)
class Rows:
    y: Array
    x: dict[str, Array]  # by parameter; a constant has none
    offsets: dict[str, Array] = field(default_factory=dict)
    trials: Array = field(default_factory=lambda: np.ones(()))  # one value, or one a row
    groups: tuple[Grouped, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, index: Array | slice) -> "Rows":
        x, offsets = ({k: v[index] for k, v in some.items()} for some in (self.x, self.offsets))
        trials = self.trials[index] if self.trials.ndim else self.trials
        return Rows(self.y[index], x, offsets, trials, tuple(group[index] for group in self.groups))

    @property
    def in_typical_groups(self) -> "Rows":
        """With every group effect at 0."""
        return replace(self, groups=tuple(replace(group, z=0 * group.z) for group in self.groups))

    @cached_property
    def bases(self) -> dict[str, Basis]:
        return {parameter: Basis(x) for parameter, x in self.x.items()}


class Frame:
    def __init__(
        self, formula: Formula, table: Table, levels: Levels | None = None, limit: int = MAX_COLUMNS
    ) -> None:
        self.formula = formula
        self.predictors = {
            parameter: Predictors(part, table, levels, limit)
            for parameter, part in formula.by_parameter.items()
        }
        self.groupings = [Grouping(term, table, levels) for term in formula.groups]
        self.rows = self._rows(table, {name: own.x for name, own in self.predictors.items()})

    @property
    def mu(self) -> Predictors:
        return self.predictors[MU]

    @property
    def names(self) -> list[str]:
        return [qualified(p, name) for p, own in self.predictors.items() for name in own.names]

    @property
    def parametric(self) -> list[str]:
        """The names that are not part of a smooth."""
        return [qualified(p, name) for p, own in self.predictors.items() for name in own.parametric]

    @property
    def spreads(self) -> list[str]:
        """The names of the group effects' sds and correlations."""
        return [name for group in self.rows.groups for name in group.spread_names]

    def rows_of(self, table: Table) -> Rows:
        """Other rows, coded as the first were."""
        return self._rows(table, {name: own.matrix(table) for name, own in self.predictors.items()})

    def _rows(self, table: Table, x: dict[str, Array]) -> Rows:
        offsets = {
            parameter: np.sum([values_of(part, code, table) for code in part.offsets], axis=0)
            for parameter, part in self.formula.by_parameter.items()
            if part.offsets
        }
        y, trials = outcome(self.formula, table)
        return Rows(y, x, offsets, trials, tuple(own.of(table) for own in self.groupings))


def outcome(formula: Formula, table: Table) -> tuple[Array, Array]:
    """The left side's values, and the trials."""
    # A study from real data draws a transformed response directly, under the left side's name.
    y = table[left] if (left := formula.left) in table and formula.is_transformed else None
    y = values_of(formula, formula.outcome, table) if y is None else y
    if formula.trials:
        return y, values_of(formula, formula.trials, table)
    is_known = TRIALS in table and table[TRIALS].dtype.kind == "f"
    return y, table[TRIALS] if is_known else np.ones(())
