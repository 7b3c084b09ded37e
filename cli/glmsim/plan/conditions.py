"""Cross a config's `data` section into conditions, each with all its true values resolved."""

import itertools
import math
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from glmsim.config import fields
from glmsim.config.document import MisplacedError, Place
from glmsim.config.names import canonical
from glmsim.config.schema import Config, Data, Defaults, Selector
from glmsim.design import spec
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MODELLED
from glmsim.errors import unknown
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition, Value
from glmsim.generators.graph import Graph
from glmsim.generators.resample import Resampled
from glmsim.generators.variables import SETTINGS
from glmsim.plan.calibration import drawn_values
from glmsim.plan.graph import Declared, require_valid_settings
from glmsim.plan.truths import Base, Sourced, fitted_bases, listed_values, resolve, shaped_bases

MAX_CONDITIONS = 20_000
_SETTING_KEYS = {key for keys in SETTINGS.values() for key in keys}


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
    generator: Generator,
    declared: Declared,
    notes: list[str],
) -> list[Condition]:
    data = config.data
    if isinstance(generator, Resampled):
        bases = list(fitted_bases(config, generator))
        effects = data.effect or ["zero", "estimated"]
    elif data.family is None or data.link is None:
        missing = "family" if data.family is None else "link"
        raise MisplacedError(("data",), f"the key {missing!r} is missing")
    else:
        pairs = existing_pairs("data", data.family, data.link, notes)
        bases = list(shaped_bases(config, defaults, pairs, notes))
        effects = data.effect or ["zero", "positive"]
    if data.from_prior:
        if data.effect:
            raise MisplacedError(("data", "effect"), "with from_prior, the prior gives the effect")
        effects = ["prior"]
    wanted = {name for base in bases for name in FAMILIES[base.family].true_values()}
    for name in ("thresholds", "cutpoints"):
        if getattr(data, name) and name not in wanted:
            raise MisplacedError(("data", name), f"none of the families under data has {name}")
    settable = [name for name in ("location", *MODELLED, "trials") if name in wanted] + [*declared]
    settable += generator.settings if isinstance(generator, Graph) else []
    crossed = _crossed_values(config.data, settable)
    places: dict[str, Place] = {name: ("data", name) for name in crossed}
    crossed = {name: levels for name, levels in declared.items() if levels[1:]} | crossed
    for index, override in enumerate(config.overrides):
        for name in override.set:
            place = ("overrides", index, "set", name)
            if name not in [*settable, "positive"]:
                raise MisplacedError(place, unknown("value", name, [*settable, "positive"]))
            if name in crossed:
                raise MisplacedError(place, f"{name} is also a factor under data; keep one of them")

    factors: list[list[Any]] = [bases, effects, config.data.n, *crossed.values()]
    require_few(factors)

    conditions: dict[str, Condition] = {}
    for base, effect, n, *levels in itertools.product(*factors):
        where = {"data_family": base.family, "data_link": base.link, "shape": base.shape}
        where |= {"effect_label": effect, "n": n}
        sourced: Sourced = {name: (own[0], ("graph",)) for name, own in declared.items()}
        for override in defaults.overrides:
            if matches(override.where, where):
                # A declared graph keeps its own coefficients.
                names = [name for name in override.set if name == "positive" or not config.graph]
                sourced |= {k: (override.set[k], ()) for k in names if k in [*declared, "positive"]}
        sourced |= base.values | listed_values(data, ("data",))
        for index, override in enumerate(config.overrides):
            if matches(override.where, where):
                sourced |= {k: (v, ("overrides", index, "set", k)) for k, v in override.set.items()}
        sourced |= {
            name: (v, places.get(name, ("graph",))) for name, v in zip(crossed, levels, strict=True)
        }
        drawn = drawn_values(config, generator, base.family, sourced) if data.from_prior else {}
        for name in places.keys() & {*drawn, *["location"] * bool(drawn)}:
            raise MisplacedError(places[name], f"with from_prior, the prior gives {name}")
        values = resolve(base, effect, sourced, generator, drawn)
        if isinstance(generator, Graph):
            require_valid_settings(generator, values, places)
        boundary = _boundary(base, data, generator)
        condition = Condition(
            "",
            base.family,
            base.link,
            base.shape,
            effect,
            n,
            values,
            boundary,
            base.within,
            data.from_prior or "",
        )
        # Levels of a value that this family lacks give one condition, not several.
        conditions.setdefault(repr(condition), condition)
    ids = spec.condition_ids(config.seed, generator, list(conditions.values()))
    return [replace(c, id=own) for c, own in zip(conditions.values(), ids, strict=True)]


def require_few(factors: list[list[Any]]) -> None:
    if (count := math.prod(map(len, factors))) > MAX_CONDITIONS:
        raise MisplacedError(("data",), f"{count:,} conditions; the limit is {MAX_CONDITIONS:,}")


def _boundary(base: Base, data: Data, generator: Generator) -> float:
    support = FAMILIES[base.family].support(LINKS[base.link])
    if not base.within and (support.is_discrete or math.isinf(support.lower)):
        return spec.implied_boundary(generator)  # it changes no row, and so must change no id
    return base.boundary if data.boundary is None else data.boundary


def _crossed_values(data: Data, settable: list[str]) -> dict[str, list[Value]]:
    crossed = {}
    for key, raw in (data.model_extra or {}).items():
        first, _, rest = key.partition("_")  # sd_u is taken for u_sd
        name = next(
            (n for n in (key, f"{rest}_{first}" * (first in _SETTING_KEYS)) if n in settable),
            canonical(key),
        )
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
