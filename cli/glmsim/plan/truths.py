"""The true values of a family and link: from a shape or a fitted truth, and checked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from glmsim.config import fields
from glmsim.config.document import MisplacedError, Place
from glmsim.config.schema import Config, Data, Defaults, Shape, Truth
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.families.cumulative import MAX_LEVELS
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MODELLED, MU, listed
from glmsim.distributions.priors import Distribution, label
from glmsim.distributions.support import REAL
from glmsim.errors import unknown
from glmsim.formula.groups import SD
from glmsim.generators.base import Generator
from glmsim.generators.condition import Value
from glmsim.generators.graph import Graph
from glmsim.generators.resample import Resampled

MAX_TRIALS = 1_000_000
_LISTS = ("thresholds", "cutpoints")

# Each true value, with the place in the config that gave it.
Sourced = dict[str, tuple[Value | list[float], Place]]


@dataclass(frozen=True)
class Base:
    family: str
    link: str
    shape: str
    values: Sourced
    boundary: float = 0.0
    within: str = ""


def listed_values(section: Data | Shape | Truth, place: Place) -> Sourced:
    return {key: (given, (*place, key)) for key in _LISTS if (given := getattr(section, key))}


def shaped_bases(
    config: Config, defaults: Defaults, pairs: list[tuple[str, str]], notes: list[str]
) -> Iterator[Base]:
    names, known = config.data.shape or ["custom"], defaults.shapes | config.shapes
    for index, name in enumerate(config.data.shape or []):
        if name not in known:
            raise MisplacedError(("data", "shape", index), unknown("shape", name, known))
    absent = []
    for family, link in pairs:
        bases = [_shaped(family, link, name, defaults, config) for name in names]
        # In a study of both ranges, each of the paper's shapes belongs to one range's families.
        usable = [b for b in bases if "phi" in b.values or b.shape not in defaults.shapes]
        absent += [f"{b.shape} for {family}:{link}" for b in bases if usable and b not in usable]
        yield from usable or bases
    if absent:
        notes.append(f"data: left out, as the shape has no phi for them: {', '.join(absent)}")


def _shaped(family: str, link: str, name: str, *sources: Defaults) -> Base:
    values: Sourced = {}
    boundary = 0.0
    for shape in (source.shapes.get(name, Shape()) for source in sources):
        given = {"location": shape.location, "positive": shape.positive}
        for key in (*MODELLED, "trials"):
            table = getattr(shape, key)
            given[key] = table.get(f"{family}:{link}", table.get(family, table.get("")))
        values |= {k: (v, ("shapes", name, k)) for k, v in given.items() if v is not None}
        values |= listed_values(shape, ("shapes", name))
        boundary = boundary if shape.boundary is None else shape.boundary
    return Base(family, link, name, values, boundary)


def fitted_bases(config: Config, generator: Resampled) -> Iterator[Base]:
    assert config.table
    for key in ("family", "link", "shape"):
        if getattr(config.data, key):
            raise MisplacedError(("data", key), f"with a table, table.truths gives the {key}")
    seen, keys = set(), {t: key for own in generator.keys.values() for t, key in own.items()}
    spreads = generator.frame.spreads
    keys |= {name: f"coefficient {name}" for name in spreads}
    for index, truth in enumerate(config.table.truths):
        place, family = ("table", "truths", index), FAMILIES[truth.family]
        if truth.link not in family.links() or (truth.family, truth.link) in seen:
            raise MisplacedError(
                place, f"{truth.family}:{truth.link} is no model, or is given twice"
            )
        seen.add((truth.family, truth.link))
        for term in sorted({*generator.keys[MU], *spreads} - truth.coefficients.keys()):
            raise MisplacedError((*place, "coefficients", term), f"{term!r} is missing")
        usable = [
            t for p, own in generator.keys.items() if p in (MU, *family.true_values()) for t in own
        ]
        for term in sorted(truth.coefficients.keys() - {*usable, *spreads}):
            raise MisplacedError((*place, "coefficients", term), unknown("term", term, usable))
        for name in spreads:
            if not (
                truth.coefficients[name] >= 0
                if name.startswith(SD)
                else abs(truth.coefficients[name]) < 1
            ):
                raise MisplacedError((*place, "coefficients", name), f"{name} is out of range")
        given = {keys[term]: value for term, value in truth.coefficients.items()}
        given |= {key: getattr(truth, key) for key in ("location", *MODELLED)}
        given["estimated"] = given.get("effect", 1.0)
        values: Sourced = {k: (v, place) for k, v in given.items() if v is not None}
        within = (config.table.range or "") if family.support(LINKS[truth.link]) == REAL else ""
        values |= listed_values(truth, place)
        yield Base(truth.family, truth.link, "fitted", values, within=within)


def resolve(
    base: Base, effect: str, sourced: Sourced, generator: Generator, drawn: dict[str, Distribution]
) -> dict[str, Value | str]:
    """A condition's values: those that its family has, each within its range."""
    family, who = FAMILIES[base.family], f"{base.family}:{base.link} with shape {base.shape}"
    # A table's rows have their own trials.
    wanted = [n for n in family.true_values() if n != "trials" or not generator.own_rows]
    wanted = [name for name in wanted if name == "trials" or not drawn]
    for name in wanted:
        if name not in sourced:
            remedy = "name a shape that suits it, or set it under shapes, overrides or data"
            raise MisplacedError(("data", "shape"), f"{who} has no {name}; {remedy}")
        if problem := _problem(base, name, sourced[name][0]):
            raise MisplacedError(sourced[name][1], f"{problem} for {who}")

    unwanted = {"location", "trials", *MODELLED, *_LISTS} - set(wanted)
    if isinstance(generator, Graph):
        absent = (
            v for v in generator.variables if v.is_parameter and v.name not in family.true_values()
        )
        unwanted |= {
            f"{parent}_{variable.name}" for variable in absent for parent in variable.parents
        }
    values: dict[str, Value] = {}
    for name, (value, _) in sourced.items():
        if name not in unwanted:
            entries = enumerate(value) if isinstance(value, list) else ()
            values |= {listed(name, index): entry for index, entry in entries}
            values |= {} if isinstance(value, list) else {name: value}
    named = {name: values.pop(name, None) for name in ("positive", "estimated")} | {"zero": 0.0}
    if drawn:
        return dict(sorted((values | drawn).items()))
    if (chosen := named.get(effect, effect)) is None:
        message = f"{who} has no {effect!r} effect; give a number, or set positive in its shape"
        raise MisplacedError(("data", "effect"), message)
    effects = _by_arm(chosen, generator) if isinstance(chosen, str) else {"effect": chosen}
    return dict(sorted((values | effects).items()))


def _by_arm(effect: str, generator: Generator) -> dict[str, Value]:
    if not re.search("[;=]", effect):
        return {"effect": fields.value(effect)}
    arms = generator.levels.get(generator.treatment, [])[1:] if isinstance(generator, Graph) else []
    parts = [part.rpartition("=") for part in effect.split("; ")]
    stated = dict(zip(arms, (text for *_, text in parts), strict=False))
    stated = {arm: text for arm, _, text in parts} if "=" in effect else stated
    if stated.keys() != set(arms) or len(parts) != len(arms):
        wanted = f"one value, or one for each of {', '.join(arms)}" if arms else "one value"
        raise MisplacedError(("data", "effect"), f"an effect is {wanted}, not {effect}")
    keys = ["effect", *(f"effect[{arm}]" for arm in arms[1:])]
    return {key: fields.value(stated[arm]) for key, arm in zip(keys, arms, strict=True)}


def _problem(base: Base, name: str, value: Value | list[float]) -> str | None:
    if isinstance(value, list):
        if name == "cutpoints":
            return None if len(value) == 2 else "two cutpoints are needed"
        return None if len(value) < MAX_LEVELS else f"{MAX_LEVELS - 1} thresholds are the limit"
    if name == "trials":
        is_whole = isinstance(value, float) and value.is_integer() and 1 <= value <= MAX_TRIALS
        return None if is_whole else f"trials must be a whole number from 1 to {MAX_TRIALS:,}"
    ranges = {p.name: p.range for p in FAMILIES[base.family].parameters}
    support = LINKS[base.link].support
    lower, upper = ranges.get(name, (support.lower, support.upper))
    if isinstance(value, Distribution):
        is_inside = lower <= value.bounds[0] and value.bounds[1] <= upper
    else:  # no extra zeros at all is a truth worth simulating
        is_inside = lower < value < upper or (name, value) == ("zi", 0)
    return (
        None
        if is_inside
        else f"{label(value)} is outside ({lower:g}, {upper:g}), the range of {name}"
    )
