"""The baseline: a plain Stan program through cmdstanpy, with the paper's settings."""

import tempfile
from functools import cache

import cmdstanpy

from common import ROOT, cpu_seconds, outcome
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.engines.stan import program

# For each chain at n = 100, about ten times the usual. A chain that runs away never finishes.
_TIMEOUT = 4


@cache
def compiled():
    cmdstanpy.disable_logging()
    text = (ROOT / "benchmarks/baseline/plain.stan").read_text()
    executable = program.ensure("plain", text, tuned=False).executable
    return cmdstanpy.CmdStanModel(exe_file=executable)


def sample(family, link, x, y):
    """The effect's chains and the divergences. `x` starts with the intercept and the treatment."""
    data = {"family": list(FAMILIES).index(family) + 1, "link": list(LINKS).index(link) + 1}
    data |= {"N": len(y), "K": x.shape[1] - 1, "Y": y, "X": x[:, 1:]}
    with tempfile.TemporaryDirectory() as scratch:
        fit = compiled().sample(
            data,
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
    x, started = case.x, cpu_seconds()
    try:
        result = sample(case.model.family, case.model.link, x, case.y)
    except (RuntimeError, TimeoutError):
        result = ()
    return outcome(case, cpu_seconds() - started, *result)
