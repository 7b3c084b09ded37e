"""Other tools on the same fits. Each model is compiled once, and compiling is not counted.

Their priors are about as weak as the baseline's.
"""

import importlib.util
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from common import cached, outcome
from glmsim.distributions.families import FAMILIES
from glmsim.run.rows import cpu_seconds
from scenarios import EVERY_FAMILY, OTHERS

# brms's name for each family that it has without custom code.
_BRMS = {name: name for name in FAMILIES} | {
    "beta": "Beta",
    "gamma": "Gamma",
    "normal": "gaussian",
    "inverse_gaussian": "inverse.gaussian",
    "negative_binomial": "negbinomial",
    "zero_inflated_negative_binomial": "zero_inflated_negbinomial",
}
_NOT_IN_BRMS = {"kumaraswamy", "simplex", "beta_prime", "gompertz", "ordered_beta"}
_NOT_IN_PYMC = {"simplex", "beta_prime", "gompertz", "frechet", "ordered_beta"}


@cache
def installed():
    probe = ["Rscript", "-e", "stopifnot(nzchar(system.file(package='brms')))"]
    has_brms = shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode
    has_nutpie = all(map(importlib.util.find_spec, ("nutpie", "pymc")))
    return [tool for tool, is_here in ((nutpie, has_nutpie), (brms, has_brms)) if is_here]


def scenarios_of(tool, family):
    if tool is brms:  # the slowest by far, so it gets the usual size alone
        return [s for s in EVERY_FAMILY if s.family == family not in _NOT_IN_BRMS and s.n == 100]
    return [s for s in (*EVERY_FAMILY, *OTHERS) if s.family == family not in _NOT_IN_PYMC]


def measured(job):
    """One tool on one family: as stored, or else measured now if the tool is here."""
    tool, family = job
    cases = [case for scenario in scenarios_of(tool, family) for case in scenario.cases()]
    measure = (lambda: pl.DataFrame(tool(cases))) if cases and tool in installed() else None
    rows = cached(f"{tool.__name__}-{family}", measure)
    return rows if rows is None else rows.with_columns(tool=pl.lit(tool.__name__))


def brms(cases):
    model, is_transformed = cases[0].model, cases[0].model.family == "transformed_normal"
    family = "normal" if is_transformed else model.family
    link = "identity" if is_transformed or family == "hurdle_lognormal" else model.link
    fits = [
        {
            "y": (np.log(c.y / (1 - c.y)) if is_transformed else c.y).tolist(),
            "x": c.x[:, 1:].tolist(),
        }
        for c in cases
    ]
    trials = int(cases[0].rows.trials.max()) * FAMILIES[family].has_trials
    with tempfile.TemporaryDirectory() as scratch:
        given, returned = Path(scratch, "in.json"), Path(scratch, "out.json")
        job = {"family": _BRMS[family], "link": link, "trials": trials, "fits": fits}
        given.write_text(json.dumps(job))
        script = Path(__file__).parent / "baseline/brms.R"
        subprocess.run(["Rscript", script, given, returned], check=True, stdout=subprocess.DEVNULL)
        results = json.loads(returned.read_text())
    return [
        outcome(case, r["cpu"], np.reshape(r["effect"], (2, -1)), r["divergences"])
        for case, r in zip(cases, results, strict=True)
    ]


def _pymc_likelihood(case, x, z):
    import pymc as pm
    import pytensor.tensor as pt

    family, own = case.model.family, FAMILIES[case.model.family].true_values()
    eta = x @ pm.Normal("b", 0, 2.5, shape=case.x.shape[1] - 1)
    if family == "cumulative":
        ordered, start = pm.distributions.transforms.ordered, np.arange(4.0)
        cuts = pm.Normal("cuts", 0, 5, shape=4, transform=ordered, initval=start)
        return pm.OrderedLogistic.dist(eta, cuts)
    eta += pm.Normal("intercept", 0, 5)
    phi = pm.LogNormal("phi", 1, 2.5) if "phi" in own else None
    kept = pm.Uniform("kept") if "zi" in own else None
    if "phi" in case.rows.x:
        phi *= pt.exp(z @ pm.Normal("g", 0, 2.5, shape=2))
    mu, share, trials = pt.exp(eta), pm.math.invlogit(eta), int(case.rows.trials.max())
    return {
        "beta": lambda: pm.Beta.dist(share * phi, (1 - share) * phi),
        "kumaraswamy": lambda: pm.Kumaraswamy.dist(phi, -np.log(2) / pt.log1p(-(share**phi))),
        "gamma": lambda: pm.Gamma.dist(phi, phi * pt.exp(-eta)),
        "weibull": lambda: pm.Weibull.dist(phi, pt.exp(eta - pt.gammaln(1 + 1 / phi))),
        "transformed_normal": lambda: pm.Normal.dist(eta, phi),
        "normal": lambda: pm.Normal.dist(eta, phi),
        "inverse_gaussian": lambda: pm.Wald.dist(mu, phi),
        "student": lambda: pm.StudentT.dist(pm.LogNormal("nu", 2, 1.25), mu=eta, sigma=phi),
        "bernoulli": lambda: pm.Bernoulli.dist(logit_p=eta),
        "binomial": lambda: pm.Binomial.dist(trials, logit_p=eta),
        "beta_binomial": lambda: pm.BetaBinomial.dist(share * phi, (1 - share) * phi, trials),
        "poisson": lambda: pm.Poisson.dist(mu),
        "negative_binomial": lambda: pm.NegativeBinomial.dist(mu, phi),
        "zero_inflated_poisson": lambda: pm.ZeroInflatedPoisson.dist(kept, mu),
        "zero_inflated_negative_binomial": lambda: pm.ZeroInflatedNegativeBinomial.dist(
            kept, mu, phi
        ),
        "hurdle_gamma": lambda: pm.HurdleGamma.dist(kept, phi, phi * pt.exp(-eta)),
        "hurdle_lognormal": lambda: pm.HurdleLogNormal.dist(kept, eta, phi),
    }[family]()


def _pymc_data(case):
    x, y, family = case.x[:, 1:] - case.x[:, 1:].mean(axis=0), case.y, case.model.family
    y = np.log(y / (1 - y)) if family == "transformed_normal" else y - (family == "cumulative")
    is_whole = case.dataset.condition.support.is_discrete
    data = {"x": x, "y": y.astype(np.int32) if is_whole else y}
    return data | ({"z": x[:, :2].copy()} if "phi" in case.rows.x else {})


def nutpie(cases):
    import nutpie
    import pymc as pm

    compiled, rows = {}, []
    settings = {"cores": 1, "seed": 1, "progress_bar": False, "save_warmup": False}
    for case in cases:
        data, shape = _pymc_data(case), case.model.formula.text
        if shape not in compiled:
            with pm.Model() as model:
                given = {name: pm.Data(name, values) for name, values in data.items()}
                likelihood = _pymc_likelihood(case, given["x"], given.get("z"))
                pm.Potential("likelihood", pm.logp(likelihood, given["y"]).sum())
            compiled[shape] = nutpie.compile_pymc_model(model)
            nutpie.sample(compiled[shape], draws=10, tune=10, chains=1, **settings)
        started = cpu_seconds()
        ready = compiled[shape].with_data(**data)
        trace = nutpie.sample(ready, draws=2000, tune=500, chains=2, **settings)
        effect = trace.posterior["b"].values[..., 0]
        divergences = trace.sample_stats["diverging"].values.sum()
        rows.append(outcome(case, cpu_seconds() - started, effect, divergences))
    return rows
