"""The kinds of value that a config holds, each read from text."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, PlainSerializer, PlainValidator

from glmsim.config.document import MisplacedError
from glmsim.config.names import canonical, choose, family_name, link_name
from glmsim.distributions.priors import KINDS, SIGNED_ARGUMENTS, Distribution, label
from glmsim.errors import InputError, unknown
from glmsim.fitting.decisions import TARGET_RATE, Decision
from glmsim.formula.formula import Formula
from glmsim.formula.parse import QUOTE_HINT, parse_formula

Item = TypeVar("Item")

_SPELLINGS = {"t": "student_t", "student": "student_t", "half_t": "half_student_t"}


def _text(raw: Any) -> str:
    if isinstance(raw, list | dict) or raw is None:
        raise InputError(f"one value is needed here, not {str(raw or 'an empty one')[:80]}")
    return str(raw)


def number(raw: Any) -> float:
    try:
        value = float(_text(raw).replace("\u2212", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        hint = "; write 0.5 for a decimal, 1000 for a thousand, [1, 2] for a list"
        raise InputError(f"{raw!r} is not a number{hint if ',' in str(raw) else ''}")
    return value + 0.0  # -0.0 and 0.0 must hash alike


def _whole(raw: Any) -> int:
    if re.fullmatch(r"[+-]?\d{1,40}", _text(raw)):
        return int(raw)
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", _text(raw)):
        raise InputError(f"{raw!r} could be a decimal or thousands; write digits only")
    if not number(raw).is_integer():
        raise InputError(f"{raw!r} is not a whole number")
    return int(number(raw))


def distribution(raw: Any, valid: Iterable[str] = KINDS) -> Distribution:
    """Read `name(first, second)`."""
    found = re.fullmatch(r"([\w -]+?)\s*\(([^()]+)\)", _text(raw))
    if not found:
        raise InputError(f"{raw!r} should look like normal(0, 1); {QUOTE_HINT}")
    name = choose("distribution", _SPELLINGS.get(canonical(found[1]), found[1]), valid)
    names, arguments = KINDS[name].arguments, [number(text) for text in found[2].split(",")]
    # A half distribution is also written with the 0 that it starts from, as in half_normal(0, 1).
    if name.startswith("half_") and len(arguments) == len(names) + 1 and arguments[-2] == 0:
        del arguments[-2]
    if len(arguments) != len(names):
        raise InputError(f"{raw!r} should look like {name}({', '.join(names)})")
    if "uniform" in name and not arguments[0] < arguments[1]:
        raise InputError(f"{raw!r} needs its lower limit first")
    for argument, given in zip(names, arguments, strict=True):
        if given <= 0 and (argument not in SIGNED_ARGUMENTS or name == "loguniform"):
            raise InputError(f"{raw!r} needs positive parameters: its {argument} is not")
    return Distribution(name, tuple(arguments))


def value(raw: Any) -> float | Distribution:
    return distribution(raw) if re.search("[()]", _text(raw)) else number(raw)


def ascending(raw: Any) -> list[float]:
    numbers = [number(item) for item in as_list(raw)]
    if not numbers or numbers != sorted(set(numbers)):
        raise InputError(f"{numbers} must be numbers that rise, as in [-1, 0, 1.5]")
    return numbers


def _effect(raw: Any) -> str:
    """A named effect, or a value, or one for each arm, in its one spelling."""
    if isinstance(raw, dict | list) and raw:
        named = raw.items() if isinstance(raw, dict) else ((None, entry) for entry in raw)
        parts = {f"{arm}=" * bool(arm) + label(value(entry)): value(entry) for arm, entry in named}
        texts = sorted(parts) if isinstance(raw, dict) else [label(value(entry)) for entry in raw]
        return "; ".join(texts) if any(parts.values()) else "zero"
    if re.fullmatch(r"[^\W\d]+", _text(raw)):
        return choose("effect", raw, ("zero", "positive", "estimated"))
    return "zero" if value(raw) == 0 else label(value(raw))


def constants(raw: Any) -> list[Any]:
    """The levels of a key that goes to the user's own code: numbers, words or lists of numbers."""

    def one(entry: Any) -> Any:
        if isinstance(entry, list):
            return list(map(one, entry))
        if re.fullmatch(r"[+-]?\d{1,15}", text := _text(entry)):
            return int(text)
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        with contextlib.suppress(InputError):
            return value(text)
        return text

    levels = list(map(one, as_list(raw)))
    _distinct(list(map(repr, levels)))
    return levels


def _decision(raw: Any) -> Decision:
    stated = raw if isinstance(raw, dict) else {"rule": raw}
    for key in stated.keys() - {"rule", "target"}:
        raise MisplacedError((key,), unknown("key", key, ("rule", "target")))
    decision = Decision(
        " ".join(_text(stated.get("rule")).split()), number(stated.get("target", TARGET_RATE))
    )
    if not (decision.quantities and 0 < decision.target < 1):
        raise InputError("a target is a rate between 0 and 1")
    return decision


def _distinct(items: list[Item]) -> list[Item]:
    if not items:
        raise InputError("the list is empty")
    seen = set()
    for index, item in enumerate(items):
        key = getattr(item, "text", item)
        if key in seen:
            hint = "; write a decimal with a point" if key == "zero" else ""
            raise MisplacedError((index,), f"{key!r} is listed twice{hint}")
        seen.add(key)
    return items


def _distinct_names(raw: Any) -> Any:
    seen: dict[str, str] = {}
    for key in raw if isinstance(raw, dict) else ():
        if (first := seen.setdefault(canonical(key), key)) != key:
            raise MisplacedError((key,), f"{key!r} is the same name as {first!r}")
    return raw


def as_list(raw: Any) -> Any:
    return raw if isinstance(raw, list) else [raw]


def reader(read: Callable[[str], Any]) -> PlainValidator:
    return PlainValidator(lambda raw: read(_text(raw)))


def one_of(kind: str, valid: Iterable[str]) -> PlainValidator:
    return reader(lambda text: choose(kind, text, valid))


Levels = Annotated[list[Item], BeforeValidator(as_list), AfterValidator(_distinct)]
Number = Annotated[float, BeforeValidator(number)]
Whole = Annotated[int, BeforeValidator(_whole)]
Label = Annotated[str, reader(canonical)]
Named = Annotated[dict[Label, Item], BeforeValidator(_distinct_names)]
FamilyName = Annotated[str, reader(family_name)]
LinkName = Annotated[str, reader(link_name)]
Effect = Annotated[str, PlainValidator(_effect)]
Value = Annotated[Any, PlainValidator(value), PlainSerializer(label)]
Rule = Annotated[Any, PlainValidator(_decision), PlainSerializer(lambda decision: decision.rule)]
Ascending = Annotated[list[float], PlainValidator(ascending)]
FormulaText = Annotated[Formula, reader(parse_formula), PlainSerializer(lambda f: f.text)]
