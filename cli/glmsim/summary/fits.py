"""A study's collected rows as arrays, tied to the design's table of cells."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from glmsim.config.names import canonical, family_name
from glmsim.dataset.graph import Graph
from glmsim.dataset.values import Drawn, Value, label
from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS, QUANTILES, metric_columns
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.errors import InputError, unknown
from glmsim.model.formula import parse_formula
from glmsim.model.numerics import Array
from glmsim.store.collection import Collection
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study

RULES = ("fit", "replicate", "none")
EFFECT_FACTORS = ("effect", "effect_label")


def _levels(values: list[Value]) -> list[float] | list[str]:
    """Numbers, unless some are drawn: then the levels are the distributions' names."""
    numbers = [value for value in values if not isinstance(value, Drawn)]
    return numbers if len(numbers) == len(values) else [label(value) for value in values]


def cell_table(design: Design) -> pl.DataFrame:
    """One row for each planned condition × model, with its level of every factor."""
    names = ["effect", "location", "phi", *design.process.coefficients]
    conditions = pl.DataFrame([condition_levels(c) for c in design.conditions]).with_columns(
        *(pl.Series(name, _levels([c.values[name] for c in design.conditions])) for name in names),
        _is_null=pl.Series([condition.values["effect"] == 0 for condition in design.conditions]),
    )
    models = pl.DataFrame([model_levels(model) for model in design.models.values()])
    cells = conditions.with_row_index("_condition").join(
        models.with_row_index("_model"), how="cross", maintain_order="left_right"
    )
    return cells.filter(design.slots.wanted.ravel()).with_row_index("_cell")


@dataclass(frozen=True)
class Fits:
    study: Study
    collection: Collection
    cells: pl.DataFrame
    rows: pl.DataFrame  # kept and excluded alike; `_cell` points into the full table of cells
    rule: str = "fit"
    chosen: Array | None = None  # the cells left by `where`

    @classmethod
    def load(cls, study: Study) -> "Fits":
        collection = Collection.open(study)
        design = study.design
        measured = ["effect", "mean", "sd", *QUANTILES, "bias", "rmse", "cpu_seconds"]
        wanted: list[pl.Expr | str] = [
            pl.col("condition_id").cast(pl.Enum([c.id for c in design.conditions])).to_physical(),
            pl.col("model_id").cast(pl.Enum(list(design.models))).to_physical(),
            pl.col("replicate").cast(pl.Int32) - 1,
            pl.col("engine").cast(pl.Categorical),
            *(name for name in [*measured, *metric_columns(design.metrics)] if name != "q50"),
        ]
        kept, lost = map(collection.scan, (RESULTS, EXCLUDED))
        parts = [kept.select(wanted), lost.select(*wanted, pl.col("reason").cast(pl.Categorical))]
        rows = pl.concat(parts, how="diagonal").collect()
        positions = rows["condition_id"].to_numpy(), rows["model_id"].to_numpy()
        cell = (np.cumsum(design.slots.wanted).reshape(len(design.conditions), -1) - 1)[positions]
        return cls(study, collection, cell_table(design), rows.with_columns(_cell=cell))

    @property
    def factors(self) -> list[str]:
        return [name for name in self.cells.columns if not name.startswith("_")]

    @cached_property
    def selected(self) -> pl.DataFrame:
        return self.cells if self.chosen is None else self.cells.filter(self.chosen)

    @cached_property
    def data_factors(self) -> list[str]:
        """Those that vary, leaving out the effect and any value that follows from the others."""
        cells = self.selected.unique("_condition")
        names: list[str] = []
        for name in self.factors:
            if name in (*MODEL_FACTORS, *EFFECT_FACTORS):
                continue
            known = [] if name in CONDITION_FACTORS else list(CONDITION_FACTORS)
            known = list(dict.fromkeys(known + names * bool(known)))
            if cells.n_unique([*known, name]) > (cells.n_unique(known) if known else 1):
                names.append(name)
        return names

    @cached_property
    def model_factors(self) -> list[str]:
        varying = [name for name in MODEL_FACTORS[2:] if self.selected[name].n_unique() > 1]
        return ["fit_family", "fit_link", *varying]

    def factor(self, name: str) -> str:
        for candidate in (name, canonical(name)):
            if candidate in self.factors:
                return candidate
        raise InputError(unknown("design column", name, self.factors))

    def where(self, name: str, levels: list[str]) -> "Fits":
        name = self.factor(name)
        if name == "effect" and set(levels) <= set(self.cells["effect_label"]):
            name = "effect_label"
        present = {label(level): level for level in self.cells[name].unique(maintain_order=True)}
        spell = {"formula": lambda text: parse_formula(text).text}.get(name, str.strip)
        picked = []
        for text in map(family_name if name.endswith("_family") else spell, levels):
            spellings = [key for key in present if key in (text, canonical(text))]
            if not spellings:
                raise InputError(unknown(name, text, present))
            picked.append(present[spellings[0]])
        return self.among(pl.col(name).is_in(picked))

    def among(self, test: pl.Expr) -> "Fits":
        chosen = self.cells.select(test).to_series().to_numpy()
        chosen = chosen if self.chosen is None else chosen & self.chosen
        if not chosen.any():
            raise InputError("no fit of the study has all of those levels")
        return replace(self, chosen=chosen)

    def column(self, name: str) -> Array:
        """For each row, a result (NaN where null) or a property of its cell."""
        if name in self.rows.columns:
            return self.rows[name].to_numpy()
        return self.cells[name].to_numpy()[self.cell]

    @cached_property
    def cell(self) -> Array:
        return self.rows["_cell"].to_numpy()

    @cached_property
    def dataset(self) -> Array:
        conditions = self.column("condition_id").astype(np.int64)
        return conditions * self.study.design.replicates + self.column("replicate")

    @cached_property
    def present(self) -> Array:
        return np.ones(len(self.rows), bool) if self.chosen is None else self.chosen[self.cell]

    @cached_property
    def _sound(self) -> Array:
        """The rows that are good enough in themselves, whatever their dataset's other fits did."""
        if self.rule == "none":
            return np.isfinite(self.column("mean"))
        return self.rows["reason"].is_null().to_numpy()

    @cached_property
    def usable(self) -> Array:
        """The rows that the exclusion rule lets through."""
        converged = self.present & self._sound
        if self.rule != "replicate":
            return converged
        design = self.study.design
        models = np.bincount(self.selected["_condition"], minlength=len(design.conditions))
        survivors = np.bincount(self.dataset[converged], minlength=design.datasets)
        return converged & (survivors == np.repeat(models, design.replicates))[self.dataset]

    @cached_property
    def reference(self) -> Array:
        """For each row, the usable row of the correctly specified model on its dataset, or -1."""
        keys = ["_condition", "prior"]
        is_true = (pl.col("fit_family") == pl.col("data_family")) & SAME_LINK
        if (formula := true_formula(self.study.design)) in self.cells["formula"]:
            is_true &= pl.col("formula") == formula
        else:
            keys.append("formula")
        truths = self.cells.filter(is_true).select(*keys, _true="_cell")
        joined = self.cells.join(truths, on=keys, how="left", maintain_order="left")
        partner = joined["_true"].cast(pl.Int64).fill_null(-1).to_numpy()
        # The true model is the yardstick even where `where` leaves it out of the table.
        usable = np.flatnonzero(self._sound)
        row_of = np.full((len(self.cells) + 1, self.study.design.replicates), -1)
        replicate = self.column("replicate")
        row_of[self.cell[usable], replicate[usable]] = usable
        return row_of[partner[self.cell], replicate]


SAME_LINK = pl.col("fit_link") == pl.col("data_link")


def true_formula(design: Design) -> str:
    """The formula with exactly the response's parents."""
    process = design.process
    if not isinstance(process, Graph):
        return process.formula.text
    parents = next(v.parents for v in process.variables if v.name == process.response)
    wanted = {(name,) for name in (process.treatment, *parents)}
    for model in design.models.values():
        formula = model.formula
        terms = {tuple(map(formula.readable, term)) for term in formula.terms}
        if terms == wanted and formula.intercept and not formula.smooths:
            return formula.text
    return ""
