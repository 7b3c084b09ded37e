"""CPU per fit of both engines and the baseline, on the same datasets, through `glmsim run`.

Each measurement is kept under build/bench, so an interrupted run resumes; delete that folder to
measure afresh.
"""

import shutil

import polars as pl

import plain_stan
from common import (
    DESIGNS,
    OUTPUT,
    WORKERS,
    cached,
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
from scenarios import Scenario

# By n: the baseline's sample of replicate 1, and the replicates that each engine runs. They run the
# whole design, but for CmdStan at the two outer sizes, where it runs the sample's cells.
SAMPLES = {30: {}, 100: {"per_condition": 2}, 1000: {"every": 2}}
REPLICATES = {"cmdstan": {30: 10, 100: 1, 1000: 2}, "fast": {30: 4, 100: 20, 1000: 3}}
# A flat prior on the negative binomial's phi leaves no proper posterior, so it also gets `weak`.
COUNTS = [Scenario(name, prior="flat") for name in ("bernoulli", "poisson", "negative_binomial")]
COUNTS.append(Scenario("negative_binomial"))
COUNT_FITS = {"baseline": 50, "cmdstan": 800, "fast": 6000}
COLUMNS = ["fit_id", "model", "cpu", "converged", "ess_bulk", "ess_tail"]


def our_engine(engine, config, replicates, design):
    folder = OUTPUT / f"{engine}-{config.stem}"
    shutil.rmtree(folder, ignore_errors=True)
    options = ("--engine", engine, "--replicates", replicates, "-j", WORKERS)
    timing = timed("run", config, "-o", folder, *options)
    # Start-up, planning, saving and collecting are shared out over the fits.
    own = pl.col("cpu_seconds")
    return read_study(folder).select(
        *COLUMNS[:2],
        (own * timing.cpu / own.sum()).alias("cpu"),
        *COLUMNS[3:],
        design=pl.lit(design),
        fell_back=pl.col("engine") != engine,
        estimate=Costs(Study.open(folder).design).total / pl.len(),
    )


def in_turns(name, cases, run):
    """A machine's speed drifts, so the baseline runs before, between and after the engines."""

    def baseline(turn):
        def measure():
            return pl.DataFrame(in_parallel(plain_stan.run, cases[turn::3]))

        return cached(f"baseline-{name}-{turn}", measure)

    parts, engines = [baseline(0)], {}
    for turn, engine in enumerate(REPLICATES, 1):
        engines[engine] = cached(f"{engine}-{name}", lambda e=engine: pl.concat(run(e)))
        parts.append(baseline(turn))
    return {"baseline": pl.concat(parts)} | engines


def on_the_paper(n):
    cases = {design: sample_cases(design, n, **SAMPLES[n]) for design in DESIGNS}

    def run(engine):
        for design in DESIGNS:
            is_whole = engine == "fast" or n == 100
            config = paper_config(design, n, None if is_whole else cases[design])
            yield our_engine(engine, config, REPLICATES[engine][n], design)

    return in_turns(n, [case for part in cases.values() for case in part], run)


def on_counts():
    def run(engine):
        return (our_engine(engine, s.config(), COUNT_FITS[engine], s.key) for s in COUNTS)

    cases = [case for scenario in COUNTS for case in scenario.cases(COUNT_FITS["baseline"])]
    return in_turns("counts", cases, run)


def per_model(tool, rows):
    """The baseline is charged for its converged fits only; our engines for every fit."""
    cpu = pl.col("cpu").filter("converged") if tool == "baseline" else pl.col("cpu")
    return rows.group_by("design", "model").agg((1000 * cpu.mean()).alias(tool))


def report(title, tools):
    first, *rest = (per_model(tool, rows) for tool, rows in tools.items())
    for other in rest:
        first = first.join(other, on=["design", "model"])
    # Every family and link has the same share of the paper's fits.
    family, design = pl.col("model").str.split(":").list.first(), pl.col("design")
    models = first.drop_nulls().with_columns(
        family=pl.when(design.is_in(DESIGNS)).then(family).otherwise(design)
    )
    families = models.group_by("family").agg(pl.col(list(tools)).mean()).sort("family")
    overall = models.select(pl.lit("all").alias("family"), pl.col(list(tools)).mean())
    ratios = [(pl.col("baseline") / pl.col(engine)).alias(f"× {engine}") for engine in REPLICATES]
    show(f"{title}: CPU milliseconds a fit", pl.concat([families, overall]).with_columns(ratios))

    shared = pl.concat(
        rows.join(tools["baseline"], on="fit_id", how="semi").select(*COLUMNS, tool=pl.lit(tool))
        for tool, rows in tools.items()
    )
    is_charged = pl.col("converged") | (pl.col("tool") != "baseline")
    rate = pl.col("ess_bulk").filter("converged").sum() / pl.col("cpu").filter(is_charged).sum()
    quality = shared.group_by("tool", maintain_order=True).agg(
        pl.len().alias("fits"),
        pl.mean("converged"),
        pl.col("ess_bulk", "ess_tail").filter("converged").median(),
        rate.alias("bulk ESS a CPU second"),
    )
    show(f"{title}: on the baseline's fits", quality)
    runs = pl.concat(tools[engine].with_columns(engine=pl.lit(engine)) for engine in REPLICATES)
    totals = runs.group_by("engine", maintain_order=True).agg(
        pl.col("converged", "fell_back").mean(),
        fits=pl.len(),
        ms=1000 * pl.col("cpu").mean(),
        planned_over_measured=pl.col("estimate").sum() / pl.col("cpu").sum(),
    )
    show(f"{title}: the engines' whole runs", totals)


if __name__ == "__main__":
    program.holding(source.every_variant())
    plain_stan.compiled()
    for n in SAMPLES:
        report(f"n = {n}", on_the_paper(n))
    report("Counts, n = 100", on_counts())
