"""Predictions and the checks for misfit, against closed forms and known faults."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from glmsim import InputError, fit
from glmsim.check.misfit import explanatory, misfit
from glmsim.distributions.families import FAMILIES
from glmsim.engines.draws import Settings
from glmsim.fitting.assess import Assessment
from glmsim.fitting.fit import Fitter
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula
from glmsim.model.model import Model
from glmsim.model.prior_spec import WEAK
from helpers import REFERENCE, ROOT, glmsim, real_data, simulated

LINEAR = ("--model", "normal:identity")


def check(folder, data, formula, *options):
    """What it printed, and the comparison."""
    if isinstance(data, dict):
        pl.DataFrame(data).write_csv(data := folder / "data.csv")
    result = glmsim("check", data, "--formula", formula, "--engine", "fast", "-o", folder, *options)
    return result.output, pl.read_csv(folder / "comparison.csv")


@pytest.mark.parametrize("count", [25, 6000])
def test_predictions_are_those_of_linear_regression(count):
    table = simulated("normal", "identity", count)
    found = fit(table, "y ~ x", "normal:identity", prior="flat", engine="fast")
    new = {"x": np.resize([0.0, 1.0, 0.3 * count**0.5], count)}
    x, at = (np.column_stack([np.ones(count), own["x"]]) for own in (table, new))
    slopes, (squares,), *_ = np.linalg.lstsq(x, table["y"])
    leverages = np.einsum("ij,jk,ik->i", at, np.linalg.inv(x.T @ x), at)
    # A prior that is flat on the sd takes one more degree of freedom.
    mean, response = (
        stats.t(count - 3, at @ slopes, np.sqrt(squares / (count - 3) * (leverages + extra)))
        for extra in (0, 1)
    )
    predicted = found.predict(new)
    for name, known, p in (("q975", mean, 0.975), ("mean", mean, 0.5), ("y_q025", response, 0.025)):
        assert (np.abs(predicted[name].to_numpy() - known.ppf(p)) < 0.25 * known.std()).all(), name
    assert found.cdf(response.ppf(0.8), new) == pytest.approx(0.8, abs=0.02)
    assert response.cdf(found.quantile(0.1, new)) == pytest.approx(0.1, abs=0.02)
    draws = found.simulate(4000, {"x": new["x"][:3]})
    assert draws.std(axis=0) == pytest.approx(response.std()[:3], rel=0.07)


@pytest.mark.parametrize("name", FAMILIES)
def test_quantiles_are_those_of_simulated_responses(name):
    link = FAMILIES[name].links()[0]
    table = simulated(name, link, 80)
    left = "y | trials(trials)" if "trials" in table else "y"
    found = fit(table, f"{left} ~ x + z", f"{name}:{link}", engine="fast")
    new = {key: values[:2] for key, values in table.items()}
    draws, predicted = found.simulate(4000, new), found.predict(new)
    for level, p in (("y_q025", 0.025), ("y_q975", 0.975)):
        limit = predicted[level].to_numpy()
        assert ((draws < limit).mean(axis=0) < p + 0.012).all()
        assert ((draws <= limit).mean(axis=0) > p - 0.012).all()
    assert found.cdf(new["y"], new) == pytest.approx((draws <= new["y"]).mean(axis=0), abs=0.03)
    assert predicted["crps"].to_list() == pytest.approx(
        found.predict()["crps"][:2].to_list(), rel=1e-3
    )


def test_rent_predictions_agree_with_the_reference(tmp_path):
    rent = pl.read_csv(real_data("rent.csv"))
    rent.drop("R").head(50).write_csv(tmp_path / "new.csv", separator=";")
    formula, more = (
        "R ~ s(Fl) + s(A) + C(loc) + C(H)",
        ("--model", "gamma:log", "--newdata", tmp_path / "new.csv"),
    )
    check(tmp_path, real_data("rent.csv"), formula, *LINEAR, *more)
    fitted, new = (pl.read_csv(tmp_path / f"{name}.csv") for name in ("fitted", "predictions"))
    for known in json.loads((REFERENCE / "rent_bamlss.json").read_text())["published"]:
        own = fitted.filter(family=known["family"])
        assert own["crps"].mean() == pytest.approx(known["crps"], abs=0.3)
        assert own["mean"].mean() == pytest.approx(rent["R"].mean(), rel=0.003)
        assert own["line"].to_list() == list(range(2, len(rent) + 2))
        assert new.filter(family=known["family"])["mean"].to_list() == pytest.approx(
            own["mean"][:50].to_list(), rel=0.006
        )


def test_new_rows_line_up_or_are_explained():
    table = simulated("gamma", "log") | {
        "arm": np.resize(["1", "b"], 100),
        "g": np.arange(100) // 5,
    }
    table["y"] *= np.exp(np.sin(table["g"]))
    table["z"][[3, 7]] = np.nan
    found = fit(table, "y ~ z + C(arm) + (1 | g)", "gamma:log", engine="fast")
    assert found.rows.tolist() == [row for row in range(1, 101) if row not in (4, 8)]
    new = {"z": [0, None, 0, 0], "arm": [1, 1, 1, 1], "g": [2, 2, 99, None], "y": [2, 2, None, -1]}
    predicted = found.predict(new)
    assert predicted.select("row", pl.col("crps").is_null()).rows() == [
        (1, False),
        (3, True),
        (4, True),
    ]
    known, unknown, missing = predicted["q975"] / predicted["q025"]
    assert known < 3 < 8 < unknown == missing
    with pytest.raises(InputError, match=r"no category 'c' \(row 1\)"):
        found.predict({"z": [0], "arm": ["c"]})
    with pytest.raises(InputError, match="line up"):
        found.quantile(0.5, new)


def test_arviz_gets_the_draws_and_each_rows_likelihood():
    table = simulated("normal", "identity")
    tree = fit(table, "y ~ x", "normal:identity", engine="fast").to_arviz()
    first, slope, sd = (
        tree.posterior[name].values[..., None] for name in ("Intercept", "x", "phi")
    )
    expected = stats.norm(first + slope * table["x"], sd).logpdf(tree.observed_data["y"].values)
    assert tree.log_likelihood["y"].dims == ("chain", "draw", "row")
    np.testing.assert_allclose(tree.log_likelihood["y"].values, expected, atol=2e-3)


def test_mcycles_unequal_spread_is_named_until_it_is_modelled(tmp_path):
    formula = "accel ~ s(times, k=20)"
    text, _ = check(tmp_path, real_data("mcycle.csv"), formula, *LINEAR)
    assert "the spread is unequal" in text
    assert "phi ~ s(times)" in (tmp_path / "report.html").read_text()
    text, table = check(
        tmp_path,
        real_data("mcycle.csv"),
        formula,
        *LINEAR,
        "--formula",
        f"{formula}; phi ~ s(times)",
    )
    assert "the spread is unequal" not in text
    assert table["formula"].to_list() == [f"{formula}; phi ~ s(times)", formula]
    assert pl.read_csv(tmp_path / "coefficients.csv")["formula"].n_unique() == 2


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("normal", "identity"),
        ("gamma", "log"),
        ("poisson", "log"),
        ("negative_binomial", "log"),
        ("bernoulli", "logit"),
    ],
)
def test_false_alarms_are_as_stated(family, link):
    model, found = Model(family, link, parse_formula("y ~ x + z"), WEAK), []
    for seed in range(200):
        table = simulated(family, link, 120, seed)
        fitted = Fitter(Settings("fast", draws=500), None, (seed,)).fit(
            model, Frame(model.formula, table)
        )
        assessment = Assessment(fitted, (seed,))
        found.append(
            {
                t.check: t.p_value
                for t in misfit(assessment, explanatory(assessment, table, model.formula))
            }
        )
    for p in pl.DataFrame(found):
        assert (p < 0.01).sum() <= 7, p.name
        assert 15 <= (p < 0.2).sum() <= 58, p.name


@pytest.mark.parametrize(
    ("truth", "model", "change", "advice"),
    [
        ("negative_binomial", "poisson:log", None, "Try negative_binomial"),
        ("zero_inflated_poisson", "poisson:log", None, "Try zero_inflated_poisson"),
        ("student", "normal:identity", None, "Try student"),
        ("gamma", "gamma:log", lambda t: t["y"] * np.exp(t["z"] ** 2), "trend in z .* Try s(z)"),
    ],
)
def test_findings_say_what_to_try(truth, model, change, advice):
    table = simulated(truth, "identity" if truth == "student" else "log", 600)
    table["y"] = change(table) if change else table["y"]
    text = " ".join(fit(table, "y ~ x + z", model, engine="fast").findings)
    assert all(part in text for part in advice.split(" .* "))


def test_kfold_ranks_where_loo_is_unreliable(tmp_path):
    table = simulated("normal", "identity", 40)
    table["y"][0], table["x"][0] = 6, 4
    models = (*LINEAR, "--model", "student:identity", "--formula", "y ~ x")
    text, comparison = check(tmp_path, table, "y ~ x + z", *models, "--kfold", 5)
    assert comparison["loo_max_k"].max() > 1
    assert set(comparison["ranked_by"]) == {"elpd_kfold"}
    assert comparison["elpd_kfold"].is_sorted(descending=True)
    assert "ranked by K-fold" in text
    _, unasked = check(tmp_path, table, "y ~ x + z", *LINEAR, "--formula", "y ~ x")
    assert set(unasked["ranked_by"]) == {"elpd_kfold"}


def test_an_empty_cell_has_a_cause(tmp_path):
    cases = ROOT / "tests/cases"
    text, _ = check(tmp_path, cases / "rare-level.csv", "y ~ arm + site", *LINEAR, "--kfold", 5)
    assert "a category that has only a row or two" in text
    text, table = check(tmp_path, cases / "near-constant.csv", "y ~ x", "--model", "gamma:log")
    # Whether rounding hides this maximum depends on where the search starts.
    if "no log-likelihood, AIC or BIC, as" not in text:
        assert table["log_likelihood"][0] == pytest.approx(260.746, abs=0.02)


def test_a_dot_is_missing_and_no_category():
    found = fit(ROOT / "tests/cases/dot-for-missing.csv", "y ~ .", "normal:identity", engine="fast")
    assert found.coefficients["term"].to_list() == ["Intercept", "sex[T.M]", "phi"]
    assert "dropped for a missing 'sex'" in found.notes[-1]


@pytest.mark.parametrize("span", [6, 40])
def test_a_raw_cubic_in_the_year_fits_or_advises_centring(span):
    table = simulated("normal", "identity") | {"year": 2020.0 - np.arange(100) % span}
    try:
        raw = fit(table, "y ~ year + I(year^2) + I(year^3)", "normal:identity", engine="fast")
    except InputError as error:
        assert (span, "centre the column" in str(error)) == (6, True)
    else:
        centred = fit(table, "y ~ poly(year, 3)", "normal:identity", engine="fast")
        assert raw.measures["aic"] == pytest.approx(centred.measures["aic"], abs=0.01)


def test_smooths_by_category_and_of_a_log(tmp_path):
    rng = np.random.default_rng(1)
    x, g = np.exp(rng.uniform(-3, 3, 600)), rng.choice(["bent", "straight"], 600)
    table = {
        "x": x,
        "g": g,
        "y": rng.normal(np.where(g == "bent", np.sin(np.log(x) * 1.5), np.log(x)), 0.2),
    }
    _, comparison = check(tmp_path, table, "y ~ g + s(log(x), by=g)", *LINEAR)
    curves = pl.read_csv(tmp_path / "figures/smooths_normal_identity.csv")
    edf = dict(curves.select("smooth", "edf").rows())
    assert edf["s(log(x)):g[straight]"] < 2.5 < 6 < edf["s(log(x)):g[bent]"]
    assert sum(edf.values()) + 3 == pytest.approx(comparison["df"].item(), abs=0.1)
    phi = pl.read_csv(tmp_path / "coefficients.csv").filter(term="phi")
    assert phi.select("mean", "mle").row(0) == pytest.approx((0.2, 0.2), abs=0.015)


def test_ns_spans_the_natural_splines_on_rs_knots():
    x = np.random.default_rng(1).gamma(2, size=60).round(1)
    frame, wider = (
        Frame(parse_formula("y ~ ns(x, df=4)"), {"x": x, "y": x}),
        np.linspace(-3, 15, 70),
    )
    knots = np.quantile(x, [0, 0.25, 0.5, 0.75, 1])
    # The truncated power basis of Hastie, Tibshirani & Friedman, section 5.2.1.
    cubes = (wider[:, None] - knots).clip(0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    known, ours = np.column_stack([wider, d[:, :-1] - d[:, -1:]]), frame.mu.matrix({"x": wider})
    assert ours.shape[1] == 5
    assert ours @ np.linalg.lstsq(ours, known)[0] == pytest.approx(known, abs=1e-8)
