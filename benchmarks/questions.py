"""What an estimand on the response's scale, a Stan program and a Python estimator add to a fit."""

import sys
import tempfile
import timeit
from pathlib import Path

import cmdstanpy
import numpy as np
import polars as pl
from ruamel.yaml import YAML

from common import ROOT, in_parallel, show
from glmsim.distributions.families import FAMILIES
from glmsim.fitting import code
from glmsim.plan.expand import expand
from glmsim.run import programs
from glmsim.run.rows import DatasetFitter, cpu_seconds

sys.path.append(str(ROOT / "tests"))
from helpers import true_values
from own_code import write_files

DATASETS = 12


def cost(design, key):
    """Milliseconds for a fit, after the first."""
    ready = programs.prepare(design)
    fitters = [
        DatasetFitter(design, 0, at + 1, ready.executable, ready.own) for at in range(DATASETS)
    ]
    return 1000 * np.median([fitter.row(key)["cpu_seconds"] for fitter in fitters][1:])


def estimands(folder):
    for name, family in FAMILIES.items():
        model, times = {"family": name, "link": family.links()[0]}, []
        for wanted in (["coefficient"], ["coefficient", "difference"]):
            config = {
                "graph": {
                    "variables": {
                        "x": {"distribution": "allocation"},
                        "z": {},
                        "y": {"parents": {"z": 0.3}},
                    }
                },
                "data": model | true_values(name, model["link"]) | {"effect": 0.3},
                "fit": model | {"formula": "y ~ x + z"},
            }
            YAML().dump(config | {"estimands": wanted}, folder / "c.yaml")
            design = expand(folder / "c.yaml", engine="fast").design
            times.append(cost(design, *design.models))
        yield {"family": name, "mu": family.centre, "ms": times[0], "added": times[1] - times[0]}


def own_code(folder):
    design = expand(write_files(folder)).design
    (stan_key, stan), (python_key, python) = design.methods.items()
    dataset = DatasetFitter(design, 0, 1, None).dataset
    cmdstanpy.disable_logging()
    model = cmdstanpy.CmdStanModel(exe_file=programs.prepare(design).own[stan.code.digest])
    data, started = stan._data(dataset.table, {}), cpu_seconds()
    for _ in range(DATASETS):
        settings = {"chains": 2, "parallel_chains": 1, "iter_warmup": 500, "iter_sampling": 2000}
        model.sample(data, show_progress=False, **settings).stan_variable("b")
    alone = 1000 * (cpu_seconds() - started) / DATASETS
    yield {"method": "Stan program", "in glmsim": cost(design, stan_key), "alone": alone}
    alone = timeit.timeit(lambda: python.code.call(None, dataset.frame), number=100) * 10
    yield {"method": "Python estimator", "in glmsim": cost(design, python_key), "alone": alone}


def measure(part):
    with tempfile.TemporaryDirectory() as folder, code.allowed():
        return pl.DataFrame(list(part(Path(folder))))


if __name__ == "__main__":
    for title, part in (
        ("difference, at n = 100", estimands),
        ("The user's code, in ms", own_code),
    ):
        show(title, in_parallel(measure, [part])[0])
