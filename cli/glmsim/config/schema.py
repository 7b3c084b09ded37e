"""The sections of a study config. docs/config.md is the reference."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

from glmsim.config.document import MisplacedError, Section
from glmsim.config.fields import (
    Ascending,
    Effect,
    FamilyName,
    FormulaText,
    Label,
    Levels,
    LinkName,
    Named,
    Number,
    Rule,
    Value,
    Whole,
    as_list,
    one_of,
    value,
)
from glmsim.config.names import canonical, family_name, link_name
from glmsim.config.priors import PriorSection
from glmsim.design.columns import CONDITION_FACTORS, MODEL_FACTORS
from glmsim.distributions.priors import label
from glmsim.errors import InputError
from glmsim.fitting.estimands import COEFFICIENT, NULLS
from glmsim.fitting.metrics import METRICS
from glmsim.generators import condition
from glmsim.generators.variables import SETTINGS

Rows = Annotated[Whole, Field(ge=5, le=1_000_000)]
Positive = Annotated[Number, Field(gt=0)]
Boundary = Annotated[Number, Field(ge=0)]


def _by_family(raw: Any, prefix: str = "") -> dict[str, condition.Value]:
    """One value, or one by family, or by family and link: keyed "", "beta" or "beta:logit"."""
    if not isinstance(raw, dict) or ":" in prefix:
        return {prefix: value(raw)}
    table: dict[str, condition.Value] = {}
    for key, inner in raw.items():
        try:
            table |= _by_family(inner, f"{prefix}:{link_name(key)}" if prefix else family_name(key))
        except InputError as error:
            raise MisplacedError((key, *getattr(error, "place", ())), str(error)) from None
    return table


def _as_text(table: dict[str, condition.Value]) -> dict[str, str]:
    return {key: label(entry) for key, entry in table.items()}


ByFamily = Annotated[dict[str, Any], PlainValidator(_by_family), PlainSerializer(_as_text)]


class Data(Section):
    """Any further key names a true value, such as phi or z1_y, and crosses its levels."""

    model_config = ConfigDict(extra="allow")
    never_empty = ("effect",)

    family: Levels[FamilyName] | None = None
    link: Levels[LinkName] | None = None
    shape: Levels[Label] | None = None
    effect: Levels[Effect] | None = None
    n: Levels[Rows] = [100]
    boundary: Boundary | None = None
    thresholds: Ascending | None = None
    cutpoints: Ascending | None = None
    from_prior: Label | None = None


class Fit(Section):
    family: Levels[FamilyName]
    link: Levels[LinkName]
    formula: Levels[FormulaText]
    prior: Levels[Label] | None = None


class Sampler(Section):
    engine: Annotated[str, one_of("engine", ("cmdstan", "fast"))] = "cmdstan"
    chains: Annotated[Whole, Field(ge=1, le=64)] = 2
    draws: Annotated[Whole, Field(ge=50, le=100_000)] = 2000
    warmup: Annotated[Whole, Field(ge=0, le=100_000)] | None = None
    adapt_delta: Annotated[Number, Field(gt=0, lt=1)] | None = None
    max_treedepth: Annotated[Whole, Field(ge=1, le=20)] = 10
    time_limit: Positive | None = None


class Convergence(Section):
    max_rhat: Annotated[Number, Field(gt=1)] = 1.01
    min_ess: Annotated[Number, Field(ge=0)] = 400
    max_divergences: Annotated[Whole, Field(ge=0)] = 9


class Shape(Section):
    location: Value = None
    phi: ByFamily = {}
    zi: ByFamily = {}
    nu: ByFamily = {}
    trials: ByFamily = {}
    thresholds: Ascending | None = None
    cutpoints: Ascending | None = None
    positive: Value = None
    boundary: Boundary | None = None


class Selector(Section):
    """Matches where every key that it gives has one of the listed levels."""

    never_empty = (*CONDITION_FACTORS, *MODEL_FACTORS, "effect", "method")

    data_family: Levels[FamilyName] | None = None
    data_link: Levels[LinkName] | None = None
    shape: Levels[Label] | None = None
    effect: Levels[Effect] | None = None
    n: Levels[Rows] | None = None


class Exclusion(Selector):
    fit_family: Levels[FamilyName] | None = None
    fit_link: Levels[LinkName] | None = None
    formula: Levels[FormulaText] | None = None
    prior: Levels[Label] | None = None
    method: Levels[Label] | None = None


def _data_prefix(raw: Any) -> Any:
    """An override can only mean the data's family and link, so it may say just that."""
    if not isinstance(raw, dict):
        return raw
    return {f"data_{k}" if canonical(k) in ("family", "link") else k: v for k, v in raw.items()}


class Override(Section):
    never_empty = ("where",)

    where: Annotated[Selector, BeforeValidator(_data_prefix)] = Selector()
    set: dict[str, Value]


def _weighted(raw: Any) -> Any:
    return dict.fromkeys(map(str, raw), "1") if isinstance(raw, list) else raw


class Variable(Section):
    """Any number may be a list of levels, or a distribution to draw from."""

    distribution: Annotated[str, one_of("distribution", SETTINGS)] = "normal"
    mean: Levels[Value] | None = None
    sd: Levels[Value] | None = None
    p: Levels[Value] | None = None
    lower: Levels[Value] | None = None
    upper: Levels[Value] | None = None
    levels: Annotated[
        dict[str, Positive], BeforeValidator(_weighted), Field(min_length=2, max_length=50)
    ] = {}
    parents: dict[str, Levels[Value]] = {}
    per: str = ""
    within: str = ""


class GroupSection(Section):
    size: Levels[Value] = []
    count: Levels[Value] = []
    within: str = ""


class GraphSection(Section):
    treatment: str = "x"
    groups: Annotated[dict[str, GroupSection], Field(max_length=20)] = {}
    variables: Annotated[
        dict[str, Annotated[Variable, BeforeValidator(lambda raw: raw or {})]],
        Field(max_length=200),
    ]


class Truth(Section):
    family: FamilyName
    link: LinkName
    location: Number | None = None
    phi: Number | None = None
    zi: Number | None = None
    nu: Number | None = None
    thresholds: Ascending | None = None
    cutpoints: Ascending | None = None
    coefficients: dict[str, Number]


class TableSection(Section):
    file: str
    formula: FormulaText
    treatment: str
    levels: list[str] = []
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    na: Annotated[list[str], BeforeValidator(as_list)] = []
    range: Annotated[str, one_of("range", condition.RANGES)] | None = None
    truths: Annotated[list[Truth], Field(min_length=1)]


class GeneratorSection(Section):
    python: str
    treatment: str = "x"
    link: LinkName = "identity"
    response: str | None = None
    group: str = ""


Estimand = Annotated[str, one_of("estimand", NULLS)]


class MethodSection(Section):
    python: str = ""
    stan: str = ""
    effect: str = ""
    formula: FormulaText | None = None
    estimand: Estimand | None = None
    data: dict[str, Any] = {}


class Defaults(Section):
    graph: GraphSection | None = None
    shapes: Named[Shape] = {}
    overrides: Annotated[list[Override], BeforeValidator(as_list)] = []


class Config(Defaults):
    name: Annotated[str, Field(max_length=200)] = ""
    seed: Annotated[Whole, Field(ge=0)] = 0
    replicates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 200
    data: Data
    fit: Fit | None = None
    estimands: Levels[Estimand] = [COEFFICIENT]
    decisions: Annotated[Named[Rule], Field(max_length=50)] = {}
    generator: GeneratorSection | None = None
    methods: Named[MethodSection] = {}
    sampler: Sampler = Sampler()
    convergence: Convergence = Convergence()
    metrics: Annotated[
        list[Annotated[str, one_of("metric", METRICS)]], BeforeValidator(as_list)
    ] = []
    exclude: Annotated[list[Exclusion], BeforeValidator(as_list)] = []
    priors: Named[PriorSection] = {}
    table: TableSection | None = None
