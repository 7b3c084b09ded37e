"""A study's collected rows as arrays, tied to the design's table of cells."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from glmsim.config.names import canonical, family_name
from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS, QUANTILES
from glmsim.distributions.priors import label
from glmsim.errors import InputError, unknown
from glmsim.fitting.metrics import metric_columns
from glmsim.formula.parse import parse_formula
from glmsim.numerics.elementary import Array
from glmsim.store.collection import Collection
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study
from glmsim.summary.cells import cell_table, factor_names

RULES = ("fit", "replicate", "none")
EFFECT_FACTORS = ("effect", "effect_label")


@dataclass(frozen=True)
class Fits:
    study: Study
    collection: Collection
    cells: pl.DataFrame
    rows: pl.DataFrame  # kept and excluded alike; `_cell` points into the full table of cells
    rule: str = "fit"
    chosen: Array | None = None  # the cells left by `where`
    judged: Array | None = None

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
            pl.col("redrawn_rows").cast(pl.Float32),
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
        return factor_names(self.study.design)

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
    def condition_factors(self) -> list[str]:
        """Those that tell the conditions apart, the effect included."""
        return [
            *self.data_factors,
            *["effect_label"] * (self.selected["effect_label"].n_unique() > 1),
        ]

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
    def counted(self) -> Array:
        """The rows that measures are taken over."""
        return self.present if self.judged is None else self.present & self.judged[self.cell]

    def judging(self, test: pl.Expr) -> "Fits":
        """With measures from only these cells. Groups and the exclusion rule stay as they are."""
        return replace(self, judged=self.cells.select(test).to_series().to_numpy())

    def partners(self, test: pl.Expr, keys: list[str]) -> Array:
        """For each row, the sound row on its dataset that passes the test and shares keys, or -1.

        A partner is a yardstick even where `where` leaves it out of the table.
        """
        keys = ["_condition", *keys]
        found = self.cells.filter(test).unique(keys, keep="first").select(*keys, _partner="_cell")
        joined = self.cells.join(found, on=keys, how="left", maintain_order="left")
        partner = joined["_partner"].cast(pl.Int64).fill_null(-1).to_numpy()
        usable = np.flatnonzero(self._sound)
        row_of = np.full((len(self.cells) + 1, self.study.design.replicates), -1, np.int32)
        replicate = self.column("replicate")
        row_of[self.cell[usable], replicate[usable]] = usable
        return row_of[partner[self.cell], replicate]

    @cached_property
    def reference(self) -> Array:
        """Each row's partner of the correctly specified model, with its own formula for want of
        that.
        """
        has_formula = pl.col("_has_true_formula")
        wanted = pl.when(has_formula.any().over("_condition")).then(pl.lit("")).otherwise("formula")
        view = replace(self, cells=self.cells.with_columns(_wanted=wanted))
        is_true = pl.col("_is_true_model") & (has_formula | (pl.col("_wanted") != ""))
        return view.partners(is_true, ["prior", "_wanted"])
