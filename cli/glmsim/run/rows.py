"""Fit models to one dataset, and describe each fit as a row."""

import contextlib
import resource
import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glmsim.design.columns import FINGERPRINT, QUANTILES
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.design.questions import Question
from glmsim.errors import FitError, InputError
from glmsim.fitting.assess import Assessment
from glmsim.fitting.decisions import EFFECT
from glmsim.fitting.estimands import COEFFICIENT, Scenario, marginal_contrast, mean_responses
from glmsim.fitting.fit import Fit, Fitter
from glmsim.fitting.methods import PYTHON, Method
from glmsim.fitting.metrics import METRICS, finite, measure
from glmsim.formula.formula import INTERCEPT, Formula, qualified
from glmsim.formula.frame import Frame
from glmsim.formula.groups import coarsest
from glmsim.generators.dataset import Dataset
from glmsim.metrics.effect import Belief
from glmsim.numerics.elementary import Array
from glmsim.numerics.streams import stream

Row = dict[str, Any]
Beliefs = dict[Question, Belief]


class _Prepared(NamedTuple):
    """What the models with one formula share."""

    frame: Frame
    watched: list[int]  # the contrasts' coefficients; or else all that the treatment enters
    scenarios: list[Scenario]  # one for each arm, if an estimand needs them


class DatasetFitter:
    def __init__(
        self,
        design: Design,
        condition: int,
        replicate: int,
        executable: Path,
        own: Mapping[str, Path] | None = None,
    ) -> None:
        """`own` has the user's Stan programs, by their code's digest."""
        self.design, self.executable, self._own = design, executable, own or {}
        self.dataset = Dataset(design.generator, design.conditions[condition], replicate)
        self._prepared: dict[str, _Prepared] = {}

    def _prepare(self, formula: Formula) -> _Prepared:
        dataset, generator, estimands = (
            self.dataset,
            self.design.generator,
            self.design.aims.estimands,
        )
        frame, scenarios = Frame(formula, dataset.table, generator.levels), []
        if estimands != (COEFFICIENT,):
            arms = dataset.arms[: 1 + len(generator.contrasts)]
            scenarios = [
                Scenario(frame.rows_of(dataset.table | {generator.treatment: x})) for x in arms
            ]
        if COEFFICIENT in estimands:
            watched = frame.mu.effect_indices(generator.treatment, len(generator.contrasts))
        else:
            first, *others = (scenario.rows.x["mu"] for scenario in scenarios)
            watched = np.flatnonzero(
                np.any([(x != first).any(axis=0) for x in others], axis=0)
            ).tolist()
        return _Prepared(frame, watched, scenarios if formula.left == generator.response else [])

    def fit(self, model_id: str) -> Fit:
        model, dataset = self.design.glms[model_id], self.dataset
        try:
            if model.formula.text not in self._prepared:
                self._prepared[model.formula.text] = self._prepare(model.formula)
        except InputError as error:  # `plan` tried the formula, so this sample is at fault
            raise FitError("bad design", str(error)) from None
        frame, watched, _ = self._prepared[model.formula.text]
        is_plain = model.formula.left == dataset.generator.response
        fitter = Fitter(self.design.settings, lambda: self.executable, (dataset.id, model_id))
        return fitter.fit(model, frame, watched, dataset.condition.possible if is_plain else None)

    def apply(self, model_id: str) -> tuple[Belief, Row]:
        """One of the user's own methods, and its diagnostics."""
        method, dataset = self.design.methods[model_id], self.dataset
        rng = stream(dataset.id, model_id)
        if not method.is_stan:
            return method.estimate(rng, dataset.frame), {}
        executable, seed = self._own[method.code.digest], int(rng.integers(2**31))
        try:
            return method.sample(
                executable, dataset.table, dataset.generator.levels, self.design.settings, seed
            )
        except InputError as error:
            raise FitError("bad design", str(error)) from None

    @cached_property
    def data_columns(self) -> Row:
        dataset, design = self.dataset, self.design
        row = {design.truth_columns.get(name, name): value for name, value in dataset.truth.items()}
        row["true_coefficient"] = row.pop("effect")
        with contextlib.suppress(FitError):  # each fit then fails for the same reason
            for question in design.questions:
                with contextlib.suppress(InputError):  # the truth may have no such coefficient
                    truth = dataset.true_values(question.estimand)[question.arm]
                    row |= finite({question.column("effect"): truth})
            row |= {"redrawn_rows": dataset.redrawn_rows, FINGERPRINT: dataset.fingerprint}
        return row

    def row(self, model_id: str) -> Row:
        started = cpu_seconds()
        dataset, model = self.dataset, self.design.models[model_id]
        row = self.data_columns | {
            "fit_id": f"{dataset.id}-{model_id}",
            "dataset_id": dataset.id,
            "condition_id": dataset.condition.id,
            "model_id": model_id,
            "replicate": dataset.replicate,
            "engine": self.design.settings.engine,
            **condition_levels(dataset.condition),
            **model_levels(model),
        }
        if isinstance(model, Method):
            row["engine"] = "cmdstan" if model.is_stan else PYTHON
        try:
            row |= (
                self._of_method(model_id) if isinstance(model, Method) else self._of_glm(model_id)
            )
        except FitError as error:
            row |= {"failure": error.reason, "failure_detail": str(error)}
            row["engine"] = error.engine or row["engine"]
        except (ArithmeticError, ValueError) as error:
            # One pathological dataset must not stop a shard. These depend on the data alone,
            # unlike a full disk, a signal or a bug in the user's code, which are never stored.
            row |= {"failure": "numerical error", "failure_detail": repr(error)}
        return row | {"cpu_seconds": cpu_seconds() - started}

    def _of_method(self, model_id: str) -> Row:
        belief, row = self.apply(model_id)
        estimand = self.design.methods[model_id].estimand
        question = next(q for q in self.design.questions if q.estimand == estimand)
        return row | self._answers({question: belief}, is_on_scale=True)

    def _of_glm(self, model_id: str) -> Row:
        fit, dataset, model = self.fit(model_id), self.dataset, self.design.glms[model_id]
        scenarios = self._prepared[model.formula.text].scenarios
        means = mean_responses(fit, scenarios) if scenarios else []
        beliefs: Beliefs = {}
        for question in self.design.questions:
            if question.estimand == COEFFICIENT:
                beliefs[question] = fit.coefficient(fit.watched[question.arm])
            elif means and (
                found := marginal_contrast(question.estimand, means[0], means[question.arm + 1])
            ):
                beliefs[question] = found
        is_on_scale = model.scale == dataset.generator.scale(dataset.condition.link)
        row: Row = {"engine": fit.draws.engine, "pareto_k": fit.draws.pareto_k}
        row |= fit.diagnostics | self._answers(beliefs, is_on_scale)
        if dataset.condition.from_prior and is_on_scale:
            row |= self._ranks(fit)
        if wanted := self.design.metrics:
            assessment = Assessment(
                fit,
                names=(dataset.id,),
                with_loo="loo" in wanted,
                units=self._units(model.formula),
                held_out=lambda: fit.assembled.frame.rows_of(dataset.held_out),
            )
            row |= measure(assessment, (METRICS[name] for name in wanted))
        return row

    def _units(self, formula: Formula) -> Array | None:
        """The groups that folds keep whole: the data's, and so the same for every model."""
        if "kfold" not in self.design.metrics:
            return None
        known = [(name,) for name in self.design.generator.clusters]
        return coarsest(self.dataset.table, known or [term.columns for term in formula.groups])

    def _answers(self, beliefs: Beliefs, is_on_scale: bool) -> Row:
        row: Row = {}
        for question, belief in beliefs.items():
            found, truth = (
                belief.describe(QUANTILES, question.null),
                self.data_columns.get(question.column("effect")),
            )
            if truth is not None and (is_on_scale or question.estimand != COEFFICIENT):
                found |= belief.errors(truth)
            row |= {question.column(name): value for name, value in found.items()}
        for first in self.design.questions[: len(self.design.generator.contrasts)]:
            named = {q.estimand: belief for q, belief in beliefs.items() if q.arm == first.arm}
            named |= {EFFECT: beliefs[first]} if first in beliefs else {}
            for name, decision in self.design.aims.decisions.items():
                row[first.decision_column(name)] = decision.is_met(named)
        return row

    def _ranks(self, fit: Fit) -> Row:
        """Of each true value that the fit has a parameter for."""
        truth, likelihood = self.dataset.truth, fit.posterior.likelihood
        names = self.design.generator.fitted_names(truth) | {"intercept": INTERCEPT}
        is_own = likelihood.family.name == self.dataset.condition.family
        row = {}
        for name in (
            name for name in self.design.ranked if name in truth and (is_own or name in names)
        ):
            term, value = names.get(name, name), truth[name]
            if qualified(name, INTERCEPT) in fit.marginals:
                term, value = (
                    qualified(name, INTERCEPT),
                    likelihood.layout.parameters[name].unconstrained(value),
                )
            if term in fit.marginals:
                row[f"rank_{name}"] = fit.marginals[term].below(value)
        return row


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
