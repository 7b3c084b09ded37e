"""The table of every model's coefficients."""

import polars as pl

from glmsim.check.compare import Checked
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.parameters import MU
from glmsim.fitting.metrics import finite
from glmsim.formula.groups import CORRELATION, SD
from glmsim.metrics.diagnostics import diagnose

_QUANTILES = {"q025": 0.025, "q50": 0.5, "q975": 0.975}


def coefficient_table(fits: list[Checked]) -> pl.DataFrame:
    """Every parameter but the coefficients of smooths."""
    rows = []
    for fit in fits:
        model = fit.model
        own = {"thresholds", *(SD, CORRELATION) * bool(model.formula.groups)}
        own |= {parameter.group for parameter in FAMILIES[model.family].parameters}
        for name, marginal in fit.marginals.items():
            parameter, term = MU, name
            if (head := name.partition(" ~ ")[0]) in own and head != name:
                parameter, term = head, name.partition(" ~ ")[2]
            elif (
                group := name.strip("()").partition("[")[0]
            ) in own and f"({name})" not in fit.marginals:
                parameter = group
            if name.rpartition("[")[0] in fit.edf:
                continue
            names = {"family": model.family, "link": model.link, "formula": model.formula.text}
            numbers = marginal.describe(_QUANTILES) | diagnose(marginal.chains)._asdict()
            numbers |= {"mle": fit.maximum[name]} if name in fit.maximum else {}
            rows.append(
                names
                | finite(numbers)
                | {"term": term, "converged": not fit.problem, "parameter": parameter}
            )
    numeric = ["mean", "sd", *_QUANTILES, "prob_positive", "rhat", "ess_bulk", "ess_tail"]
    schema = dict.fromkeys(("family", "link", "term"), pl.String) | dict.fromkeys(
        numeric, pl.Float64
    )
    later = {
        "converged": pl.Boolean,
        "parameter": pl.String,
        "formula": pl.String,
        "mle": pl.Float64,
    }
    return pl.DataFrame(rows, schema=schema | later)
