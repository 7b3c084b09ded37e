import json
import re

import numpy as np
import polars as pl
import pytest

import glmsim as api
from glmsim.check import compare
from glmsim.check.problem import Options, pose
from glmsim.model.assemble import assemble
from glmsim.model.maximum import maximum_likelihood
from glmsim.store.convergence import Limits
from helpers import REFERENCE, as_r_names, glmsim, real_data, reference, simulated

ML_FITS = json.loads((REFERENCE / "ml_fits.json").read_text())["fits"]
GENERAL_FITS = json.loads((REFERENCE / "ml_fits_general.json").read_text())
GENERAL_FITS = [fit for fit in GENERAL_FITS if "group_sd" not in fit]


def classical_fit(data, formula, family, link):
    problem = pose(real_data(data), formula, Options([f"{family}:{link}"], ["flat"]))
    assembled = assemble(problem.models[0], problem.frame)
    return assembled, maximum_likelihood(assembled.posterior.likelihood, assembled.penalty)


@pytest.mark.parametrize(
    "fit", ML_FITS, ids=lambda fit: f"{fit['data']}-{fit['family']}-{fit['link']}"
)
def test_maximum_likelihood_matches_r(fit):
    formula = " ".join(
        f"C({word})" if word in fit["factors"] else word for word in fit["formula"].split()
    )
    assembled, found = classical_fit(fit["data"], formula, fit["family"], fit["link"])
    posterior = assembled.posterior
    assert found.log_likelihood == pytest.approx(fit["logLik"], abs=1e-4)
    assert found.df == fit["n_parameters"]
    errors = (posterior.coefficients(found.mode.theta)[:-1] - fit["coefficients"]) / fit[
        "se_observed"
    ]
    assert np.abs(errors).max() < 0.001
    spread = np.linalg.norm(posterior.layout.to_coefficients[:-1] @ found.mode.scale, axis=1)
    np.testing.assert_allclose(spread, fit["se_observed"], rtol=0.001)


@pytest.mark.parametrize("fit", GENERAL_FITS, ids=lambda fit: f"{fit['family']}-{fit['link']}")
def test_general_maximum_likelihood_matches_r(fit):
    formula = re.sub(r"(Group|Age) \+", r"C(\1) +", fit["formula"])
    assembled, found = classical_fit(f"{fit['data']}.csv", formula, fit["family"], fit["link"])
    assert found.log_likelihood == pytest.approx(fit["log_likelihood"], abs=1e-3)
    assert (found.df, assembled.posterior.likelihood.count) == (fit["df"], fit["n"])
    ours = {as_r_names(name): value for name, value in assembled.named(found.mode.theta).items()}
    for term, expected in fit["coefficients"].items():
        name = term.replace(" ", "").removeprefix("count_").replace("zero_", "zi~")
        name = re.sub(r"^(\d)\|\d$", r"thresholds[\1]", re.sub(r"factor\((\w+)\)", r"\1", name))
        assert ours[name] == pytest.approx(expected, abs=0.01 * fit["se"][term]), term
    for term, expected in fit.get("log_phi_coefficients", {}).items():
        assert ours[f"phi~{term.replace(' ', '')}"] == pytest.approx(expected, rel=2e-3), term
    for name in (name for name in ("phi", "nu") if fit.get(name)):
        assert ours[name] == pytest.approx(fit[name], rel=2e-3)


def test_smoothness_is_that_of_mgcvs_reml():
    rows = reference("rent_smooth_fits.csv")
    (row,) = (
        r
        for r in rows
        if (r["family"], r["link"], r["smoothing"]) == ("normal", "identity", "REML")
    )
    _, found = classical_fit("rent.csv", "R ~ s(Fl) + s(A) + C(loc) + C(H)", "normal", "identity")
    assert (found.df, found.log_likelihood) == pytest.approx(
        (float(row["df"]), float(row["logLik"])), abs=0.1
    )


def test_rent_reproduces_bamlss(tmp_path):
    models = ("--model", "normal:identity", "--model", "gamma:log")
    glmsim(
        "check",
        real_data("rent.csv"),
        "--formula",
        "R ~ s(Fl) + s(A) + C(loc) + C(H)",
        *models,
        "-o",
        tmp_path,
    )
    table = pl.read_csv(tmp_path / "comparison.csv")
    assert table.select("rank", "family").rows() == [(1, "gamma"), (2, "normal")]
    for published in json.loads((REFERENCE / "rent_bamlss.json").read_text())["published"]:
        ours = table.filter(family=published["family"]).row(0, named=True)
        for name, theirs, tolerance in (
            *(("dic", "DIC", 4), ("waic1", "WAIC1", 4), ("waic", "WAIC2", 4)),
            *(("pd", "pd", 3), ("crps", "crps", 0.3)),
        ):
            assert ours[name] == pytest.approx(published[theirs], abs=tolerance)


def test_exact_ones_get_a_remedy(tmp_path):
    arguments = ("--formula", "accuracy1 ~ dyslexia * iq", "--model", "beta:logit", "-o", tmp_path)
    message = glmsim("check", real_data("reading_skills.csv"), *arguments, status=2).stderr
    assert all(
        part in message
        for part in ("'accuracy1'", "13 are on the boundary", "lines ", "ordered_beta")
    )


@pytest.fixture
def shares():
    return pl.DataFrame(simulated("beta", "logit", n=150))


def test_without_models_it_tries_those_that_suit(tmp_path, shares):
    shares.write_csv(tmp_path / "data.csv")
    glmsim(
        "check",
        tmp_path / "data.csv",
        "--formula",
        "y ~ x + z",
        "--engine",
        "fast",
        "--kfold",
        3,
        "-o",
        tmp_path,
    )
    table = pl.read_csv(tmp_path / "comparison.csv")
    assert set(table["family"]) == {
        "beta",
        "kumaraswamy",
        "simplex",
        "transformed_normal",
        "normal",
    }
    assert table["elpd_diff"].to_list() == pytest.approx(
        (table["elpd_loo"] - table["elpd_loo"].max()).to_list()
    )
    assert table["elpd_kfold_diff_se"].count() == len(table)
    terms = pl.read_csv(tmp_path / "coefficients.csv").filter(family="beta", link="logit")
    assert terms["term"].to_list() == ["Intercept", "x", "z", "phi"]
    assert ((terms["mean"] - pl.Series([-0.405, 0.3, -0.4, 6])).abs() < 3 * terms["sd"]).all()


def test_scores_stay_on_the_users_scale(shares):
    percent = shares.with_columns(y=20 + 50 * pl.col("y"))
    rescaled, direct = (
        api.fit(
            percent, "y ~ x + z", "normal:identity", prior="flat", engine="fast", bounds=bounds
        ).measures
        for bounds in ((20, 70), None)
    )
    for name in (
        "log_likelihood",
        "aic",
        "bic",
        "dic",
        "waic",
        "waic1",
        "elpd_loo",
        "crps",
        "log_score",
        "spherical",
    ):
        assert rescaled[name] == pytest.approx(direct[name], rel=2e-3), name


def test_the_weak_prior_is_weak_in_any_units(shares):
    table = shares.with_columns(y=1e6 * pl.col("y"), x=1e-4 * pl.col("x") + 50)
    weak, flat = (
        api.fit(table, "y ~ x + z", "normal:identity", prior=prior, engine="fast").coefficients
        for prior in ("weak", "flat")
    )
    assert ((weak["mean"] - flat["mean"]).abs() < 0.12 * flat["sd"]).all()


def test_the_weak_prior_spares_an_interaction_with_an_uncentred_year():
    rng = np.random.default_rng(0)
    year, group = rng.uniform(2000, 2020, 300), rng.choice(["a", "b"], 300)
    table = {"y": rng.normal(0.1 * (year - 2010) * (group == "b"), 1), "year": year, "group": group}
    fit = api.fit(table, "y ~ year * group", "normal:identity", engine="fast")
    assert fit.draws["year:group[T.b]"].mean() == pytest.approx(0.1, abs=0.05)


def test_a_stated_prior_is_used(shares):
    fit = api.fit(
        shares.to_pandas(), "y ~ x + z", "beta:logit", prior=["x=normal(2, 0.001)"], engine="fast"
    )
    assert fit.draws["x"].mean() == pytest.approx(2, abs=0.001)


def test_a_smooth_finds_a_curve_and_leaves_a_line_straight():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-3, 3, (2, 500))
    table = {"y": rng.normal(np.sin(2 * x) + 0.5 * z, 0.3), "x": x, "z": z}
    curved, straight = (
        api.fit(table, f"y ~ s(x, k=15) + {term}", "normal:identity", engine="fast")
        for term in ("s(z)", "z")
    )
    assert curved.draws["phi"].mean() == pytest.approx(0.3, abs=0.03)
    assert 0 <= curved.measures["df"] - straight.measures["df"] + 0.05 < 2.5


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ x + z + both", 150, "both is collinear with x, z"),
        ("y ~ x + one", 150, "column 'one': every row has 1"),
        ("y ~ x + z", 5, "5 usable rows"),
        ("y ~ log(x)", 150, r"log\(x\) is undefined on rows"),
        ("x ~ z", 150, r"column 'x': beta:logit needs values strictly inside \(0, 1\)"),
    ],
)
def test_what_cannot_be_fitted_is_explained(shares, formula, rows, message):
    table = shares.with_columns(both=pl.col("x") - pl.col("z"), one=1.0).head(rows)
    with pytest.raises(api.InputError, match=message):
        api.fit(table, formula, "beta:logit")


def test_a_model_that_did_not_converge_is_not_ranked(tmp_path, shares, monkeypatch):
    monkeypatch.setattr(compare, "Limits", lambda: Limits(min_ess=1e6))
    shares.write_csv(tmp_path / "data.csv")
    arguments = ("--formula", "y ~ x", "--model", "beta:logit", "--engine", "fast", "-o", tmp_path)
    glmsim("check", tmp_path / "data.csv", *arguments, status=1)
    assert pl.read_csv(tmp_path / "comparison.csv").select(
        "rank", "problem", "elpd_loo"
    ).rows() == [(None, "low ESS", None)]
