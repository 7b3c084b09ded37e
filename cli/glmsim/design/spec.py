"""A design as plain JSON values, which study.json stores and from which ids are hashed.

Every key is spelled out here, so no class, field or default elsewhere can change an id. Ids name
the random streams, so they also fix the data. A new key goes through `_unless`, with the value that
was implied before it existed. That value never changes, whatever the default becomes.
"""

import hashlib
import json
from collections import defaultdict
from typing import Any

from glmsim.dataset.generate import Condition, Process
from glmsim.dataset.graph import Graph, Variable
from glmsim.dataset.resample import Resampled, by_code_point
from glmsim.dataset.values import Drawn, Value
from glmsim.design.design import Design
from glmsim.engines.draws import Settings
from glmsim.model.assemble import Model
from glmsim.model.formula import Formula
from glmsim.model.priors import PriorSpec, ShapePrior

Spec = dict[str, Any]

_SAMPLER = ("engine", "chains", "draws", "warmup", "adapt_delta", "max_treedepth", "time_limit")
_LABELS = ("family", "link", "shape", "effect_label", "n")
_DRAWN = ("distribution", "first", "second")
_SHAPE_PRIOR = ("power", "rate", "precision", "centre")


def content_id(*parts: Any, length: int = 12) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


def process_id(process: Process) -> str:
    return content_id(_process(process))


def condition_id(seed: int, process: str, condition: Condition) -> str:
    """`process` is its id. The condition's own `id` is ignored."""
    spec = _condition(condition)
    return content_id(seed, process, [spec[key] for key in _LABELS], spec["values"])


def model_id(model: Model) -> str:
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
        "process": _process(design.process),
        "conditions": [_condition(condition) for condition in design.conditions],
        "models": {key: _model(model) for key, model in design.models.items()},
        "left_out": [{"conditions": c, "models": list(m)} for m, c in sharing.items()],
        "sampler": sampler(design.settings),
        "metrics": design.metrics,
    }


def read(spec: Spec) -> Design:
    left_out: dict[str, tuple[str, ...]] = {}
    for entry in spec["left_out"]:
        left_out |= dict.fromkeys(entry["conditions"], tuple(entry["models"]))
    return Design(
        seed=spec["seed"],
        replicates=spec["replicates"],
        process=_read_process(spec["process"]),
        conditions=[_read_condition(entry) for entry in spec["conditions"]],
        models={key: _read_model(entry) for key, entry in spec["models"].items()},
        left_out=left_out,
        settings=Settings(**_known(spec["sampler"], _SAMPLER)),
        metrics=spec["metrics"],
    )


def _process(process: Process) -> Spec:
    if isinstance(process, Resampled):
        formula = _formula(process.formula)
        reordered = {k: order for k, order in process.levels.items() if order != sorted(order)}
        spec = {"formula": formula, "treatment": process.treatment, "rows": process.rows}
        return spec | _unless({}, levels=reordered)
    variables = [
        {
            "name": variable.name,
            "distribution": variable.distribution,
            "parameters": list(variable.parameters),
            "parents": list(variable.parents),
        }
        for variable in process.variables
    ]
    return {"variables": variables, "treatment": process.treatment}


def _read_process(spec: Spec) -> Process:
    if "rows" in spec:
        levels = by_code_point(spec["rows"]) | spec.get("levels", {})
        return Resampled(_read_formula(spec["formula"]), spec["treatment"], spec["rows"], levels)
    variables = (
        Variable(v["name"], v["distribution"], tuple(v["parameters"]), tuple(v["parents"]))
        for v in spec["variables"]
    )
    return Graph(tuple(variables), spec["treatment"])


def _condition(condition: Condition) -> Spec:
    values = {
        name: _keys(value, _DRAWN) if isinstance(value, Drawn) else value
        for name, value in condition.values.items()
    }
    return _keys(condition, ("id", *_LABELS)) | {"values": values}


def _read_condition(spec: Spec) -> Condition:
    values: dict[str, Value] = {
        name: Drawn(**_known(value, _DRAWN)) if isinstance(value, dict) else value
        for name, value in spec["values"].items()
    }
    return Condition(**_known(spec, ("id", *_LABELS)), values=values)


def _model(model: Model) -> Spec:
    parts = {"formula": _formula(model.formula), "prior": _prior(model.prior)}
    return _keys(model, ("family", "link")) | parts


def _read_model(spec: Spec) -> Model:
    formula, prior = _read_formula(spec["formula"]), _read_prior(spec["prior"])
    return Model(spec["family"], spec["link"], formula, prior)


def _formula(formula: Formula) -> Spec:
    """As parsed, so that a stricter parser cannot shut a stored study."""
    return {
        "text": formula.text,
        "response": formula.response,
        "columns": list(formula.columns),
        "terms": [list(term) for term in formula.terms],
        "smooths": [list(smooth) for smooth in formula.smooths],
        "intercept": formula.intercept,
    }


def _read_formula(spec: Spec) -> Formula:
    return Formula(
        **_known(spec, ("text", "response", "intercept")),
        columns=tuple(spec["columns"]),
        terms=tuple(map(tuple, spec["terms"])),
        smooths=tuple((column, size) for column, size in spec["smooths"]),
    )


def _prior(prior: PriorSpec) -> Spec:
    return {
        "name": prior.name,
        "base": prior.base,
        "normal": {term: list(moments) for term, moments in prior.normal.items()},
        "shape": prior.shape and _keys(prior.shape, _SHAPE_PRIOR),
    }


def _read_prior(spec: Spec) -> PriorSpec:
    normal = {term: (mean, sd) for term, (mean, sd) in spec["normal"].items()}
    shape = spec["shape"] and ShapePrior(**_known(spec["shape"], _SHAPE_PRIOR))
    return PriorSpec(spec["name"], spec["base"], normal, shape)
