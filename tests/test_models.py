"""Every family in studies, in `check` and in `init --from`, against values known from theory."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import glmsim as api
from glmsim.distributions.families import FAMILIES
from glmsim.fitting.metrics import METRICS, metric_columns
from glmsim.plan.expand import expand
from glmsim.summary.findings import Findings
from helpers import (
    CONTINUOUS,
    glmsim,
    is_near,
    real_data,
    simulated,
    study_of,
    true_values,
    write_config,
)

ARMS = "graph: {variables: {x: {distribution: bernoulli, p: %s}%s}}\nsampler: {engine: fast}\n"
NEW = [name for name in FAMILIES if name == "student" or name not in dict(CONTINUOUS)]


def test_the_width_of_a_poisson_interval(tmp_path):
    effect = np.log(6.25 / 2.17)
    text = f"data: {{family: poisson, link: log, location: 2.17, effect: {effect}, n: 300}}\n"
    text += "fit: {family: poisson, link: log, formula: y ~ x}\nreplicates: 60\n"
    rows = study_of(tmp_path, ARMS % (0.5, "") + text).results
    assert (rows["q975"] - rows["q025"]).mean() == pytest.approx(0.252, abs=0.004)


def test_poisson_regression_fails_on_overdispersed_counts(tmp_path):
    text = "data: {family: negative_binomial, link: log, location: 5, phi: 2, effect: 0, n: 200}\n"
    text += "fit: {family: [poisson, negative_binomial, normal], link: [log, identity],"
    text += " formula: y ~ x}\n"
    text += "exclude: {fit_family: normal, fit_link: log}\nreplicates: 500\n"
    poisson, *others = study_of(tmp_path, ARMS % (0.5, "") + text).summarize().to_dicts()
    assert is_near(poisson, "fpr95", 0.295)
    assert [is_near(row, "fpr95", 0.05) for row in others] == [True, True]


def test_unequal_variances_need_a_formula_for_phi(tmp_path):
    """Arms of about 38 and 22, with sds 1.11 and 1.84."""
    text = ARMS % (22 / 60, f", phi: {{parents: {{x: {np.log(1.84 / 1.11)}}}}}")
    text += "data: {family: normal, link: identity, location: 0, phi: 1.11, effect: 0, n: 60}\n"
    text += "fit: {family: normal, link: identity, formula: [y ~ x, y ~ x; phi ~ x]}\n"
    text += "replicates: 2500\n"
    equal, welch = study_of(tmp_path, text).summarize().to_dicts()
    assert is_near(equal, "fpr95", 0.084)
    assert is_near(welch, "fpr95", 0.049)
    assert welch["fpr95_diff"] == 0 < equal["fpr95_diff"]  # the second is the true model


@pytest.mark.parametrize("family", NEW)
def test_a_family_works_as_truth_and_fit_in_every_metric(tmp_path, family):
    link = FAMILIES[family].links()[0]
    data = {"family": family, "link": link, "shape": None, "effect": [0, 0.3], "n": 120}
    fit = {"family": [family, "normal"], "link": list({link, "identity"})}
    config = write_config(
        tmp_path,
        replicates=1,
        data=data | true_values(family, link),
        fit=fit,
        exclude=[{"fit_family": "normal", "fit_link": link}] * (link != "identity"),
        metrics=list(METRICS),
    )
    study = study_of(tmp_path, config)
    rows = study.results.filter(fit_family=family)
    assert rows.select(metric_columns(METRICS)).null_count().sum_horizontal().item() == 0
    assert (rows["bias"].abs() < 4 * rows["sd"]).to_list() == [True, True]
    assert ((rows["aic"] + 2 * rows["elpd_loo"]).abs() < 6).all()
    # Only the CRPS sets probabilities against densities.
    (linear,) = study.summarize("fit_family", where={"fit_family": "normal"}).to_dicts()
    assert linear["test_crps_diff"] is not None
    assert (linear["aic_diff"] is None) == (family != "student")
    assert Findings.of(study._view("fit", None)).selection["choices_used"].to_list() == [2] * 11
    glmsim("replay", study.folder, rows["fit_id"][0], "-o", tmp_path / "fit")
    assert pl.read_parquet(tmp_path / "fit/draws.parquet")["x"].mean() == pytest.approx(
        rows["mean"][0]
    )


def test_each_family_takes_the_values_that_it_has(tmp_path):
    data = {"family": ["poisson", "zero_inflated_negative_binomial"], "link": "log", "shape": None}
    data |= {"location": 3, "phi": [1, 5], "zi": 0.2, "x_zi": [0, 1], "effect": 0}
    graph = {"variables": {"x": {"distribution": "bernoulli"}, "zi": {"parents": {"x": 0}}}}
    fit = {"family": ["poisson", "zero_inflated_poisson"], "link": "log"}
    fit["formula"] = ["y ~ x", "y ~ x; zi ~ x"]
    study = study_of(tmp_path, write_config(tmp_path, data=data, graph=graph, fit=fit))
    table = study.summarize()
    assert table.select("phi", "x_zi").unique(maintain_order=True).rows() == [
        (None, None),
        *((phi, slope) for phi in (1, 5) for slope in (0, 1)),
    ]
    assert table["fits_planned"].to_list() == [3] * 15
    # With more zeros in one arm the means differ, and Poisson regression is right to say so.
    assert table.filter(x_zi=1, phi=1)["other_target"].to_list() == ["mean", None, None]
    glmsim("report", study.folder)


@pytest.mark.parametrize(
    ("family", "link", "fitted"),
    [
        (
            "bernoulli",
            "logit",
            "bernoulli binomial poisson hurdle_gamma ordered_beta cumulative normal",
        ),
        ("binomial", "logit", "binomial poisson hurdle_gamma cumulative normal"),
        ("poisson", "log", "poisson hurdle_gamma normal"),
        ("cumulative", "logit", "poisson gamma hurdle_gamma cumulative normal"),
        ("hurdle_gamma", "log", "hurdle_gamma normal"),
        ("beta", "logit", "gamma hurdle_gamma ordered_beta normal"),
    ],
)
def test_any_model_that_can_take_the_data_is_fitted(tmp_path, family, link, fitted):
    data = {"family": family, "link": link, "shape": None, "effect": 0} | true_values(family, link)
    offered = "bernoulli binomial poisson gamma hurdle_gamma ordered_beta cumulative normal"
    config = write_config(
        tmp_path, data=data, fit={"family": offered.split(), "link": ["log", "logit"]}
    )
    models = expand(config).design.models.values()
    assert list(dict.fromkeys(model.family for model in models)) == fitted.split()


def test_a_logged_response_is_on_the_log_links_scale(tmp_path):
    data = {"family": "transformed_normal", "link": "log", "shape": "ramp", "effect": 0.3}
    fit = {"family": ["transformed_normal", "normal"], "link": ["log", "identity"]}
    fit["formula"] = ["y ~ x + z1", "log(y) ~ x + z1", "sqrt(y) ~ x + z1"]
    rows = study_of(tmp_path, write_config(tmp_path, replicates=1, data=data, fit=fit)).results
    biases = {
        (r["fit_link"], r["formula"][0]): r["bias"]
        for r in rows.to_dicts()
        if r["fit_family"][0] == "t" or r["fit_link"] == "identity"
    }
    assert biases["identity", "l"] == pytest.approx(biases["log", "y"], abs=0.03)
    assert (biases["identity", "s"], ("log", "l") in biases) == (None, False)


def checked(folder, table, formula, *options):
    pl.DataFrame(table).write_csv(folder / "data.csv")
    arguments = ("--formula", formula, "--engine", "fast", "-o", folder / "out", *options)
    notes = glmsim("check", folder / "data.csv", *arguments).stderr
    tables = (pl.read_csv(folder / f"out/{name}.csv") for name in ("comparison", "coefficients"))
    return *tables, notes


@pytest.mark.parametrize("family", NEW)
def test_check_and_init_pick_the_family_that_made_the_data(tmp_path, family):
    link = FAMILIES[family].links()[0]
    table = simulated(family, link, n=700, seed=2)
    formula = "y" + " | trials(trials)" * FAMILIES[family].has_trials + " ~ x + z"
    comparison, *_ = checked(tmp_path, table, formula)
    own = comparison.filter(family=family, link=link).row(0, named=True)
    assert own["elpd_diff"] > -4
    residuals = pl.read_csv(tmp_path / "out/residuals.csv")[f"{family}:{link}"]
    assert stats.kstest(residuals, "norm").pvalue > 0.001

    config, model = tmp_path / "c.yaml", ("--model", f"{family}:{link}")
    glmsim(
        "init",
        "--from",
        tmp_path / "data.csv",
        "--formula",
        formula,
        "--treatment",
        "x",
        *model,
        "-o",
        config,
    )
    values = expand(config).design.conditions[-1].values
    for name, true in true_values(family, link).items():
        keys = [key for key in values if key.partition("[")[0] == name]
        assert name == "trials" or [values[key] for key in keys] == pytest.approx(
            np.ravel(true), rel=0.5, abs=0.3
        ), name
    assert study_of(tmp_path, config, "--replicates", 1).excluded.is_empty()


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["no", "yes"], ()),
        (["FALSE", "TRUE"], ()),
        (["alive", "Dead"], ()),
        (["well", "ill"], ("--levels", "well,ill")),
        (["low", "medium", "high"], ()),
        (["2 - some", "3 - much", "10 - all"], ()),
        (["bronze", "silver", "gold"], ("--levels", "Bronze, Silver, Gold")),
    ],
)
def test_labels_are_read_in_their_order(tmp_path, labels, options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    codes = np.digitize(x + rng.logistic(size=300), [0, 1][: len(labels) - 1])
    model = ("--model", "bernoulli:logit" if len(labels) == 2 else "cumulative:logit")
    _, terms, notes = checked(
        tmp_path, {"y": np.array(labels)[codes], "x": x}, "y ~ x", *model, *options
    )
    assert terms.filter(term="x", parameter="mu")["mean"].item() == pytest.approx(1, abs=0.4)
    assert f"1 for {labels[len(labels) == 2]!r}" in notes


def test_labels_of_no_known_order_are_not_guessed_at():
    table = {"y": ["bronze", "gold", "silver"] * 9, "x": np.arange(27.0)}
    with pytest.raises(api.InputError, match="--levels bronze,gold,silver"):
        api.fit(table, "y ~ x", "cumulative:logit")
    order = ["bronze", "silver", "gold"]
    declared = pl.DataFrame(table).cast({"y": pl.Enum(order)})
    fits = (
        api.fit(data, "y ~ x", "cumulative:logit", engine="fast", **more).draws
        for data, more in ((declared, {}), (table, {"levels": order}))
    )
    assert next(fits).equals(next(fits))


def test_a_smooth_for_the_spread(tmp_path):
    table = pl.read_csv(real_data("mcycle.csv"))
    fits = [
        checked(tmp_path, table, f"accel ~ s(times, k=20){part}", "--model", "normal:identity")[0]
        for part in ("", "; phi ~ s(times)")
    ]
    assert fits[1]["elpd_loo"].item() > fits[0]["elpd_loo"].item() + 40
    assert set(pl.read_csv(tmp_path / "out/figures/smooths_normal_identity.csv")["parameter"]) == {
        "mu",
        "phi",
    }


@pytest.mark.parametrize(
    ("formula", "model"),
    [("y ~ x + offset(log(t))", "poisson:log"), ("log(y + 1) ~ x", "normal:identity")],
)
def test_a_study_from_data_keeps_offsets_and_the_left_side(tmp_path, formula, model):
    rng = np.random.default_rng(0)
    x, t = rng.integers(2, size=400), rng.lognormal(2, 1, 400)
    pl.DataFrame({"y": rng.poisson(t * np.exp(0.3 * x)), "x": x, "t": t}).write_csv(
        tmp_path / "d.csv"
    )
    options = (
        "--formula",
        formula,
        "--treatment",
        "x",
        "--model",
        model,
        "-o",
        tmp_path / "c.yaml",
    )
    glmsim("init", "--from", tmp_path / "d.csv", *options)
    (row,) = study_of(tmp_path, tmp_path / "c.yaml", "--replicates", 15).summarize([]).to_dicts()
    assert is_near(row, "coverage", 0.95)
    assert row["estimates_used"] == 90
