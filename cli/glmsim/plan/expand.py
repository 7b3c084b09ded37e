"""Read a config and expand it into a design, refusing whatever could not be run."""

import difflib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glmsim.config.document import Document, MisplacedError, Place
from glmsim.config.priors import explicit_prior
from glmsim.config.schema import Config, Defaults, Exclusion, Selector
from glmsim.dataset.generate import MIN_KEPT_SHARE, Condition, Dataset, Process, stream
from glmsim.dataset.values import Drawn, Value
from glmsim.design import spec
from glmsim.design.design import (
    Design,
    condition_levels,
    describe_condition,
    model_levels,
)
from glmsim.engines.draws import Settings
from glmsim.errors import FitError, InputError, unknown
from glmsim.files import RESOURCES
from glmsim.model.assemble import Model
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.model.posterior import Basis
from glmsim.model.predictors import Predictors, Table
from glmsim.model.priors import FLAT, WEAK
from glmsim.plan.conditions import cross_conditions, existing_pairs, matches
from glmsim.plan.process import build_graph, build_resampled

MAX_MODELS, MAX_FITS = 2_000, 500_000_000
_TRIAL_ROWS = 2000


@dataclass(frozen=True)
class Expanded:
    config: Config
    design: Design
    notes: list[str]


def expand(path: Path, replicates: int | None = None, engine: str | None = None) -> Expanded:
    document = Document(path)
    config = document.validate(Config)
    sampler = config.sampler.model_copy(update={"engine": engine or config.sampler.engine})
    changes = {"name": config.name or path.stem, "replicates": replicates or config.replicates}
    config = config.model_copy(update={"sampler": sampler, **changes})
    notes: list[str] = []
    try:
        return Expanded(config, _design(config, path.parent, notes), notes)
    except MisplacedError as error:
        raise document.error(error.place, str(error)) from None


def _design(config: Config, folder: Path, notes: list[str]) -> Design:
    defaults = Document(RESOURCES / "configs/defaults.yaml").validate(Defaults)
    process, declared = _process(config, defaults, folder)
    conditions = cross_conditions(config, defaults, process, declared, notes)
    for index, override in enumerate(config.overrides):
        _require_match(override.where, conditions, {}, ("overrides", index, "where"))
    data_rules = [rule for rule in config.exclude if not _names_models(rule)]
    generated = [
        c for c in conditions if not any(matches(r, condition_levels(c)) for r in data_rules)
    ]
    if not generated:
        raise MisplacedError(("exclude",), "every condition is excluded")
    trial = _try_conditions(process, generated, notes)
    models = _models(config, _try_formulas(config, process, trial), notes)
    for index, rule in enumerate(config.exclude):
        _require_match(rule, conditions, models, ("exclude", index))

    _note_unused("shapes", config.shapes, config.data.shape or [], "data.shape", notes)
    _note_unused("priors", config.priors, config.fit.prior, "fit.prior", notes)

    left_out = _left_out(config.exclude, generated, models, notes)
    generated = [c for c in generated if len(left_out.get(c.id, [])) < len(models)]
    patterns = {left_out.get(c.id, ()) for c in generated}
    unused = set(models).intersection(*patterns)
    remaining = {keys: tuple(key for key in keys if key not in unused) for keys in patterns}
    design = Design(
        seed=config.seed,
        replicates=config.replicates,
        process=process,
        conditions=generated,
        models={key: model for key, model in models.items() if key not in unused},
        left_out={c.id: remaining[left_out[c.id]] for c in generated if c.id in left_out},
        settings=Settings(**config.sampler.model_dump()),
        metrics=sorted(set(config.metrics)),
    )
    if not generated:
        raise MisplacedError(("fit",), "no model is left: none suits the data, or all are excluded")
    if (size := design.datasets * len(models)) > MAX_FITS:
        raise MisplacedError(("replicates",), f"{size:,} fits; the limit is {MAX_FITS:,}")
    return design


def _process(config: Config, defaults: Defaults, folder: Path) -> tuple[Process, dict[str, Value]]:
    if config.table is None:
        assert defaults.graph
        return build_graph(config.graph or defaults.graph)
    if config.graph:
        raise MisplacedError(("graph",), "give a graph or a table, not both")
    return build_resampled(config.table, folder, config.fit.formula), {}


def _try_conditions(process: Process, conditions: list[Condition], notes: list[str]) -> Table:
    """Refuse a condition that would redraw without end. Returns some rows to try formulas on."""
    losses = {}
    for condition in conditions:
        samples = 10 if any(isinstance(value, Drawn) for value in condition.values.values()) else 1
        shares = []
        for replicate in range(1, samples + 1):
            dataset = Dataset(process, condition, replicate)
            table, inside = dataset.candidates(stream(dataset.id, "trial"), _TRIAL_ROWS)
            shares.append(inside.mean())
        if min(shares) < MIN_KEPT_SHARE:
            raise MisplacedError(
                ("data",),
                f"{describe_condition(condition)} puts {1 - min(shares):.1%} of its responses on "
                "the boundary, where rows are dropped; change its location or phi",
            )
        losses[describe_condition(condition)] = 1 - float(np.mean(shares))
    if heavy := [name for name, loss in losses.items() if loss > 0.1]:
        worst = max(heavy, key=losses.__getitem__)
        notes.append(
            f"data: {len(heavy)} of the conditions redraw over 10% of their rows at the boundary; "
            f"the most is {losses[worst]:.0%}, for {worst}"
        )
    if own := getattr(process, "table", None):
        return own
    return {name: np.resize(values[inside], _TRIAL_ROWS) for name, values in table.items()}


def _try_formulas(config: Config, process: Process, table: Table) -> list[str]:
    """Refuse a formula that no dataset could be fitted with. Returns the terms of them all."""
    terms: list[str] = []
    for index, formula in enumerate(config.fit.formula):
        try:
            if formula.response != process.response:
                raise InputError(f"{formula.text!r} must have the response {process.response!r}")
            for name in formula.predictors:
                if name not in table:
                    raise InputError(unknown("variable", name, sorted(table)))
            predictors = Predictors(formula, table, process.levels)
            column = predictors.x[:, predictors.effect_index(process.treatment)]
            if np.ptp(column - process.treatment_column(table)) > 1e-9 * np.ptp(column):
                raise InputError(
                    f"{formula.text!r} codes the treatment otherwise than the truth does"
                )
            if min(config.data.n) < (needed := len(predictors.names) + 3):
                raise InputError(f"{formula.text!r} needs n of {needed} or more")
            Basis(predictors.x[:, predictors.unpenalised])
        except FitError as error:
            raise MisplacedError(("fit", "formula", index), f"{formula.text!r}: {error}") from None
        except InputError as error:
            raise MisplacedError(("fit", "formula", index), str(error)) from None
        terms += predictors.parametric
    return list(dict.fromkeys(terms))


def _models(config: Config, terms: list[str], notes: list[str]) -> dict[str, Model]:
    priors = {prior.name: prior for prior in (FLAT, WEAK)}
    for name, section in config.priors.items():
        if name in priors:
            raise MisplacedError(("priors", name), f"{name!r} is built in; choose another name")
        try:
            priors[name] = explicit_prior(name, section.base, section.model_extra or {}, terms)
        except MisplacedError as error:
            raise MisplacedError(("priors", name, *error.place), str(error)) from None
    for index, name in enumerate(config.fit.prior):
        if name not in priors:
            raise MisplacedError(("fit", "prior", index), unknown("prior", name, priors))
    pairs = existing_pairs("fit", config.fit.family, config.fit.link, notes)
    if (count := len(pairs) * len(config.fit.formula) * len(config.fit.prior)) > MAX_MODELS:
        raise MisplacedError(("fit",), f"{count:,} models; the limit is {MAX_MODELS:,}")
    crossed = itertools.product(pairs, config.fit.formula, config.fit.prior)
    models = (Model(*pair, formula, priors[name]) for pair, formula, name in crossed)
    return {spec.model_id(model): model for model in models}


def _note_unused(
    section: str, defined: Iterable[str], used: list[str], listed_in: str, notes: list[str]
) -> None:
    for name in (name for name in defined if name not in used):
        undefined = [other for other in used if other not in defined]
        for meant in difflib.get_close_matches(name, undefined, n=1, cutoff=0.8):
            raise MisplacedError((section, name), f"{name!r} is not used; did you mean {meant!r}?")
        notes.append(f"{section}: {name!r} has no effect, as {listed_in} does not list it")


def _names_models(rule: Exclusion) -> bool:
    return bool(rule.model_fields_set - set(Selector.model_fields))


def _require_match(
    rule: Selector, conditions: list[Condition], models: dict[str, Model], place: Place
) -> None:
    """A rule that matches nothing is a slip, and would leave the study as it was not meant."""
    if not any(matches(rule, condition_levels(c)) for c in conditions) or (
        models and not any(matches(rule, model_levels(model)) for model in models.values())
    ):
        raise MisplacedError(place, "this matches nothing in the design; check its levels")
    for index, shape in enumerate(rule.shape or []):
        if shape not in (shapes := dict.fromkeys(c.shape for c in conditions)):
            raise MisplacedError((*place, "shape", index), unknown("shape", shape, shapes))


def _left_out(
    rules: list[Exclusion], conditions: list[Condition], models: dict[str, Model], notes: list[str]
) -> dict[str, tuple[str, ...]]:
    ruled = [[k for k, m in models.items() if matches(rule, model_levels(m))] for rule in rules]
    supports = {k: FAMILIES[m.family].support(LINKS[m.link]) for k, m in models.items()}
    narrow = {
        support: [key for key in models if not supports[key].covers(support)]
        for support in {link.support for link in LINKS.values()}
    }
    left_out = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of each, for memory's sake
    unsuited: set[str] = set()
    for condition in conditions:
        support = FAMILIES[condition.family].support(LINKS[condition.link])
        keys = set(narrow[support])
        unsuited.update(f"{models[key].label} for data in {support}" for key in keys)
        for rule, named in zip(rules, ruled, strict=True):
            if matches(rule, condition_levels(condition)):
                keys.update(named)
        if keys:
            pattern = tuple(sorted(keys))
            left_out[condition.id] = shared.setdefault(pattern, pattern)
    if unsuited:
        notes.append(f"fit: left out, as the data leave their range: {', '.join(sorted(unsuited))}")
    return left_out
