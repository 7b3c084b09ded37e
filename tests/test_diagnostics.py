import json

import numpy as np
import polars as pl
import pytest
from arviz_stats.base import array_stats as arviz
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from glmsim.metrics import psis
from glmsim.metrics.diagnostics import diagnose, ess_mean
from helpers import REFERENCE, close, reference


@pytest.mark.parametrize("row", reference("diagnostics_expected.csv"), ids=lambda row: row["case"])
def test_rhat_and_ess_match_r(row):
    chains = pl.read_csv(REFERENCE / "diagnostics_draws.csv")[row["case"]].to_numpy().reshape(2, -1)
    found = diagnose(chains)
    if not row["rhat"]:
        assert np.isnan(found).all()
        return
    assert found.rhat == close(float(row["rhat"]), 1e-4)
    assert found.ess_bulk == close(float(row["ess_bulk"]), 1e-6)
    assert found.ess_tail == close(float(row["ess_tail"]), 1e-6)
    assert ess_mean(chains) == close(float(row["ess_mean"]), 1e-6)


@given(st.integers(0, 999), st.integers(2, 4), st.integers(200, 999), st.floats(-0.3, 0.8))
def test_rhat_and_ess_match_arviz(seed, chains, draws, correlation):
    noise = np.random.default_rng(seed).normal(size=(chains, draws + draws % 2))
    values = signal.lfilter([1], [1, -correlation], noise).round(2)  # with ties, as in Metropolis
    found = diagnose(values)
    assert found.rhat == close(arviz.rhat(values), 1e-9)
    # The two stop at different lags in the rare chain whose correlations never turn negative.
    assert found.ess_bulk == close(arviz.ess(values, method="bulk"), 0.02)
    assert found.ess_tail == close(arviz.ess(values, method="tail", prob=(0.05, 0.95)), 0.02)


@pytest.mark.parametrize("spread", [0.3, 1, 3])
def test_pareto_k_matches_arviz(spread):
    ratios = np.random.default_rng(1).normal(0, spread, 2500)
    assert psis.pareto_k(ratios) == close(arviz.psislw(-ratios)[1], 1e-8)


def test_loo_matches_r():
    expected = json.loads((REFERENCE / "loo_expected.json").read_text())["pointwise"]
    elpd, k = psis.leave_one_out(pl.read_csv(REFERENCE / "loo_loglik.csv").to_numpy().T)
    assert elpd == close(expected["elpd_loo"], 1e-6)
    assert k == close(expected["pareto_k"], 1e-6)
