"""A design's cells as a table: one row for each planned condition × model."""

import numpy as np
import polars as pl

from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.priors import Distribution, label
from glmsim.distributions.support import Support
from glmsim.generators.condition import Condition, Value
from glmsim.model.model import Model
from glmsim.summary.targets import Targets, direction

# Whether the model's coefficient is on the scale of the true one.
SAME_SCALE = pl.col("_same_scale")
# How each model stands to each condition.
_RELATIONS = pl.Schema(
    {
        "_same_scale": pl.Boolean,
        "_has_true_formula": pl.Boolean,
        "_is_true_model": pl.Boolean,
        "_sign": pl.Int8,  # of the model's coefficient, where the true one is positive
        "_other_target": pl.String,
        "_has_other_null": pl.Boolean,
        # Where the model gives probabilities, and where the truth does. Likelihoods compare only
        # within one of these, and on one left side.
        "_masses": pl.String,
        "_has_true_masses": pl.Boolean,
    }
)


def factor_names(design: Design) -> list[str]:
    return [*CONDITION_FACTORS, "effect", "location", "phi", *design.truth_columns, *MODEL_FACTORS]


def cell_table(design: Design) -> pl.DataFrame:
    """With each cell's level of every factor, and columns of our own that begin with _."""
    names = ["effect", "location", "phi", *design.truth_columns]
    conditions = pl.DataFrame([condition_levels(c) for c in design.conditions]).with_columns(
        *(_levels(name, [c.values.get(name) for c in design.conditions]) for name in names),
        _is_null=pl.Series([condition.values["effect"] == 0 for condition in design.conditions]),
        _is_drawn=pl.Series([condition.is_drawn for condition in design.conditions]),
    )
    models = pl.DataFrame(
        [model_levels(model) | {"_left": model.formula.left} for model in design.models.values()]
    )
    cells = conditions.with_row_index("_condition").join(
        models.with_row_index("_model"), how="cross", maintain_order="left_right"
    )
    cells = cells.hstack(_relations(design))
    return cells.filter(design.slots.wanted.ravel()).with_row_index("_cell")


def _levels(name: str, values: list[Value | None]) -> pl.Series:
    """Numbers, unless some are drawn: then the levels are the distributions' names."""
    if any(isinstance(value, Distribution) for value in values):
        return pl.Series(name, [None if value is None else label(value) for value in values])
    return pl.Series(name, values, pl.Float64)


def _relations(design: Design) -> pl.DataFrame:
    """For every condition × model.

    Neither n nor a prior changes them, so those share their rows.
    """

    def condition_key(c: Condition) -> object:
        return c.family, c.link, c.within, *c.values.items()

    def model_key(model: Model) -> object:
        return model.family, model.link, model.formula.text

    conditions = {condition_key(c): c for c in design.conditions}
    models = {model_key(model): model for model in design.models.values()}
    signs = [direction(design.generator, model) for model in models.values()]
    rows = []
    for condition in conditions.values():
        generator, targets = design.generator, Targets(design.generator, condition)
        varying, own = generator.varying(condition.truth(1)), _masses(condition.support, condition)
        formulas = {model.formula.text: model.formula for model in models.values()}
        is_true = {text: generator.is_true(formula, varying) for text, formula in formulas.items()}
        true_sign = 1 if LINKS[condition.link].is_increasing else -1
        for model, sign in zip(models.values(), signs, strict=True):
            masses = _masses(FAMILIES[model.family].support(LINKS[model.link]), condition)
            is_own = (model.family, model.link) == (condition.family, condition.link)
            same_scale = model.scale == generator.scale(condition.link)
            first = same_scale, is_true[model.formula.text], is_own, sign * true_sign
            rows.append((*first, *targets.of(model), masses, masses == own))
    across, down = ({key: at for at, key in enumerate(known)} for known in (models, conditions))
    places = np.add.outer(
        [down[condition_key(c)] * len(models) for c in design.conditions],
        [across[model_key(model)] for model in design.models.values()],
    )
    return pl.DataFrame(rows, _RELATIONS, orient="row")[places.ravel()]


def _masses(support: Support, condition: Condition) -> str:
    if support.is_discrete:
        return "everywhere"
    return str([atom for atom in support.atoms if condition.support.contains(atom)])
