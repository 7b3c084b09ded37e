"""Fit models to one dataset, and describe each fit as a row."""

import resource
import time
from pathlib import Path
from typing import Any

from glmsim.dataset.generate import Dataset, stream
from glmsim.design.columns import FINGERPRINT, QUANTILES
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.engines import dispatch
from glmsim.engines.draws import Draws
from glmsim.errors import FitError, InputError
from glmsim.metrics import effect
from glmsim.model.assemble import Assembled, assemble
from glmsim.model.posterior import Posterior
from glmsim.model.predictors import Predictors
from glmsim.rows.assess import Assessment
from glmsim.rows.extras import extra_metrics

Row = dict[str, Any]


class DatasetFitter:
    def __init__(self, design: Design, condition: int, replicate: int, executable: Path) -> None:
        self.design, self.executable = design, executable
        self.dataset = Dataset(design.process, design.conditions[condition], replicate)
        self._predictors: dict[str, Predictors] = {}

    def fit(self, model_id: str) -> tuple[Predictors, Assembled, int, Draws]:
        """The model's predictors and posterior, the position of the effect, and the draws."""
        model, table = self.design.models[model_id], self.dataset.table
        try:
            if model.formula.text not in self._predictors:
                self._predictors[model.formula.text] = Predictors(
                    model.formula, table, self.design.process.levels
                )
            predictors = self._predictors[model.formula.text]
            index = predictors.effect_index(self.design.process.treatment)
        except InputError as error:  # `plan` tried the formula, so this sample is at fault
            raise FitError("bad design", str(error)) from None
        assembled = assemble(model, predictors, table[model.formula.response])
        return predictors, assembled, index, self._sample(assembled.posterior, index, model_id)

    def _sample(self, posterior: Posterior, effect_index: int, *names: object) -> Draws:
        rng = stream(self.dataset.id, *names)
        return dispatch.sample(
            posterior, self.design.settings, [effect_index], rng, self.executable
        )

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
        predictors, assembled, index, draws = self.fit(model_id)
        effects = draws.theta[..., :-1] @ predictors.basis.to_coefficients[index]
        row: Row = {
            "engine": draws.engine,
            "divergences": draws.divergences,
            "pareto_k": draws.pareto_k,
            **draws.diagnostics._asdict(),
            **effect.describe(effects, QUANTILES),
        }
        if self.design.models[model_id].link == self.dataset.condition.link:
            row |= effect.errors(effects, self.dataset.truth["effect"])
        if wanted := self.design.metrics:

            def refit(posterior: Posterior, fold: int) -> Draws:
                return self._sample(posterior, index, model_id, "fold", fold)

            assessment = Assessment(assembled, draws, with_loo="loo" in wanted)
            row |= extra_metrics(wanted, assessment, self.dataset, predictors, refit)
        return row


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
