"""Both engines find plateaus, long tails and second modes, against a grid."""

import contextlib

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import glmsim as api
import plain_stan
from common import paper_config
from glmsim.engines import dispatch, survey
from glmsim.engines.fast import sampler as fast
from glmsim.errors import FitError
from glmsim.model.prior_spec import WEAK
from glmsim.plan.expand import expand
from glmsim.run.rows import DatasetFitter
from helpers import ROOT, posterior_of, sample, simulated, stated

CASES = ROOT / "tests/cases"
both_engines = pytest.mark.parametrize("engine", ["cmdstan", "fast"])


def two_arm_grid(x, y, prior):
    """The mean and sd of the effect in normal:log, by summing over both arms' means and log sd."""
    steps = np.sinh(np.linspace(-1, 1, 601) * np.arcsinh(4000))
    arms = [y[x == arm] for arm in (0, 1)]
    etas = [np.log(max(a.mean(), 0.5)) + 0.01 * steps for a in arms]
    with np.errstate(over="ignore"):
        first, second = (
            ((a[:, None] - np.exp(eta)) ** 2).sum(0) for a, eta in zip(arms, etas, strict=True)
        )
    squares, effect = first[:, None] + second, etas[1] - etas[0][:, None]
    points = np.stack(np.broadcast_arrays(etas[0][:, None], effect), axis=-1)
    log_mass = -0.5 * ((points @ prior.rows[:2, :2].T - prior.means[:2]) ** 2).sum(-1)
    # The sd integrates out in closed form; its wide prior is taken at the peak.
    log_mass -= len(y) / 2 * np.log(squares)
    log_mass -= 0.5 * (prior.rows[2, 2] * 0.5 * np.log(squares / len(y)) - prior.means[2]) ** 2
    mass = np.exp(log_mass - log_mass.max()) * np.outer(*map(np.gradient, etas))
    mean = np.average(effect, weights=mass)
    return mean, np.average((effect - mean) ** 2, weights=mass) ** 0.5


def plateau_rows(engine, prior, executable, replicates):
    design = expand(CASES / "one-arm-plateau.yaml", engine=engine).design
    (key,) = (key for key, model in design.models.items() if model.prior.name == prior)
    fitters = [DatasetFitter(design, 0, replicate, executable) for replicate in replicates]
    return [(fitter.dataset.table, fitter.row(key)) for fitter in fitters]


@both_engines
def test_a_plateau_in_one_arm_is_weighed_under_the_weak_prior(executable, engine):
    ratios = []
    for table, row in plateau_rows(engine, "weak", executable, range(1, 51)):
        prior = posterior_of("normal", "log", table, "y ~ x", WEAK).prior
        mean, sd = two_arm_grid(table["x"], table["y"], prior)
        assert row["mean"] == pytest.approx(mean, abs=0.1 * sd)
        ratios.append((row["sd"] / sd, sd / (row["q75"] - row["q25"]) * 1.35))
    found, tailed = np.array(ratios).T
    assert np.abs(found - 1).max() < 0.08
    assert (tailed > 1.3).sum() > 10  # in these, the plateau decides the sd


def test_under_a_flat_prior_the_engines_exclude_alike(executable):
    quick, nuts = (plateau_rows(e, "flat", executable, range(1, 31)) for e in ("fast", "cmdstan"))
    for (_, first), (_, second) in zip(quick, nuts, strict=True):
        assert first.get("failure") == second.get("failure")
        assert first.get("q50") == pytest.approx(second.get("q50"), abs=0.05)
    assert 5 < sum("failure" in row for _, row in quick) < 28


def test_a_posterior_behind_a_valley_is_the_near_side_that_plain_nuts_finds(executable):
    compared = 0
    for table, row in plateau_rows("fast", "flat", executable, [2, 5, 12, 13, 19, 30]):
        posterior = posterior_of("normal", "log", table, "y ~ x")
        assert survey.survey(posterior, [1]).walls
        x = posterior.likelihood.basis.x
        with contextlib.suppress(RuntimeError, TimeoutError):
            draws, _ = plain_stan.sample("normal", "log", x, table["y"])
            if draws.min() > -10:  # it stayed on this side
                compared += 1
                found = row["q025"], row["q50"], row["q975"]
                assert found == pytest.approx(np.quantile(draws, [0.025, 0.5, 0.975]), abs=0.1)
    assert compared > 2


def test_an_sd_that_rests_on_where_the_posterior_was_cut_is_not_reported(executable, monkeypatch):
    design = expand(paper_config("positive", 30), engine="fast").design
    fitter = DatasetFitter(design, 48, 1, executable)
    assert fitter.row("da0ee1a3a3")["failure"] == "runaway posterior"
    monkeypatch.setattr(dispatch, "_TAIL_HEAVY", np.inf)
    row = fitter.row("da0ee1a3a3")
    assert row["sd"] > 3 * (row["q75"] - row["q25"])


@both_engines
@pytest.mark.parametrize("prior", ["weak", "flat"])
def test_the_higher_of_two_modes_is_found(engine, prior):
    fit = api.fit(CASES / "two-modes.csv", "y ~ x", "normal:log", engine=engine, prior=prior)
    found = fit.coefficients.filter(term="x").select("mean", "q025", "q975").row(0)
    assert found == pytest.approx((-0.20, -0.24, -0.16), abs=0.01)


def rival_modes():
    table = pl.read_csv(CASES / "two-modes.csv").to_dict()
    table = {name: values.to_numpy().copy() for name, values in table.items()}
    for table["y"][0] in np.arange(4, 9, 0.05):
        posterior = posterior_of("normal", "log", table, "y ~ x", WEAK)
        found = survey.survey(posterior, [1])
        if found.other_modes and found.other_modes[0].log_mass > found.mode.log_mass - 1:
            return posterior
    raise AssertionError("no value of the outlier balances the modes")


@both_engines
def test_two_modes_of_like_mass_get_their_shares(executable, engine):
    posterior = rival_modes()
    axes = np.linspace(-0.6, 0.6, 70), np.linspace(-0.45, 0.12, 300), np.linspace(-1.5, 0.5, 40)
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    mass = special.softmax(posterior.log_density(grid @ posterior.layout.from_coefficients.T))
    draws = posterior.coefficients(sample(posterior, executable, engine=engine).theta)
    assert 0.2 < (expected := mass @ (grid[:, 1] > -0.05)) < 0.8
    assert np.mean(draws[..., 1] > -0.05) == pytest.approx(expected, abs=0.05)


def test_modes_that_cannot_be_weighed_are_excluded(executable, monkeypatch):
    monkeypatch.setattr(fast, "MAX_PARETO_K", -np.inf)
    with pytest.raises(FitError) as caught:
        sample(rival_modes(), executable)
    assert caught.value.reason == "several modes"


def separated():
    x = np.repeat([0.0, 1], 20)
    return {"y": np.append(np.arange(20) % 4 == 0, np.zeros(20)) * 1.0, "x": x}


@both_engines
def test_the_weak_prior_gives_separated_data_their_exact_posterior(executable, engine):
    posterior = posterior_of("bernoulli", "logit", separated(), "y ~ x", WEAK)
    control, effect = np.meshgrid(np.linspace(-6, 3, 300), np.linspace(-14, 4, 400))
    log_mass = stats.binom.logpmf(5, 20, special.expit(control)) + stats.norm.logpdf(effect, 0, 2.5)
    log_mass += stats.binom.logpmf(0, 20, special.expit(control + effect))
    log_mass += stats.norm.logpdf(control + effect / 2, special.logit(5 / 40), 2.5)
    mean = np.average(effect, weights=np.exp(log_mass))
    sd = np.average((effect - mean) ** 2, weights=np.exp(log_mass)) ** 0.5
    draws = sample(posterior, executable, engine=engine)
    values = posterior.coefficients(draws.theta)[..., 1]
    assert (draws.engine, draws.mixed_well) == (engine, True)
    assert (values.mean(), values.std()) == pytest.approx((mean, sd), abs=0.12)


@both_engines
def test_flat_priors_that_leave_no_posterior_are_recognised(executable, engine):
    counts = simulated("poisson", "log")
    counts["y"] = np.minimum(counts["y"], 3)
    for family, link, table in (
        ("bernoulli", "logit", separated()),
        ("poisson", "log", separated()),
        ("negative_binomial", "log", counts),
    ):
        with pytest.raises(FitError) as caught:
            sample(posterior_of(family, link, table, "y ~ x"), executable, engine=engine)
        assert caught.value.reason == "runaway posterior", family


@both_engines
@pytest.mark.parametrize(
    ("family", "truth", "link"),
    [
        ("negative_binomial", "poisson", "log"),
        ("zero_inflated_negative_binomial", "poisson", "log"),
        ("beta_binomial", "binomial", "logit"),
        ("student", "normal", "identity"),
        ("ordered_beta", "beta", "logit"),
        ("hurdle_gamma", "gamma", "log"),
    ],
)
def test_the_weak_prior_mixes_where_a_parameter_is_not_needed(
    executable, engine, family, truth, link
):
    posterior = posterior_of(family, link, simulated(truth, link), prior=WEAK)
    every = range(posterior.dimension)
    draws = sample(posterior, executable, watched=every, engine=engine)
    simpler = posterior_of(truth, link, simulated(truth, link), prior=WEAK)
    ours, theirs = (
        p.coefficients(d.theta)[..., 1]
        for p, d in ((posterior, draws), (simpler, sample(simpler, executable, engine="fast")))
    )
    assert draws.mixed_well
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.4 * theirs.std())
    assert ours.std() == pytest.approx(theirs.std(), rel=0.2)


@both_engines
@pytest.mark.parametrize(
    ("text", "prior"),
    [
        ("half_normal(0.2)", stats.halfnorm(scale=0.2)),
        ("exponential(4)", stats.expon(scale=0.25)),
        ("half_cauchy(0.1)", stats.halfcauchy(scale=0.1)),
        ("student_t(3, 0.1, 0.05)", stats.t(3, 0.1, 0.05)),
    ],
)
def test_stated_priors_on_a_coefficient_give_the_exact_posterior(executable, engine, text, prior):
    """The data point below 0, so a prior that stops there decides the posterior."""
    rng = np.random.default_rng(1)
    x = rng.normal(3, 1, 40)
    y = rng.normal(-0.1 * x, 1)
    posterior = posterior_of("normal", "identity", {"y": y, "x": x}, "y ~ x", stated(x=text))

    def density(slope):
        return prior.pdf(slope) * (np.var(y - slope * x) / np.var(y)) ** -19

    moments = [
        integrate.quad(lambda b, k=k: b**k * density(b), -2, 2, points=[0, 0.1])[0]
        for k in range(3)
    ]
    mean = moments[1] / moments[0]
    sd = (moments[2] / moments[0] - mean**2) ** 0.5
    values = posterior.coefficients(sample(posterior, executable, engine=engine).theta)[..., 1]
    assert (values.mean(), values.std()) == pytest.approx((mean, sd), abs=0.13 * sd)
