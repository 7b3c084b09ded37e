import json

import numpy as np
import polars as pl
import pytest
import scoringrules
from arviz_stats.base import array_stats as arviz
from polars.testing import assert_frame_equal
from scipy import special, stats

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.support import UNIT
from glmsim.engines.draws import Settings
from glmsim.fitting.assess import Assessment
from glmsim.fitting.fit import Fitter
from glmsim.fitting.metrics import METRICS, measure, metric_columns
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula
from glmsim.metrics import criteria, psis, scores
from glmsim.model.maximum import maximum_likelihood
from glmsim.model.model import Model
from glmsim.model.prior_spec import FLAT
from helpers import (
    CONTINUOUS,
    REFERENCE,
    all_rows,
    close,
    from_reference,
    glmsim,
    posterior_of,
    reference,
    simulated,
    write_config,
)

RIVALS = list(dict.fromkeys(name for name, link in CONTINUOUS if link != "identity"))


@pytest.mark.parametrize("family", sorted({row["family"] for row in reference("scores.csv")}))
def test_scores_match_the_reference(family):
    for row in (row for row in reference("scores.csv") if row["family"] == family):
        fitted, y = from_reference(row), np.array(float(row["y"]))
        assert scores.crps(fitted, y) == close(float(row["crps"]), 1e-5), row
        assert scores.log_score(fitted, y) == close(float(row["log_score"]), 1e-6), row
        spherical = scores.spherical_score(fitted, y)
        assert (
            spherical == close(float(row["spherical"]), 1e-6)
            if row["spherical"]
            else np.isnan(spherical)
        ), row


@pytest.mark.parametrize("phi", [0.05, 0.5, 3, 2000])
def test_crps_matches_scoringrules_over_wide_ranges(phi):
    mu, y = np.geomspace(1e-3, 1e4, 30), np.geomspace(1e-2, 1e3, 30)
    found = scores.crps(FAMILIES["gamma"](LINKS["log"], np.log(mu), phi), y)
    np.testing.assert_allclose(found, scoringrules.crps_gamma(y, phi, rate=phi / mu), rtol=1e-4)
    mu, y = np.linspace(0.02, 0.98, 30), np.linspace(0.99, 0.3, 30)
    found = scores.crps(FAMILIES["beta"](LINKS["logit"], special.logit(mu), min(phi, 50)), y)
    expected = scoringrules.crps_beta(y, mu * min(phi, 50), (1 - mu) * min(phi, 50))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_loo_and_waic_totals_match_r():
    expected = json.loads((REFERENCE / "loo_expected.json").read_text())
    log_likelihood = pl.read_csv(REFERENCE / "loo_loglik.csv").to_numpy().T
    loo = expected["loo"]["elpd_loo"]
    assert criteria.total(psis.leave_one_out(log_likelihood)[0]) == close(
        (loo["estimate"], loo["se"]), 1e-6
    )
    found = criteria.waic(criteria.moments(log_likelihood))
    for name in ("waic", "p_waic"):
        assert found[name] == close(expected["waic"][name]["estimate"], 1e-6)


def test_an_outliers_residual_is_finite():
    exponential = FAMILIES["gamma"](LINKS["log"], 0.0, 1.0)
    found = scores.quantile_residuals(exponential, np.array([50.0, 5000.0]), np.ones(2))
    assert found == close([9.674825, -special.ndtri_exp(-5000)], 1e-6)


def assessed(family, link, table, executable):
    model = Model(family, link, parse_formula("y ~ x + z"), FLAT)
    fit = Fitter(Settings("fast"), lambda: executable, ()).fit(
        model, Frame(model.formula, table), [1]
    )
    return Assessment(fit, folds=len(table["y"]))


def test_loo_and_kfold_match_exact_cross_validation(executable):
    table = simulated("normal", "identity", n=30)
    assessment = assessed("normal", "identity", table, executable)
    x, y, exact = assessment.likelihood.basis.x, table["y"], []
    for held in np.eye(30, dtype=bool):
        estimate, (squares,), *_ = np.linalg.lstsq(x[~held], y[~held])
        spread = squares / 25 * (1 + x[held] @ np.linalg.solve(x[~held].T @ x[~held], x[held].T))
        exact.append(stats.t(25, x[held] @ estimate, spread**0.5).logpdf(y[held]).item())
    found = measure(assessment, [METRICS["loo"], METRICS["kfold"]])
    assert (found["elpd_loo"], found["elpd_kfold"]) == pytest.approx([sum(exact)] * 2, abs=0.3)


def test_single_precision_does_not_move_loo(executable):
    assessment = assessed("beta_prime", "log", simulated("beta_prime", "log"), executable)
    log_likelihood = assessment.likelihood.pointwise(assessment.points).T
    weights, _ = arviz.psislw(log_likelihood, r_eff=assessment.fit.diagnostics["ess_bulk"] / 4000)
    expected = special.logsumexp(weights + log_likelihood, axis=1)
    np.testing.assert_allclose(assessment.loo_pointwise, expected, atol=1e-3)


@pytest.mark.parametrize("truth", RIVALS)
def test_the_true_family_has_normal_residuals_and_scores_best(truth):
    is_unit = truth != "normal" and LINKS[FAMILIES[truth].links()[0]].support == UNIT
    link = "logit" if is_unit else "log"
    train, test = (simulated(truth, link, n, seed) for n, seed in ((5000, 1), (20_000, 2)))
    found = {}
    for name in (
        name for name, family in FAMILIES.items() if name in RIVALS and link in family.links()
    ):
        likelihood = posterior_of(name, link, train).likelihood
        best = maximum_likelihood(likelihood, np.zeros((0, 4))).mode.theta
        fitted = likelihood.family_for(Frame(parse_formula("y ~ x + z"), test).rows, best)
        found[name] = scores.log_score(fitted, test["y"]).mean()
        if name == truth:
            residuals = scores.quantile_residuals(fitted, test["y"], np.ones(20_000))
            assert stats.kstest(residuals[:1000], "norm").pvalue > 0.001
            assert scores.normality(residuals) > 0.9995
    assert min(found, key=found.get) == truth


def test_extra_metrics_change_no_other_column(tmp_path):
    design = {"replicates": 2, "fit": {"family": ["beta", "transformed_normal"], "link": "cloglog"}}
    glmsim("run", write_config(tmp_path, **design), "-o", tmp_path / "plain")
    glmsim("run", write_config(tmp_path, **design, metrics=list(METRICS)), "-o", tmp_path / "full")
    full, extras = all_rows(tmp_path / "full"), metric_columns(METRICS)
    assert_frame_equal(full.drop(extras), all_rows(tmp_path / "plain"), check_exact=True)
    assert full.select(extras).drop("test_spherical").null_count().sum_horizontal().item() == 0
    assert full.filter(fit_family="transformed_normal")["test_spherical"].is_null().all()
    # All of these estimate the same deviance.
    for estimate in (full["dic"], full["waic"], -2 * full["elpd_loo"], -2 * full["elpd_kfold"]):
        gap = (estimate - full["aic"]).abs()
        assert gap.median() < 4
        # Past k = 1 a single row rules the fit, which AIC's penalty knows nothing of.
        is_exempt = full["loo_max_k"] >= 1
        assert is_exempt.sum() <= 1
        assert gap.filter(~is_exempt).max() < 7
    assert "elpd_kfold" in glmsim("summarize", tmp_path / "full", "--selection").stdout
    assert "picks the true family" in glmsim("report", tmp_path / "full").stdout
