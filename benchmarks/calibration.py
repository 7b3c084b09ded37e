"""Simulation-based calibration of every family on both engines.

Usage: calibration.py [FAST_REPLICATES [CMDSTAN_REPLICATES]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from ruamel.yaml import YAML

from common import in_parallel, show
from glmsim.distributions.families import FAMILIES
from glmsim.engines.stan import program, source
from glmsim.metrics.uniformity import p_value
from glmsim.plan.expand import expand
from glmsim.run.agreement import has_converged
from glmsim.run.rows import DatasetFitter

FAMILY_WISE = 0.01
# The median of each family's phi, where it is not 6.
PHI = {"simplex": 1.5, "transformed_normal": 0.4, "normal": 0.5, "gompertz": 0.8, "student": 0.5}
PHI |= {"hurdle_lognormal": 0.4, "negative_binomial": 2, "zero_inflated_negative_binomial": 2}
PRIORS = {"zi": "beta(3, 9)", "nu": "gamma(6, 0.6)", "cutpoints": "normal(0, 2)"}
PRIORS["gaps"] = "lognormal(0, 0.3)"


def config_for(name, engine):
    family = FAMILIES[name]
    link = "identity" if name in ("normal", "student") else family.links()[0]
    prior = {"intercept": "normal(0.3, 0.4)", "coefficients": "normal(0, 0.4)"}
    known = PRIORS | {"phi": f"lognormal({np.log(PHI.get(name, 6)):.3f}, 0.25)"}
    prior |= {key: known[key] for key in known.keys() & {p.group for p in family.parameters}}
    prior |= {"gaps": PRIORS["gaps"]} if name == "cumulative" else {}
    data = {"family": name, "link": link, "n": 30, "from_prior": "mine"}
    variables = {"x": {"distribution": "allocation"}, "z": {"sd": 0.7}, "y": {"parents": {"z": 0}}}
    return {
        "graph": {"variables": variables},
        "priors": {"mine": prior},
        "data": data | ({"trials": 8} if family.has_trials else {}),
        "fit": {"family": name, "link": link, "formula": "y ~ x + z"},
        "sampler": {"engine": engine},
    }


def calibrate(task):
    """For each parameter, the p-value of its ranks."""
    config, replicates = task
    with tempfile.TemporaryDirectory() as folder:
        YAML(typ="safe").dump(config, path := Path(folder) / "config.yaml")
        design = expand(path).design
    executable, (key,) = program.holding(source.every_variant()).executable, design.models
    rows = [DatasetFitter(design, 0, at + 1, executable).row(key) for at in range(replicates)]
    # Leaving out data that the model refuses biases no rank, as the choice is by the data alone.
    rows = [row for row in rows if row.get("failure") != "bad design"]
    kept = list(filter(has_converged, rows))
    return [
        {
            "model": design.models[key].label,
            "engine": design.settings.engine,
            "parameter": name,
            "refused": replicates - len(rows),
            "lost": len(rows) - len(kept),
            "p": p_value(np.array([row[f"rank_{name}"] for row in kept])),
        }
        for name in design.ranked
    ]


if __name__ == "__main__":
    counts = dict(zip(("fast", "cmdstan"), [*map(int, sys.argv[1:]), 1000, 200], strict=False))
    counts |= {"cmdstan": 200} if len(sys.argv) == 2 else {}
    tasks = [(config_for(name, engine), n) for engine, n in counts.items() for name in FAMILIES]
    table = pl.DataFrame([row for rows in in_parallel(calibrate, tasks) for row in rows])
    by_model = table.group_by("model", "engine", maintain_order=True)
    show(
        "Calibration", by_model.agg(pl.len(), pl.col("refused", "lost").first(), pl.col("p").min())
    )
    failing = table.filter(pl.col("p") < FAMILY_WISE / len(table))
    print(f"\n{len(table)} tests, {(table['p'] < 0.05).sum()} under 0.05; {len(failing)} fail")
    sys.exit(len(failing) > 0)
