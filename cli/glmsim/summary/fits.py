"""A study's collected rows as arrays, tied to the design's table of cells."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from glmsim.config.names import canonical, family_name
from glmsim.design.columns import CONDITION_FACTORS, ESTIMATE, GLM, MODEL_FACTORS, QUANTILES
from glmsim.design.questions import Question
from glmsim.distributions.priors import label
from glmsim.errors import InputError, unknown
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.fitting.metrics import metric_columns
from glmsim.formula.parse import parse_formula
from glmsim.numerics.elementary import Array
from glmsim.store.collection import Collection
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study
from glmsim.summary.cells import cell_table, factor_names

RULES = ("fit", "replicate", "none")
EFFECT_FACTORS = ("effect", "effect_label")


# A larger study reads each column when it is needed, so that it never holds them all.
_MOST_HELD_ROWS = 2_000_000
_FROM_NULL = ("effect", "mean", *QUANTILES)


@dataclass(frozen=True)
class Fits:
    """The answers to one question. Estimates and truths are measured from its null value."""

    study: Study
    collection: Collection
    cells: pl.DataFrame
    rows: pl.DataFrame  # kept and excluded alike; `_cell` points into the full table of cells
    rule: str = "fit"
    chosen: Array | None = None  # the cells left by `where`
    judged: Array | None = None
    question: Question = field(default_factory=Question)

    @classmethod
    def load(cls, study: Study) -> "Fits":
        collection, design = Collection.open(study), study.design
        cell = (
            np.cumsum(design.slots.wanted, dtype=np.int32).reshape(len(design.conditions), -1) - 1
        )
        ids = {"condition_id": [c.id for c in design.conditions], "model_id": list(design.models)}
        places = (
            _read(collection, pl.col(n).cast(pl.Enum(known)).to_physical())
            for n, known in ids.items()
        )
        rows = pl.DataFrame({"_cell": cell[tuple(part.to_series().to_numpy() for part in places)]})
        wanted: list[pl.Expr | str] = [pl.col("replicate").cast(pl.Int32) - 1]
        if len(rows) <= _MOST_HELD_ROWS:
            wanted += [
                *map(design.questions[0].column, ESTIMATE),
                *metric_columns(design.metrics),
                "redrawn_rows",
            ]
        rows = rows.hstack(_read(collection, *wanted))
        lost = collection.scan(EXCLUDED).select(pl.col("reason").cast(pl.Categorical)).collect()
        reasons = pl.concat([lost.clear(len(rows) - len(lost)), lost])
        first = design.questions[0]
        return cls(
            study, collection, cell_table(design, first), rows.hstack(reasons), question=first
        )

    def asking(self, question: Question) -> "Fits | None":
        """With just the cells that answer it, or None if none of those chosen does."""
        cells = self.cells if question == self.question else cell_table(self.study.design, question)
        view = replace(self, cells=cells, question=question)
        if cells["_is_asked"].all():
            return view
        return view.among(pl.col("_is_asked")) if view.selected["_is_asked"].any() else None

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
            if name in (*MODEL_FACTORS, *EFFECT_FACTORS, "method"):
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
        glms = self.selected.filter(method=GLM)
        varying = [name for name in MODEL_FACTORS[2:] if glms[name].n_unique() > 1]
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
        spell: Callable[[str], str] = {"formula": lambda text: parse_formula(text).text}.get(
            name, str.strip
        )
        picked = []
        spell = family_name if name.endswith("_family") else spell
        for text in (level if level in present else spell(level) for level in levels):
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
        if name in ESTIMATE:
            values = self.series(self.question.column(name)).to_numpy()
            return (
                values - self.question.null if self.question.null and name in _FROM_NULL else values
            )
        if name in self.cells.columns:
            return self.cells[name].to_numpy()[self.cell]
        return self.series(name).to_numpy()

    def series(self, name: str) -> pl.Series:
        return (
            self.rows[name]
            if name in self.rows.columns
            else _read(self.collection, name).to_series()
        )

    @cached_property
    def cell(self) -> Array:
        return self.rows["_cell"].to_numpy()

    @cached_property
    def dataset(self) -> Array:
        conditions = self.column("_condition").astype(np.int64)
        return conditions * self.study.design.replicates + self.column("replicate")

    @cached_property
    def present(self) -> Array:
        return np.ones(len(self.rows), bool) if self.chosen is None else self.chosen[self.cell]

    @cached_property
    def _sound(self) -> Array:
        """The rows that are good enough in themselves, whatever their dataset's other fits did."""
        has_converged = self.rows["reason"].is_null().to_numpy()
        if self.rule != "none" and self.question.estimand == COEFFICIENT:
            return has_converged
        return np.isfinite(self.column("mean")) & (has_converged | (self.rule == "none"))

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
        """Each row's partner of the true model; failing that, one with the row's own formula."""
        has_formula = pl.col("_has_true_formula")
        wanted = pl.when(has_formula.any().over("_condition")).then(pl.lit("")).otherwise("formula")
        # The user's own methods have no prior, and are set against the first.
        first = pl.col("prior").filter(pl.col("method") == GLM).first().fill_null("")
        prior = pl.when(pl.col("method") == GLM).then("prior").otherwise(first)
        view = replace(self, cells=self.cells.with_columns(_wanted=wanted, prior=prior))
        is_true = pl.col("_is_true_model") & (has_formula | (pl.col("_wanted") != ""))
        return view.partners(is_true, ["prior", "_wanted"])


def _read(collection: Collection, *columns: pl.Expr | str) -> pl.DataFrame:
    """The kept rows, and then the excluded."""
    return pl.concat(
        collection.scan(name).select(columns) for name in (RESULTS, EXCLUDED)
    ).collect()
