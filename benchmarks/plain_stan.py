"""The baseline: a plain Stan program through cmdstanpy, with the paper's settings."""

import tempfile
from functools import cache

import cmdstanpy
import jinja2
import numpy as np

from common import ROOT, outcome
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.engines.stan import program
from glmsim.run.rows import cpu_seconds

# For each chain at n = 100, over ten times the usual. A chain that runs away never finishes.
_TIMEOUT = 4
_CODES = {name: code for code, name in enumerate([*FAMILIES, *LINKS])}


@cache
def compiled():
    cmdstanpy.disable_logging()
    text = (ROOT / "benchmarks/baseline/plain.stan").read_text()
    text = jinja2.Template(text, undefined=jinja2.StrictUndefined).render(_CODES)
    return cmdstanpy.CmdStanModel(exe_file=program.ensure("plain", text, tuned=False).executable)


def _data(family, link, x, y, trials, dispersion, is_weak):
    if family == "transformed_normal":
        family, link, y = "normal", "identity", LINKS[link].eta(y)
    own, z = (
        FAMILIES[family].true_values(),
        np.ones((len(y), 1)) if dispersion is None else dispersion,
    )
    data = {"family": _CODES[family], "link": _CODES[link], "is_weak": int(is_weak)}
    data |= {"N": len(y), "K": x.shape[1] - 1, "Y": y, "X": x[:, 1:]}
    data |= {"counts": y.clip(0, 1e9).astype(int), "trials": np.full(len(y), trials, int)}
    data |= {"L": z.shape[1] - 1, "Z": z[:, 1:] - z[:, 1:].mean(axis=0)}
    data |= {f"has_{name}": int(name in own) for name in ("phi", "zi", "nu")}
    return data | {"C": int(y.max()) - 1 if "thresholds" in own else 2 * ("cutpoints" in own)}


def sample(family, link, x, y, trials=1, dispersion=None, is_weak=False):
    """The effect's chains and the divergences. `x` starts with the intercept and the treatment."""
    with tempfile.TemporaryDirectory() as scratch:
        fit = compiled().sample(
            _data(family, link, x, y, trials, dispersion, is_weak),
            chains=2,
            parallel_chains=1,
            iter_warmup=500,
            iter_sampling=2000,
            adapt_delta=0.8,
            seed=1,
            show_progress=False,
            output_dir=scratch,
            timeout=_TIMEOUT * max(1, len(y) / 100),
        )
        return fit.stan_variable("b")[:, 0].reshape(2, -1), fit.divergences.sum()


def run(case):
    compiled()
    rows, model = case.rows, case.model
    given = rows.x["mu"], rows.y, rows.trials, rows.x.get("phi"), case.is_weak
    started = cpu_seconds()
    try:
        result = sample(model.family, model.link, *given)
    except (RuntimeError, TimeoutError):
        result = ()
    return outcome(case, cpu_seconds() - started, *result)
