"""A design's cells as a table: one row for each planned condition × model."""

from functools import cache

import numpy as np
import polars as pl

from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.design.questions import Question
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.priors import Distribution, label
from glmsim.distributions.support import Support
from glmsim.fitting.estimands import COEFFICIENT, DIFFERENCE
from glmsim.fitting.methods import Method
from glmsim.generators.condition import Condition, Value
from glmsim.model.model import Model
from glmsim.summary.targets import Targets, direction, has_null_truth

# Whether the model's coefficient is on the scale of the true one.
SAME_SCALE = pl.col("_same_scale")
# How each model stands to each condition.
_RELATIONS = pl.Schema(
    {
        "_is_asked": pl.Boolean,  # whether the model estimates this estimand and contrast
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
    return [
        *CONDITION_FACTORS,
        "effect",
        "location",
        "phi",
        *design.truth_columns.values(),
        *MODEL_FACTORS,
        "method",
    ]


def cell_table(design: Design, question: Question) -> pl.DataFrame:
    """With each cell's level of every factor, and columns of our own that begin with _."""
    names = {name: name for name in ("location", "phi")} | design.truth_columns
    effect = f"effect[{question.contrast}]"
    is_null = cache(lambda key: has_null_truth(design.generator, distinct[key], question))
    distinct = {_key(condition): condition for condition in design.conditions}
    conditions = pl.DataFrame([condition_levels(c) for c in design.conditions]).with_columns(
        _levels("effect", [c.values.get(effect, c.values["effect"]) for c in design.conditions]),
        *(
            _levels(column, [c.values.get(n) for c in design.conditions])
            for n, column in names.items()
        ),
        _is_null=pl.Series([is_null(_key(condition)) for condition in design.conditions]),
        _is_drawn=pl.Series([condition.is_drawn for condition in design.conditions]),
    )
    # Errors can be pooled within one of these. A difference is in the units of y.
    scale = ["data_link", *["shape", "location"] * (question.estimand == DIFFERENCE)]
    conditions = conditions.with_columns(_scale=pl.struct(scale).hash())
    lefts = {key: model.formula.left for key, model in design.glms.items()}
    models = pl.DataFrame(
        [
            model_levels(m) | {"_left": lefts.get(key, design.generator.response)}
            for key, m in design.models.items()
        ]
    )
    cells = conditions.with_row_index("_condition").join(
        models.with_row_index("_model"), how="cross", maintain_order="left_right"
    )
    cells = cells.hstack(_relations(design, question))
    return cells.filter(design.slots.wanted.ravel()).with_row_index("_cell")


def _levels(name: str, values: list[Value | str | None]) -> pl.Series:
    """Numbers, unless some are drawn: then the levels are the distributions' names."""
    if any(isinstance(value, Distribution | str) for value in values):
        return pl.Series(name, [None if value is None else label(value) for value in values])
    return pl.Series(name, values, pl.Float64)


def _key(condition: Condition) -> object:
    """Conditions that differ only in n stand alike to every model."""
    return condition.family, condition.link, condition.within, *condition.values.items()


def _relations(design: Design, question: Question) -> pl.DataFrame:
    """For every condition × model. Models that differ only in their priors share their rows."""

    def model_key(model: Model | Method) -> object:
        return model.label, isinstance(model, Model) and model.formula.text

    generator, is_coefficient = design.generator, question.estimand == COEFFICIENT
    conditions = {_key(c): c for c in design.conditions}
    models = {model_key(model): model for model in design.models.values()}
    glms = {key: model for key, model in models.items() if isinstance(model, Model)}
    signs = {key: direction(generator, model) for key, model in glms.items()}
    formulas = {model.formula.text: model.formula for model in glms.values()}
    rows: list[tuple[object, ...]] = []
    for condition in conditions.values():
        targets, varying = (
            Targets(generator, condition, question),
            generator.varying(condition.truth(1)),
        )
        is_true = {text: generator.is_true(formula, varying) for text, formula in formulas.items()}
        true_sign, own = (
            1 if LINKS[condition.link].is_increasing else -1,
            _masses(condition.support, condition),
        )
        for key, model in models.items():
            if isinstance(model, Method):
                is_asked = (model.estimand, 0) == (question.estimand, question.arm)
                rows.append((is_asked, True, False, False, 1, None, False, "none", False))
                continue
            masses = _masses(FAMILIES[model.family].support(LINKS[model.link]), condition)
            is_own = (model.family, model.link) == (condition.family, condition.link)
            is_asked = is_coefficient or model.formula.left == generator.response
            same_scale = not is_coefficient or model.scale == generator.scale(condition.link)
            sign = signs[key] * true_sign if is_coefficient else 1
            first = is_asked, same_scale, is_true[model.formula.text], is_own, sign
            rows.append((*first, *targets.of(model), masses, masses == own))
    across, down = ({key: at for at, key in enumerate(known)} for known in (models, conditions))
    places = np.add.outer(
        [down[_key(c)] * len(models) for c in design.conditions],
        [across[model_key(model)] for model in design.models.values()],
    )
    return pl.DataFrame(rows, _RELATIONS, orient="row")[places.ravel()]


def _masses(support: Support, condition: Condition) -> str:
    if support.is_discrete:
        return "everywhere"
    return str([atom for atom in support.atoms if condition.support.contains(atom)])
