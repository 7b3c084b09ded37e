import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.families.base import Response
from glmsim.distributions.links import LINKS
from glmsim.metrics import scores
from glmsim.numerics import elementary
from helpers import CONTINUOUS, PAIRS, close, from_reference, reference, typical

every_pair = pytest.mark.parametrize(("family", "link"), PAIRS)
every_continuous = pytest.mark.parametrize(("family", "link"), CONTINUOUS)


@pytest.mark.parametrize("family", sorted({row["family"] for row in reference("densities.csv")}))
def test_densities_and_cdfs_match_the_reference(family):
    for row in (row for row in reference("densities.csv") if row["family"] == family):
        distribution, y, cdf = from_reference(row), float(row["y"]), float(row["cdf"])
        tolerance = 1e-10 if row["kind"] == "ordinary" else 1e-7
        assert distribution.log_density(y) == close(float(row["logpdf"]), tolerance), row
        log_cdf, log_sf = distribution.log_tails(y)
        assert -np.expm1(log_sf) == close(cdf, tolerance), row
        assert log_cdf == close(np.log(cdf), tolerance) if cdf else -np.inf < log_cdf < -690, row


@every_pair
def test_sampler_follows_the_cdf(family, link):
    distribution = typical(family, link, np.linspace(-1, 1, 20_000))
    rng = np.random.default_rng(3)
    residuals = scores.quantile_residuals(
        distribution, distribution.sample(rng), rng.random(20_000)
    )
    assert stats.kstest(residuals, "norm").pvalue > 0.0003


@every_continuous
def test_density_gives_the_cdf_the_mean_and_its_square_integral(family, link):
    distribution = typical(family, link, 0.3)
    edges = distribution.quantile([1e-14, 1e-6, 0.01, 0.3, 0.7, 0.99, 1 - 1e-6, 1 - 1e-14])

    def integral(function, pieces=edges):
        def integrand(y):
            return function(y, np.exp(distribution.log_density(y)))

        return integrate.tanhsinh(integrand, pieces[:-1], pieces[1:]).integral.sum()

    assert integral(lambda y, f: f, edges[:4]) == close(0.3, 1e-7)
    assert integral(lambda y, f: y * f) == close(distribution.mean(), 1e-7)
    if (family, link[-6:]) != ("transformed_normal", "loglog"):
        assert integral(lambda y, f: f * f) == close(distribution.square_integral(), 1e-7)


@every_continuous
@given(shift=st.floats(-1.5, 1), p=st.floats(1e-6, 1 - 1e-3))
def test_quantile_inverts_the_cdf(family, link, shift, p):
    distribution = typical(family, link, shift)
    y = distribution.quantile(p)
    if distribution.support(LINKS[link]).contains(y, 1e-9):
        assert distribution.log_tails(y) == (close(np.log(p), 1e-6), close(np.log1p(-p), 1e-6))


@every_pair
def test_single_precision_stays_single_and_close(family, link):
    rng = np.random.default_rng(0)
    exact = typical(family, link, rng.normal(0, 0.5, (50, 100)))
    y = typical(family, link, np.zeros(100)).sample(rng)
    columns = [np.full((50, 1), value, "f4") for value in exact.values]
    single = type(exact)(exact.link, exact.eta.astype("f4"), *columns, trials=exact.trials)
    values = single.log_density(Response(y, np.float32))
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, exact.log_density(y), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (elementary.log_gamma, np.geomspace(1e-6, 1e6, 4000)),
        (elementary.log1p, np.geomspace(1e-20, 1e6, 4000)),
        (elementary.normal_tail, np.geomspace(1e-6, 5, 4000)),
        (elementary.cauchy_tail, np.geomspace(1e-6, 1e6, 4000)),
        (elementary.one_minus_exp_neg, np.geomspace(1e-20, 100, 4000)),
        (elementary.log1m_exp, -np.geomspace(1e-20, 60, 4000)),
        (elementary.softplus, np.linspace(-60, 70, 4000)),
    ],
)
def test_single_precision_kernels(function, x):
    x = x.astype(np.float32)
    floor = 3e-6 if function is elementary.log_gamma else 1e-13 * (function is elementary.log1m_exp)
    np.testing.assert_allclose(function(x), function(x.astype(float)), rtol=3e-6, atol=floor)


@pytest.mark.parametrize(
    ("link", "eta"), [("cloglog", 3.7), ("cloglog", -40), ("softplus", 800), ("softplus", -40)]
)
def test_hard_predictors_give_finite_densities(link, eta):
    for family in (family for family, other in PAIRS if other == link):
        usual = typical(family, link)
        member = type(usual)(LINKS[link], eta, *usual.values, trials=usual.trials)
        y = 1.0 if usual.support(LINKS[link]).is_discrete else 0.7
        assert np.isfinite(member.log_density(y)), family


def test_far_tails_match_mpmath():
    log, logit = LINKS["log"], LINKS["logit"]
    gamma = FAMILIES["gamma"](log, 0.0, 40.0)
    assert gamma.log_sf(100.0) == close(
        float(mpmath.log(mpmath.gammainc(40, 4000, mpmath.inf, regularized=True))), 1e-12
    )
    assert gamma.log_cdf(1e-12) == close(
        float(mpmath.log(mpmath.gammainc(40, 0, 4e-11, regularized=True))), 1e-12
    )
    beta = FAMILIES["beta"](logit, special.logit(0.25), 4000.0)
    expected = mpmath.log(mpmath.betainc(3000, 1000, 0, 0.25, regularized=True))
    assert beta.log_sf(0.75) == close(float(expected), 1e-11)


def test_families_reduce_to_each_other():
    y, log = np.array([0.1, 0.7]), LINKS["log"]
    for family, phi, mu in (("gamma", 1, 2), ("weibull", 1, 2), ("gompertz", 1e-10, 2 * np.log(2))):
        member = FAMILIES[family](log, np.log(mu), phi)
        np.testing.assert_allclose(member.log_density(y), stats.expon(scale=2).logpdf(y))
    for family, phi in (("beta", 2), ("kumaraswamy", 1)):
        np.testing.assert_allclose(
            FAMILIES[family](LINKS["logit"], 0, phi).log_density(y), 0, atol=1e-14
        )
