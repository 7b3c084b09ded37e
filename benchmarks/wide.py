"""CPU per fit on studies unlike the paper's: both engines, the baseline and any peers.

The engines are charged for generating the data and for the whole of each row. A run's start-up is
in speed.py's figures.
"""

import polars as pl

import peers
import plain_stan
from common import cached, in_parallel, show
from glmsim.distributions.families import FAMILIES
from glmsim.engines.stan import program, source
from glmsim.numerics.kernels import compile_kernels
from glmsim.plan.costs import Costs
from glmsim.plan.expand import expand
from glmsim.run.agreement import has_converged
from glmsim.run.rows import DatasetFitter, cpu_seconds
from scenarios import EVERY_FAMILY, OTHERS

ENGINES = ("cmdstan", "fast")
COLUMNS = ["design", "tool", "cpu", "converged", "ess_bulk", "planned"]


def fit_rows(config, engine, count):
    design = expand(config, engine=engine).design
    executable, rows = program.for_models(design.glms.values()).executable, []
    compile_kernels()
    for replicate in (count + 1, *range(1, count + 1)):  # the first fills the caches
        started = cpu_seconds()
        row = DatasetFitter(design, 0, replicate, executable).row(*design.models)
        found = {"cpu": cpu_seconds() - started, "converged": has_converged(row)}
        rows.append(found | {"ess_bulk": row.get("ess_bulk")})
    return pl.DataFrame(rows[1:]).with_columns(planned=Costs(design).total / design.fits)


def measured(job):
    tool, scenario = job

    def measure():
        if tool == "baseline":
            return pl.DataFrame([plain_stan.run(case) for case in scenario.cases()])
        return fit_rows(scenario.config(), tool, scenario.fits * (5 if tool == "fast" else 1))

    rows = cached(f"{tool}-{scenario.key}", measure)
    return rows.with_columns(tool=pl.lit(tool), design=pl.lit(scenario.key))


def of_family(family):
    """Every tool in turn, so that a drift in the machine's speed touches all alike."""
    scenarios = [s for s in (*EVERY_FAMILY, *OTHERS) if s.family == family]
    jobs = [(engine, s) for s in scenarios for engine in ENGINES]
    jobs += [("baseline", s) for s in scenarios if s.n == 100 or s in OTHERS]
    first = peers.measured((peers.nutpie, family))
    return [first, *map(measured, jobs), peers.measured((peers.brms, family))]


def main():
    program.holding(source.every_variant())
    plain_stan.compiled()
    scenarios = [*EVERY_FAMILY, *OTHERS]
    parts = [part for parts in in_parallel(of_family, FAMILIES) for part in parts]
    rows = pl.concat([part for part in parts if part is not None], how="diagonal_relaxed")
    names = pl.DataFrame({"design": s.key, "model": s.name, "n": s.n} for s in scenarios)
    # Other tools are charged only for their fits that converge.
    counted = pl.col("cpu").filter(pl.col("converged") | pl.col("tool").is_in(ENGINES))
    cells = rows.group_by("design", "tool").agg(
        ms=1000 * counted.mean(), ratio=pl.col("planned").sum() / pl.col("cpu").sum()
    )
    table = names.join(cells.pivot("tool", index="design", values="ms"), on="design")
    others = [tool for tool in ("brms", "nutpie", "baseline") if tool in table.columns]
    ratios = [(pl.col("baseline") / pl.col(engine)).alias(f"× {engine}") for engine in ENGINES]
    ratios += [(pl.col("nutpie") / pl.col("cmdstan")).alias("nutpie / cmdstan")] * (
        "nutpie" in others
    )
    planned = cells.pivot("tool", index="design", values="ratio").select(
        "design", pl.col(ENGINES).name.prefix("planned / ")
    )
    table = table.join(planned, on="design").sort("n", "model")
    show(
        "CPU milliseconds a fit",
        table.select("model", "n", *others, *ENGINES, *ratios, "^planned.*$"),
    )
    totals = (
        rows.join(names, on="design")
        .filter(pl.col("n") == 100)
        .group_by("tool")
        .agg(
            pl.len().alias("fits"),
            pl.mean("converged"),
            (pl.sum("ess_bulk") / pl.sum("cpu")).alias("ESS a CPU second"),
        )
    )
    show("At n = 100, each tool on the models that it has", totals.sort("tool"))


if __name__ == "__main__":
    main()
