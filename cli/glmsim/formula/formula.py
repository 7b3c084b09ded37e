"""A formula as parsed. In its pieces of code, column i goes by the placeholder `_v{i}_`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from glmsim.distributions.parameters import MU

INTERCEPT = "Intercept"
PLACEHOLDER = re.compile(r"_v(\d+)_")
PLAIN_OUTCOME = "_v0_"


class SmoothTerm(NamedTuple):
    column: str
    size: int
    code: str = ""  # what is smoothed, if not the column itself
    by: str = ""  # a column, each of whose categories gets a curve of its own


@dataclass(frozen=True)
class GroupTerm:
    """Such as (1 + x | a:b)."""

    columns: tuple[str, ...]  # whose combinations are the groups
    effects: "Formula"  # only its right side counts

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def text(self) -> str:
        terms = self.effects.text.partition(" ~ ")[2].removesuffix(" - 1")
        terms = terms if terms == "1" else f"{self.effects.intercept:d} + {terms}"
        return f"({terms} | {':'.join(map(quoted, self.columns))})"


@dataclass(frozen=True)
class Formula:
    text: str  # one spelling for all that mean the same
    response: str  # the first column on the left
    columns: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]  # each a product of factors
    smooths: tuple[SmoothTerm, ...]
    intercept: bool
    offsets: tuple[str, ...] = ()
    outcome: str = PLAIN_OUTCOME  # the left side
    trials: str | None = None
    # The predictors of other parameters. Each one's `response` is its parameter.
    parts: tuple["Formula", ...] = ()
    groups: tuple[GroupTerm, ...] = ()

    @property
    def grouping(self) -> list[str]:
        """The columns that name groups."""
        return list(dict.fromkeys(name for term in self.groups for name in term.columns))

    @property
    def by_parameter(self) -> dict[str, "Formula"]:
        return {MU: self} | {part.response: part for part in self.parts}

    @property
    def own_predictors(self) -> list[str]:
        """The columns on the right of this formula, leaving out its parts."""
        used = {name for term in (*self.terms, self.offsets) for name in self.columns_in(term)}
        used.update(
            name for s in self.smooths for name in (s.column, s.by, *self.columns_in((s.code,)))
        )
        return [name for name in self.columns if name in used]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(c for f in self.by_parameter.values() for c in f.own_predictors))

    @property
    def outcome_columns(self) -> list[str]:
        return list(dict.fromkeys(self.columns_in((self.outcome,))))

    @property
    def needed(self) -> list[str]:
        """Every column, the response first."""
        left = self.columns_in((self.outcome, self.trials or ""))
        slopes = (name for term in self.groups for name in term.effects.own_predictors)
        return list(dict.fromkeys([*left, *self.predictors, *slopes, *self.grouping]))

    @property
    def left(self) -> str:
        return self.readable(self.outcome)

    @property
    def is_transformed(self) -> bool:
        return self.outcome != PLAIN_OUTCOME

    @property
    def categorical(self) -> list[str]:
        """The columns that the formula wraps in C()."""
        code = " ".join(factor for term in self.terms for factor in term)
        own = [self.columns[int(index)] for index in re.findall(r"\bC\(_v(\d+)_", code)]
        parts = (*self.parts, *(term.effects for term in self.groups))
        return own + [name for part in parts for name in part.categorical]

    def columns_in(self, term: tuple[str, ...]) -> list[str]:
        return [self.columns[int(index)] for index in PLACEHOLDER.findall(" ".join(term))]

    def is_column(self, factor: str) -> bool:
        return bool(PLACEHOLDER.fullmatch(factor))

    def readable(self, code: str) -> str:
        return PLACEHOLDER.sub(lambda found: self.columns[int(found[1])], code)


def placeholder(index: int) -> str:
    return f"_v{index}_"


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def qualified(parameter: str, term: str) -> str:
    """A coefficient's name among those of all parameters."""
    return term if parameter == MU else f"{parameter} ~ {term}"
