"""What a source of data provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from glmsim.formula.formula import Formula
from glmsim.formula.predictors import Levels, Table
from glmsim.numerics.elementary import Array

Truth = dict[str, float]
# From each parameter's shift along its link, and any trials of the rows' own, to responses.
DrawResponse = Callable[[dict[str, Array], Array | None], Array]


class Generator(ABC):
    treatment: str
    levels: Levels

    @property
    @abstractmethod
    def response(self) -> str:
        """The column that it draws."""

    @property
    def coefficients(self) -> list[str]:
        """The true values of its own that are result columns, and can be factors."""
        return []

    @property
    def own_rows(self) -> Table | None:
        """The real table that it draws from, if any."""
        return None

    @property
    def own_trials(self) -> Array:
        return np.ones(())

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Those that it gives under every family."""

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, count: int, truth: Truth, draw_response: DrawResponse
    ) -> Table: ...

    @abstractmethod
    def treatment_column(self, table: Table) -> Array:
        """What the effect multiplies."""

    def scale(self, link: str) -> str:
        """As `Model.scale`, for the true effect."""
        return link

    @abstractmethod
    def is_true(self, formula: Formula, parameters: Sequence[str]) -> bool:
        """Whether the formula has just the true terms, where these `parameters` vary."""

    @abstractmethod
    def varying(self, truth: Truth) -> list[str]:
        """The parameters besides mu that differ from row to row."""

    @abstractmethod
    def treatment_shifts(self, truth: Truth) -> dict[str, float]:
        """How far a unit of treatment directly moves each parameter along its link."""

    @abstractmethod
    def omits_cause(self, truth: Truth, formula: Formula) -> bool:
        """Whether the formula leaves out causes of the response, none of which confounds."""

    def has_open_mediator(self, truth: Truth, formula: Formula) -> bool:
        """Whether the treatment also acts through a variable that the formula leaves out."""
        return False
