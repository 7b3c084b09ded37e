"""A design as plain JSON values, which study.json stores and from which ids are hashed.

Every key is spelled out here, so no class, field or default elsewhere can change an id. Ids name
the random streams, so they also fix the data. A new key goes through `_unless`, with the value that
was implied before it existed. That value never changes, whatever the default becomes.
"""

import hashlib
import json
import math
from collections import defaultdict
from typing import Any

from glmsim.design.design import Design
from glmsim.design.questions import Aims
from glmsim.distributions.priors import Distribution
from glmsim.engines.draws import Settings
from glmsim.fitting.code import Code
from glmsim.fitting.decisions import Decision
from glmsim.fitting.methods import Method
from glmsim.formula.formula import PLAIN_OUTCOME, Formula, GroupTerm, SmoothTerm
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition, Value
from glmsim.generators.graph import Graph
from glmsim.generators.groups import Group
from glmsim.generators.own import Own
from glmsim.generators.resample import Resampled, by_code_point
from glmsim.generators.variables import Variable
from glmsim.model.model import Model
from glmsim.model.prior_spec import PriorSpec

Spec = dict[str, Any]

_SAMPLER = ("engine", "chains", "draws", "warmup", "adapt_delta", "max_treedepth", "time_limit")
_CODE = ("file", "text", "digest", "function")
_METHOD = ("name", "estimand", "constants", "effect")
_LABELS = ("family", "link", "shape", "effect_label", "n")
# A changed file outdates its rows, and so must leave their ids as they are.
_NOT_IN_IDS = ("code", "tried")
_ARGUMENTS = ("first", "second", "third")


def content_id(*parts: Any, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


def implied_boundary(generator: Generator) -> float:
    """That of a condition which states none."""
    return 1e-6 if isinstance(generator, Graph) else 0.0


def condition_ids(seed: int, generator: Generator, conditions: list[Condition]) -> list[str]:
    """Their own `id` is ignored."""
    known = {k: v for k, v in _generator(generator).items() if k not in _NOT_IN_IDS}
    source, ids = content_id(known), []
    for condition in conditions:
        spec = _condition(condition, generator)
        added = {key: spec[key] for key in spec.keys() - {"id", "values", *_LABELS}}
        parts = seed, source, [spec[key] for key in _LABELS], spec["values"]
        ids.append(content_id(*parts, *[added] * bool(added)))
    return ids


def model_id(model: Model | Method) -> str:
    if isinstance(model, Method):
        return content_id(
            {k: v for k, v in _model(model).items() if k not in _NOT_IN_IDS}, length=10
        )
    return content_id(model.family, model.link, model.formula.text, _prior(model.prior), length=10)


def _keys(source: object, names: tuple[str, ...]) -> Spec:
    return {name: getattr(source, name) for name in names}


def _known(spec: Spec, names: tuple[str, ...]) -> Spec:
    return {name: spec[name] for name in names}


def _unless(implied: Any, **entry: Any) -> Spec:
    """A key that format 1 lacked."""
    return {key: value for key, value in entry.items() if value != implied}


def sampler(settings: Settings) -> Spec:
    return _keys(settings, _SAMPLER)


def write(design: Design) -> Spec:
    sharing = defaultdict(list)
    for condition, models in design.left_out.items():
        sharing[models].append(condition)
    return {
        "seed": design.seed,
        "replicates": design.replicates,
        "process": _generator(design.generator),
        "conditions": [_condition(condition, design.generator) for condition in design.conditions],
        "models": {key: _model(model) for key, model in design.models.items()},
        "left_out": [{"conditions": c, "models": list(m)} for m, c in sharing.items()],
        "sampler": sampler(design.settings),
        "metrics": design.metrics,
        **aims(design.aims),
        **_unless({}, targets={name: d.target for name, d in design.aims.decisions.items()}),
    }


def aims(own: Aims) -> Spec:
    """What the rows depend on."""
    rules = {name: decision.rule for name, decision in own.decisions.items()}
    return _unless(["coefficient"], estimands=list(own.estimands)) | _unless({}, decisions=rules)


def read(spec: Spec) -> Design:
    left_out: dict[str, tuple[str, ...]] = {}
    for entry in spec["left_out"]:
        left_out |= dict.fromkeys(entry["conditions"], tuple(entry["models"]))
    generator = _read_generator(spec["process"])
    return Design(
        seed=spec["seed"],
        replicates=spec["replicates"],
        generator=generator,
        conditions=[_read_condition(entry, generator) for entry in spec["conditions"]],
        models={key: _read_model(entry) for key, entry in spec["models"].items()},
        left_out=left_out,
        settings=Settings(**_known(spec["sampler"], _SAMPLER)),
        metrics=spec["metrics"],
        aims=Aims(
            tuple(spec.get("estimands", ["coefficient"])),
            {
                k: Decision(rule, spec["targets"][k])
                for k, rule in spec.get("decisions", {}).items()
            },
        ),
    )


def _generator(generator: Generator) -> Spec:
    if isinstance(generator, Resampled):
        formula = _formula(generator.formula)
        reordered = {k: order for k, order in generator.levels.items() if order != sorted(order)}
        spec = {"formula": formula, "treatment": generator.treatment, "rows": generator.rows}
        return spec | _unless({}, levels=reordered)
    if isinstance(generator, Own):
        tried = {"levels": generator.levels, "keys": generator.keys}
        named = {"treatment": generator.treatment, "response": generator.response}
        named |= _unless("", group=generator.group)
        return named | {"code": _keys(generator.code, _CODE), "tried": tried}
    assert isinstance(generator, Graph)
    variables = [
        {
            "name": variable.name,
            "distribution": variable.distribution,
            "parameters": list(variable.parameters),
            "parents": list(variable.parents),
            **_unless([], levels=list(variable.levels)),
            **_unless("", per=variable.per, within=variable.within),
            **_unless(False, is_effect=variable.is_effect),
        }
        for variable in generator.variables
    ]
    groups = [[g.name, g.within, g.sizes and _distribution(g.sizes)] for g in generator.groups]
    return {"variables": variables, "treatment": generator.treatment} | _unless([], groups=groups)


def _read_generator(spec: Spec) -> Generator:
    if "rows" in spec:
        levels = by_code_point(spec["rows"]) | spec.get("levels", {})
        return Resampled(_read_formula(spec["formula"]), spec["treatment"], spec["rows"], levels)
    if "code" in spec:
        return Own(
            Code(**_known(spec["code"], _CODE)),
            spec["treatment"],
            spec["response"],
            **_known(spec["tried"], ("levels", "keys")),
            group=spec.get("group", ""),
        )
    variables = (
        Variable(
            v["name"],
            v["distribution"],
            tuple(v["parameters"]),
            tuple(v["parents"]),
            tuple(v.get("levels", ())),
            v.get("per", ""),
            v.get("within", ""),
            v.get("is_effect", False),
        )
        for v in spec["variables"]
    )
    groups = (
        Group(name, within, sizes and _read_distribution(sizes))
        for name, within, sizes in spec.get("groups", ())
    )
    return Graph(tuple(variables), spec["treatment"], tuple(groups))


def _condition(condition: Condition, generator: Generator) -> Spec:
    values = {
        name: _distribution(value) if isinstance(value, Distribution) else value
        for name, value in condition.values.items()
    }
    added = _unless(implied_boundary(generator), boundary=condition.boundary)
    added |= _unless("", within=condition.within, from_prior=condition.from_prior)
    return _keys(condition, ("id", *_LABELS)) | {"values": values} | added


def _read_condition(spec: Spec, generator: Generator) -> Condition:
    values: dict[str, Value | str] = {
        name: _read_distribution(value) if isinstance(value, dict) else value
        for name, value in spec["values"].items()
    }
    return Condition(
        **_known(spec, ("id", *_LABELS)),
        values=values,
        boundary=spec.get("boundary", implied_boundary(generator)),
        within=spec.get("within", ""),
        from_prior=spec.get("from_prior", ""),
    )


def _distribution(distribution: Distribution) -> Spec:
    return {"distribution": distribution.name} | dict(
        zip(_ARGUMENTS, distribution.arguments, strict=False)
    )


def _read_distribution(spec: Spec) -> Distribution:
    return Distribution(spec["distribution"], tuple(spec[key] for key in _ARGUMENTS if key in spec))


def _model(model: Model | Method) -> Spec:
    if isinstance(model, Method):
        own = {
            "code": _keys(model.code, _CODE),
            "formula": model.formula and _formula(model.formula),
        }
        return _keys(model, _METHOD) | own | {"tried": {"inputs": model.inputs}}
    parts = {"formula": _formula(model.formula), "prior": _prior(model.prior)}
    return _keys(model, ("family", "link")) | parts


def _read_model(spec: Spec) -> Model | Method:
    if "code" in spec:
        return Method(
            **_known(spec, _METHOD),
            code=Code(**_known(spec["code"], _CODE)),
            formula=spec["formula"] and _read_formula(spec["formula"]),
            inputs=spec["tried"]["inputs"],
        )
    formula, prior = _read_formula(spec["formula"]), _read_prior(spec["prior"])
    return Model(spec["family"], spec["link"], formula, prior)


def _formula(formula: Formula) -> Spec:
    """As parsed, so that a stricter parser cannot shut a stored study."""
    return {
        "text": formula.text,
        "response": formula.response,
        "columns": list(formula.columns),
        "terms": [list(term) for term in formula.terms],
        "smooths": [list(s if s.code or s.by else s[:2]) for s in formula.smooths],
        "intercept": formula.intercept,
        **_unless([], offsets=list(formula.offsets), parts=list(map(_formula, formula.parts))),
        **_unless([], groups=[[list(t.columns), _formula(t.effects)] for t in formula.groups]),
        **_unless(PLAIN_OUTCOME, outcome=formula.outcome),
        **_unless(None, trials=formula.trials),
    }


def _read_formula(spec: Spec) -> Formula:
    return Formula(
        **_known(spec, ("text", "response", "intercept")),
        columns=tuple(spec["columns"]),
        terms=tuple(map(tuple, spec["terms"])),
        smooths=tuple(SmoothTerm(*smooth) for smooth in spec["smooths"]),
        offsets=tuple(spec.get("offsets", ())),
        outcome=spec.get("outcome", PLAIN_OUTCOME),
        trials=spec.get("trials"),
        parts=tuple(map(_read_formula, spec.get("parts", ()))),
        groups=tuple(GroupTerm(tuple(c), _read_formula(f)) for c, f in spec.get("groups", ())),
    )


def _prior(prior: PriorSpec) -> Spec:
    """Normal terms, and a gamma or log-normal phi, have the keys that they had in format 1."""
    rest, shape = dict(prior.stated), None
    if "phi" in rest and rest["phi"].name in ("gamma", "lognormal"):
        is_gamma, (first, second) = rest["phi"].name == "gamma", rest.pop("phi").arguments
        numbers = (first, second, 0.0, 0.0) if is_gamma else (0.0, 0.0, second**-2, first)
        shape = dict(zip(("power", "rate", "precision", "centre"), numbers, strict=True))
    terms = [term for term, stated in rest.items() if stated.name == "normal"]
    normal = {term: list(rest.pop(term).arguments) for term in terms}
    others = {term: _distribution(stated) for term, stated in rest.items()}
    known = {"name": prior.name, "base": prior.base, "normal": normal, "shape": shape}
    return known | _unless({}, stated=others)


def _read_prior(spec: Spec) -> PriorSpec:
    stated = {term: Distribution("normal", tuple(given)) for term, given in spec["normal"].items()}
    stated |= {term: _read_distribution(given) for term, given in spec.get("stated", {}).items()}
    if (shape := spec["shape"]) and shape["precision"]:
        # The shortest decimal that gives this precision, which is the sd as it was typed.
        rough = shape["precision"] ** -0.5
        typed = (float(f"{rough:.{digits}g}") for digits in range(1, 18))
        nearby = (math.nextafter(rough, side) for side in (0, math.inf))
        sd = next((s for s in (*typed, *nearby) if s**-2 == shape["precision"]), rough)
        stated["phi"] = Distribution("lognormal", (shape["centre"], sd))
    elif shape:
        stated["phi"] = Distribution("gamma", (shape["power"], shape["rate"]))
    return PriorSpec(spec["name"], spec["base"], stated)
