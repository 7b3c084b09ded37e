"""Grouped data and mixed models, against R, closed forms, plain integration and real Stan."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import calibration
import groups
from glmsim import InputError, fit
from glmsim.check.problem import Options, pose
from glmsim.distributions.families import FAMILIES
from glmsim.fitting.fit import Fit
from glmsim.formula.parse import parse_formula
from glmsim.generators.dataset import Dataset
from glmsim.metrics.diagnostics import ess_mean
from glmsim.model import integrated
from glmsim.model.assemble import assemble
from glmsim.model.maximum import maximum_likelihood
from glmsim.model.prior_spec import WEAK
from glmsim.plan.expand import expand
from glmsim.run.rows import DatasetFitter
from helpers import (
    REFERENCE,
    as_r_names,
    design_of,
    glmsim,
    is_near,
    posterior_of,
    real_data,
    sample,
    study_of,
    typical,
)

MIXED = [f for f in json.loads((REFERENCE / "ml_fits_general.json").read_text()) if "group_sd" in f]
NORMAL = stats.norm.ppf((np.arange(3000) + 0.5) / 3000)


def clustered(family, link, count=12, size=8, sd=0.5, slope=0.0, seed=1):
    rng, g = np.random.default_rng(seed), np.arange(count).repeat(size)
    x, (u, v) = rng.normal(0, 0.7, len(g)), rng.normal(size=(2, count))
    member = typical(family, link, 0.3 * x + sd * u[g] + slope * v[g] * x)
    trials = {"trials": np.full(len(g), member.trials)} if member.has_trials else {}
    return {"y": member.sample(rng), "x": x, "g": g * 1.0, "h": np.arange(len(g)) % 5.0} | trials


def assert_agree(first, second):
    """Chains × draws × parameters."""
    for one, other in zip(*(np.moveaxis(draws, -1, 0) for draws in (first, second)), strict=True):
        error = np.hypot(*(chains.std() / ess_mean(chains) ** 0.5 for chains in (one, other)))
        assert abs(one.mean() - other.mean()) < 4.5 * error
        assert stats.iqr(one) == pytest.approx(stats.iqr(other), rel=5 * error / other.std())


@pytest.mark.parametrize("known", MIXED, ids=lambda known: known["formula"])
def test_maximum_likelihood_matches_r(known):
    options = Options([f"{known['family']}:{known['link']}"], ["flat"])
    problem = pose(real_data(f"{known['data']}.csv"), known["formula"], options)
    assembled = assemble(problem.models[0], problem.frame)
    likelihood = assembled.posterior.likelihood
    found = maximum_likelihood(likelihood, assembled.penalty)
    ours = {as_r_names(name): value for name, value in assembled.named(found.mode.theta).items()}
    exact = known.get("adaptive_25_nodes", known)
    for term, expected in exact["coefficients"].items():
        assert ours[term] == pytest.approx(expected, abs=0.005 * known["se"][term])
    sds = [value for name, value in ours.items() if name.startswith("sd[")]
    assert sds == pytest.approx(np.ravel(exact["group_sd"]), rel=1e-3)
    assert found.df == known["df"]
    if known.get("group_correlation"):
        assert ours["cor[Subject:(Intercept),Days]"] == pytest.approx(
            known["group_correlation"], abs=1e-3
        )
    if exact is known:
        assert (found.log_likelihood, ours["phi"]) == pytest.approx(
            (known["log_likelihood"], known["phi"]), abs=2e-3
        )
    else:  # R's figure is Laplace's, which is one node
        w = likelihood.layout.from_coefficients @ [
            *known["coefficients"].values(),
            np.log(known["group_sd"]),
        ]
        likelihood.settle(w)
        assert likelihood.total(w[None], nodes=1)[0] == pytest.approx(
            known["log_likelihood"], abs=5e-3
        )


@pytest.mark.parametrize(
    "effects", ["(1 | g)", "(1 + x | g)", "(1 | g) + (0 + x | g)", "(1 + x + h | g)"]
)
def test_the_closed_form_is_the_multivariate_normal(effects):
    table = clustered("normal", "identity", slope=0.3)
    posterior = posterior_of("normal", "identity", table, f"y ~ x + {effects}")
    likelihood = posterior.likelihood
    w = posterior.start + np.random.default_rng(0).normal(0, 0.4, (3, posterior.dimension))
    z = np.hstack([group.z for group in likelihood.rows.groups])
    for point, value in zip(w, likelihood.total(w), strict=True):
        first, slope, log_phi = posterior.coefficients(point)[:3]
        shared = z @ likelihood.roots(point) @ (z @ likelihood.roots(point)).T
        covariance = shared * np.equal.outer(table["g"], table["g"]) + np.exp(2 * log_phi) * np.eye(
            len(z)
        )
        assert value == pytest.approx(
            stats.multivariate_normal(first + slope * table["x"], covariance).logpdf(table["y"])
        )


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_takes_group_effects_on_both_engines(executable, name):
    link = "identity" if name == "student" else FAMILIES[name].links()[0]
    table = clustered(name, link, count=10, size=10)
    posterior = posterior_of(name, link, table, "y ~ x + (1 | g)", WEAK)
    quick, stan = (sample(posterior, executable, engine=e, draws=1200) for e in ("fast", "cmdstan"))
    assert (quick.engine, stan.engine, stan.mixed_well) == ("fast", "cmdstan", True)
    assert_agree(quick.theta[..., [0, 1, -1]], stan.theta[..., [0, 1, -1]])

    likelihood, w = posterior.likelihood, quick.theta[0, -1]

    def joint(effect):
        rows = likelihood.pointwise(w[None], shift=effect * np.exp(w[-1]))[0]
        return np.nan_to_num(
            np.exp(np.bincount(table["g"].astype(int), rows)) * stats.norm.pdf(effect)
        )

    grid = np.linspace(-7, 7, 600)
    plain = np.log(integrate.trapezoid([joint(effect) for effect in grid], grid, axis=0)).sum()
    assert likelihood.total(w[None])[0] == pytest.approx(plain, abs=0.15)


def test_stan_agrees_with_the_closed_form_for_correlated_effects(executable):
    table = clustered("normal", "identity", count=25, slope=0.4)
    posterior = posterior_of("normal", "identity", table, "y ~ x + (1 + x | g)", WEAK)
    assert_agree(*(sample(posterior, executable, engine=e).theta for e in ("fast", "cmdstan")))


@pytest.mark.parametrize("effects", ["(1 | g) + (1 | h)", "(1 | h / k)"])
def test_crossed_and_nested_terms_agree_with_dense_importance_sampling(executable, effects):
    table, rng = clustered("normal", "identity", count=15, size=6, sd=0.1), np.random.default_rng(2)
    table["k"] = table["g"] % 3
    table["y"] += (
        rng.normal(0, 0.1, 5)[table["h"].astype(int)]
        + rng.normal(0, 0.1, (5, 3))[table["h"].astype(int), table["k"].astype(int)]
    )
    posterior = posterior_of("normal", "identity", table, f"y ~ x + {effects}", WEAK)
    draws = sample(posterior, executable, engine="fast")
    assert (draws.engine, draws.mixed_well) == ("cmdstan", True)

    flat = draws.theta.reshape(-1, 5)
    proposal = stats.multivariate_t(flat.mean(axis=0), np.cov(flat.T), df=4, seed=1)
    points, same = (
        proposal.rvs(2500),
        [np.equal.outer(g.index, g.index) for g in posterior.likelihood.rows.groups],
    )

    def exact(point):
        first, slope, *logs = posterior.coefficients(point)
        covariance = np.tensordot(np.exp(2 * np.array(logs)), [np.eye(90), *same], 1)
        errors = table["y"] - first - slope * table["x"]
        return (
            -(np.linalg.slogdet(covariance)[1] + errors @ np.linalg.solve(covariance, errors)) / 2
        )

    posterior.likelihood.total = lambda w, _: np.array([*map(exact, w)])
    weights = special.softmax(posterior.log_density(points) - proposal.logpdf(points))
    assert (np.abs(weights @ points - flat.mean(axis=0)) < 0.17 * flat.std(axis=0)).all()


@pytest.mark.parametrize(("name", "link"), [("normal", "identity"), ("poisson", "log")])
def test_effects_drawn_in_python_are_stans(executable, name, link):
    effects = "(1 + x | g)" if name == "normal" else "(1 | g)"
    posterior = posterior_of(
        name, link, clustered(name, link, size=3, slope=0.2), f"y ~ x + {effects}", WEAK
    )
    posterior.likelihood.is_exact = False  # so that Stan writes its own
    draws = sample(posterior, executable)
    ours = posterior.likelihood.draw_effects(np.vstack(draws.theta), np.random.default_rng(1))
    assert_agree(*(own.T.reshape(2, 2000, -1).astype(float) for own in (ours, draws.effects)))


def test_a_quadrature_that_errs_gets_more_nodes_or_goes_to_stan(executable, monkeypatch):
    table = clustered("bernoulli", "logit", count=80, size=3, sd=3)
    posterior = posterior_of("bernoulli", "logit", table, "y ~ x + (1 | g)", WEAK)
    posterior.likelihood.nodes = 3
    quick = sample(posterior, executable, engine="fast")
    assert (quick.engine, posterior.likelihood.nodes > 5) == ("fast", True)
    monkeypatch.setattr(integrated, "_NODES", (3,))
    posterior.likelihood.nodes = 3
    stan = sample(posterior, executable, engine="fast")
    assert stan.engine == "cmdstan"
    assert_agree(quick.theta, stan.theta)


def test_ignoring_clusters_gives_false_positives(tmp_path):
    study = study_of(
        tmp_path,
        """
        replicates: 1200
        graph:
          groups: {g: {size: 15}}
          variables:
            x: {distribution: allocation, per: g}
            u: {sd: 0.3162, per: g}
            y: {parents: {u: 1}}
        data: {family: normal, link: identity, location: 0, phi: 0.9487, effect: 0, n: 900}
        fit: {family: normal, link: identity, formula: [y ~ x, y ~ x + (1 | g)]}
        sampler: {engine: fast}
        """,
    )
    ignored, mixed = study.summarize().to_dicts()
    assert is_near(ignored, "fpr95", 0.206)
    assert is_near(mixed, "fpr95", 0.05)
    assert mixed["fpr95_diff"] == 0  # it is the true model


@pytest.mark.parametrize("family", groups.MODELS)
def test_a_sample_of_the_calibration_benchmark(executable, family):
    for engine, replicates in (("fast", 60), ("cmdstan", 12)):
        rows = calibration.calibrate((groups.calibration_config(family, engine), replicates))
        assert {"effect", "u_sd"} < {row["parameter"] for row in rows}
        assert min(row["p"] for row in rows) > 5e-4
        assert rows[0]["lost"] <= 1


def test_a_graph_lays_its_groups_out(tmp_path):
    design = design_of(
        tmp_path,
        graph={
            "groups": {
                "school": {"count": [4, 5]},
                "pupil": {"size": "uniform(2, 6)", "within": "school"},
            },
            "variables": {
                "x": {"distribution": "allocation", "per": "pupil", "within": "school"},
                "time": {"distribution": "position", "within": "pupil"},
                "u": {"sd": [0.2, 0.8], "per": "school"},
                "y": {"parents": {"u": 1, "time": 0.1}},
            },
        },
        data={
            "family": "beta",
            "link": "logit",
            "location": 0.1,
            "phi": 3,
            "boundary": 0.01,
            "effect": 0,
            "n": 200,
        },
        fit={"family": "beta", "link": "logit", "formula": "y ~ x + time + (1 | school / pupil)"},
    )
    assert len(design.conditions) == 4
    dataset = Dataset(design.generator, design.conditions[-1], 1)
    assert dataset.redrawn_rows > 0
    pupils = dataset.frame.group_by("pupil").agg(
        pl.col("school", "x", "u").unique(),
        pl.len(),
        counts=(pl.col("time") == pl.int_range(pl.len())).all(),
    )
    assert pupils.select(pl.col("school", "x", "u").list.len().max()).row(0) == (1, 1, 1)
    assert pupils["counts"].all()
    assert {3, 4, 5} < set(pupils["len"]) <= {1, 2, 3, 4, 5, 6}
    schools = pupils.group_by(pl.col("school").list.first()).agg(
        rows=pl.sum("len"), gap=(pl.col("x").list.first() - 0.5).sum().abs()
    )
    assert (schools["rows"].to_list(), schools["gap"].max() <= 0.5) == ([40] * 5, True)


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("bernoulli", "logit")])
def test_a_difference_averages_over_the_effects(tmp_path, executable, family, link):
    graph = groups.graph(10, 0.8)
    graph["variables"] |= {"v": {"sd": 0.6, "per": "g"}, "y": {"parents": {"u": 1, "x:v": 1}}}
    model = {"family": family, "link": link}
    config = {
        "data": model | {"location": 0.3, "effect": 0.5, "n": 400},
        "estimands": ["difference"],
    }
    design = design_of(tmp_path, graph=graph, fit=model | {"formula": "y ~ x + (1 | g)"}, **config)
    fitter = DatasetFitter(design, 0, 1, executable)
    inverse, start = (np.exp, np.log(0.3)) if link == "log" else (special.expit, special.logit(0.3))

    def mean(centre, sd):
        return inverse(np.add.outer(centre, 0 * NORMAL) + np.multiply.outer(sd, NORMAL)).mean(
            axis=-1
        )

    row = fitter.row(*design.models)
    assert row["effect"] == pytest.approx(mean(start + 0.5, 1.0) - mean(start, 0.8), rel=0.01)
    first, slope, sd = (m.chains.ravel() for m in fitter.fit(*design.models).marginals.values())
    assert row["q50"] == pytest.approx(
        np.median(mean(first + slope, sd) - mean(first, sd)), rel=0.02
    )


def test_each_criterion_predicts_what_the_docs_say(tmp_path, executable, monkeypatch):
    design = design_of(
        tmp_path,
        graph=groups.graph(10, 3.0),
        data={
            "family": "normal",
            "link": "identity",
            "location": 0,
            "phi": 1,
            "effect": 0,
            "n": 1500,
        },
        fit={
            "family": "normal",
            "link": "identity",
            "formula": ["y ~ x + z + (1 | g)", "y ~ x + z"],
        },
        metrics=["loo", "kfold", "log_score", "crps", "rmse", "waic", "dic", "aic"],
    )
    refit, split = Fit.refit, []

    def watched(self, kept, *names):
        split.append(set(kept.reshape(-1, 10).sum(axis=1)))
        return refit(self, kept, *names)

    monkeypatch.setattr(Fit, "refit", watched)
    mixed, plain = (DatasetFitter(design, 0, 1, executable).row(key) for key in design.models)
    assert split == [{0, 10}] * 20
    known, new = stats.norm(0, 1.05).entropy(), stats.norm(0, 10**0.5).entropy()
    for total in (-mixed["elpd_loo"], mixed["waic"] / 2, mixed["dic"] / 2):
        assert total / 1500 == pytest.approx(known, abs=0.07)
    assert -mixed["elpd_kfold"] / 1500 == pytest.approx(new, abs=0.15)
    for name in ("elpd_kfold", "test_log_score", "test_crps", "test_rmse"):
        assert mixed[name] == pytest.approx(plain[name], rel=0.02)


def test_stated_priors_reach_the_sds_and_correlations():
    table = clustered("normal", "identity", slope=0.3)
    prior = ["sd=lognormal(-1, 0.01)", "sd[g: x]=lognormal(0, 0.01)", "cor=lkj(5000)"]
    means = fit(
        table, "y ~ x + (1 + x | g)", "normal:identity", prior=prior, engine="fast"
    ).draws.mean()
    assert means.select("sd[g]", "sd[g: x]", "cor[g: Intercept, x]").row(0) == pytest.approx(
        (np.exp(-1), 1, 0), abs=0.01
    )


def test_the_correlations_prior_is_lkj():
    """Under lkj(2), each correlation of three effects has a variance of 1 / 6."""
    posterior = posterior_of(
        "normal", "identity", clustered("normal", "identity"), "y ~ (1 + x + h | g)", WEAK
    )
    rng, u = np.random.default_rng(1), np.zeros((40_000, posterior.dimension))
    for term in (term for term in posterior.prior.terms if term.distribution.name == "beta"):
        u[:, term.entry] = special.logit(rng.beta(*term.distribution.arguments, len(u)))
    roots = posterior.likelihood.roots(u)
    assert (roots @ roots.mT).var(axis=0)[np.tril_indices(3, -1)] == pytest.approx(
        [1 / 6] * 3, abs=0.005
    )


def test_a_study_from_real_data_resamples_whole_groups(tmp_path):
    formula = "Reaction ~ Days + (Days | Subject)"
    options = ("--formula", formula, "--treatment", "Days", "--model", "normal:identity")
    glmsim("init", "--from", real_data("sleepstudy.csv"), *options, "-o", tmp_path / "c.yaml")
    design = expand(tmp_path / "c.yaml").design
    (condition,) = [c for c in design.conditions if c.effect_label == "estimated"][:1]
    table = pl.concat(
        Dataset(design.generator, condition, at).frame.head(30) for at in range(1, 150)
    )
    slopes = table.group_by("Subject").agg(
        pl.len(), slope=pl.cov("Days", "Reaction") / pl.var("Days")
    )
    assert set(slopes["len"]) == {10}
    assert slopes["slope"].mean() == pytest.approx(10.5, abs=1)
    assert slopes["slope"].std() == pytest.approx(6.9, abs=1)
    assert len(study_of(tmp_path, tmp_path / "c.yaml", "--replicates", 2).results) >= 11


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ (1|g)", "y ~ 1 + (1 | g)"),
        ("y ~ (x | g) + x", "y ~ x + (1 + x | g)"),
        ("y ~ 0 + x + (x - 1 | g) + (1|g)", "y ~ x - 1 + (1 | g) + (0 + x | g)"),
        ("y ~ (1 | a/b) + x - 1; phi ~ x", "y ~ x - 1 + (1 | a) + (1 | a:b); phi ~ x"),
        ("k | trials(m) ~ (a + b) + (1 | `my (g)`)", "k | trials(m) ~ a + b + (1 | `my (g)`)"),
    ],
)
def test_spellings(text, expected):
    assert parse_formula(text).text == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x * (1 | g)", "added to the other terms"),
        ("y ~ x + (x || g)", "without a correlation"),
        ("y ~ x + (1 | g) + (x | g)", "twice"),
        ("y ~ x + (1 | log(g))", "name the groups"),
        ("y ~ x + (s(x) | g)", "cannot hold"),
        ("y ~ x + (1 | y)", "response"),
        ("y ~ x; phi ~ (1 | g)", "only the first formula"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)
