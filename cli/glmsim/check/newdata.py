"""Predictions for the fitted rows, or for those of another table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from glmsim.check.compare import Checked
from glmsim.check.predict import Forecaster
from glmsim.check.problem import Problem, reading_notes
from glmsim.errors import InputError
from glmsim.formula.frame import TRIALS, Rows
from glmsim.tables.grid import find_column
from glmsim.tables.select import Loaded, load_like


@dataclass(frozen=True)
class NewRows:
    data: Loaded
    rows: dict[str, Rows]  # by formula; the response is NaN where it is not known
    notes: list[str]


def new_rows(problem: Problem, source: Any) -> NewRows:
    """The response and the groups may be left out."""
    formulas, known = [frame.formula for frame in problem.frames.values()], problem.data
    used = {n for f in formulas for n in (*f.predictors, *f.columns_in((f.trials or "",)))}
    used |= {n for f in formulas for term in f.groups for n in term.effects.own_predictors}
    required = [name for name in known.table if name in used or name == TRIALS]
    data = load_like(known, source, required, problem.reading)
    table, count = dict(data.table), len(data.positions)
    for name in (name for name in known.table if name not in table):
        is_text = name in known.levels
        table[name] = np.full(count, "" if is_text else np.nan, object if is_text else float)
        if find_column(name, data.header):
            own = load_like(known, source, [*required, name], problem.reading, allow_none=True)
            table[name][np.isin(data.positions, own.positions)] = own.table[name]
    grouping = {name for formula in formulas for name in formula.grouping} - used
    factors = {name for formula in formulas for name in formula.categorical}
    for name in (n for n in required if n in factors | known.levels.keys() - grouping):
        if (is_new := ~np.isin(table[name], np.unique(known.table[name]))).any():
            raise InputError(
                f"{data.source}, column {name!r}: the fitted rows have no category "
                f"{table[name][is_new].tolist()[0]!r} ({data.places(is_new)})"
            )
    found = {}
    for text, frame in problem.frames.items():
        rows = frame.rows_of(table)
        pieces = np.column_stack([*rows.x.values(), *rows.offsets.values()])
        if (is_odd := ~np.isfinite(pieces).all(axis=1)).any():
            raise InputError(
                f"{data.source}: a term of {text!r} is undefined on {data.places(is_odd)}"
            )
        found[text] = replace(rows, y=(rows.y - problem.scale.offset) / problem.scale.width)
    return NewRows(data, found, reading_notes(data))


def predictions(problem: Problem, fits: list[Checked], new: NewRows | None = None) -> pl.DataFrame:
    data, tables = new.data if new else problem.data, []
    for fit in fits:
        model, assessment = fit.model, fit.assessment
        assert assessment
        rows = new.rows[model.formula.text] if new else assessment.likelihood.rows
        names = {"family": model.family, "link": model.link, "formula": model.formula.text}
        table = Forecaster(assessment, problem.scale).table(rows)
        tables.append(pl.DataFrame(names | {data.unit: data.positions}).hstack(table))
    return pl.concat(tables, how="diagonal")
