"""Other tools on the same fits. Each model is compiled once, and compiling is not counted."""

import importlib.util
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from common import cpu_seconds, outcome

# brms's family for each model that it has without custom code, under the paper's first links.
BRMS = {
    "beta:logit": ("Beta", "logit"),
    "gamma:log": ("Gamma", "log"),
    "weibull:log": ("weibull", "log"),
    "frechet:log": ("frechet", "log"),
    "transformed_normal:log": ("lognormal", "identity"),
    "normal:identity": ("gaussian", "identity"),
}


def has_brms():
    probe = ["Rscript", "-e", "stopifnot(nzchar(system.file(package='brms')))"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def brms(cases):
    """All cases have one family and link."""
    family, link = BRMS[cases[0].model.label]
    fits = [{"y": case.y.tolist(), "x": case.x[:, 1:].tolist()} for case in cases]
    with tempfile.TemporaryDirectory() as scratch:
        given, returned = Path(scratch, "in.json"), Path(scratch, "out.json")
        given.write_text(json.dumps({"family": family, "link": link, "fits": fits}))
        script = Path(__file__).parent / "baseline/brms.R"
        subprocess.run(["Rscript", script, given, returned], check=True, stdout=subprocess.DEVNULL)
        results = json.loads(returned.read_text())
    return [
        outcome(case, r["cpu"], np.reshape(r["effect"], (2, -1)), r["divergences"])
        for case, r in zip(cases, results, strict=True)
    ]


def has_nutpie():
    return all(map(importlib.util.find_spec, ("nutpie", "pymc")))


def _pymc_likelihoods(pm, pt, eta, phi):
    mean = pm.math.invlogit(eta)
    return {
        "beta:logit": lambda: pm.Beta.dist(mean * phi, (1 - mean) * phi),
        "gamma:log": lambda: pm.Gamma.dist(phi, phi * pm.math.exp(-eta)),
        "weibull:log": lambda: pm.Weibull.dist(phi, pm.math.exp(eta - pt.gammaln(1 + 1 / phi))),
        "transformed_normal:logit": lambda: pm.LogitNormal.dist(eta, phi),
        "transformed_normal:log": lambda: pm.LogNormal.dist(eta, phi),
        "normal:identity": lambda: pm.Normal.dist(eta, phi),
    }


PYMC = (
    "beta:logit",
    "gamma:log",
    "weibull:log",
    "transformed_normal:logit",
    "transformed_normal:log",
    "normal:identity",
)


def nutpie(cases):
    """All cases have one family and link."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    compiled, rows = {}, []
    for case in cases:
        x = case.x[:, 1:] - case.x[:, 1:].mean(axis=0)
        width = x.shape[1]
        if width not in compiled:
            with pm.Model() as model:
                eta = pm.Flat("intercept") + pm.Data("x", x) @ pm.Flat("b", shape=width)
                likelihood = _pymc_likelihoods(pm, pt, eta, pm.HalfFlat("phi"))[case.model.label]()
                pm.Potential("likelihood", pm.logp(likelihood, pm.Data("y", case.y)).sum())
            compiled[width] = nutpie.compile_pymc_model(model)
            nutpie.sample(compiled[width], draws=10, tune=10, chains=1, progress_bar=False)
        started = cpu_seconds()
        trace = nutpie.sample(
            compiled[width].with_data(x=x, y=case.y),
            draws=2000,
            tune=500,
            chains=2,
            cores=1,
            seed=1,
            progress_bar=False,
            save_warmup=False,
        )
        effect, divergences = (
            trace.posterior["b"].values[..., 0],
            trace.sample_stats["diverging"].values.sum(),
        )
        rows.append(outcome(case, cpu_seconds() - started, effect, divergences))
    return rows
