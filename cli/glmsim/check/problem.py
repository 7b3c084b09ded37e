"""Turn a table, a formula and model names into something that can be fitted, or say why not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmsim.check.candidates import Pair, suitable_pairs
from glmsim.config.document import MisplacedError
from glmsim.config.names import choose, family_name, link_name
from glmsim.config.priors import explicit_prior
from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.families.cumulative import MAX_LEVELS
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MU
from glmsim.distributions.support import COUNTS, POSITIVE, UNIT, Support
from glmsim.errors import InputError
from glmsim.formula.formula import Formula, qualified
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula, with_dot_as
from glmsim.formula.predictors import Predictors
from glmsim.model.model import Model
from glmsim.model.prior_spec import WEAK, PriorSpec
from glmsim.numerics.basis import SPARE_ROWS
from glmsim.numerics.elementary import Array
from glmsim.tables.files import Reading
from glmsim.tables.grid import find_column
from glmsim.tables.responses import load_for
from glmsim.tables.select import AS_FOUND, Loaded, header_of

MAX_COEFFICIENTS = 400


@dataclass(frozen=True)
class Scale:
    """Models are fitted to (y - offset) / width."""

    offset: float = 0.0
    width: float = 1.0
    support: Support | None = None  # what the user says that the rescaled response has

    @classmethod
    def of(cls, bounds: tuple[float, float] | None, lower: float | None) -> "Scale":
        if bounds and lower is not None:
            raise InputError("give bounds or a lower bound, not both")
        if not all(map(math.isfinite, [*(bounds or ()), lower or 0])) or (
            bounds and bounds[0] >= bounds[1]
        ):
            raise InputError("bounds must be finite numbers, the lower one first")
        if bounds:
            return cls(bounds[0], bounds[1] - bounds[0], UNIT)
        return cls() if lower is None else cls(lower, 1.0, POSITIVE)

    def describe(self, support: Support) -> str:
        lower, upper, *atoms = (
            self.offset + self.width * end for end in (support.lower, support.upper, *support.atoms)
        )
        return str(replace(support, lower=lower, upper=upper, atoms=tuple(atoms)))


@dataclass(frozen=True)
class Options:
    """How to read a table, and which models to fit to it."""

    models: Sequence[str] = ()
    priors: Sequence[str] = ()
    scale: Scale = Scale()
    reading: Reading = AS_FOUND
    levels: Sequence[str] = ()


@dataclass(frozen=True)
class Problem:
    data: Loaded
    frames: dict[str, Frame]  # by formula; the response is rescaled
    scale: Scale
    models: list[Model]
    notes: list[str]
    reading: Reading = AS_FOUND

    @property
    def frame(self) -> Frame:
        return next(iter(self.frames.values()))

    def frame_of(self, model: Model) -> Frame:
        return self.frames[model.formula.text]


def reading_notes(data: Loaded) -> list[str]:
    return [data.note] * bool(data.note) + [
        f"{len(gaps):,} rows are dropped for a missing {name!r}: {data.describe(gaps)}."
        for name, gaps in data.dropped.items()
    ]


def full_formula(text: str, source: Any, reading: Reading) -> Formula:
    """A . stands for every column that is not on the left, nor names groups."""
    if with_dot_as(text, []) == text:
        return parse_formula(text, sort=False)
    known = parse_formula(with_dot_as(text, []), sort=False)
    header = header_of(source, known.needed, reading)
    left = [*known.columns_in((known.outcome, known.trials or "", *known.offsets)), *known.grouping]
    taken = {at for name in left for at in find_column(name, header)}
    others = [name for at, name in enumerate(header) if name and at not in taken]
    return parse_formula(with_dot_as(text, others), sort=False)


def pose(source: Any, texts: str | Sequence[str], options: Options) -> Problem:
    """Several formulas are fitted to the rows that all of them can use."""
    parsed = [
        full_formula(text, source, options.reading)
        for text in ([texts] if isinstance(texts, str) else texts)
    ]
    formulas, scale = list({formula.text: formula for formula in parsed}.values()), options.scale
    if len({formula.text.partition(" ~ ")[0] for formula in formulas}) > 1:
        raise InputError(
            "formulas compare only with one left side; for log(y), fit transformed_normal:log to y"
        )
    pairs = list(dict.fromkeys(map(parse_model, options.models)))
    data = load_for(formulas, source, options.reading, options.levels)
    notes, frames = reading_notes(data), {}
    if data.labels:
        coded = enumerate(data.labels, len(data.labels) > 2)
        notes.append(
            f"{formulas[0].response} counts as {', '.join(f'{k:d} for {v!r}' for k, v in coded)}."
        )
    for formula in formulas:
        frames[formula.text] = frame = Frame(formula, data.table, data.levels, MAX_COEFFICIENTS)
        _require_defined(data, frame)
        frame.rows = replace(frame.rows, y=(frame.rows.y - scale.offset) / scale.width)
    models = _models(data, list(frames.values()), scale, pairs)
    for frame in frames.values():
        for parameter, predictors in frame.predictors.items():
            _require_estimable(data, predictors, frame.rows.y if parameter == MU else None)
        is_discrete = all(FAMILIES[m.family].support(LINKS[m.link]).is_discrete for m in models)
        for group in (
            g for g in frame.rows.groups if g.count == len(frame.rows) and not is_discrete
        ):
            raise InputError(
                f"{data.source}: {group.name} differs in every row, so names no groups"
            )
    terms = [name for frame in frames.values() for name in frame.parametric + frame.spreads]
    prior = _prior(options.priors, terms, [model.family for model in models])
    return Problem(
        data, frames, scale, [replace(m, prior=prior) for m in models], notes, options.reading
    )


def _models(data: Loaded, frames: list[Frame], scale: Scale, named: list[Pair]) -> list[Model]:
    frame, pairs = frames[0], named
    if not named:
        if scale.support:
            closed = replace(scale.support, atoms=(0, 1) if scale.support == UNIT else (0,))
            _require_inside(
                data, frame, scale, closed.contains(frame.rows.y), closed, "a bounded family"
            )
        pairs = suitable_pairs(frame, scale.support, len(data.labels) > 2)
    crossed = [Model(*pair, own.formula, WEAK) for own in frames for pair in pairs]
    models = [model for model in crossed if not model.mismatch]
    labels, formulas = {m.label for m in models}, {m.formula for m in models}
    for model in crossed:
        if model.formula not in formulas or (named and model.label not in labels):
            raise InputError(
                f"{model.formula.text!r} does not suit {model.label}: {model.mismatch}"
            )
    for model in models:
        family, link = FAMILIES[model.family], LINKS[model.link]
        taken = family.takes(link, frame.rows.y, frame.rows.trials)
        _require_inside(data, frame, scale, taken, family.support(link), model.label, family)
    return models


def parse_model(text: str) -> tuple[str, str]:
    first, _, second = text.partition(":")
    family = family_name(first)
    links = FAMILIES[family].links()
    if not second or link_name(second) not in links:
        raise InputError(
            f"model {text!r}: write FAMILY:LINK, where {family} takes {', '.join(links)}"
        )
    return family, link_name(second)


def _require_defined(data: Loaded, frame: Frame) -> None:
    formula, rows = frame.formula, frame.rows
    pieces = {formula.left: rows.y} | {f"the offset of {p}": v for p, v in rows.offsets.items()}
    for parameter, predictors in frame.predictors.items():
        pieces |= {
            qualified(parameter, n): x
            for n, x in zip(predictors.names, predictors.x.T, strict=True)
        }
    for name, values in pieces.items():
        if not np.isfinite(values).all():
            places = data.places(~np.isfinite(values))
            raise InputError(
                f"{data.source}: {name} is undefined on {places}; change the term, or drop them"
            )
    if formula.trials and (odd := ~COUNTS.contains(rows.trials)).any():
        raise InputError(f"{data.source}: the trials are no whole number on {data.places(odd)}")


def _require_inside(
    data: Loaded,
    frame: Frame,
    scale: Scale,
    is_taken: Array,
    support: Support,
    who: str,
    family: type[Family] | None = None,
) -> None:
    if is_taken.all():
        return
    y, outside = frame.rows.y, ~is_taken
    where = f"{data.source}, column {frame.formula.left!r}: {who}"
    example = f"such as {scale.offset + scale.width * y[outside][0]:g} ({data.places(outside)})"
    if support.is_discrete:
        if family and family.has_trials:
            needs = "whole numbers from 0 to the trials, as in k | trials(m) ~ x"
        elif math.isinf(support.lower):
            needs = f"labels or whole numbers, with at most {MAX_LEVELS} levels"
        else:
            needs = f"the values {scale.describe(support)}"
        raise InputError(f"{where} needs {needs}, but {outside.sum():,} are not, {example}")
    is_on_edge = np.isin(y[outside], [support.lower, support.upper]).all()
    option = "--bounds A B" if support.upper == 1 else "--lower A"
    remedy = f"state the true range with {option}"
    if is_on_edge:
        remedy = "fit ordered_beta:logit" if support.upper == 1 else "fit hurdle_gamma:log"
    raise InputError(
        f"{where} needs values {'' if support.atoms else 'strictly '}inside "
        f"{scale.describe(support)}, but {outside.sum():,} are "
        f"{'on the boundary' if is_on_edge else 'not'}, {example}. You can {remedy}, drop those "
        "rows, or fit the normal family."
    )


def _require_estimable(data: Loaded, predictors: Predictors, y: Array | None) -> None:
    x, names = predictors.x, predictors.names
    if len(names) > MAX_COEFFICIENTS:
        raise InputError(
            f"the formula gives {len(names):,} coefficients; the limit is {MAX_COEFFICIENTS}"
        )
    if len(x) < len(names) + SPARE_ROWS:
        raise InputError(
            f"{data.source} has {len(x)} usable rows, and {len(names)} coefficients need at least "
            f"{len(names) + SPARE_ROWS}; add rows or drop terms"
        )
    # A response of two values may well equal a predictor: that is separation, which a prior mends.
    columns = [x] if y is None or len(np.unique(y)) == 2 else [x, y]
    triangle = np.asarray(np.linalg.qr(np.column_stack(columns), mode="r"))
    sizes = np.linalg.norm(triangle, axis=0)
    for index in np.flatnonzero(np.abs(np.diag(triangle)) <= 1e-8 * sizes)[:1]:
        weights = np.linalg.solve(triangle[:index, :index], triangle[:index, index])
        others = [
            names[i] for i in np.flatnonzero(np.abs(weights) * sizes[:index] > 1e-6 * sizes[index])
        ]
        name = [*names, f"the response {predictors.formula.left!r}"][index]
        problem = (
            f"collinear with {', '.join(others)} in all rows" if others else "zero in all rows"
        )
        hint = ", or centre the column, as poly(x, 3) and center(x) do" * (
            "**" in name or ":" in name
        )
        raise InputError(
            f"{data.source}: {name} is {problem}; leave a term out of the formula{hint}"
        )


def _prior(texts: Sequence[str], terms: list[str], families: list[str]) -> PriorSpec:
    bases = [choose("prior", text, ("weak", "flat")) for text in texts if "=" not in text]
    if len(set(bases)) > 1:
        raise InputError("the prior is weak or flat, not both")
    stated = {
        key.strip(): value.strip()
        for key, _, value in (t.rpartition("=") for t in texts if "=" in t)
    }
    base = bases[0] if bases else "weak"
    try:
        return explicit_prior(
            "; ".join([base, *(t for t in texts if "=" in t)]), base, stated, terms, families
        )
    except MisplacedError as error:
        raise InputError(f"the prior for {error.place[0]!r}: {error}") from None
