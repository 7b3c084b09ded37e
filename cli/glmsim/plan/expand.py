"""Read a config and expand it into a design, refusing whatever could not be run."""

import difflib
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from glmsim.config.document import Document, MisplacedError, Place
from glmsim.config.priors import explicit_prior
from glmsim.config.schema import Config, Defaults, Exclusion, Selector
from glmsim.design import spec
from glmsim.design.design import Design, condition_levels, model_levels
from glmsim.design.questions import Aims
from glmsim.distributions.families import FAMILIES
from glmsim.engines.draws import Settings
from glmsim.errors import unknown
from glmsim.files import RESOURCES
from glmsim.fitting.decisions import EFFECT
from glmsim.fitting.methods import Method
from glmsim.formula.predictors import Table
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition
from glmsim.model.model import Model
from glmsim.model.prior_spec import FLAT, WEAK
from glmsim.plan import own_code, trial
from glmsim.plan.conditions import cross_conditions, existing_pairs, matches
from glmsim.plan.graph import Declared, build_graph
from glmsim.plan.table import build_resampled

MAX_MODELS, MAX_FITS = 2_000, 500_000_000


@dataclass(frozen=True)
class Expanded:
    config: Config
    design: Design
    notes: list[str]


def expand(
    path: Path, replicates: int | None = None, engine: str | None = None, as_format_1: bool = False
) -> Expanded:
    """With `as_format_1`, what the config leaves unsaid has the defaults of that format."""
    document = Document(path)
    config = document.validate(Config)
    sampler = config.sampler.model_copy(update={"engine": engine or config.sampler.engine})
    changes = {"name": config.name or path.stem, "replicates": replicates or config.replicates}
    config, unsaid = _filled_in(
        config.model_copy(update={"sampler": sampler, **changes}), as_format_1
    )
    notes = []
    if as_format_1 and unsaid:
        notes.append(
            "the study goes on with the defaults that it was made with. For a new study like it, "
            f"add to the config: {'; '.join(unsaid)}"
        )
    try:
        return Expanded(config, _design(config, path.parent, notes, as_format_1), notes)
    except MisplacedError as error:
        raise document.error(error.place, str(error)) from None


def _filled_in(config: Config, as_format_1: bool) -> tuple[Config, list[str]]:
    """Also the lines that would state what was filled in."""
    prior, lines = (FLAT if as_format_1 else WEAK).name, []
    fit, priors, data = config.fit, dict(config.priors), config.data
    if fit and fit.prior is None:
        fit = fit.model_copy(update={"prior": [data.from_prior or prior]})
        lines.append(f"prior: {prior} under fit")
    for name in (name for name, section in config.priors.items() if section.base is None):
        priors[name] = priors[name].model_copy(update={"base": prior})
        lines.append(f"base: {prior} under priors.{name}")
    is_shaped = all(name in _defaults().shapes for name in data.shape or [""])
    if (
        as_format_1
        and data.boundary is None
        and not (config.table or config.generator or is_shaped)
    ):
        data = data.model_copy(update={"boundary": 1e-6})
        lines.append("boundary: 1e-6 under data")
    return config.model_copy(update={"fit": fit, "priors": priors, "data": data}), lines


@cache
def _defaults() -> Defaults:
    return Document(RESOURCES / "configs/defaults.yaml").validate(Defaults)


def _design(config: Config, folder: Path, notes: list[str], may_lose: bool) -> Design:
    if not (config.fit or config.methods):
        raise MisplacedError((), "the key 'fit' is missing")
    sources = [key for key in ("graph", "table", "generator") if getattr(config, key)]
    if sources[1:]:
        raise MisplacedError((sources[0],), f"give a {sources[0]} or a {sources[1]}, not both")
    generator: Generator
    if config.generator:
        if config.overrides:
            raise MisplacedError(("overrides",), "these are for the built-in generators")
        generator, conditions, tables = own_code.build_generator(config, folder)
    else:
        generator, declared = _generator(config, _defaults(), folder)
        conditions, tables = cross_conditions(config, _defaults(), generator, declared, notes), []
    for index, override in enumerate(config.overrides):
        _require_match(override.where, conditions, {}, ("overrides", index, "where"))
    data_rules = [rule for rule in config.exclude if not _names_models(rule)]
    generated = [
        c for c in conditions if not any(matches(r, condition_levels(c)) for r in data_rules)
    ]
    if not generated:
        raise MisplacedError(("exclude",), "every condition is excluded")
    tables = tables or [trial.try_conditions(generator, generated, notes, may_lose)]
    table = {
        name: np.concatenate([t[name] for t in tables])
        for name in tables[0]
        if all(name in t for t in tables)
    }
    glms = _models(config, trial.try_formulas(config, generator, table), notes)
    models = glms | {spec.model_id(m): m for m in own_code.build_methods(config, folder)}
    for index, rule in enumerate(config.exclude):
        _require_match(rule, conditions, models, ("exclude", index))

    _note_unused("shapes", config.shapes, config.data.shape or [], "data.shape", notes)
    _note_unused(
        "priors",
        config.priors,
        [*((config.fit and config.fit.prior) or []), config.data.from_prior or ""],
        "fit.prior",
        notes,
    )

    unsuited, words = _unsuited(generator, generated, glms, table)
    if all(len(keys) == len(models) for keys in unsuited.values()):
        raise MisplacedError(("fit",), f"no model can take the data: {', '.join(words)}")
    if words:
        notes.append(f"fit: left out, as the data leave their range: {', '.join(words)}")
    left_out = _left_out(config.exclude, generated, models, unsuited)
    generated = [c for c in generated if len(left_out.get(c.id, [])) < len(models)]
    patterns = {left_out.get(c.id, ()) for c in generated}
    unused = set(models).intersection(*patterns)
    remaining = {keys: tuple(key for key in keys if key not in unused) for keys in patterns}
    design = Design(
        seed=config.seed,
        replicates=config.replicates,
        generator=generator,
        conditions=generated,
        models={key: model for key, model in models.items() if key not in unused},
        left_out={c.id: remaining[left_out[c.id]] for c in generated if c.id in left_out},
        settings=Settings(**config.sampler.model_dump()),
        metrics=sorted(set(config.metrics)),
        aims=_aims(config),
    )
    if not generated:
        raise MisplacedError(("exclude",), "every model that can take the data is excluded")
    if (size := design.datasets * len(models)) > MAX_FITS:
        raise MisplacedError(("replicates",), f"{size:,} fits; the limit is {MAX_FITS:,}")
    own_code.try_methods(design)
    return design


def _aims(config: Config) -> Aims:
    for name, decision in config.decisions.items():
        if not re.fullmatch(r"\w+", name):
            raise MisplacedError(("decisions", name), f"{name!r} must be letters, digits and _")
        for quantity in sorted(decision.quantities - {EFFECT, *config.estimands}):
            raise MisplacedError(("decisions", name), f"list {quantity} under estimands")
    return Aims(tuple(config.estimands), dict(sorted(config.decisions.items())))


def _generator(config: Config, defaults: Defaults, folder: Path) -> tuple[Generator, Declared]:
    if config.table is None:
        assert defaults.graph
        wanted = {
            name for family in config.data.family or [] for name in FAMILIES[family].true_values()
        }
        return build_graph(config.graph or defaults.graph, wanted)
    return build_resampled(config.table, folder, config.fit.formula if config.fit else []), {}


def _models(config: Config, terms: list[str], notes: list[str]) -> dict[str, Model]:
    if not config.fit:
        return {}
    priors, named = {prior.name: prior for prior in (FLAT, WEAK)}, config.fit.prior or []
    for name, section in config.priors.items():
        if name in priors:
            raise MisplacedError(("priors", name), f"{name!r} is built in; choose another name")
        try:
            stated, base = section.model_extra or {}, section.base or WEAK.name
            priors[name] = explicit_prior(name, base, stated, terms, config.fit.family)
        except MisplacedError as error:
            raise MisplacedError(("priors", name, *error.place), str(error)) from None
    for index, name in enumerate(named):
        if name not in priors:
            raise MisplacedError(("fit", "prior", index), unknown("prior", name, priors))
    pairs = existing_pairs("fit", config.fit.family, config.fit.link, notes)
    if (count := len(pairs) * len(config.fit.formula) * len(named)) > MAX_MODELS:
        raise MisplacedError(("fit",), f"{count:,} models; the limit is {MAX_MODELS:,}")
    crossed = itertools.product(pairs, config.fit.formula, named)
    models = [Model(*pair, formula, priors[name]) for pair, formula, name in crossed]
    for index, formula in enumerate(config.fit.formula):
        own = [model.mismatch for model in models if model.formula == formula]
        causes = ", and ".join(dict.fromkeys(filter(None, own)))
        if all(own):
            raise MisplacedError(
                ("fit", "formula", index), f"{formula.text!r} suits no family: {causes}"
            )
        if causes:
            notes.append(f"fit: {formula.text!r} is not fitted with every family, as {causes}")
    return {spec.model_id(model): model for model in models if not model.mismatch}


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
    rule: Selector, conditions: list[Condition], models: Mapping[str, Model | Method], place: Place
) -> None:
    """A rule that matches nothing is a slip, and would leave the study as it was not meant."""
    if not any(matches(rule, condition_levels(c)) for c in conditions) or (
        models and not any(matches(rule, model_levels(model)) for model in models.values())
    ):
        raise MisplacedError(place, "this matches nothing in the design; check its levels")
    for index, shape in enumerate(rule.shape or []):
        if shape not in (shapes := dict.fromkeys(c.shape for c in conditions)):
            raise MisplacedError((*place, "shape", index), unknown("shape", shape, shapes))


def _unsuited(
    generator: Generator, conditions: list[Condition], models: dict[str, Model], table: Table
) -> tuple[dict[str, list[str]], list[str]]:
    """By condition id, the models that cannot take its data; and the same in words."""
    known: dict[object, list[str]] = {}
    found, words = {}, set()
    for condition in conditions:
        kind = condition.support, condition.family
        if kind not in known:
            known[kind] = [
                k for k, m in models.items() if not trial.takes(m, generator, condition, table)
            ]
            for model in (models[key] for key in known[kind]):
                left = f" of {model.formula.left}" * model.formula.is_transformed
                words.add(f"{model.label}{left} for data in {condition.support}")
        found[condition.id] = known[kind]
    return found, sorted(words)


def _left_out(
    rules: list[Exclusion],
    conditions: list[Condition],
    models: Mapping[str, Model | Method],
    unsuited: dict[str, list[str]],
) -> dict[str, tuple[str, ...]]:
    ruled = [[k for k, m in models.items() if matches(rule, model_levels(m))] for rule in rules]
    left_out = {}
    shared: dict[tuple[str, ...], tuple[str, ...]] = {}  # one copy of each, for memory's sake
    for condition in conditions:
        keys = set(unsuited[condition.id])
        for rule, named in zip(rules, ruled, strict=True):
            if matches(rule, condition_levels(condition)):
                keys.update(named)
        if keys:
            pattern = tuple(sorted(keys))
            left_out[condition.id] = shared.setdefault(pattern, pattern)
    return left_out
