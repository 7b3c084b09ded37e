import json
import subprocess
import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import agreement
import plain_stan
from common import sample_cases
from glmsim.engines import cmdstan, dispatch, fast
from glmsim.engines.draws import Settings
from glmsim.engines.proposal import AffineMap
from glmsim.engines.survey import Survey, run_pilot, screened_ratios, survey
from glmsim.errors import FitError, GlmsimError
from glmsim.metrics.diagnostics import ess_mean
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.model.mode import find_mode
from glmsim.model.priors import FLAT, WEAK, PriorSpec, ShapePrior
from helpers import PAIRS, posterior_of, simulated

both_engines = pytest.mark.parametrize("engine", ["cmdstan", "fast"])


def sample(posterior, executable, seed=1, **settings):
    rng = np.random.default_rng(seed)
    return dispatch.sample(posterior, Settings(**settings), [1], rng, executable)


def effect(posterior, draws):
    return posterior.coefficients(draws.theta)[..., 1]


def skewed(family, phi, seed, spread=1.0, n=100):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(0, 0.7, (2, n))
    return {"y": FAMILIES[family](LINKS["log"], spread * (x + z), phi).sample(rng), "x": x, "z": z}


def stan_log_density(executable, posterior, whitening, z, folder):
    data = cmdstan.stan_data(posterior, whitening, Survey(None))
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "z.json").write_text(json.dumps({"params_r": z.tolist()}))
    arguments = (
        "log_prob unconstrained_params=z.json data file=data.json output file=out.csv sig_figs=17"
    )
    subprocess.run([executable, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return pl.read_csv(folder / "out.csv", comment_prefix="#").to_numpy()


@pytest.mark.parametrize("prior", [FLAT, WEAK], ids=["flat", "weak"])
@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_stan_and_python_have_one_density(executable, tmp_path, family, link, prior):
    posterior = posterior_of(family, link, simulated(family, link), prior=prior)
    mode = find_mode(posterior)
    whitening = AffineMap(mode.theta, mode.scale)
    z = np.random.default_rng(0).normal(0, 2, (12, posterior.dimension))
    stan = stan_log_density(executable, posterior, whitening, z, tmp_path)
    theta = whitening(z)[0]
    assert np.ptp(stan[:, 0] - posterior.log_density(theta)) < 1e-8
    pointwise = posterior.pointwise(theta).sum(axis=1)
    np.testing.assert_allclose(posterior.log_likelihood(theta), pointwise, rtol=1e-10)
    gradient = posterior.derivatives(theta[0])[1] @ mode.scale
    np.testing.assert_allclose(stan[0, 1:], gradient, atol=1e-4)


@pytest.mark.parametrize(("link", "eta"), [("cloglog", 3.7), ("cloglog", -40), ("softplus", 800)])
def test_stan_is_finite_at_hard_predictors(executable, tmp_path, link, eta):
    for family in (family for family, other in PAIRS if other == link):
        posterior = posterior_of(family, link, simulated(family, link), "y ~ 1")
        centre = np.array([eta / posterior.basis.q[0, 0], 0.0])
        stan = stan_log_density(
            executable, posterior, AffineMap(centre, np.eye(2)), np.zeros((1, 2)), tmp_path
        )
        assert np.isfinite(stan).all(), family


@both_engines
def test_linear_regression_has_its_closed_form(executable, engine):
    table = simulated("normal", "identity", n=15)
    posterior = posterior_of("normal", "identity", table)
    x = posterior.basis.x
    estimate, (squares,), *_ = np.linalg.lstsq(x, table["y"])
    # A flat prior on sigma itself costs one degree of freedom more than the usual 1 / sigma.
    freedom = 15 - 3 - 1
    exact = stats.t(freedom, estimate[1], (squares / freedom * np.linalg.inv(x.T @ x)[1, 1]) ** 0.5)
    draws = sample(posterior, executable, engine=engine, draws=20_000)
    assert draws.engine == engine
    for levels in (
        exact.cdf(effect(posterior, draws)),
        stats.chi2(freedom).sf(squares / posterior.phi(draws.theta) ** 2),
    ):
        for p in (0.025, 0.5, 0.975):
            below = (levels < p).astype(float)
            assert abs(below.mean() - p) < 4 * (p * (1 - p) / ess_mean(below)) ** 0.5


@pytest.mark.parametrize("family", FAMILIES)
def test_the_engines_agree(executable, family):
    link = FAMILIES[family].links()[-1]
    posterior = posterior_of(family, link, simulated(family, link, n=60))
    quick, nuts = (sample(posterior, executable, engine=name) for name in ("fast", "cmdstan"))
    assert (quick.engine, nuts.engine) == ("fast", "cmdstan")
    assert np.abs(agreement.z_scores(effect(posterior, quick), effect(posterior, nuts))).max() < 4
    assert np.abs(agreement.z_scores(quick.theta[..., -1], nuts.theta[..., -1])).max() < 4


@pytest.mark.parametrize("family", ["beta_prime", "gompertz", "frechet"])
def test_fast_matches_plain_stan_where_phi_presses_on_its_limit(executable, family):
    table = skewed("gamma", 1.5, seed=2, spread=0.5, n=50)
    posterior = posterior_of(family, "log", table)
    draws = sample(posterior, executable, engine="fast")
    theirs, _ = plain_stan.sample(family, "log", posterior.basis.x, table["y"])
    assert draws.engine == "fast"
    assert np.abs(agreement.z_scores(effect(posterior, draws), theirs)).max() < 4


@both_engines
def test_a_stated_prior_gives_the_conjugate_posterior(executable, engine):
    table = simulated("normal", "identity", n=30)
    known_sd = ShapePrior.lognormal(np.log(0.1), 0.002)
    prior = PriorSpec("own", normal={"x": (1.0, 0.05)}, shape=known_sd)
    posterior = posterior_of("normal", "identity", table, "y ~ x - 1", prior)
    rng = np.random.default_rng(1)
    draws = dispatch.sample(posterior, Settings(engine), [0], rng, executable)
    values = posterior.coefficients(draws.theta)
    sd = posterior.phi(draws.theta).mean()
    precision = table["x"] @ table["x"] / sd**2 + 400
    assert values.mean() == pytest.approx(
        (table["x"] @ table["y"] / sd**2 + 400) / precision, abs=0.004
    )
    assert values.std() == pytest.approx(precision**-0.5, rel=0.08)


def test_single_precision_changes_no_step_of_the_chain():
    posterior = posterior_of("beta_prime", "log", skewed("gamma", 40, seed=1))
    rng, proposal = np.random.default_rng(0), survey(posterior).proposal()
    tolerance = run_pilot(posterior, proposal, rng, 256).tolerance
    proposed, thresholds = proposal.draw(rng, 60_000), rng.standard_exponential(60_000)
    thresholds[0] = np.inf
    single, double = (screened_ratios(posterior, proposed, flag) for flag in (True, False))
    exact = fast.run_chains(posterior, proposed, double, thresholds, 0.0)
    assert (fast.run_chains(posterior, proposed, single, thresholds, 0.0) != exact).any()
    assert (fast.run_chains(posterior, proposed, single, thresholds, tolerance) == exact).all()


def test_fast_hands_over_what_fails_its_checks(executable, monkeypatch):
    monkeypatch.setattr(fast, "MAX_PARETO_K", -np.inf)
    draws = sample(
        posterior_of("gamma", "log", simulated("gamma", "log")), executable, engine="fast"
    )
    assert draws.engine == "cmdstan"
    assert draws.mixed_well


@both_engines
def test_runaways_are_recognised(executable, engine):
    with_outlier = skewed("gamma", 1, seed=0, spread=0.3)
    with_outlier["y"][0] = 60
    for family, link, table in (
        ("frechet", "softplus", skewed("gamma", 1, seed=1)),
        ("normal", "log", with_outlier),
    ):
        with pytest.raises(FitError) as caught:
            sample(posterior_of(family, link, table), executable, engine=engine, time_limit=20)
        assert caught.value.reason == "runaway posterior"


def test_fast_does_not_settle_in_a_mode_that_nuts_slides_out_of(executable):
    (case,) = (
        case
        for case in sample_cases("positive", 100, 15)
        if case.model.label == "normal:softplus"
        and case.dataset.condition.shape == "ramp"
        and case.y.max() == pytest.approx(9.279, abs=0.001)
    )
    posterior = posterior_of("normal", "softplus", case.dataset.table, case.model.formula.text)
    with pytest.raises(FitError, match="without bound"):
        sample(posterior, executable, engine="fast")


def test_a_proper_prior_stops_the_runaway(executable):
    posterior = posterior_of("frechet", "softplus", skewed("gamma", 1, seed=1), prior=WEAK)
    assert sample(posterior, executable, engine="fast").mixed_well


def test_a_fit_without_a_mode_still_gets_nuts(executable):
    posterior = posterior_of("gamma", "log", simulated("gamma", "log"))
    blind = cmdstan.sample(
        posterior,
        Survey(None, is_doubtful=True),
        Settings(),
        [1],
        np.random.default_rng(0),
        executable,
    )
    usual = sample(posterior, executable)
    assert blind.mixed_well
    assert np.abs(agreement.z_scores(effect(posterior, blind), effect(posterior, usual))).max() < 4


def test_stated_settings_reach_cmdstan(executable, monkeypatch):
    commands, real = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **kw: commands.append(command) or real(command, **kw)
    )
    posterior = posterior_of("normal", "identity", simulated("normal", "identity"))
    draws = sample(
        posterior, executable, chains=3, draws=700, warmup=333, adapt_delta=0.93, max_treedepth=7
    )
    assert draws.theta.shape == (3, 700, 4)
    assert {"num_warmup=333", "engaged=1", "delta=0.93", "max_depth=7"} <= set(commands[0])


def test_one_chain_works(executable):
    posterior = posterior_of("gamma", "log", simulated("gamma", "log"))
    assert sample(posterior, executable, chains=1).theta.shape == (1, 2000, 4)


def test_scratch_stays_empty_whatever_the_outcome(executable, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    good = posterior_of("normal", "identity", simulated("normal", "identity"))
    broken = good.with_prior(replace(good.prior, shape=ShapePrior(power=np.nan)))
    for index in range(200):
        if index % 20:
            sample(good, executable, seed=index, draws=50)
        else:
            with pytest.raises(FitError, match="nitializ"):
                sample(broken, executable)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "script",
    [
        "kill -9 $$",
        "kill -TERM $$",
        "exit 127",
        "echo GLIBCXX not found; exit 1",
        "echo x > chain0.csv",
    ],
)
def test_trouble_with_the_machine_is_not_a_failed_fit(tmp_path, script):
    stand_in = tmp_path / "program"
    stand_in.write_text(f"#!/bin/sh\n{script}\n")
    stand_in.chmod(0o755)
    with pytest.raises(GlmsimError):
        sample(posterior_of("gamma", "log", simulated("gamma", "log")), stand_in)
