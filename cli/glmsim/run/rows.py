"""Fit models to one dataset, and describe each fit as a row."""

import resource
import time
from pathlib import Path
from typing import Any

from glmsim.design.columns import FINGERPRINT, QUANTILES
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.errors import FitError, InputError
from glmsim.fitting.assess import Assessment
from glmsim.fitting.fit import Fit, Fitter
from glmsim.fitting.metrics import METRICS, measure
from glmsim.formula.frame import Frame
from glmsim.generators.dataset import Dataset

Row = dict[str, Any]


class DatasetFitter:
    def __init__(self, design: Design, condition: int, replicate: int, executable: Path) -> None:
        self.design, self.executable = design, executable
        self.dataset = Dataset(design.generator, design.conditions[condition], replicate)
        self._frames: dict[str, Frame] = {}

    def fit(self, model_id: str) -> Fit:
        """Its one watched coefficient is the effect."""
        model, dataset, generator = (
            self.design.models[model_id],
            self.dataset,
            self.design.generator,
        )
        try:
            if model.formula.text not in self._frames:
                self._frames[model.formula.text] = Frame(
                    model.formula, dataset.table, generator.levels
                )
            frame = self._frames[model.formula.text]
            index = frame.mu.effect_index(generator.treatment)
        except InputError as error:  # `plan` tried the formula, so this sample is at fault
            raise FitError("bad design", str(error)) from None
        possible = dataset.condition.possible if model.formula.left == generator.response else None
        fitter = Fitter(self.design.settings, lambda: self.executable, (dataset.id, model_id))
        return fitter.fit(model, frame, index, possible)

    def data_columns(self) -> Row:
        dataset = self.dataset
        try:
            made = {"redrawn_rows": dataset.redrawn_rows, FINGERPRINT: dataset.fingerprint}
        except FitError:
            made = {}  # each fit then fails for the same reason
        return dataset.truth | made

    def row(self, model_id: str) -> Row:
        started = _cpu_seconds()
        dataset, model = self.dataset, self.design.models[model_id]
        row = {
            "fit_id": f"{dataset.id}-{model_id}",
            "dataset_id": dataset.id,
            "condition_id": dataset.condition.id,
            "model_id": model_id,
            "replicate": dataset.replicate,
            "engine": self.design.settings.engine,
            **condition_levels(dataset.condition),
            **model_levels(model),
            **self.data_columns(),
        }
        try:
            row |= self._results(model_id)
        except FitError as error:
            row |= {"failure": error.reason, "failure_detail": str(error)}
            row["engine"] = error.engine or row["engine"]
        except (ArithmeticError, IndexError, ValueError) as error:
            # One pathological dataset must not stop a shard. These depend on the data alone,
            # unlike a full disk or a signal, which are never stored.
            row |= {"failure": "numerical error", "failure_detail": repr(error)}
        return row | {"cpu_seconds": _cpu_seconds() - started}

    def _results(self, model_id: str) -> Row:
        fit, dataset = self.fit(model_id), self.dataset
        effect = fit.coefficient(fit.watched[0])
        row: Row = {"engine": fit.draws.engine, "pareto_k": fit.draws.pareto_k}
        row |= fit.diagnostics | effect.describe(QUANTILES)
        if self.design.models[model_id].scale == dataset.generator.scale(dataset.condition.link):
            row |= effect.errors(dataset.truth["effect"])
        if wanted := self.design.metrics:
            assessment = Assessment(
                fit,
                names=(dataset.id,),
                with_loo="loo" in wanted,
                held_out=lambda: fit.assembled.frame.rows_of(dataset.held_out),
            )
            row |= measure(assessment, (METRICS[name] for name in wanted))
        return row


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
