"""The fast engine's short cuts change no step of a chain, and its proposals have their density."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from glmsim.distributions.families import FAMILIES
from glmsim.engines.fast.metropolis import run_chains
from glmsim.engines.fast.mixture import Mixture
from glmsim.engines.fast.screen import Screen
from glmsim.engines.fast.surrogate import Surrogate, design_size
from glmsim.engines.pilot import run_pilot
from glmsim.engines.proposal import (
    AffineMap,
    Funnel,
    Proposal,
    standard_points,
    student,
    usual_freedom,
)
from glmsim.engines.ridge import RidgeMap, trace_constant
from glmsim.model.prior_spec import WEAK
from glmsim.numerics import quartic
from glmsim.numerics.newton import find_mode
from helpers import posterior_of, simulated


def plain_walk(ratios, thresholds):
    states, held = [], 0
    for step, (ratio, threshold) in enumerate(zip(ratios, thresholds, strict=True)):
        held = step if np.exp(-threshold) < np.exp(ratio - ratios[held]) else held
        states.append(held)
    return np.array(states)


class Run:
    """Proposals as the engine makes them, and the chain that the exact density gives."""

    def __init__(self, posterior, count=8000):
        rng, dimension = np.random.default_rng(0), posterior.dimension
        shape = Funnel.at(posterior, find_mode(posterior))
        proposal = Proposal(shape, dimension, usual_freedom(dimension))
        points = standard_points(dimension, design_size(posterior, count) or 256)
        self.posterior, self.pilot = posterior, run_pilot(posterior, proposal.place(points))
        self.proposed = proposal.refit(self.pilot.proposed, self.pilot.log_ratios).draw(rng, count)
        self.thresholds = np.append(np.inf, rng.standard_exponential(count - 1))
        self.ratios = posterior.log_density(self.proposed.theta) - self.proposed.log_density
        self.exact = plain_walk(self.ratios, self.thresholds)

    def screen(self, surrogate=None):
        return Screen(self.posterior, self.proposed, self.pilot.tolerance, surrogate)

    def wrong_steps(self, screen):
        return int((run_chains(screen, self.thresholds) != self.exact).sum())


def large(family, formula="y ~ x + z"):
    link = FAMILIES[family].links()[0]
    return posterior_of(family, link, simulated(family, link, n=600), formula, WEAK)


def test_single_precision_changes_no_step():
    table = simulated("gamma", "log")
    run = Run(posterior_of("beta_prime", "log", table | {"y": 30 * table["y"]}), 60_000)
    assert (plain_walk(run.screen().ratios, run.thresholds) != run.exact).any()
    assert run.wrong_steps(run.screen()) == 0


@pytest.mark.parametrize(
    "family", ["beta", "gamma", "weibull", "simplex", "bernoulli", "poisson", "negative_binomial"]
)
def test_the_surrogate_changes_no_step_and_spares_most_evaluations(family):
    run = Run(large(family))
    screen = run.screen(Surrogate.fitted(run.pilot))
    rough = screen.ratios.copy()
    assert run.wrong_steps(screen) == 0
    assert 0 < (screen.ratios != rough).mean() < 0.25


@pytest.mark.parametrize("error", [0.003, 0.1, 3.0])
def test_a_surrogate_that_is_worse_than_it_claims_is_found_out(error):
    run = Run(large("gamma"))
    honest = Surrogate.fitted(run.pilot)
    noise = np.random.default_rng(1).normal(0, error, len(honest.coefficients))
    screen = run.screen(honest._replace(coefficients=honest.coefficients + noise.astype("f4")))
    assert (plain_walk(screen.ratios, run.thresholds) != run.exact).any()
    assert run.wrong_steps(screen) == 0


def test_a_posterior_that_no_quartic_fits_gets_no_surrogate():
    posterior = posterior_of("beta", "cauchit", simulated("beta", "cauchit", n=10))
    proposal = Proposal(Funnel.at(posterior, find_mode(posterior)), 4, usual_freedom(4))
    assert Surrogate.fitted(run_pilot(posterior, proposal.place(standard_points(4, 200)))) is None


@given(st.integers(1, 6), st.integers(1, 700), st.integers(0, 1000))
def test_a_quartic_is_recovered_from_its_values(dimension, count, seed):
    rng = np.random.default_rng(seed)
    planes = rng.normal(0, 0.3, (4, dimension))

    def polynomial(z):
        return np.prod(1 + planes @ z, axis=0)

    points = standard_points(dimension, 50 + 3 * quartic.term_count(dimension))
    fitter = quartic.QuarticFitter(points, np.ones(points.shape[1]))
    coefficients, residual = fitter.fit(polynomial(points))
    z = rng.normal(0, 1, (dimension, count)).astype(np.float32)
    assert residual < 1e-4
    np.testing.assert_allclose(quartic.evaluate(coefficients, z), polynomial(z), atol=1e-3)


@pytest.mark.parametrize(("dimension", "freedom"), [(1, 4), (5, 10), (12, 24)])
def test_student_points_have_their_distribution(dimension, freedom):
    t = student(np.random.default_rng(0), dimension, 100_001, freedom)
    assert stats.kstest(t[-1], stats.t(freedom).cdf).pvalue > 0.001
    assert stats.kstest((t**2).mean(axis=0), stats.f(dimension, freedom).cdf).pvalue > 0.001


def test_a_mixture_has_scipys_density():
    rng = np.random.default_rng(0)
    means, scales = rng.normal(0, 2, (4, 3)), np.tril(rng.normal(0, 0.5, (4, 3, 3))) + np.eye(3)
    mixture = Mixture(AffineMap(np.zeros(3), np.eye(3)), means, scales, rng.dirichlet(np.ones(4)))
    proposed = mixture.draw(rng, 5000)
    parts = [
        stats.multivariate_t(mean, scale @ scale.T, mixture._freedom).logpdf(proposed.theta)
        for mean, scale in zip(means, scales, strict=True)
    ]
    expected = special.logsumexp(parts, axis=0, b=mixture._chances[:, None])
    assert np.ptp(proposed.log_density - expected) < 1e-9


def test_a_mixture_with_a_part_as_thin_as_a_needle_can_be_refitted():
    rng, needle = np.random.default_rng(0), np.tril(np.full((3, 3), 1e-7)) + np.array([1e4, 0, 0])
    scales = np.array([np.eye(3), needle])
    mixture = Mixture(AffineMap(np.zeros(3), np.eye(3)), np.zeros((2, 3)), scales, np.ones(2) / 2)
    for _ in range(5):
        proposed = mixture.draw(rng, 2000)
        mixture = mixture.refit(proposed, np.zeros(2000))
    assert 0.1 < np.diag(mixture.scales[1]).prod() / np.diag(needle).prod() < 30


@pytest.mark.parametrize("kind", ["funnel", "ridge", "mixture"])
def test_every_proposal_weighs_a_known_normal_rightly(kind):
    """Which it can do only if its points follow the density that it states."""
    posterior = posterior_of("gamma", "log", simulated("gamma", "log", n=25))
    mode = find_mode(posterior)
    ridge = trace_constant(posterior, mode, posterior.chart[-1])
    proposal = {
        "funnel": Proposal(Funnel.at(posterior, mode), 4, 10),
        "ridge": Proposal(RidgeMap(ridge), 4, 10),
        "mixture": Mixture.over([mode], [ridge]),
    }[kind]
    assert kind != "funnel" or isinstance(proposal.shape, Funnel)
    proposed = proposal.draw(np.random.default_rng(0), 400_000)
    z = np.linalg.solve(mode.scale, (proposed.theta - mode.theta).T)
    weights = special.softmax(-0.5 * (z**2).sum(axis=0) - proposed.log_density)
    np.testing.assert_allclose(z @ weights, 0, atol=0.015)
    np.testing.assert_allclose((z * weights) @ z.T, np.eye(4), atol=0.03)
