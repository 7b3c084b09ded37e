"""Turn a table, a formula and model names into something that can be fitted, or say why not."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from glmsim.config.document import MisplacedError
from glmsim.config.names import choose, family_name, link_name
from glmsim.config.priors import explicit_prior
from glmsim.errors import InputError
from glmsim.model.assemble import Model
from glmsim.model.families import FAMILIES
from glmsim.model.formula import parse_formula
from glmsim.model.links import LINKS
from glmsim.model.numerics import Array
from glmsim.model.predictors import Predictors
from glmsim.model.priors import PriorSpec
from glmsim.model.support import POSITIVE, REAL, UNIT, Support
from glmsim.tables.select import Loaded, load_columns

MAX_COEFFICIENTS = 400
# Every family is tried under a range's first link, and its usual family under the others too.
_USUAL = {UNIT: ("logit", "beta"), POSITIVE: ("log", "gamma")}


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
        return str(
            Support(*(self.offset + self.width * end for end in (support.lower, support.upper)))
        )


@dataclass(frozen=True)
class Problem:
    data: Loaded
    predictors: Predictors
    y: Array
    scale: Scale
    models: list[Model]
    notes: list[str]


def pose(
    source: Path | pl.DataFrame,
    formula_text: str,
    model_names: list[str],
    priors: list[str],
    scale: Scale,
    decimal: str | None = None,
) -> Problem:
    formula = parse_formula(formula_text, sort=False)
    pairs = list(dict.fromkeys(map(parse_model, model_names)))
    data = load_columns(
        source, [formula.response, *formula.predictors], formula.categorical, decimal
    )
    notes = [
        f"{len(gaps):,} rows are dropped for a missing {name!r}: {data.describe(gaps)}."
        for name, gaps in data.dropped.items()
    ]
    y = (data.table[formula.response] - scale.offset) / scale.width
    if not pairs:
        pairs = _suitable_pairs(data, formula.response, y, scale, notes)
    for family, link in pairs:
        support = FAMILIES[family].support(LINKS[link])
        if not support.contains(y).all():
            raise InputError(
                _outside(data, formula.response, y, scale, support, f"{family}:{link}")
            )
    predictors = Predictors(formula, data.table, data.levels, MAX_COEFFICIENTS)
    _require_estimable(data, predictors, y)
    prior = _prior(priors, predictors.parametric)
    return Problem(
        data, predictors, y, scale, [Model(*pair, formula, prior) for pair in pairs], notes
    )


def parse_model(text: str) -> tuple[str, str]:
    first, _, second = text.partition(":")
    family = family_name(first)
    links = FAMILIES[family].links()
    if not second or link_name(second) not in links:
        raise InputError(
            f"model {text!r}: write FAMILY:LINK, where {family} takes {', '.join(links)}"
        )
    return family, link_name(second)


def _suitable_pairs(
    data: Loaded, response: str, y: Array, scale: Scale, notes: list[str]
) -> list[tuple[str, str]]:
    closed = [s for s in (UNIT, POSITIVE, REAL) if s.lower <= y.min() and y.max() <= s.upper]
    support = scale.support or closed[0]
    if not support.contains(y).all():
        message = _outside(data, response, y, scale, support, "a bounded family")
        if scale.support:
            raise InputError(message)
        notes.append(f"{message} For now, only linear regression is fitted.")
        support = REAL
    pairs = []
    if support != REAL:
        link, usual = _USUAL[support]
        pairs = [(name, link) for name, family in FAMILIES.items() if link in family.links()]
        pairs += [(usual, other) for other in FAMILIES[usual].links() if other != link]
    return [*pairs, ("normal", "identity")]


def _outside(
    data: Loaded, response: str, y: Array, scale: Scale, support: Support, who: str
) -> str:
    outside = ~support.contains(y)
    is_on_edge = np.isin(y[outside], [support.lower, support.upper]).all()
    option = "--bounds A B" if support == UNIT else "--lower A"
    remedy = f"state the true range with {option}"
    if is_on_edge:
        remedy = f"widen the range with {option} (try several: the scores can depend on it heavily)"
    return (
        f"{data.source}, column {response!r}: {who} needs values strictly inside "
        f"{scale.describe(support)}, but {outside.sum():,} are "
        f"{'on the boundary' if is_on_edge else 'not'}, such as "
        f"{data.table[response][outside][0]:g} ({data.places(outside)}). You can {remedy}, drop "
        "those rows, or fit the normal family."
    )


def _require_estimable(data: Loaded, predictors: Predictors, y: Array) -> None:
    x, names = predictors.x, predictors.names
    if len(names) > MAX_COEFFICIENTS:
        raise InputError(
            f"the formula gives {len(names):,} coefficients; the limit is {MAX_COEFFICIENTS}"
        )
    if len(x) < len(names) + 3:
        raise InputError(
            f"{data.source} has {len(x)} usable rows, and {len(names)} coefficients need at least "
            f"{len(names) + 3}; add rows or drop terms"
        )
    for name, column in zip(names, x.T, strict=True):
        if not np.isfinite(column).all():
            places = data.places(~np.isfinite(column))
            raise InputError(
                f"{data.source}: {name} is undefined on {places}; change the term, or drop them"
            )
    triangle = np.asarray(np.linalg.qr(np.column_stack([x, y]), mode="r"))
    sizes = np.linalg.norm(triangle, axis=0)
    for index in np.flatnonzero(np.abs(np.diag(triangle)) <= 1e-8 * sizes)[:1]:
        weights = np.linalg.solve(triangle[:index, :index], triangle[:index, index])
        others = [
            names[i] for i in np.flatnonzero(np.abs(weights) * sizes[:index] > 1e-6 * sizes[index])
        ]
        name = [*names, f"the response {predictors.formula.response!r}"][index]
        problem = (
            f"collinear with {', '.join(others)} in all rows" if others else "zero in all rows"
        )
        raise InputError(f"{data.source}: {name} is {problem}; leave a term out of the formula")


def _prior(texts: list[str], terms: list[str]) -> PriorSpec:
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
            "; ".join([base, *(t for t in texts if "=" in t)]), base, stated, terms
        )
    except MisplacedError as error:
        raise InputError(f"the prior for {error.place[0]!r}: {error}") from None
