"""What the benchmarks share: samples of the paper's designs, timed commands, and tables."""

import os

from glmsim.threads import KEEP_MEMORY, ONE_THREAD

os.environ.update(ONE_THREAD)

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import polars as pl
from ruamel.yaml import YAML

from glmsim.formula.frame import Frame
from glmsim.generators.dataset import Dataset
from glmsim.metrics.diagnostics import diagnose
from glmsim.model.model import Model
from glmsim.plan.expand import expand
from glmsim.store.convergence import Limits

ROOT = Path(__file__).parent.parent
OUTPUT = ROOT / "build/bench"
DESIGNS = ("unit", "positive")
WORKERS = 2


class Case(NamedTuple):
    design: str
    fit_id: str
    dataset: Dataset
    model: Model

    @property
    def rows(self):
        return Frame(self.model.formula, self.dataset.table).rows

    @property
    def is_weak(self):
        return self.model.prior.base == "weak"

    @property
    def x(self):
        """The design matrix: the intercept, the treatment, then the rest."""
        return self.rows.x["mu"]

    @property
    def y(self):
        return self.dataset.table["y"]


class Timing(NamedTuple):
    cpu: float
    wall: float
    megabytes: float  # of the largest process


def paper_config(design, n, cases=None):
    """One of the paper's configs at another n, cut down to the models of `cases` if given."""
    yaml = YAML(typ="safe")
    config = yaml.load(ROOT / f"configs/paper_{design}.yaml")
    config["data"]["n"] = n
    if cases is not None:
        kept = {case.dataset.condition.id: case.model for case in cases}
        config["exclude"] = []
        for c in expand(paper_config(design, n)).design.conditions:
            where = {
                "data_family": c.family,
                "data_link": c.link,
                "shape": c.shape,
                "effect": c.effect_label,
            }
            if (model := kept.get(c.id)) is None:
                config["exclude"].append(where)
                continue
            own = {
                "fit_family": model.family,
                "fit_link": model.link,
                "formula": model.formula.text,
            }
            for key, level in own.items():
                others = [
                    other for other in config["fit"][key.removeprefix("fit_")] if other != level
                ]
                config["exclude"].append(where | {key: others})
    OUTPUT.mkdir(parents=True, exist_ok=True)
    path = OUTPUT / f"{design}-{n}{'-sample' * bool(cases)}.yaml"
    yaml.dump(config, path)
    return path


def sample_cases(design, n, per_condition=1, every=1):
    """Fits of replicate 1 that rotate through the families, links and formulas."""
    planned = expand(paper_config(design, n)).design
    ids = list(planned.models)
    pairs, cases = len(ids) // 3, []
    for position, condition in enumerate(planned.conditions[::every]):
        dataset = Dataset(planned.generator, condition, 1)
        for turn in range(position * per_condition, (position + 1) * per_condition):
            model_id = ids[3 * (turn % pairs) + (turn % pairs + turn // pairs) % 3]
            cases.append(
                Case(design, f"{dataset.id}-{model_id}", dataset, planned.models[model_id])
            )
    return cases


def cached(name, measure):
    """Kept under build/bench, so that an interrupted run resumes. None if it cannot be had."""
    path = OUTPUT / f"{name}.parquet"
    if measure and not path.exists():
        measure().write_parquet(path)
    return pl.read_parquet(path) if path.exists() else None


def timed(*arguments):
    """Run a glmsim command, counting every process that it starts."""
    started = time.monotonic()
    command = [sys.executable, "-m", "glmsim", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return Timing(
        usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024
    )


def outcome(case, seconds, effect=None, divergences=0):
    """A row like glmsim's, for another tool's chains × draws of the effect."""
    row = {"fit_id": case.fit_id, "design": case.design, "model": case.model.label, "cpu": seconds}
    if effect is None:
        return row | {"converged": False, "ess_bulk": None, "ess_tail": None}
    found = diagnose(effect)._asdict()
    reason = Limits().reason(found | {"divergences": int(divergences)})
    return row | {
        "converged": reason is None,
        "ess_bulk": found["ess_bulk"],
        "ess_tail": found["ess_tail"],
    }


def in_parallel(function, items):
    """In processes that are set up as glmsim's workers are."""
    with (
        mock.patch.dict(os.environ, KEEP_MEMORY),
        ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool,
    ):
        return list(pool.map(function, items))


def read_study(folder):
    parts = [pl.read_parquet(folder / f"{name}.parquet") for name in ("results", "excluded")]
    return pl.concat(parts, how="diagonal").with_columns(
        model=pl.col("fit_family") + ":" + pl.col("fit_link"), converged=pl.col("reason").is_null()
    )


def show(title, table):
    options = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 250, "fmt_str_lengths": 100}
    options |= {"tbl_hide_dataframe_shape": True, "tbl_hide_column_data_types": True}
    with pl.Config(tbl_formatting="MARKDOWN", **options):
        print(
            f"\n## {title}\n\n{table.with_columns(pl.selectors.float().round_sig_figs(3))}",
            flush=True,
        )
