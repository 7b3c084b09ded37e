"""Studies of format 1, as glmsim 0.1 wrote them. Nothing here may follow later changes.

Its files have no checksums of their own. But ids are hashes, and the record holds most other
values twice, so damage still shows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from glmsim.design import spec
from glmsim.design.spec import Spec, content_id

IDENTITY_KEY, RESULTS_KEY = b"glmsim.identity", b"glmsim"
_FIXED = (
    "fit_id dataset_id condition_id model_id replicate data_family data_link shape effect_label "
    "effect n location phi redrawn_rows fit_family fit_link formula prior engine mean sd q025 q05 "
    "q10 q25 q50 q75 q90 q95 q975 prob_positive bias rmse rhat ess_bulk ess_tail divergences "
    "pareto_k failure failure_detail cpu_seconds"
)
_METRICS = {
    "aic": "log_likelihood df aic bic",
    "bic": "log_likelihood df aic bic",
    "dic": "dic pd",
    "waic": "waic p_waic waic1 p_waic1",
    "loo": "elpd_loo elpd_loo_se p_loo loo_max_k",
    "kfold": "elpd_kfold elpd_kfold_se",
    "log_score": "test_log_score",
    "crps": "test_crps",
    "spherical": "test_spherical",
    "rmse": "test_rmse",
    "normality": "residual_normality",
}


def columns(coefficients: Iterable[str], metrics: Iterable[str]) -> list[str]:
    extras = " ".join(names for metric, names in _METRICS.items() if metric in metrics).split()
    return list(dict.fromkeys([*_FIXED.split(), *coefficients, *extras]))


def migrate(old: Spec) -> Spec:
    """The record in format 2. Raises ValueError where it contradicts itself."""
    sharing = defaultdict(list)
    for condition, models in old["design"]["left_out"].items():
        sharing[tuple(models)].append(condition)
    design = {key: value for key, value in old["design"].items() if key != "settings"}
    design["left_out"] = [{"conditions": c, "models": list(m)} for m, c in sharing.items()]
    design["sampler"] = old["design"]["settings"]
    coefficients = spec.read(design).generator.coefficients
    if "checksum" in old or not _is_consistent(old, design):
        raise ValueError("the record contradicts itself")
    return {
        "format": 2,
        "name": old["name"],
        "identity": content_id(
            design["sampler"], columns(coefficients, design["metrics"]), old["code"]
        ),
        "shards": old["shards"],
        "stated_shards": old["stated_shards"],
        "software": [dict(entry) for entry in old["software"]],
        "checked": [],
        "outdated": {},
        "config": old["config"],
        "limits": old["limits"],
        "design": design,
    }


def _is_consistent(old: Spec, stored: Spec) -> bool:
    design, config = spec.read(stored), old["config"]
    ids = spec.condition_ids(design.seed, design.generator, design.conditions)
    stated = {key: value for key, value in stored["sampler"].items() if value is not None}
    return (
        [condition.id for condition in design.conditions] == ids
        and all(key == spec.model_id(model) for key, model in design.glms.items())
        and all(_spells(model["formula"]) for model in stored["models"].values())
        and design.left_out.keys() <= {condition.id for condition in design.conditions}
        and all(set(models) <= design.models.keys() for models in design.left_out.values())
        and (design.replicates, design.metrics, stated, old["limits"])
        == (
            config["replicates"],
            sorted({*config["metrics"]}),
            config["sampler"],
            config["convergence"],
        )
        and old["shards"] in range(1, design.datasets + 1)
    )


def _spells(formula: Spec) -> bool:
    """Whether the parsed formula is that of its text, which alone went into the model's id."""
    names = [n if re.fullmatch(r"[^\W\d][\w.]*", n) else f"`{n}`" for n in formula["columns"]]
    terms = [
        re.sub(r"_v(\d+)_", lambda found: names[int(found[1])], ":".join(term))
        for term in formula["terms"]
    ]
    terms += [f"s({names[formula['columns'].index(c)]}, k={k})" for c, k in formula["smooths"]]
    text = f"{names[0]} ~ {' + '.join(terms) or 1}{'' if formula['intercept'] else ' - 1'}"
    pieces = (sorted(re.split(" [+~-] ", t.replace(", k=10", ""))) for t in (text, formula["text"]))
    return next(pieces) == next(pieces) and formula["response"] == formula["columns"][0]


def is_sound(rows: pa.Table, count: int, today: pa.Schema) -> bool:
    """What page checksums leave open: that a shard's footer led to the right pages."""
    parts = [rows["condition_id"], rows["replicate"].cast(pa.string()), rows["model_id"]]
    ids = pc.binary_join_element_wise(*parts, "-")
    return (
        len(rows) == count > 0
        and all(f.type == today.field(f.name).type for f in rows.schema if f.name in today.names)
        and ids.equals(rows["fit_id"])
    )


def could_have_drawn(rows: pa.Table, sampler: dict[str, Any]) -> bool:
    """Its shards do not state their settings, but the rows show the engine and the draws."""
    engines = set(rows["engine"].to_pylist())
    if "fast" in engines if sampler["engine"] == "cmdstan" else "fast" not in engines:
        return False
    count = sampler["chains"] * sampler["draws"]
    # The sd divides by one draw fewer than the RMSE does.
    return all(
        abs(row["bias"] ** 2 + row["sd"] ** 2 * (1 - 1 / count) - row["rmse"] ** 2)
        < 1e-9 * row["rmse"] ** 2
        for row in rows.select(["bias", "sd", "rmse"]).drop_null()[:20].to_pylist()
    )
