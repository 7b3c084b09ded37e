"""The families with probabilities: whole numbers, and atoms at the ends of a range."""

import numpy as np
import pytest
import scoringrules
from scipy import integrate, special, stats

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import IDENTITY, LINKS, LOG, LOGIT
from glmsim.metrics import scores
from helpers import CONTINUOUS, PAIRS, close, typical

DISCRETE = [p for p in PAIRS if FAMILIES[p[0]].support(LINKS[p[1]]).is_discrete]
MIXED = [pair for pair in PAIRS if pair not in DISCRETE + CONTINUOUS]


def member(family, link, mu, *values, **known):
    return FAMILIES[family](link, link.eta(np.float64(mu)), *values, **known)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (member("poisson", LOG, 0.01), stats.poisson(0.01)),
        (member("poisson", LOG, 1e6), stats.poisson(1e6)),
        (member("negative_binomial", LOG, 5, 2.0), stats.nbinom(2, 2 / 7)),
        (member("negative_binomial", LOG, 900, 0.1), stats.nbinom(0.1, 0.1 / 900.1)),
        (member("negative_binomial", LOG, 5, 1e11), stats.poisson(5)),
        (member("bernoulli", LINKS["probit"], 0.2), stats.bernoulli(0.2)),
        (member("binomial", LINKS["loglog"], 0.9, trials=400), stats.binom(400, 0.9)),
        (member("beta_binomial", LOGIT, 0.25, 2.0, trials=30), stats.betabinom(30, 0.5, 1.5)),
        (member("beta_binomial", LOGIT, 0.25, 1e12, trials=30), stats.binom(30, 0.25)),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_probabilities_are_scipys(ours, theirs):
    levels = np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6])
    y = theirs.ppf(levels)
    assert ours.log_density(y) == close(theirs.logpmf(y), 1e-7)
    assert np.exp(ours.log_tails(y)) == close(np.array([theirs.cdf(y), theirs.sf(y)]), 1e-6)
    assert ours.quantile(levels).tolist() == y.tolist()
    assert ours.mean() == close(theirs.mean(), 1e-9)
    every = np.arange(theirs.ppf(1e-13), theirs.ppf(1 - 1e-13) + 1)
    for observed in y[1:-1]:
        exact = np.sum((theirs.cdf(every) - (every >= observed)) ** 2)
        assert scores.crps(ours, np.array(observed)) == pytest.approx(exact, rel=2e-3)
    assert ours.square_integral() == pytest.approx(np.sum(theirs.pmf(every) ** 2), rel=2e-3)


@pytest.mark.parametrize(("family", "link"), DISCRETE)
def test_probabilities_give_the_cdf_the_mean_and_the_scores(family, link):
    fitted = typical(family, link, np.array([-0.5, 0.0, 0.7]))
    y = np.arange(200.0)
    y = y[fitted.takes(fitted.link, y[:30], fitted.trials).argmax() :][:, None]
    y = y[(y <= fitted.support(fitted.link).upper) & (y <= (12 if fitted.has_trials else 200))][
        :, None
    ]
    mass, observed = np.exp(fitted.log_density(y)), y[[1, 0, 1], 0]
    np.testing.assert_allclose(np.exp(fitted.log_cdf(y)), mass.cumsum(axis=0), atol=1e-12)
    np.testing.assert_allclose(np.exp(fitted.log_sf(y)), 1 - mass.cumsum(axis=0), atol=1e-12)
    np.testing.assert_allclose(fitted.mean(), (y * mass).sum(axis=0))
    np.testing.assert_allclose(fitted.square_integral(), (mass**2).sum(axis=0))
    crps = ((mass.cumsum(axis=0) - (y >= observed)) ** 2).sum(axis=0)
    np.testing.assert_allclose(scores.crps(fitted, observed), crps)
    assert (fitted.quantile(0.6) == y[(mass.cumsum(axis=0) < 0.6).sum(axis=0), 0]).all()


@pytest.mark.parametrize(("family", "link"), MIXED)
@pytest.mark.parametrize("observed", [0.0, 0.3, 1.0])
def test_atoms_and_density_give_the_cdf_the_mean_and_the_scores(family, link, observed):
    fitted = typical(family, link, 0.3)
    support = fitted.support(fitted.link)
    atoms, end = np.array(support.atoms, dtype=float), min(support.upper, 60)
    masses = np.exp(fitted.log_density(atoms))

    def integral(function, upper=end):
        return integrate.quad(function, 0, upper, points=[0.3, min(upper, 1)], limit=200)[0]

    def density(y):
        return np.exp(fitted.log_density(y))

    assert masses.sum() + integral(density) == close(1, 1e-7)
    assert np.exp(fitted.log_cdf(0.5)) == close(masses[0] + integral(density, 0.5), 1e-7)
    assert fitted.mean() == close(atoms @ masses + integral(lambda y: y * density(y)), 1e-7)
    squares = masses @ masses + integral(lambda y: density(y) ** 2)
    assert fitted.square_integral() == close(squares, 1e-6)
    crps = integral(lambda y: (np.exp(fitted.log_cdf(y)) - (y >= observed)) ** 2)
    assert scores.crps(fitted, np.array(observed)) == close(crps, 1e-5)


def test_definitions_with_cutpoints_and_thresholds():
    ends = np.exp(typical("ordered_beta", "logit", 0.3).log_density([0.0, 1.0]))
    eta = special.logit(0.4) + 0.3
    assert ends == close(special.expit([-2 - eta, eta - 1.5]), 1e-12)
    below = np.exp(typical("cumulative", "probit", 0.3).log_cdf(np.arange(1.0, 5)))
    assert below == close(special.ndtr(np.array([-1.2, -0.3, 0.4, 1.0]) - 0.3), 1e-12)


@pytest.mark.parametrize("nu", [1.1, 3.0, 200.0])
def test_student_is_scipys(nu):
    ours, y = member("student", IDENTITY, 2, 3.0, nu), np.array([-1e4, -1, 2, 2.5, 40])
    theirs = stats.t(nu, 2, 3)
    assert ours.log_density(y) == close(theirs.logpdf(y), 1e-10)
    assert ours.log_cdf(y[1:]) == close(theirs.logcdf(y[1:]), 1e-9)
    crps = scores.crps(member("student", IDENTITY, np.full(4, 2.0), 3.0, nu), y[1:])
    np.testing.assert_allclose(crps, scoringrules.crps_t(y[1:], nu, 2, 3), rtol=1e-4)
