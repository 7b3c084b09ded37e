"""A study's design: conditions × replicates × models, with no list of single fits."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from glmsim.dataset.generate import Condition, Process
from glmsim.engines.draws import Settings
from glmsim.model.assemble import Model
from glmsim.model.numerics import Array
from glmsim.rows.schema import row_schema


@dataclass(frozen=True)
class Design:
    seed: int
    replicates: int
    process: Process
    conditions: list[Condition]
    models: dict[str, Model]  # by id
    left_out: dict[str, list[str]]  # by condition id, the models that are not fitted to it
    settings: Settings
    metrics: list[str]

    @cached_property
    def wanted(self) -> Array:
        """Conditions × models: whether that model is fitted under that condition."""
        position = {model_id: index for index, model_id in enumerate(self.models)}
        wanted = np.ones((len(self.conditions), len(self.models)), dtype=bool)
        for row, condition in zip(wanted, self.conditions, strict=True):
            row[[position[model_id] for model_id in self.left_out.get(condition.id, [])]] = False
        return wanted

    @property
    def fits(self) -> int:
        return int(self.wanted.sum()) * self.replicates

    @property
    def datasets(self) -> int:
        return len(self.conditions) * self.replicates

    @cached_property
    def schema(self) -> pa.Schema:
        return row_schema(self.process.coefficients, self.metrics)


def content_id(*parts: Any, length: int = 12) -> str:
    text = json.dumps(parts, sort_keys=True, default=dataclasses.asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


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
