"""Mixed models: speed against plain Stan, agreement of the engines, calibration, and scale.

Name parts to run only those.
"""

import sys
import tempfile
from pathlib import Path

import cmdstanpy
import numpy as np
import polars as pl
from ruamel.yaml import YAML

import calibration
from common import ROOT, in_parallel, show, timed
from glmsim.engines.stan import program
from glmsim.metrics.diagnostics import diagnose
from glmsim.plan.expand import expand
from glmsim.run.agreement import has_converged, z_scores
from glmsim.run.rows import DatasetFitter, cpu_seconds

MODELS = {
    "normal": {"link": "identity", "location": 0, "phi": 1},
    "bernoulli": {"link": "logit", "location": 0.4},
    "poisson": {"link": "log", "location": 3},
}
# Groups, and their size.
SHAPES = [(6, 2), (6, 100), (20, 15), (200, 2), (200, 10)]
FORMULA = "y ~ x + z + (1 | g)"


def graph(size, sd):
    variables = {"x": {"distribution": "allocation", "per": "g"}, "z": {"sd": 1}}
    variables |= {"u": {"sd": sd, "per": "g"}, "y": {"parents": {"u": 1, "z": 0.3}}}
    return {"groups": {"g": {"size": size}}, "variables": variables}


def rows_of(family, groups, size, sd, engine, replicates):
    config = {
        "graph": graph(size, sd),
        "data": {"family": family, "effect": 0.3, "n": groups * size} | MODELS[family],
        "fit": {"family": family, "link": MODELS[family]["link"], "formula": FORMULA},
        "sampler": {"engine": engine},
    }
    with tempfile.TemporaryDirectory() as folder:
        YAML(typ="safe").dump(config, path := Path(folder) / "config.yaml")
        design = expand(path).design
    executable = program.for_models(design.glms.values()).executable
    fitters = [DatasetFitter(design, 0, at + 1, executable) for at in range(replicates)]
    return [f.row(*design.models) | {"table": f.dataset.table} for f in fitters]


def plain(family, table):
    cmdstanpy.disable_logging()
    text = (ROOT / "benchmarks/baseline/grouped.stan").read_text()
    model = cmdstanpy.CmdStanModel(exe_file=program.ensure("grouped", text, tuned=False).executable)
    data = {"family": list(MODELS).index(family) + 1, "N": len(table["y"]), "K": 2, "Y": table["y"]}
    data |= {"X": np.column_stack([table["x"], table["z"]]), "group": table["g"].astype(int)}
    started = cpu_seconds()
    fit = model.sample(
        data | {"J": int(table["g"].max())},
        **{"chains": 2, "parallel_chains": 1, "iter_warmup": 500, "iter_sampling": 2000},
        **{"seed": 1, "show_progress": False},
    )
    effect = fit.stan_variable("b")[:, 0].reshape(2, -1)
    return {"cpu_seconds": cpu_seconds() - started, "ess_bulk": diagnose(effect).ess_bulk}


def speed():
    names = ["family", "tool", "ms", "bulk ESS", "ESS a CPU second"]
    show("20 groups of 15", pl.DataFrame(in_parallel(time_tools, [8])[0], names, orient="row"))


def time_tools(count):
    found = []
    for family in MODELS:
        tools = {
            engine: rows_of(family, 20, 15, 0.5, engine, count + 1)[1:]
            for engine in ("fast", "cmdstan")
        }
        tools["plain"] = [plain(family, row["table"]) for row in tools["fast"]]
        for tool, rows in tools.items():
            cpu, ess = (sum(row[name] for row in rows) for name in ("cpu_seconds", "ess_bulk"))
            found.append((family, tool, 1000 * cpu / len(rows), ess / len(rows), ess / cpu))
    return found


def compare(task):
    """The engines on the same datasets."""
    *design, replicates, more = task
    fast, stan = (
        rows_of(*design, "fast", replicates + more),
        rows_of(*design, "cmdstan", replicates),
    )
    pairs = [pair for pair in zip(fast, stan, strict=False) if all(map(has_converged, pair))]
    return dict(zip(("family", "groups", "size", "sd"), design, strict=True)) | {
        "fits": len(fast) + len(stan),
        "lost fast": sum(not has_converged(row) for row in fast),
        "lost cmdstan": sum(not has_converged(row) for row in stan),
        "handed over": sum(row["engine"] != "fast" for row in fast),
        "worst z": max((np.abs(z_scores(*pair)).max() for pair in pairs), default=None),
        "coverage": np.mean(
            [abs(r["truth_rank"] - 0.5) < 0.475 for r in filter(has_converged, fast)]
        ),
        "fast ms": 1000 * np.mean([row["cpu_seconds"] for row in fast]),
        "cmdstan ms": 1000 * np.mean([row["cpu_seconds"] for row in stan]),
    }


def agreement():
    tasks = [(f, *shape, sd, 3, 27) for f in MODELS for shape in SHAPES for sd in (0.0, 0.7)]
    table = pl.DataFrame(in_parallel(compare, tasks))
    show("The engines", table)
    show("In all", table.group_by("sd").agg(pl.col("fits", "^lost.*$").sum(), pl.mean("coverage")))


def calibration_config(family, engine):
    config = calibration.config_for(family, engine)
    config["graph"], config["fit"]["formula"], config["data"]["n"] = graph(5, 1), FORMULA, 60
    config["priors"]["mine"]["sd"] = "half_normal(0.7)"
    return config


def calibrated():
    counts = {"cmdstan": 100, "fast": 500}
    tasks = [(calibration_config(f, engine), n) for engine, n in counts.items() for f in MODELS]
    table = pl.DataFrame(
        [row for rows in in_parallel(calibration.calibrate, tasks) for row in rows]
    )
    show("Calibration, with 12 groups of 5", table.pivot("parameter", values="p"))


def scale():
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for groups in (500, 5000):
            rng, g = np.random.default_rng(1), np.arange(groups).repeat(10)
            x, z = rng.normal(size=(2, len(g)))
            y = rng.poisson(np.exp(1 + 0.2 * x + rng.normal(0, 0.5, groups)[g]))
            pl.DataFrame({"y": y, "x": x, "z": z, "g": g}).write_csv(data := Path(folder) / "d.csv")
            for model in ("normal:identity", "poisson:log"):
                options = ("--model", model, "--engine", "fast", "-o", Path(folder) / "out")
                timing = timed("check", data, "--formula", FORMULA, *options)
                found.append({"groups": groups, "model": model} | timing._asdict())
    show("check, with 10 rows a group", pl.DataFrame(found))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, agreement, calibrated, scale)}
    for name in sys.argv[1:] or parts:
        parts[name]()
