"""Read the user's own generator and methods, and try each once."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from glmsim.config import fields
from glmsim.config.document import MisplacedError, Place
from glmsim.config.schema import Config, MethodSection
from glmsim.design import spec
from glmsim.design.columns import GLM, is_reserved
from glmsim.design.design import Design
from glmsim.distributions.families import FAMILIES
from glmsim.engines.stan import program, source
from glmsim.errors import CodeError, FitError, FitFailed, InputError, unknown
from glmsim.fitting.code import Code
from glmsim.fitting.estimands import DIFFERENCE, RATIO
from glmsim.fitting.methods import Method
from glmsim.formula.predictors import Table
from glmsim.generators.condition import Condition
from glmsim.generators.dataset import Dataset
from glmsim.generators.own import OWN, Own
from glmsim.numerics.streams import stream
from glmsim.plan.conditions import require_few

MAX_BYTES = 1_000_000
_TRIED_CONDITIONS = 24


@contextlib.contextmanager
def _at(place: Place) -> Iterator[None]:
    try:
        yield
    except MisplacedError:
        raise
    except (InputError, CodeError, OSError, UnicodeError) as error:
        raise MisplacedError(place, str(error)) from None


def _read(folder: Path, file: str) -> str:
    if not (folder / file).is_file():
        raise InputError(f"there is no file {folder / file}")
    if (folder / file).stat().st_size > MAX_BYTES:
        raise InputError(f"{file} is larger than {MAX_BYTES:,} bytes")
    return (folder / file).read_text(encoding="utf-8-sig")


def _python(folder: Path, stated: str) -> Code:
    file, _, function = (part.strip() for part in stated.rpartition(":"))
    if not (file and function.isidentifier()):
        raise InputError(f"{stated!r} should name a file and a function, as in make.py:trial")
    code = Code.python(file, _read(folder, file), function)
    code.require_allowed()
    return code


def _crossed(stated: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    levels = {}
    for key, raw in stated.items():
        with _at((*place, key)):
            if not key.isidentifier():
                raise InputError(f"{key!r} must be letters, digits and _")
            levels[key] = fields.constants(raw)
    require_few(list(levels.values()))
    return [dict(zip(levels, one, strict=True)) for one in itertools.product(*levels.values())]


def build_generator(config: Config, folder: Path) -> tuple[Own, list[Condition], list[Table]]:
    """Also its conditions, and the tables that it gave for some of them."""
    section, data = config.generator, config.data
    assert section
    for key in sorted(
        data.model_fields_set
        & {"family", "link", "thresholds", "cutpoints", "boundary", "from_prior"}
    ):
        raise MisplacedError(("data", key), f"{key} is a key of the built-in generators; rename it")
    if not data.effect or {"positive", "estimated"} & set(data.effect):
        raise MisplacedError(("data",), "with your own generator, give effect as numbers")
    for estimand, link in ((DIFFERENCE, "identity"), (RATIO, "log")):
        if estimand in config.estimands and section.link != link:
            message = (
                f"the true {estimand} of your own generator is known only if its link is {link}"
            )
            raise MisplacedError(("estimands",), message)
    with _at(("generator", "python")):
        code = _python(folder, section.python)
    stated = (data.model_extra or {}) | ({"shape": data.shape} if data.shape else {})
    settings = _crossed(stated, ("data",))
    for key in (k for k in stated if any(isinstance(one[k], list) for one in settings)):
        raise MisplacedError(("data", key), "each level must be one number or word")
    for key in stated:  # a column has one type
        if len({isinstance(one[key], str) for one in settings}) > 1:
            raise MisplacedError(("data", key), "its levels must be all numbers, or all words")
    is_plain = {k: k in ("location", "phi") and not isinstance(settings[0][k], str) for k in stated}
    keys = {
        k: f"data_{k}" if is_reserved(k) or k[0] == "_" else k for k in stated if not is_plain[k]
    }
    response = section.response or (config.fit.formula[0].response if config.fit else "y")
    generator = Own(code, section.treatment, response, keys=keys, group=section.group)

    require_few([data.effect, data.n, settings])
    conditions = []
    for effect, n, one in itertools.product(data.effect, data.n, settings):
        values = {k: float(v) if isinstance(v, int) else v for k, v in one.items()}
        values["effect"] = 0.0 if effect == "zero" else fields.value(effect)
        conditions.append(
            Condition("", OWN, section.link, "custom", effect, n, dict(sorted(values.items())))
        )
    ids = spec.condition_ids(config.seed, generator, conditions)
    conditions = [replace(c, id=own) for c, own in zip(conditions, ids, strict=True)]

    tried = []
    for condition in conditions[:: -(-len(conditions) // _TRIED_CONDITIONS)]:
        with _at(("generator", "python")), contextlib.suppress(FitFailed):
            tried.append(
                generator.tried(stream(condition.id, "trial"), condition.n, condition.truth(1))
            )
    if not tried:
        raise MisplacedError(
            ("generator", "python"), "it raised FitFailed every time that it was tried"
        )
    return replace(generator, levels=tried[-1][1]), conditions, [table for table, _ in tried]


def build_methods(config: Config, folder: Path) -> list[Method]:
    methods = []
    for name, section in config.methods.items():
        place = ("methods", name)
        if name in (GLM, *FAMILIES):
            raise MisplacedError(place, f"{name!r} is the name of a built-in model; choose another")
        if (estimand := section.estimand or config.estimands[0]) not in config.estimands:
            raise MisplacedError(
                (*place, "estimand"), unknown("estimand", estimand, config.estimands)
            )
        with _at((*place, "stan" if section.stan else "python")):
            method = _method(name, section, estimand, folder)
        for constants in _crossed(section.data, (*place, "data")):
            for key in (k for k, v in constants.items() if "Distribution(" in repr(v)):
                raise MisplacedError((*place, "data", key), "a method's constant cannot be drawn")
            methods.append(replace(method, constants=constants))
    return methods


def _method(name: str, section: MethodSection, estimand: str, folder: Path) -> Method:
    if bool(section.python) == bool(section.stan):
        raise InputError("a method has either the key python or the key stan")
    if section.python:
        if section.effect or section.formula:
            raise InputError("effect and formula go with stan")
        return Method(name, _python(folder, section.python), estimand)
    text = _read(folder, section.stan)
    blocks = program.declarations(section.stan, text)
    inputs, outputs = blocks.pop("inputs"), [n for block in blocks.values() for n in block]
    if section.effect.partition("[")[0] not in outputs:
        raise InputError(f"its effect: {unknown('parameter', section.effect, outputs)}")
    code = Code(section.stan, text, source.digest(text))
    return Method(
        name, code, estimand, effect=section.effect, formula=section.formula, inputs=inputs
    )


def try_methods(design: Design) -> None:
    """Compiles each Stan program too."""
    for key, method in design.methods.items():
        condition = next(c for c in design.conditions if key not in design.left_out.get(c.id, ()))
        dataset = Dataset(design.generator, condition, 1)
        with _at(("methods", method.name)), contextlib.suppress(FitFailed):
            if not method.is_stan:
                method.estimate(stream("trial"), dataset.frame)
                continue
            executable = program.ensure("own", method.code.text, tuned=False).executable
            short = replace(design.settings, chains=1, draws=50, warmup=50)
            try:
                method.sample(executable, dataset.table, design.generator.levels, short, seed=1)
            except FitError as error:
                raise InputError(f"{method.code.file}: {error}") from None
