"""A study's design: conditions × replicates × models, with no list of single fits."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from glmsim.design.columns import OPTIONAL_TRUTHS, row_schema
from glmsim.design.slots import Slots
from glmsim.engines.draws import Settings
from glmsim.errors import InputError
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition
from glmsim.model.model import Model

_NAMED = 20


@dataclass(frozen=True)
class Design:
    seed: int
    replicates: int
    generator: Generator
    conditions: list[Condition]
    models: dict[str, Model]  # by id
    left_out: dict[str, tuple[str, ...]]  # by condition id, the models that are not fitted to it
    settings: Settings
    metrics: list[str]

    @cached_property
    def slots(self) -> Slots:
        left_out = {c.id: self.left_out.get(c.id, ()) for c in self.conditions}
        return Slots(left_out, list(self.models), self.replicates)

    @property
    def fits(self) -> int:
        return self.slots.count

    @property
    def datasets(self) -> int:
        return len(self.conditions) * self.replicates

    @property
    def truth_columns(self) -> list[str]:
        """Besides the effect, location and phi."""
        known = [name for name in OPTIONAL_TRUTHS if any(name in c.values for c in self.conditions)]
        return [*known, *self.generator.coefficients]

    @cached_property
    def schema(self) -> pa.Schema:
        return row_schema(self.truth_columns, self.metrics)

    def locate(self, fit_id: str) -> tuple[int, int, str]:
        """The position of a fit's condition, its replicate, and its model's id."""
        found = re.fullmatch(r"(\w+)-([1-9]\d{0,9})-(\w+)", fit_id.strip())
        positions = {condition.id: index for index, condition in enumerate(self.conditions)}
        if (
            not found
            or found[1] not in positions
            or int(found[2]) > self.replicates
            or found[3] not in self.models
        ):
            raise InputError(f"the study has no fit {fit_id!r}; copy one from the fit_id column")
        return positions[found[1]], int(found[2]), found[3]

    def describe_models(self, ids: Collection[str]) -> str:
        """A family and link is named once if all its formulas and priors are among them."""
        partly = {model.label for key, model in self.models.items() if key not in ids}
        names = {
            m.label + f" ({m.formula.text}, {m.prior.name} prior)" * (m.label in partly): None
            for key, m in self.models.items()
            if key in ids
        }
        more = f" and {len(names) - _NAMED} more models" if len(names) > _NAMED else ""
        return ", ".join(list(names)[:_NAMED]) + more


def condition_levels(condition: Condition) -> dict[str, Any]:
    return {
        "data_family": condition.family,
        "data_link": condition.link,
        "shape": condition.shape,
        "effect_label": condition.effect_label,
        "n": condition.n,
    }


def model_levels(model: Model) -> dict[str, str]:
    return {
        "fit_family": model.family,
        "fit_link": model.link,
        "formula": model.formula.text,
        "prior": model.prior.name,
    }


def describe_condition(condition: Condition) -> str:
    return (
        f"{condition.family}:{condition.link}, shape {condition.shape}, "
        f"effect {condition.effect_label}, n = {condition.n}"
    )
