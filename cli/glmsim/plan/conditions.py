"""Cross a config's `data` section into conditions, each with all its true values resolved."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from glmsim.config import fields
from glmsim.config.document import MisplacedError, Place
from glmsim.config.names import canonical
from glmsim.config.schema import Config, Data, Defaults, Selector, Shape
from glmsim.dataset.generate import Condition, Process
from glmsim.dataset.resample import Resampled
from glmsim.dataset.values import Drawn, Value, label
from glmsim.design import spec
from glmsim.errors import unknown
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS

MAX_CONDITIONS = 20_000

# Each true value, with the place in the config that gave it.
Sourced = dict[str, tuple[Value, Place]]


@dataclass(frozen=True)
class _Base:
    family: str
    link: str
    shape: str
    values: Sourced


def matches(selector: Selector, levels: dict[str, Any]) -> bool:
    """Whether the selector accepts every one of `levels` that it has a key for."""
    for key, level in levels.items():
        accepted = getattr(selector, "effect" if key == "effect_label" else key, None)
        if accepted is not None and level not in [getattr(a, "text", a) for a in accepted]:
            return False
    return True


def existing_pairs(
    section: str, families: list[str], links: list[str], notes: list[str]
) -> list[tuple[str, str]]:
    pairs = list(itertools.product(families, links))
    absent = [(family, link) for family, link in pairs if link not in FAMILIES[family].links()]
    if len(absent) == len(pairs):
        takes = ", ".join(FAMILIES[families[0]].links())
        raise MisplacedError(
            (section, "link"), f"no listed link suits a listed family; {families[0]} takes {takes}"
        )
    if absent:
        listed = ", ".join(f"{family}:{link}" for family, link in absent)
        notes.append(f"{section}: left out, as there is no such pair: {listed}")
    return [pair for pair in pairs if pair not in absent]


def cross_conditions(
    config: Config,
    defaults: Defaults,
    process: Process,
    declared: dict[str, Value],
    notes: list[str],
) -> list[Condition]:
    settable = ["location", "phi", *declared]
    crossed = _crossed_values(config.data, settable)
    for index, override in enumerate(config.overrides):
        for name in override.set:
            place = ("overrides", index, "set", name)
            if name not in [*settable, "positive"]:
                raise MisplacedError(place, unknown("value", name, [*settable, "positive"]))
            if name in crossed:
                raise MisplacedError(place, f"{name} is also a factor under data; keep one of them")

    if isinstance(process, Resampled):
        bases = list(_fitted_bases(config, process))
        effects = config.data.effect or ["zero", "estimated"]
    else:
        bases = list(_shaped_bases(config, defaults, notes))
        effects = config.data.effect or ["zero", "positive"]
    factors: list[list[Any]] = [bases, effects, config.data.n, *crossed.values()]
    if (count := math.prod(map(len, factors))) > MAX_CONDITIONS:
        raise MisplacedError(("data",), f"{count:,} conditions; the limit is {MAX_CONDITIONS:,}")

    process_id = spec.process_id(process)
    conditions = []
    for base, effect, n, *levels in itertools.product(*factors):
        where = {"data_family": base.family, "data_link": base.link, "shape": base.shape}
        where |= {"effect_label": effect, "n": n}
        sourced: Sourced = {name: (value, ("graph",)) for name, value in declared.items()}
        for override in defaults.overrides:
            if matches(override.where, where):
                # A declared graph keeps its own coefficients.
                names = [name for name in override.set if name == "positive" or not config.graph]
                sourced |= {k: (override.set[k], ()) for k in names if k in [*declared, "positive"]}
        sourced |= base.values
        for index, override in enumerate(config.overrides):
            if matches(override.where, where):
                sourced |= {k: (v, ("overrides", index, "set", k)) for k, v in override.set.items()}
        sourced |= {name: (v, ("data", name)) for name, v in zip(crossed, levels, strict=True)}
        values = _finish(base, effect, sourced)
        condition = Condition("", base.family, base.link, base.shape, effect, n, values)
        conditions.append(
            replace(condition, id=spec.condition_id(config.seed, process_id, condition))
        )
    return conditions


def _crossed_values(data: Data, settable: list[str]) -> dict[str, list[Value]]:
    crossed = {}
    for key, raw in (data.model_extra or {}).items():
        name = key if key in settable else canonical(key)
        if name in crossed:
            raise MisplacedError(("data", key), f"the key {key!r} is given twice")
        if name not in settable:
            valid = [*Data.model_fields, *settable]
            raise MisplacedError(("data", name), unknown("key", key, valid))
        try:
            crossed[name] = TypeAdapter(fields.Levels[fields.Value]).validate_python(raw)
        except ValidationError as failure:
            problem = failure.errors()[0]
            place = ("data", name, *problem["loc"])
            raise MisplacedError(place, str(problem["ctx"]["error"])) from None
    return crossed


def _shaped_bases(config: Config, defaults: Defaults, notes: list[str]) -> Iterator[_Base]:
    data = config.data
    if data.family is None or data.link is None:
        missing = "family" if data.family is None else "link"
        raise MisplacedError(("data",), f"the key {missing!r} is missing")
    known = defaults.shapes | config.shapes
    for index, name in enumerate(data.shape or []):
        if name not in known:
            raise MisplacedError(("data", "shape", index), unknown("shape", name, known))

    absent = []
    for family, link in existing_pairs("data", data.family, data.link, notes):
        bases = []
        for name in data.shape or ["custom"]:
            values: Sourced = {}
            for shape in (defaults.shapes.get(name, Shape()), config.shapes.get(name, Shape())):
                phi = shape.phi.get(f"{family}:{link}", shape.phi.get(family, shape.phi.get("")))
                given = {"location": shape.location, "phi": phi, "positive": shape.positive}
                values |= {k: (v, ("shapes", name, k)) for k, v in given.items() if v is not None}
            bases.append(_Base(family, link, name, values))
        # In a study of both ranges, each of the paper's shapes belongs to one range's families.
        usable = [
            base for base in bases if "phi" in base.values or base.shape not in defaults.shapes
        ]
        absent += [f"{b.shape} for {family}:{link}" for b in bases if usable and b not in usable]
        yield from usable or bases
    if absent:
        notes.append(f"data: left out, as the shape has no phi for them: {', '.join(absent)}")


def _fitted_bases(config: Config, process: Resampled) -> Iterator[_Base]:
    assert config.table
    for key in ("family", "link", "shape"):
        if getattr(config.data, key):
            raise MisplacedError(("data", key), f"with a table, table.truths gives the {key}")
    seen = set()
    for index, truth in enumerate(config.table.truths):
        place = ("table", "truths", index)
        if truth.link not in FAMILIES[truth.family].links() or (truth.family, truth.link) in seen:
            raise MisplacedError(
                place, f"{truth.family}:{truth.link} is no model, or is given twice"
            )
        seen.add((truth.family, truth.link))
        for term in sorted(truth.coefficients.keys() ^ process.keys.keys()):
            problem = f"{term!r} is missing" if term in process.keys else None
            raise MisplacedError(
                (*place, "coefficients", term), problem or unknown("term", term, process.keys)
            )
        values = {process.keys[term]: value for term, value in truth.coefficients.items()}
        values |= {"location": truth.location, "phi": truth.phi, "estimated": values["effect"]}
        yield _Base(truth.family, truth.link, "fitted", {k: (v, place) for k, v in values.items()})


def _finish(base: _Base, effect: str, sourced: Sourced) -> dict[str, Value]:
    who = f"{base.family}:{base.link} with shape {base.shape}"
    ranges = {
        "location": (LINKS[base.link].support.lower, LINKS[base.link].support.upper),
        "phi": (FAMILIES[base.family].phi_lower, math.inf),
    }
    for name, (lower, upper) in ranges.items():
        if name not in sourced:
            remedy = "name a shape that suits it, or set it under shapes, overrides or data"
            raise MisplacedError(("data", "shape"), f"{who} has no {name}; {remedy}")
        value, place = sourced[name]
        if isinstance(value, Drawn):
            is_inside = lower <= value.bounds[0] and value.bounds[1] <= upper
        else:
            is_inside = lower < value < upper
        if not is_inside:
            message = (
                f"{label(value)} is outside ({lower:g}, {upper:g}), the range of {name} for {who}"
            )
            raise MisplacedError(place, message)

    values = {name: value for name, (value, _) in sourced.items()}
    named = {name: values.pop(name, None) for name in ("positive", "estimated")} | {"zero": 0.0}
    chosen = named[effect] if effect in named else fields.value(effect)
    if chosen is None:
        message = f"{who} has no {effect!r} effect; give a number, or set positive in its shape"
        raise MisplacedError(("data", "effect"), message)
    return dict(sorted((values | {"effect": chosen}).items()))
