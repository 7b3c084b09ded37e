"""In words, how a new design differs from the one that made a study's rows."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from glmsim.design import spec
from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS
from glmsim.design.design import Design, condition_levels, describe_condition, model_levels
from glmsim.distributions.priors import label
from glmsim.fitting.metrics import metric_columns
from glmsim.generators.condition import Condition
from glmsim.generators.graph import Graph
from glmsim.store import format1
from glmsim.store.shards import ShardFile

Levels = dict[str, list[Any]]

_KEYS = {"effect_label": "data.effect", "formula": "fit.formula", "prior": "fit.prior"}
_KEYS |= {"shape": "data.shape", "n": "data.n"}


def between(old: Design, new: Design) -> Iterator[str]:
    """The changes that would give the stored rows another meaning."""
    yield from _settings(old.seed, spec.sampler(old.settings), old.metrics, new)
    yield from _aims(spec.aims(old.aims), new)
    if old.generator != new.generator:
        yield _generator(old, new)

    priors = {model.prior.name: model.prior for model in old.glms.values()}
    for model in new.glms.values():
        if priors.get(model.prior.name, model.prior) != model.prior:
            yield f"priors.{model.prior.name}: its distributions changed"

    # A condition that gives way to one with the same labels has had a value changed.
    old_ids, new_ids = ({c.id for c in design.conditions} for design in (old, new))
    gone = {_labels(c): c for c in old.conditions if c.id not in new_ids}
    for condition in new.conditions:
        if condition.id not in old_ids and (before := gone.get(_labels(condition))):
            if before.boundary != condition.boundary:
                yield _change("data.boundary", before.boundary, condition.boundary)
            for name in sorted(before.values.keys() & condition.values.keys()):
                if before.values[name] != condition.values[name]:
                    change = _change(name, before.values[name], condition.values[name])
                    yield f"{change} (for {describe_condition(condition)})"


def with_shard(file: ShardFile, rows: pa.Table, new: Design) -> Iterator[str]:
    """The settings that the ids do not cover, as far as the file shows them."""
    if plan := file.origin.plan:
        yield from _settings(plan["seed"], plan["sampler"], plan["metrics"], new)
        yield from _aims(plan, new)
        return
    if not format1.could_have_drawn(rows, spec.sampler(new.settings)):
        yield "sampler: the rows were made with another engine, or another number of draws"
    if odd := set(file.columns) ^ set(format1.columns(new.generator.coefficients, new.metrics)):
        yield f"metrics or graph: the columns differ in {', '.join(sorted(odd))}"


def with_rows(rows: pa.Table, new: Design) -> Iterator[str]:
    """Why none of these rows is in the plan."""
    stored = {n: rows[n].unique().to_pylist() for n in (*CONDITION_FACTORS, *MODEL_FACTORS)}
    return unshared_levels(stored, new)


def levels(design: Design) -> Levels:
    found: dict[str, dict[Any, None]] = {}
    for entry in [
        *map(condition_levels, design.conditions),
        *map(model_levels, design.models.values()),
    ]:
        for name, level in entry.items():
            found.setdefault(name, {})[level] = None
    return {name: list(values) for name, values in found.items()}


def unshared_levels(stored: Levels, new: Design) -> Iterator[str]:
    planned = levels(new)
    apart = [name for name in stored if not set(stored[name]) & set(planned[name])]
    for name in apart:
        key = _KEYS.get(name, name.replace("_", "."))
        yield _change(key, *(", ".join(map(label, side[name][:6])) for side in (stored, planned)))
    if not apart:
        yield "seed, graph, table, a prior, a true value or exclude: the rows have other ids"


def _settings(seed: int, sampler: spec.Spec, metrics: list[str], new: Design) -> Iterator[str]:
    if seed != new.seed:
        yield _change("seed", seed, new.seed)
    now = spec.sampler(new.settings)
    for name in sampler | now:
        if sampler.get(name) != now.get(name):
            yield _change(f"sampler.{name}", sampler.get(name), now.get(name))
    if metric_columns(metrics) != metric_columns(new.metrics):
        yield _change("metrics", metrics, new.metrics)


def _aims(before: spec.Spec, new: Design) -> Iterator[str]:
    now = spec.aims(new.aims)
    for key in (key for key in ("estimands", "decisions") if before.get(key) != now.get(key)):
        yield _change(key, before.get(key), now.get(key))


def _change(key: str, before: object, after: object) -> str:
    was, now = ("unset" if value is None else label(value) for value in (before, after))
    return f"{key}: was {was}, now {now}"


def _labels(condition: Condition) -> tuple[object, ...]:
    return tuple(condition_levels(condition).values())


def _generator(old: Design, new: Design) -> str:
    if old.generator.own_code or new.generator.own_code:
        return "generator: its treatment or response changed, or another kind took its place"
    if not (isinstance(old.generator, Graph) and isinstance(new.generator, Graph)):
        return "table: its rows, the columns in use, its formula or its treatment changed"
    names = sorted({v.name for v in set(old.generator.variables) ^ set(new.generator.variables)})
    return f"graph.variables: {', '.join(names)} changed" if names else "graph.treatment changed"
