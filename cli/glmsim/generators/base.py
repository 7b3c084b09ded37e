"""What a source of data provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.distributions.quadrature import normal_rule
from glmsim.fitting.code import Code
from glmsim.formula.formula import Formula
from glmsim.formula.predictors import Levels, Table, alphabetical
from glmsim.numerics.elementary import Array

Truth = dict[str, Any]
# From each parameter's shift along its link, and any trials of the rows' own, to responses.
DrawResponse = Callable[[dict[str, Array], Array | None], Array]


class Branch(NamedTuple):
    """One way that rows could turn out, with each row's chance of it."""

    chance: Array | float
    shifts: dict[str, Array]
    trials: Array | None = None


def over_new_groups(
    shifts: dict[str, Array], sds: Array, trials: Array | None = None
) -> Iterator[Branch]:
    """Group effects that add these sds to each row's eta."""
    for place, weight in zip(*normal_rule(21), strict=True):
        yield Branch(weight, shifts | {MU: shifts[MU] + place * sds}, trials)


class Generator(ABC):
    treatment: str
    levels: Levels

    @property
    @abstractmethod
    def response(self) -> str:
        """The column that it draws."""

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Those that it gives under every family."""

    @abstractmethod
    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: Truth,
        draw_response: DrawResponse,
        kept: Table,
    ) -> Table:
        """`kept` has any `arranged` columns that are settled already."""

    @property
    def arranged(self) -> list[str]:
        """The columns that are laid out for the table as a whole, and so outlast a redrawn row."""
        return []

    @property
    def clusters(self) -> list[str]:
        """The columns that name groups of rows."""
        return []

    @property
    def coefficients(self) -> list[str]:
        """The true values of its own that are always result columns, and can be factors."""
        return []

    def column_for(self, name: str) -> str | None:
        """The result column for any other true value of its own."""
        return None

    @property
    def own_code(self) -> Code | None:
        return None

    @property
    def own_rows(self) -> Table | None:
        """The real table that it draws from, if any."""
        return None

    @property
    def own_trials(self) -> Array:
        return np.ones(())

    @property
    def contrasts(self) -> list[str]:
        """The arms that are compared with the baseline; one without a name, unless there are
        several.
        """
        arms = self.levels.get(self.treatment, [])
        return arms[1:] if len(arms) > 2 else [""]

    def arms(self, table: Table) -> list[Array]:
        """Values for the treatment: the baseline, and then each contrast's."""
        x = table[self.treatment]
        if x.dtype.kind != "f":
            labels = self.levels.get(self.treatment) or alphabetical(x.tolist())
            return [np.full(len(x), label, dtype=object) for label in labels]
        return [np.zeros(len(x)), np.ones(len(x))] if np.isin(x, (0, 1)).all() else [x, x + 1]

    def true_coefficients(self, truth: Truth) -> list[float]:
        """For each contrast."""
        keys = (f"effect[{arm}]" for arm in self.contrasts)
        return [truth[key if key in truth else "effect"] for key in keys]

    def branches(self, table: Table, truth: Truth, treatment: Array) -> Iterator[Branch]:
        """These rows, had they had that treatment."""
        raise NotImplementedError

    def fitted_names(self, parameters: Collection[str]) -> dict[str, str]:
        """A fit's names for the effects, and for the coefficients of mu and these parameters."""
        return {}

    def scale(self, link: str) -> str:
        """As `Model.scale`, for the true effect."""
        return link

    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        """Whether the formula has just the true terms, where these `parameters` vary."""
        return False

    def varying(self, truth: Truth) -> list[str]:
        """The parameters besides mu that differ from row to row."""
        return []

    def treatment_shifts(self, truth: Truth, contrast: int) -> dict[str, float]:
        """How far the treatment directly moves each parameter along its link."""
        return {MU: self.true_coefficients(truth)[contrast]}

    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        """Whether the formula leaves out causes of the response, none of which confounds."""
        return False

    def omits_modifier(self, truth: Truth, formula: Formula) -> bool:
        """Whether it leaves out a true interaction or power of the treatment."""
        return False

    def has_open_mediator(self, truth: Truth, formula: Formula) -> bool:
        """Whether the treatment also acts through a variable that the formula leaves out."""
        return False

    def blocks_mediator(self, truth: Truth, formula: Formula) -> bool:
        """Whether it acts through one that the formula adjusts for."""
        return False
