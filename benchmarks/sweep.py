"""Random designs: is the true model's coverage nominal, and do the engines agree?

Usage: sweep.py [DESIGNS [REPLICATES]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from ruamel.yaml import YAML
from scipy import special, stats

from common import OUTPUT, in_parallel, show
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.support import REAL, UNIT
from glmsim.engines.stan import program, source
from glmsim.errors import InputError
from glmsim.numerics.streams import stream
from glmsim.plan.expand import expand
from glmsim.run.agreement import has_converged, z_scores
from glmsim.run.rows import DatasetFitter

FAMILY_WISE = 0.01
LARGE_N = 200  # from here on, a weak prior's coverage should be nominal
COMPARED = 2  # datasets of each design that both engines fit
# An sd's Monte Carlo error is about 2%, and up to 10% where tails are heavy.
MAX_SD_RATIO = 1.25


def loguniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_truth(rng, family, link):
    """True values with a spread that real data might have, and that spread on the link's scale."""
    support = family.support(link)
    if support.is_discrete:
        location = rng.uniform(0.15, 0.85) if link.support == UNIT else loguniform(rng, 0.5, 1e6)
    elif link.support == UNIT:
        location = loguniform(rng, 0.05 if support.atoms else 1e-6, 0.9)
    else:
        location = loguniform(rng, 1e-6, 1e6)
    cuts = np.sort(rng.uniform(-1.5, 1.2, rng.integers(2, 7)))
    truth = {"location": location, "zi": rng.uniform(0.05, 0.5), "nu": loguniform(rng, 2, 30)}
    truth |= {"trials": int(loguniform(rng, 2, 200)), "phi": loguniform(rng, 1, 30)}
    lists = {"thresholds": (cuts + 0.1 * np.arange(len(cuts))).tolist()}
    lists["cutpoints"] = (special.logit(min(location, 0.9)) + np.array([-2.5, 2.5])).tolist()
    eta = link.eta(np.float64(location))
    unit = 0.15 * abs(eta) if link.name in ("inverse", "cauchit", "identity") else 0.3
    if link.name in ("softplus", "cauchit"):
        unit = max(0.3, 0.15 * abs(eta) * (eta > 0 or link.name == "cauchit"))
    if not support.is_discrete:
        width = loguniform(rng, 0.05, 0.35 if support == REAL else 1.2)
        phis = family.parameters[0].lower + np.geomspace(1e-9, 1e10, 400)
        entries = {f"cutpoints[{at}]": cut for at, cut in enumerate(lists["cutpoints"], 1)}
        low, high = family.from_truth(link, truth | entries | {"phi": phis}).core.quantile(
            [[0.25], [0.75]]
        )
        nearest = min(location, 1 - location) if link.support == UNIT else location
        truth["phi"] = phis[np.nanargmin(np.abs((high - low) / nearest - width))]
    wanted = family.true_values()
    return {k: v for k, v in (truth | lists).items() if k in wanted}, float(unit)


def random_design(number):
    """The first that `plan` accepts, and how many it refused."""
    rng, pairs = stream("sweep", number), [(f, k) for f in FAMILIES.values() for k in f.links()]
    family, link = pairs[number % len(pairs)]
    for refused in range(20):
        truth, unit = random_truth(rng, family, LINKS[link])
        z_unit, model = loguniform(rng, 1e-3, 1e3), {"family": family.name, "link": link}
        variables = {
            "z": {"sd": z_unit},
            "x": {
                "distribution": "bernoulli",
                "p": rng.uniform(0.1, 0.5),
                "parents": {"z": 0.4 / z_unit},
            },
            "y": {"parents": {"z": rng.uniform(-1, 1) * unit / z_unit}},
        }
        data = truth | {
            "effect": rng.uniform(-1.5, 1.5) * unit,
            "n": round(loguniform(rng, 8, 2000)),
        }
        config = {"seed": number, "graph": {"variables": variables}, "data": model | data}
        config["fit"] = model | {"formula": "y ~ x + z"}
        with tempfile.TemporaryDirectory() as folder:
            plain = {k: np.asarray(v).tolist() for k, v in config["data"].items()}
            YAML(typ="safe").dump(config | {"data": plain}, path := Path(folder) / "sweep.yaml")
            try:
                return {e: expand(path, engine=e).design for e in ("fast", "cmdstan")}, refused
            except InputError:
                continue
    raise RuntimeError(f"no design for {family.name}:{link}")


def outcome(row):
    return row.get("failure") or ("converged" if has_converged(row) else "not converged")


def try_design(job):
    number, replicates = job
    designs, refused = random_design(number)
    (condition,), (model_id,) = designs["fast"].conditions, designs["fast"].models
    executable = program.for_models(designs["fast"].models.values()).executable

    def rows(engine, count):
        fitters = (DatasetFitter(designs[engine], 0, r + 1, executable) for r in range(count))
        return [fitter.row(model_id) for fitter in fitters]

    quick = rows("fast", replicates if condition.n >= LARGE_N else COMPARED)
    pairs = list(zip(quick, rows("cmdstan", COMPARED), strict=False))
    both = [pair for pair in pairs if all(map(has_converged, pair))]
    kept = [row for row in quick if has_converged(row)]
    return {
        "design": number,
        "model": f"{condition.family}:{condition.link}",
        "n": condition.n,
        "location": condition.values.get("location"),
        "phi": condition.values.get("phi"),
        "refused": refused,
        "fits": len(quick),
        "kept": len(kept),
        "covered": sum(row["q025"] <= row["effect"] <= row["q975"] for row in kept),
        "compared": len(both),
        "largest z": max((np.abs(z_scores(*pair)).max() for pair in both), default=0.0),
        "sd ratio": np.exp(max((abs(np.log(a["sd"] / b["sd"])) for a, b in both), default=0.0)),
        "unlike": ", ".join(
            f"{outcome(a)} / {outcome(b)}" for a, b in pairs if outcome(a) != outcome(b)
        ),
        "lost": ", ".join(sorted({outcome(row) for row in quick} - {"converged"})),
        "cpu": sum(row["cpu_seconds"] for row in quick + [b for _, b in pairs]),
    }


def faults(table):
    """The designs whose coverage is not nominal, and those on which the engines disagree."""
    large = table.filter(pl.col("n") >= LARGE_N)
    chances = [
        stats.binomtest(c, max(k, 1), 0.95).pvalue
        for c, k in large.select("covered", "kept").rows()
    ]
    is_off = (np.array(chances) < FAMILY_WISE / len(large)) | (
        large["kept"] < 0.95 * large["fits"]
    ).to_numpy()
    limit = -special.ndtri(FAMILY_WISE / 2 / (9 * table["compared"].sum()))  # nine statistics a fit
    apart = (
        (pl.col("largest z") > limit)
        | (pl.col("sd ratio") > MAX_SD_RATIO)
        | (pl.col("unlike") != "")
    )
    return large.filter(is_off), table.filter(apart)


def main(designs=200, replicates=200):
    program.holding(source.every_variant())
    jobs = [(number, replicates) for number in range(designs)]
    table = pl.DataFrame(in_parallel(try_design, jobs), infer_schema_length=None)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    table.write_parquet(OUTPUT / "sweep.parquet")
    totals = table.group_by(large=pl.col("n") >= LARGE_N).agg(
        pl.len(),
        pl.sum("refused", "fits", "kept", "covered", "compared"),
        pl.max("largest z", "sd ratio"),
    )
    show("All designs", totals.with_columns(coverage=pl.col("covered") / pl.col("kept")))
    for title, found in zip(("Coverage not nominal", "Engines apart"), faults(table), strict=True):
        show(title, found)
    show("Lost fits", table.filter(pl.col("lost") != ""))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
