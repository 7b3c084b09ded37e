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
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MODELLED
from glmsim.engines.draws import Settings
from glmsim.engines.fast import sampler as fast
from glmsim.engines.proposal import AffineMap
from glmsim.engines.stan import sampler as cmdstan
from glmsim.engines.stan import source, toolchain
from glmsim.engines.stan.data import stan_data
from glmsim.engines.stan.nuts import Nuts, run_nuts
from glmsim.engines.survey import Survey
from glmsim.errors import FitError, GlmsimError
from glmsim.metrics.diagnostics import ess_mean
from glmsim.model.posterior import Posterior
from glmsim.model.prior_spec import FLAT, WEAK
from glmsim.numerics.newton import find_mode
from helpers import CONTINUOUS, PAIRS, posterior_of, sample, simulated, stated

both_engines = pytest.mark.parametrize("engine", ["cmdstan", "fast"])


def effect(posterior, draws):
    return posterior.coefficients(draws.theta)[..., 1]


def skewed(family, phi, seed, spread=1.0, n=100):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(0, 0.7, (2, n))
    return {"y": FAMILIES[family](LINKS["log"], spread * (x + z), phi).sample(rng), "x": x, "z": z}


def stan_log_density(executable, posterior, whitening, z, folder):
    data = stan_data(posterior, whitening, Survey(None))
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "z.json").write_text(json.dumps({"params_r": z.tolist()}))
    arguments = (
        "log_prob unconstrained_params=z.json data file=data.json output file=out.csv sig_figs=17"
    )
    subprocess.run([executable, *arguments.split()], cwd=folder, check=True, capture_output=True)
    return pl.read_csv(folder / "out.csv", comment_prefix="#").to_numpy()


def formulas(family):
    """A constant for every parameter, and a predictor for each alone and for all."""
    names = [p.name for p in FAMILIES[family].parameters if p.name in MODELLED]
    parts = dict.fromkeys(
        ["", *(f"; {n} ~ x" for n in names), "".join(f"; {n} ~ x" for n in names)]
    )
    return [f"y ~ x + z{part}" for part in parts]


def assert_one_density(executable, posterior, folder, near=None):
    mode = find_mode(near or posterior)
    whitening = AffineMap(mode.theta, mode.scale)
    z = np.random.default_rng(0).normal(0, 1.2, (12, posterior.dimension))
    stan = stan_log_density(executable, posterior, whitening, z, folder)
    theta, likelihood = whitening(z)[0], posterior.likelihood
    assert np.ptp(stan[:, 0] - posterior.log_density(theta)) < 1e-8
    w = posterior.linear(theta)
    np.testing.assert_allclose(likelihood.total(w), likelihood.pointwise(w).sum(axis=1), rtol=1e-10)
    by_row = likelihood.family_for(likelihood.rows, w).log_density(likelihood.rows.y[:, None])
    np.testing.assert_allclose(by_row.T, likelihood.pointwise(w), atol=1e-9)
    gradient = posterior.derivatives(theta[0])[1] @ mode.scale
    np.testing.assert_allclose(stan[0, 1:], gradient, atol=1e-4)


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_stan_and_python_have_one_density(executable, tmp_path, family, link):
    table = simulated(family, link, n=201)
    models = [("y ~ x + offset(0.2 * z)", FLAT), *((text, WEAK) for text in formulas(family))]
    for formula, prior in models:
        both = (posterior_of(family, link, table, formula, one) for one in (prior, WEAK))
        assert_one_density(executable, next(both), tmp_path, near=next(both))


@pytest.mark.parametrize(
    "priors",
    [
        {"x": "student_t(3, 0.1, 0.2)", "phi": "half_cauchy(2)", "zi": "beta(2, 5)"},
        {"x": "half_normal(0.3)", "z": "exponential(2)", "phi": "normal(3, 1)"},
        {"Intercept": "gamma(2, 1)", "coefficients": "cauchy(0, 1)", "zi": "lognormal(-1, 1)"},
    ],
)
def test_stan_and_python_have_one_prior(executable, tmp_path, priors):
    table, prior = simulated("hurdle_gamma", "log"), stated(**priors)
    for formula in formulas("hurdle_gamma"):
        posterior = posterior_of("hurdle_gamma", "log", table, formula, prior)
        assert_one_density(executable, posterior, tmp_path)


@pytest.mark.parametrize(
    ("family", "link", "scale"),
    [("gamma", "softplus", 1e-9), ("gamma", "softplus", 1e4), ("negative_binomial", "log", 1e6)],
)
def test_stan_and_python_have_one_density_in_odd_units(executable, tmp_path, family, link, scale):
    table = simulated(family, link)
    posterior = posterior_of(family, link, table | {"y": scale * table["y"]}, prior=WEAK)
    mode, z = find_mode(posterior), np.random.default_rng(0).normal(0, 1.2, (12, 4))
    whitening = AffineMap(mode.theta, mode.scale)
    stan = stan_log_density(executable, posterior, whitening, z, tmp_path)
    assert np.ptp(stan[:, 0] - posterior.log_density(whitening(z)[0])) < 1e-5


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial"])
@pytest.mark.parametrize("link", ["log", "softplus"])
def test_stan_and_python_have_one_density_without_any_zero(executable, tmp_path, family, link):
    table = simulated(family, link)
    posterior = posterior_of(family, link, table | {"y": table["y"] + 1}, prior=WEAK)
    assert_one_density(executable, posterior, tmp_path)


@pytest.mark.parametrize("variant", sorted(source.every_variant()), ids=str)
def test_no_family_slows_the_others(executable, tmp_path, variant):
    """If stanc cannot keep one family's vectors whole, it gives that up for the whole program."""
    (tmp_path / "one.stan").write_text(source.assemble([variant]))
    command = [toolchain.find().cmdstan / "bin/stanc", "--O1", "--debug-mem-patterns", "one.stan"]
    report = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert "vector[N] eta: SoA" in report.stdout


@pytest.mark.parametrize(("link", "eta"), [("cloglog", 3.7), ("cloglog", -40), ("softplus", 800)])
def test_stan_is_finite_at_hard_predictors(executable, tmp_path, link, eta):
    for family in (family for family, other in CONTINUOUS if other == link):
        posterior = posterior_of(family, link, simulated(family, link), "y ~ 1")
        centre = np.array([eta / posterior.likelihood.basis.q[0, 0], 0.0])
        stan = stan_log_density(
            executable, posterior, AffineMap(centre, np.eye(2)), np.zeros((1, 2)), tmp_path
        )
        assert np.isfinite(stan).all(), family


@both_engines
def test_linear_regression_has_its_closed_form(executable, engine):
    table = simulated("normal", "identity", n=15)
    posterior = posterior_of("normal", "identity", table)
    x = posterior.likelihood.basis.x
    estimate, (squares,), *_ = np.linalg.lstsq(x, table["y"])
    # A flat prior on sigma itself costs one degree of freedom more than the usual 1 / sigma.
    freedom = 15 - 3 - 1
    exact = stats.t(freedom, estimate[1], (squares / freedom * np.linalg.inv(x.T @ x)[1, 1]) ** 0.5)
    draws = sample(posterior, executable, engine=engine, draws=20_000)
    assert draws.engine == engine
    for levels in (
        exact.cdf(effect(posterior, draws)),
        stats.chi2(freedom).sf(squares / np.exp(draws.theta[..., -1]) ** 2),
    ):
        for p in (0.025, 0.5, 0.975):
            below = (levels < p).astype(float)
            assert abs(below.mean() - p) < 4 * (p * (1 - p) / ess_mean(below)) ** 0.5


@pytest.mark.parametrize(
    ("family", "formula"),
    [(f, t) for f in FAMILIES for t in sorted({formulas(f)[0], formulas(f)[-1]})],
    ids=str,
)
def test_the_engines_agree(executable, family, formula):
    link = FAMILIES[family].links()[-1]
    posterior = posterior_of(family, link, simulated(family, link, n=150), formula, WEAK)
    quick, nuts = (sample(posterior, executable, engine=name) for name in ("fast", "cmdstan"))
    assert (quick.engine, nuts.engine) == ("fast", "cmdstan")
    assert np.abs(agreement.z_scores(effect(posterior, quick), effect(posterior, nuts))).max() < 4
    assert np.abs(agreement.z_scores(quick.theta[..., -1], nuts.theta[..., -1])).max() < 4


@pytest.mark.parametrize("family", ["beta_prime", "gompertz", "frechet"])
def test_fast_matches_plain_stan_where_phi_presses_on_its_limit(executable, family):
    table = skewed("gamma", 1.5, seed=2, spread=0.5, n=50)
    posterior = posterior_of(family, "log", table)
    draws = sample(posterior, executable, engine="fast")
    theirs, _ = plain_stan.sample(family, "log", posterior.likelihood.basis.x, table["y"])
    assert draws.engine == "fast"
    assert np.abs(agreement.z_scores(effect(posterior, draws), theirs)).max() < 4


@both_engines
def test_a_stated_prior_gives_the_conjugate_posterior(executable, engine):
    table = simulated("normal", "identity", n=30)
    prior = stated(x="normal(1, 0.05)", phi=f"lognormal({np.log(0.1)}, 0.002)")
    posterior = posterior_of("normal", "identity", table, "y ~ x - 1", prior)
    draws = sample(posterior, executable, watched=[0], engine=engine)
    values = posterior.coefficients(draws.theta)[..., 0]
    sd = np.exp(draws.theta[..., -1]).mean()
    precision = table["x"] @ table["x"] / sd**2 + 400
    assert values.mean() == pytest.approx(
        (table["x"] @ table["y"] / sd**2 + 400) / precision, abs=0.004
    )
    assert values.std() == pytest.approx(precision**-0.5, rel=0.08)


def test_fast_keeps_no_chain_that_rested_on_one_point(executable, monkeypatch):
    family = "zero_inflated_negative_binomial"
    posterior = posterior_of(family, "log", simulated(family, "log", n=40), prior=WEAK)

    def longest_stay():
        runs = (sample(posterior, executable, seed, engine="fast") for seed in range(25))
        return max(np.unique(run.theta[..., 0], return_counts=True)[1].max() for run in runs)

    assert longest_stay() <= 60
    monkeypatch.setattr(fast, "_STAY_SHARE", 1.0)
    assert longest_stay() > 60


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
    with pytest.raises(FitError, match=r"without bound|improper"):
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


def test_a_fixed_trajectory_that_mixes_badly_gives_way_to_nuts(executable, monkeypatch):
    commands, real = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **kw: commands.append(command) or real(command, **kw)
    )

    def engines_used():
        commands.clear()
        draws = sample(posterior_of("gamma", "log", simulated("gamma", "log")), executable)
        assert draws.mixed_well
        assert not np.array_equal(*draws.theta)
        return ["static" if "engine=static" in command else "nuts" for command in commands]

    assert engines_used() == ["static", "static"]
    monkeypatch.setattr(cmdstan, "_TRAJECTORY", 0.3)
    assert engines_used() == ["static", "static", "nuts"]


def test_a_fixed_trajectory_counts_its_divergences(executable):
    posterior = posterior_of("gamma", "log", simulated("gamma", "log"))
    mode = find_mode(posterior)
    data = stan_data(posterior, AffineMap(mode.theta, mode.scale), Survey(None))

    def divergences(step_size):
        nuts = Nuts(2, 200, 0, None, step_size, 10, False, False, steps=4)
        return run_nuts(executable, data, nuts, 1, 10, ["z.1"])[1]

    assert divergences(0.5) == 0
    assert divergences(4.0) > 350


def test_one_chain_works(executable):
    posterior = posterior_of("gamma", "log", simulated("gamma", "log"))
    assert sample(posterior, executable, chains=1).theta.shape == (1, 2000, 4)


def test_scratch_stays_empty_whatever_the_outcome(executable, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    good = posterior_of("normal", "identity", simulated("normal", "identity"))
    broken = Posterior(good.likelihood, replace(good.prior, tilt=np.nan * good.prior.tilt))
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
        "echo x > chain1.csv",
    ],
)
def test_trouble_with_the_machine_is_not_a_failed_fit(tmp_path, script):
    stand_in = tmp_path / "program"
    stand_in.write_text(f"#!/bin/sh\n{script}\n")
    stand_in.chmod(0o755)
    with pytest.raises(GlmsimError):
        sample(posterior_of("gamma", "log", simulated("gamma", "log")), stand_in)
