"""Compare the two collected paper studies with the published tables, and write ours beside them.

Usage: replicate.py UNIT_STUDY POSITIVE_STUDY
"""

import sys
from pathlib import Path

import polars as pl
from scipy import special

import glmsim
from common import DESIGNS, ROOT, show
from glmsim.store.record import Study
from glmsim.summary.auc_model import LINEAR, fit_auc_model
from glmsim.summary.fits import Fits
from glmsim.tables.write import write_csv

PUBLISHED = ROOT / "benchmarks/published"
OURS = ROOT / "docs/replication"
# Survivors of runaway posteriors decide these rows, in the paper and here.
NO_TARGET = (pl.col("fit_family") == "frechet") & (pl.col("fit_link") == "softplus")
GAP = pl.col("ours") - pl.col("published")
# The published values come from as many datasets as ours, so are taken to be as noisy.
GAP_SE = 2**0.5 * pl.col("mcse")


def rates(study):
    keys = ["shape", "fit_link", "fit_family"]
    table = study.summarize(keys)
    return pl.concat(
        table.select(
            *keys,
            level=pl.lit(level / 100),
            rate=pl.lit(rate),
            ours=f"{rate}{level}",
            mcse=f"{rate}{level}_mcse",
            used=f"{rate}_used",
            lost=f"{rate}_lost",
        )
        for level in (50, 80, 90, 95)
        for rate in ("fpr", "tpr")
    )


def rmse(study):
    keys = ["shape", "data_family", "fit_link", "fit_family"]
    return study.summarize(keys).select(
        *keys,
        ours="rmse_median",
        mcse="rmse_median_mcse",
        used="estimates_used",
        lost="estimates_lost",
    )


def auc_effects(study, published):
    factors = ["data_family", "data_link", "shape", "fit_family", "fit_link", "formula"]
    model = fit_auc_model(Fits.load(Study.open(study.folder)), factors)
    values = []
    for row in published.iter_rows(named=True):
        kind = row["effect"].removeprefix("fit_")
        levels = dict(pair.split("=") for pair in row["conditional_on"].split(";"))
        levels |= {f"fit_{kind}": row["fit_level"].replace("normal_identity", LINEAR)}
        levels |= {f"data_{kind}": row["data_level"]} if row["data_level"] else {}
        values.append(model.effects([], **levels).select(ours="estimate", mcse="mcse"))
    return (
        published.drop("source", "lower", "upper")
        .rename({"estimate": "published"})
        .hstack(pl.concat(values))
    )


def judge(name, table, tolerance):
    """How many gaps pass the tolerance, beside how many would from Monte Carlo error alone."""
    is_close = (GAP.abs() <= tolerance).fill_null(False)
    figures = table.select(
        values=pl.len(),
        within=is_close.sum(),
        share=is_close.mean(),
        misses_by_chance=(-tolerance / GAP_SE).map_batches(special.ndtr).sum() * 2,
        median_gap=GAP.abs().median(),
        z_mean=pl.col("z").mean(),
        z_sd=pl.col("z").std(),
    )
    show(name, figures)
    show(f"{name}: misses, and gaps over 3 SEs", table.filter(~is_close | (pl.col("z").abs() > 3)))


def main(folders):
    studies = dict(zip(DESIGNS, map(glmsim.open_study, folders), strict=True))

    def both(measure):
        return pl.concat(
            measure(study).with_columns(domain=pl.lit(name)) for name, study in studies.items()
        )

    keys = ["domain", "shape", "fit_link", "fit_family", "level"]
    roc = pl.read_csv(PUBLISHED / "roc_by_shape.csv").unpivot(
        index=keys, variable_name="rate", value_name="published"
    )
    medians = (
        pl.read_csv(PUBLISHED / "rmse.csv")
        .rename({"link": "fit_link", "median": "published"})
        .drop("q025", "q975")
    )
    effects = pl.read_csv(PUBLISHED / "auc_effects.csv")
    published = pl.col("published")
    comparisons = {
        "rates": (roc.join(both(rates), on=[*keys, "rate"], how="left"), 0.03),
        "rmse": (medians.join(both(rmse), on=medians.columns[:-1], how="left"), 0.1 * published),
        "auc_effects": (
            pl.concat(auc_effects(s, effects.filter(domain=d)) for d, s in studies.items()),
            0.02,
        ),
    }
    OURS.mkdir(exist_ok=True)
    for name, (table, tolerance) in comparisons.items():
        table = table.with_columns(difference=GAP, z=GAP / GAP_SE).sort(table.columns[:6])
        write_csv(table.with_columns(pl.selectors.float().round(5)), OURS / f"{name}.csv")
        judge(name, table.filter(~NO_TARGET) if "fit_link" in table.columns else table, tolerance)
    for name, study in studies.items():
        rows = pl.concat([study.results, study.excluded], how="diagonal")
        totals = rows.select(
            fits=pl.len(),
            missing=study.missing,
            lost=pl.col("reason").count(),
            fell_back=(pl.col("engine") != "fast").sum(),
            core_hours=pl.col("cpu_seconds").sum() / 3600,
        )
        show(f"{name}: the run", totals)
        show(
            f"{name}: lost",
            study.excluded.group_by("fit_family", "fit_link", "reason").len("fits").sort("fits"),
        )


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
