"""Time and memory of each command, at the paper's size and beyond. Name parts to run only those."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl
import psutil
from ruamel.yaml import YAML

from common import DESIGNS, OUTPUT, ROOT, paper_config, read_study, sample_cases, show, timed
from glmsim.plan.memory import task_megabytes
from glmsim.store.record import Study
from glmsim.store.shards import ShardFile, ShardWriter

FOLDER = OUTPUT / "scale"
UNIT = ROOT / "configs/paper_unit.yaml"


def table(timings):
    return pl.DataFrame([{"what": what, **timing._asdict()} for what, timing in timings.items()])


def config_file(name, base=None, **keys):
    yaml = YAML(typ="safe")
    yaml.dump((yaml.load(base) if base else {}) | keys, FOLDER / f"{name}.yaml")
    return FOLDER / f"{name}.yaml"


def gamma_study(name, n, replicates):
    data = {"family": "gamma", "link": "log", "shape": "heavy_tail", "effect": 0, "n": n}
    fit = {"family": "gamma", "link": "log", "formula": "y ~ x + z1 + z2"}
    return config_file(name, replicates=replicates, data=data, fit=fit)


def start():
    timings = {"--help": timed("--help")}
    for design in DESIGNS:
        timings[f"plan {design}"] = timed(
            "plan", ROOT / f"configs/paper_{design}.yaml", "-o", FOLDER / design
        )
    show("Starting", table(timings))


def workers():
    options = ("--engine", "fast", "--replicates", 2)
    show(
        "6,912 fast fits",
        table(
            {
                f"-j {j}": timed("run", UNIT, "-o", FOLDER / f"j{j}", *options, "-j", j)
                for j in (1, 2)
            }
        ),
    )


def _inflated(replicates, files):
    """The unit design with made-up rows: those of one real replicate, jittered."""
    seed, folder = FOLDER / "seed", FOLDER / f"inflated-{replicates}"
    timed("run", UNIT, "-o", seed, "--engine", "fast", "--replicates", 1)
    timed("plan", UNIT, "-o", folder, "--engine", "fast", "--replicates", replicates)
    (path,) = seed.glob("shards/*.parquet")
    study, rows, rng = Study.open(folder), pl.read_parquet(path), np.random.default_rng(0)
    made_by = ShardFile(path).origin.software
    located = pl.col("mean", "bias", "^q\\d+$")
    per_file = len(rows) * replicates // files
    for number in range(files):
        index = np.arange(number * per_file, (number + 1) * per_file)
        noise = pl.Series(rng.normal(0, 0.1, per_file))
        part = (
            rows[index % len(rows)]
            .with_columns(
                located + noise,
                pl.col("sd", "rmse", "ess_bulk", "ess_tail", "cpu_seconds") * (1 + noise / 9),
                replicate=index // len(rows) + 1,
            )
            .with_columns(
                dataset_id=pl.format("{}-{}", "condition_id", "replicate"),
                fit_id=pl.format("{}-{}-{}", "condition_id", "replicate", "model_id"),
            )
        )
        ShardWriter(study, number, made_by).add(part.to_arrow())
    return folder


def results():
    folder = _inflated(400, 1600)
    timings = {
        command: timed(command, folder) for command in ("status", "collect", "summarize", "report")
    }
    timings["summarize --by"] = timed("summarize", folder, "--by", "fit_family,fit_link")
    show(
        f"1,382,400 fits; the page is {(folder / 'report.html').stat().st_size / 1e6:.1f} MB",
        table(timings),
    )
    folder = _inflated(4000, 1600)
    show(
        "13,824,000 fits",
        table({command: timed(command, folder) for command in ("status", "collect", "summarize")}),
    )


def rows():
    timings = {}
    for n in (10_000, 100_000):
        config = gamma_study(f"rows{n}", n, 1)
        for engine in ("fast", "cmdstan"):
            timings[f"run, {engine}, n = {n:,}"] = timed(
                "run", config, "-o", FOLDER / f"{engine}{n}", "--engine", engine
            )
        rng = np.random.default_rng(0)
        x, group = rng.uniform(0, 3, n), rng.choice(list("abc"), n)
        pl.DataFrame({"y": rng.gamma(4, np.exp(np.sin(x))), "x": x, "g": group}).write_csv(
            FOLDER / "data.csv"
        )
        options = ("--formula", "y ~ s(x) + g", "--model", "gamma:log", "-o", FOLDER / "check")
        for engine in ("fast", "cmdstan"):
            timing = timed("check", FOLDER / "data.csv", *options, "--engine", engine)
            timings[f"check, {engine}, n = {n:,}"] = timing
    show("One gamma fit to many rows", table(timings))


def metrics():
    cost = []
    for design in DESIGNS:
        base = paper_config(design, 100, sample_cases(design, 100))
        for name, wanted in (("plain", []), ("scored", ["loo", "log_score", "crps", "rmse"])):
            config = config_file(name, base, metrics=wanted, replicates=2)
            timed("run", config, "-o", FOLDER / f"{name}-{design}", "--engine", "fast")
            cost.append(
                read_study(FOLDER / f"{name}-{design}").select(
                    "fit_family", "cpu_seconds", run=pl.lit(name)
                )
            )
    both = pl.concat([*cost, *(part.with_columns(fit_family=pl.lit("all")) for part in cost)])
    means = both.pivot("run", index="fit_family", values="cpu_seconds", aggregate_function="mean")
    show(
        "LOO and held-out scores",
        means.select("fit_family", added_ms=1000 * (pl.col("scored") - pl.col("plain"))),
    )


def report():
    timed("run", UNIT, "-o", FOLDER / "report", "--engine", "fast", "--replicates", 2)
    commands = ("summarize", "report")
    show("6,912 fits", table({name: timed(name, FOLDER / "report") for name in commands}))


def memory():
    """What a one-worker task asks Slurm for, against the peak of all its processes together."""
    wide = {"formula": "y ~ x + poly(z1, 20) + poly(z2, 20)"}
    found = []
    for name, n, keys, fit in [
        ("64 chains of 100,000", 30, {"sampler": {"chains": 64, "draws": 100_000}}, {}),
        ("n = 300,000, scored", 300_000, {"metrics": ["loo", "crps"]}, {}),
        ("n = 50,000, 42 coefficients", 50_000, {}, wide),
        ("500 million planned", 30, {"replicates": 10_000_000}, {}),
    ]:
        data = {"family": "gamma", "link": "log", "shape": "heavy_tail", "effect": 0, "n": n}
        data["n"] = list(range(30, 80)) if "replicates" in keys else n
        fit = {"family": "gamma", "link": "log", "formula": "y ~ x + z1 + z2"} | fit
        config = config_file("memory", **{"replicates": 1} | keys, data=data, fit=fit)
        for engine in ("fast", "cmdstan"):
            folder = FOLDER / f"memory{len(found)}"
            timed("plan", config, "-o", folder, "--engine", engine)
            peak = _peak("run", folder, "-j", 1, seconds=15 if "replicates" in keys else 900)
            asked = task_megabytes(Study.open(folder).design, 1)
            found.append({"study": name, "engine": engine, "peak": peak, "asked": asked})
    show("Memory of a task, in MB", pl.DataFrame(found))


def _peak(*arguments, seconds):
    command, peak = [sys.executable, "-m", "glmsim", *map(str, arguments)], 0
    deadline = time.monotonic() + seconds
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        with contextlib.suppress(psutil.Error):
            process.terminate()
    return peak // 2**20


def slurm():
    """From the call of submit until a task's last row is on disk, less the time spent fitting."""
    script, found = ROOT / "slurm/local-slurm", []
    with tempfile.TemporaryDirectory(dir="/tmp") as cluster:
        subprocess.run([script, "start", cluster], check=True, stdout=subprocess.DEVNULL)
        os.environ["SLURM_CONF"] = f"{cluster}/slurm.conf"
        try:
            for replicates in (1, int(os.environ.get("TASK_FITS", 9000))):
                folder = FOLDER / f"slurm{replicates}"
                timed("plan", gamma_study("slurm", 100, replicates), "-o", folder, "--shards", 1)
                started = time.time()
                timed("submit", folder, "--wait")
                wall = max(path.stat().st_mtime for path in folder.glob("shards/*")) - started
                fitting = read_study(folder)["cpu_seconds"].sum()
                found.append({"fits": replicates, "seconds": wall, "overhead": wall - fitting})
        finally:
            subprocess.run([script, "stop", cluster], check=True)
    show(
        "One Slurm task",
        pl.DataFrame(found).with_columns(share=pl.col("overhead") / pl.col("seconds")),
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (start, workers, results, rows, metrics, report, memory, slurm)
    }
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for name in sys.argv[1:] or parts:
        parts[name]()
    shutil.rmtree(FOLDER)
