"""A study's design: conditions × replicates × models, with no list of single fits."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from glmsim.design.columns import ESTIMATE, GLM, OPTIONAL_TRUTHS, row_schema
from glmsim.design.questions import Aims, Question
from glmsim.design.slots import Slots
from glmsim.distributions.families import FAMILIES
from glmsim.engines.draws import Settings
from glmsim.errors import InputError
from glmsim.fitting.code import Code
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.fitting.methods import Method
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
    models: dict[str, Model | Method]  # by id
    left_out: dict[str, tuple[str, ...]]  # by condition id, the models that are not fitted to it
    settings: Settings
    metrics: list[str]
    aims: Aims = field(default_factory=Aims)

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

    @cached_property
    def glms(self) -> dict[str, Model]:
        return {key: model for key, model in self.models.items() if isinstance(model, Model)}

    @cached_property
    def methods(self) -> dict[str, Method]:
        return {key: model for key, model in self.models.items() if isinstance(model, Method)}

    @cached_property
    def codes(self) -> dict[str, Code]:
        """The user's files, by model id; the generator's has none."""
        own = self.generator.own_code
        return ({"": own} if own else {}) | {key: m.code for key, m in self.methods.items()}

    @cached_property
    def questions(self) -> list[Question]:
        return self.aims.questions(self.generator.contrasts)

    @cached_property
    def truth_columns(self) -> dict[str, str]:
        """Each true value's column, besides those of the effect, location and phi."""
        present = dict.fromkeys(name for condition in self.conditions for name in condition.values)
        known = [name for name in OPTIONAL_TRUTHS if name in present] + self.generator.coefficients
        own = {name: self.generator.column_for(name) for name in present}
        return {name: name for name in known} | {name: c for name, c in own.items() if c}

    @cached_property
    def ranked(self) -> list[str]:
        """The true values that are drawn from a prior. Each has the column rank_NAME."""
        drawn = (c for c in self.conditions if c.from_prior and c.family in FAMILIES)
        names = (n for c in drawn for n in c.truth(1) if not isinstance(c.values.get(n), float))
        return [name for name in dict.fromkeys(names) if name != "location"]

    @cached_property
    def schema(self) -> pa.Schema:
        texts = {
            name for c in self.conditions for name, v in c.values.items() if isinstance(v, str)
        }
        added = {
            c: pa.string() if n in texts else pa.float64() for n, c in self.truth_columns.items()
        }
        numbers = ["true_coefficient"] * (self.questions[0].estimand != COEFFICIENT)
        numbers += [question.column(name) for question in self.questions[1:] for name in ESTIMATE]
        added |= dict.fromkeys([*numbers, *(f"rank_{name}" for name in self.ranked)], pa.float64())
        added |= {
            q.decision_column(name): pa.bool_()
            for q in self.questions
            for name in self.aims.decisions
        }
        return row_schema(added, self.metrics)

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
        partly = {model.label for key, model in self.glms.items() if key not in ids}
        names = {
            m.label
            + (
                f" ({m.formula.text}, {m.prior.name} prior)"
                if isinstance(m, Model) and m.label in partly
                else ""
            ): None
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


def model_levels(model: Model | Method) -> dict[str, str]:
    if isinstance(model, Method):  # it has a name in the family's place, and no link or prior
        formula = model.formula.text if model.formula else ""
        return {
            "fit_family": model.label,
            "fit_link": "",
            "formula": formula,
            "prior": "",
            "method": model.name,
        }
    return {
        "fit_family": model.family,
        "fit_link": model.link,
        "formula": model.formula.text,
        "prior": model.prior.name,
        "method": GLM,
    }


def describe_condition(condition: Condition) -> str:
    return (
        f"{condition.family}:{condition.link}, shape {condition.shape}, "
        f"effect {condition.effect_label}, n = {condition.n}"
    )
