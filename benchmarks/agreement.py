"""Do the two engines give the same posteriors, and are the fits called runaways really so?"""

import numpy as np
import polars as pl
from arviz_stats.base import array_stats as arviz

import plain_stan
from common import DESIGNS, OUTPUT, in_parallel, sample_cases, show
from glmsim.engines import dispatch
from glmsim.engines.draws import Settings
from glmsim.engines.stan import program
from glmsim.errors import FitError
from glmsim.formula.frame import Frame
from glmsim.model.assemble import assemble
from glmsim.numerics.streams import stream

STATISTICS = ("mean", "sd", "q025", "q975")


def estimates(effect):
    """The four statistics, and their Monte Carlo SEs from arviz-stats."""
    values = [effect.mean(), effect.std(ddof=1), *np.quantile(effect, [0.025, 0.975])]
    # Its own error of the sd takes the ESS of the draws, not of their squares. NUTS draws are
    # antithetic, so that is too small; this is the delta method of R's posterior package.
    squares = (effect - effect.mean()) ** 2
    errors = [arviz.mcse(effect), arviz.mcse(squares) / (2 * values[1])]
    errors += [arviz.mcse(effect, method="quantile", prob=p) for p in (0.025, 0.975)]
    return np.array(values), np.array(errors)


def z_scores(first, second):
    (a, a_error), (b, b_error) = estimates(first), estimates(second)
    return (a - b) / np.hypot(a_error, b_error)


def compare(case):
    posterior = assemble(case.model, Frame(case.model.formula, case.dataset.table)).posterior
    row = {"family": case.model.family, "model": case.model.label, "n": len(case.y)}
    effects = {}
    for engine in ("fast", "cmdstan"):
        try:
            rng = stream(case.fit_id, engine)
            draws = dispatch.sample(
                posterior,
                Settings(engine),
                [1],
                rng,
                lambda: program.for_models([case.model]).executable,
            )
        except FitError as error:
            row[engine] = error.reason + (" after sampling" if error.engine else " unsampled")
            continue
        row[engine] = "not converged" if not draws.mixed_well else "converged"
        if draws.engine != engine:
            row[engine] += " in CmdStan"
        elif draws.mixed_well:
            effects[engine] = posterior.coefficients(draws.theta)[..., 1]
    if len(effects) == 2:
        return row | dict(zip(STATISTICS, z_scores(*effects.values()), strict=True))
    if row["n"] <= 100 and "runaway" in row["fast"] + row["cmdstan"]:
        row["plain NUTS"] = "converged" if plain_stan.run(case)["converged"] else "not converged"
    return row


def main():
    plain_stan.compiled()
    # At n = 100, every family and link under every condition.
    cases = [*sample_cases("unit", 100, 16), *sample_cases("positive", 100, 15)]
    cases += [
        case for d in DESIGNS for case in (*sample_cases(d, 20), *sample_cases(d, 1000, every=3))
    ]
    rows = pl.DataFrame(in_parallel(compare, cases), infer_schema_length=None)
    rows.write_parquet(OUTPUT / "agreement.parquet")
    scored = rows.drop_nulls("mean")
    z = pl.col(STATISTICS)
    summary = [
        pl.len().alias("fits"),
        z.mean().name.prefix("mean z "),
        z.std().name.prefix("sd z "),
    ]
    summary.append(pl.max_horizontal(z.abs()).max().alias("largest"))
    for key in ("n", "family"):
        show(
            f"Differences over their Monte Carlo SE, by {key}",
            scored.group_by(key).agg(summary).sort(key),
        )
    keys = ["n", "fast", "cmdstan", "plain NUTS"]
    show("Outcomes", rows.group_by(keys).len("fits").sort(keys))


if __name__ == "__main__":
    main()
