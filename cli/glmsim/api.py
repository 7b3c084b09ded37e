"""glmsim from Python. docs/python.md is the guide."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from glmsim.config.names import canonical, choose
from glmsim.design.columns import QUESTION_FACTORS
from glmsim.errors import GlmsimError, InputError, unknown
from glmsim.launch import Config, launch
from glmsim.store.collect import by_question
from glmsim.store.convergence import Limits
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study
from glmsim.summary import measures, selection
from glmsim.summary.calibration import calibration
from glmsim.summary.fits import RULES, Fits
from glmsim.summary.grouping import Grouping

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from glmsim.check.fitted import Fit

Where = Mapping[str, Any] | None


class Results:
    """A collected study, as it was when opened.

    In each method, `where` keeps only some levels, as in {"fit_family": ["beta", "normal"]}, and
    `exclude` is "fit", "replicate" or "none".
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._fits = Fits.load(Study.open(folder))

    @property
    def results(self) -> pl.DataFrame:
        """One row for each fit that converged."""
        return self._fits.collection.scan(RESULTS).collect()

    @property
    def excluded(self) -> pl.DataFrame:
        """One row for each other fit, with its `reason`."""
        return self._fits.collection.scan(EXCLUDED).collect()

    @property
    def estimates(self) -> pl.DataFrame:
        """One row for each estimand and contrast of each fit that converged."""
        design = self._fits.study.design
        return pl.DataFrame(by_question(self.results.to_arrow().cast(design.schema), design))

    @property
    def missing(self) -> int:
        """Planned fits that are in neither."""
        return self._fits.study.design.fits - len(self._fits.rows)

    @property
    def limits(self) -> Limits:
        """The convergence limits that `collect` applied."""
        return self._fits.collection.limits

    @property
    def outdated(self) -> list[str]:
        """In words, the rows that today's software would make otherwise."""
        return self._fits.collection.outdated

    def truncated(self, where: Where = None) -> list[str]:
        """In words, the conditions that redraw over 1% of their rows."""
        from glmsim.report import wording
        from glmsim.summary import findings

        fits = self._view("none", where)
        return wording.truncation(findings.truncated(fits), fits)

    @property
    def criteria(self) -> list[str]:
        """The columns that `selection` can pick a model by."""
        return selection.criteria(self._fits)

    def summarize(
        self, by: str | Sequence[str] | None = None, *, exclude: str = "fit", where: Where = None
    ) -> pl.DataFrame:
        """Performance measures for each group; by default, each cell of the design is one."""

        def table(fits: Fits) -> pl.DataFrame:
            keys = measures.default_grouping(fits) if by is None else self._factors(by)
            methods = Grouping(fits, keys).labels("method")
            return measures.summarize(fits, keys).with_columns(method=methods)

        return self._for_each_question(table, exclude, where, by)

    def selection(
        self, by: str | Sequence[str] | None = None, *, exclude: str = "fit", where: Where = None
    ) -> pl.DataFrame:
        """How often each criterion picks the truth, and the error rates of the model it picks."""

        def table(fits: Fits) -> pl.DataFrame:
            default = [*fits.data_factors, *fits.model_factors[2:]]
            return selection.selection(fits, default if by is None else self._factors(by))

        return self._for_each_question(table, exclude, where, by)

    def calibration(self, *, exclude: str = "fit", where: Where = None) -> pl.DataFrame:
        """For truths drawn from a prior, a test of each parameter's ranks."""
        return calibration(self._view(exclude, where)).drop("_cell")

    def figures(self, *, exclude: str = "fit", where: Where = None) -> dict[str, Figure]:
        """The report's figures, by the names of their files."""
        from glmsim.report.study_page import draw_figures

        drawn = draw_figures(self._view(exclude, where)).values()
        return {e.name: e.figure for exhibits in drawn for e in exhibits if e.figure}

    def figure(self, name: str, *, exclude: str = "fit", where: Where = None) -> Figure:
        figures = self.figures(exclude=exclude, where=where)
        if name not in figures:
            raise InputError(unknown("figure", name, figures))
        return figures[name]

    def report(
        self,
        output: str | PathLike[str] | None = None,
        *,
        exclude: str = "fit",
        where: Where = None,
        by: str | Sequence[str] | None = None,
    ) -> tuple[Path, list[str]]:
        """Write the report to a folder or an .html file. Returns its path, and its findings.

        `by` groups the performance table and the nested-loop plot.
        """
        from glmsim.report.study_page import write_report

        factors = None if by is None else self._factors(by)
        return write_report(self._views(exclude, where), Path(output or self.folder), factors)

    def _for_each_question(
        self, table: Callable[[Fits], pl.DataFrame], exclude: str, where: Where, by: object
    ) -> pl.DataFrame:
        """Estimands and contrasts are never pooled. Where they vary, their columns come first."""
        tables = [
            table(fits).with_columns(
                estimand=pl.lit(fits.question.estimand),
                contrast=pl.lit(fits.question.contrast or None, pl.String),
            )
            for fits in self._views(exclude, where)
        ]
        whole = pl.concat(tables, how="diagonal_relaxed")
        first = [name for name in QUESTION_FACTORS if whole[name].n_unique() > 1 or name in str(by)]
        return whole.select(*first, pl.exclude(first))

    def _view(self, exclude: str, where: Where) -> Fits:
        return self._views(exclude, where)[0]

    def _views(self, exclude: str, where: Where) -> list[Fits]:
        """One for each estimand and contrast that is left."""
        if not isinstance(where, Mapping | None):
            raise InputError(f'where should look like {{"n": 30}}, not {where!r}')
        fits = replace(self._fits, rule=choose("exclusion rule", exclude, RULES))
        questions = fits.study.design.questions
        for name, levels in (where or {}).items():
            listed = [
                str(v) for v in (levels if isinstance(levels, list | tuple | set) else [levels])
            ]
            if (key := canonical(name)) not in QUESTION_FACTORS:
                fits = fits.where(name, listed)
                continue
            known = dict.fromkeys(
                getattr(question, key) for question in fits.study.design.questions
            )
            picked = [text if text in known else choose(key, text, known) for text in listed]
            questions = [question for question in questions if getattr(question, key) in picked]
        if not (views := list(filter(None, map(fits.asking, questions)))):
            raise InputError("no fit of the study has all of those levels")
        return views

    def _factors(self, by: str | Sequence[str]) -> list[str]:
        names = [
            n for n in ([by] if isinstance(by, str) else by) if canonical(n) not in QUESTION_FACTORS
        ]
        return list(dict.fromkeys(map(self._fits.factor, names)))


def plan_study(
    config: Config,
    folder: str | PathLike[str],
    *,
    replicates: int | None = None,
    engine: str | None = None,
    allow_code: bool = False,
) -> Path:
    """As `glmsim plan`. `config` is a file, or a dict of the same keys."""
    launch(
        "plan", config, Path(folder), replicates=replicates, engine=engine, allow_code=allow_code
    )
    return Path(folder)


def run_study(
    config: Config | None,
    folder: str | PathLike[str],
    *,
    replicates: int | None = None,
    engine: str | None = None,
    workers: int | None = None,
    allow_code: bool = False,
    redo_outdated: bool = False,
) -> Results:
    """As `glmsim run`. Without a config, it finishes the study that is planned in the folder."""
    options = {"replicates": replicates, "engine": engine, "workers": workers}
    launch(
        "run", config, Path(folder), **options, allow_code=allow_code, redo_outdated=redo_outdated
    )
    return Results(Path(folder))


def open_study(folder: str | PathLike[str]) -> Results:
    """Open a study that `glmsim run` or `glmsim collect` has collected."""
    return Results(Path(folder))


def fit(
    data: Any,
    formula: str,
    model: str,
    *,
    prior: str | Sequence[str] = "weak",
    engine: str = "cmdstan",
    bounds: tuple[float, float] | None = None,
    lower: float | None = None,
    seed: int = 0,
    levels: Sequence[str] = (),
    na: Sequence[object] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> Fit:
    """Fit one model, such as "gamma:log", to a file, a polars or pandas frame, or a dict.

    Raises InputError for input that cannot be used, and GlmsimError if the fit does not converge.
    """
    from glmsim.check import compare, problem
    from glmsim.check.fitted import Fit, as_source
    from glmsim.engines.draws import Settings
    from glmsim.tables.files import Reading

    if (
        not isinstance(model, str)
        or isinstance(prior, Mapping)
        or np.shape(bounds or (0, 1)) != (2,)
    ):
        raise InputError('write model="beta:logit", prior=["x=normal(0, 1)"] and bounds=(0, 100)')
    priors = [prior] if isinstance(prior, str) else list(prior)
    reading = Reading(None, encoding, sheet, [na] if isinstance(na, str) else list(map(str, na)))
    options = problem.Options([model], priors, problem.Scale.of(bounds, lower), reading, levels)
    posed = problem.pose(as_source(data), formula, options)
    settings = Settings(choose("engine", engine, ("cmdstan", "fast")))
    checked = compare.check(posed, posed.models[0], settings, seed)
    if checked.problem:
        raise GlmsimError(f"{model} did not converge ({checked.problem})")
    return Fit.of(posed, checked)
