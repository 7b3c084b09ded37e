"""CPU per fit of both engines, the baseline and any installed peers, on the same datasets.

Each measurement is kept under build/bench, so an interrupted run resumes; delete that folder to
measure afresh. `--peers` names the models to give the peers, as each costs them a compilation.
"""

import argparse
import shutil

import polars as pl

import peers
import plain_stan
from common import (
    DESIGNS,
    OUTPUT,
    WORKERS,
    in_parallel,
    paper_config,
    read_study,
    sample_cases,
    show,
    timed,
)
from glmsim.engines.stan import program, source
from glmsim.plan.costs import Costs
from glmsim.store.record import Study

# By n: the baseline's sample of replicate 1, and the replicates that each engine runs. At n = 100
# the engines run the whole design; otherwise the sample's cells, often enough to be a real study.
SAMPLES = {30: {}, 100: {"per_condition": 2}, 1000: {"every": 3}}
REPLICATES = {"cmdstan": {30: 3, 100: 1, 1000: 1}, "fast": {30: 10, 100: 1, 1000: 5}}
COLUMNS = ["fit_id", "design", "model", "cpu", "converged", "ess_bulk", "ess_tail"]


def cached(name, measure):
    path = OUTPUT / f"{name}.parquet"
    if not path.exists():
        measure().write_parquet(path)
    return pl.read_parquet(path)


def our_engine(engine, design, n, cases):
    folder = OUTPUT / f"{engine}-{design}-{n}"
    shutil.rmtree(folder, ignore_errors=True)
    config = paper_config(design, n, None if n == 100 else cases)
    options = ("--engine", engine, "--replicates", REPLICATES[engine][n], "-j", WORKERS)
    timing = timed("run", config, "-o", folder, *options)
    # Start-up, planning, saving and collecting are shared out over the fits.
    own = pl.col("cpu_seconds")
    return read_study(folder).select(
        *COLUMNS[:1],
        pl.lit(design).alias("design"),
        "model",
        *COLUMNS[4:],
        cpu=own * timing.cpu / own.sum(),
        fell_back=pl.col("engine") != engine,
        estimate=Costs(Study.open(folder).design).total / pl.len(),
    )


def measure(n, cases):
    def baseline():
        return pl.DataFrame(in_parallel(plain_stan.run, [c for d in DESIGNS for c in cases[d]]))

    tools = {"baseline": cached(f"baseline-{n}", baseline)}
    for engine in REPLICATES:
        tools[engine] = pl.concat(
            cached(f"{engine}-{d}-{n}", lambda e=engine, d=d: our_engine(e, d, n, cases[d]))
            for d in DESIGNS
        )
    return tools


def per_model(tool, rows):
    """The baseline is charged for its converged fits only; our engines for every fit."""
    cpu = pl.col("cpu").filter("converged") if tool == "baseline" else pl.col("cpu")
    return rows.group_by("design", "model").agg((1000 * cpu.mean()).alias(tool))


def report(n, tools):
    first, *rest = (per_model(tool, rows) for tool, rows in tools.items())
    for other in rest:
        first = first.join(other, on=["design", "model"])
    # Every family and link has the same share of the paper's fits.
    models = first.drop_nulls().with_columns(family=pl.col("model").str.split(":").list.first())
    families = models.group_by("family").agg(pl.col(list(tools)).mean()).sort("family")
    overall = models.select(pl.lit("all").alias("family"), pl.col(list(tools)).mean())
    ratios = [(pl.col("baseline") / pl.col(engine)).alias(f"× {engine}") for engine in REPLICATES]
    show(f"n = {n}: CPU milliseconds a fit", pl.concat([families, overall]).with_columns(ratios))

    shared = pl.concat(
        rows.join(tools["baseline"], on="fit_id", how="semi").select(*COLUMNS, tool=pl.lit(tool))
        for tool, rows in tools.items()
    ).with_columns(family=pl.col("model").str.split(":").list.first())
    good = pl.col("ess_bulk", "ess_tail").filter("converged")
    quality = [pl.len().alias("fits"), pl.col("converged").mean(), good.median()]
    quality.append(
        (pl.col("ess_bulk") / pl.col("cpu")).filter("converged").median().alias("ESS a CPU second")
    )
    both = pl.concat([shared, shared.with_columns(family=pl.lit("all"))])
    show(
        f"n = {n}: on the baseline's fits",
        both.group_by("family", "tool").agg(quality).sort("family", "tool"),
    )
    runs = pl.concat(tools[engine].with_columns(engine=pl.lit(engine)) for engine in REPLICATES)
    totals = runs.group_by("engine", maintain_order=True).agg(
        pl.col("converged", "fell_back").mean(),
        fits=pl.len(),
        ms=1000 * pl.col("cpu").mean(),
        planned_over_measured=pl.col("estimate").sum() / pl.col("cpu").sum(),
    )
    show(f"n = {n}: the engines' whole runs", totals)


def _run_peer(job):
    name, cases = job
    path = OUTPUT / f"{name}-{cases[0].model.label.replace(':', '-')}"
    return cached(path.name, lambda: pl.DataFrame(getattr(peers, name)(cases))).with_columns(
        tool=pl.lit(name)
    )


def report_peers(labels, cases, measured):
    everything = [
        case for by_design in cases.values() for part in by_design.values() for case in part
    ]
    installed = {
        "brms": peers.BRMS if peers.has_brms() else (),
        "nutpie": peers.PYMC if peers.has_nutpie() else (),
    }
    jobs = [
        (name, [case for case in everything if case.model.label == label])
        for name, supported in installed.items()
        for label in supported
        if not labels or label in labels
    ]
    if not jobs:
        print("\nNeither brms nor nutpie is installed, so no peer was measured.")
        return
    theirs = pl.concat(in_parallel(_run_peer, jobs)).select(*COLUMNS, "tool")
    ours = pl.concat(
        rows.select(*COLUMNS, tool=pl.lit(tool), n=n)
        for n, tools in measured.items()
        for tool, rows in tools.items()
    ).join(theirs, on="fit_id", how="semi")
    rows = pl.concat([ours, theirs.join(ours.select("fit_id", "n").unique(), on="fit_id")])
    for title, value in {
        "CPU milliseconds a fit": 1000 * pl.col("cpu").mean(),
        "bulk ESS a CPU second": (pl.col("ess_bulk") / pl.col("cpu")).median(),
        "share converged": pl.col("converged").mean(),
    }.items():
        table = rows.group_by("model", "n", "tool", maintain_order=True).agg(
            value=value, fits=pl.len()
        )
        show(
            f"Peers: {title}",
            table.pivot("tool", index=["model", "n", "fits"], values="value").sort("n", "model"),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", nargs="*", metavar="FAMILY:LINK", help="default: all that they have"
    )
    labels = parser.parse_args().peers
    program.holding(source.every_variant())
    plain_stan.compiled()
    cases = {n: {d: sample_cases(d, n, **sample) for d in DESIGNS} for n, sample in SAMPLES.items()}
    measured = {}
    for n in SAMPLES:
        measured[n] = measure(n, cases[n])
        report(n, measured[n])
    report_peers(labels, cases, measured)


if __name__ == "__main__":
    main()
