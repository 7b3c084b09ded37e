"""What a study asks of each fit, and the result columns that hold the answers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from glmsim.fitting.decisions import Decision
from glmsim.fitting.estimands import COEFFICIENT, NULLS


class Question(NamedTuple):
    """One estimand of one contrast. The study's first has the plain columns."""

    estimand: str = COEFFICIENT
    contrast: str = ""
    arm: int = 0  # the contrast's position
    is_first: bool = True

    @property
    def null(self) -> float:
        return NULLS[self.estimand]

    def column(self, name: str) -> str:
        return (
            name if self.is_first else ".".join(filter(None, (self.estimand, self.contrast, name)))
        )

    def decision_column(self, name: str) -> str:
        return f"{self.contrast}." * bool(self.arm) + f"decision_{name}"


@dataclass(frozen=True)
class Aims:
    estimands: tuple[str, ...] = (COEFFICIENT,)
    decisions: dict[str, Decision] = field(default_factory=dict)

    def questions(self, contrasts: list[str]) -> list[Question]:
        return [
            Question(estimand, contrast, arm, (estimand, arm) == (self.estimands[0], 0))
            for estimand in self.estimands
            for arm, contrast in enumerate(contrasts)
        ]
