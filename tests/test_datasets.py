import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML
from scipy import special, stats

import glmsim as api
from glmsim.errors import InputError
from glmsim.generators.dataset import Dataset
from glmsim.plan.expand import expand
from helpers import ROOT, all_rows, glmsim, write_config


def first_dataset(config, replicate=1):
    design = expand(config).design
    return Dataset(design.generator, design.conditions[0], replicate)


def regression(table, response, *predictors):
    x = np.column_stack([np.ones(len(response)), *(table[name] for name in predictors)])
    estimate = np.linalg.lstsq(x, response)[0]
    return [*estimate, (response - x @ estimate).std()]


def test_the_default_graph_is_the_papers(tmp_path):
    data = {
        "family": "transformed_normal",
        "shape": "asymmetric",
        "effect": "positive",
        "n": 200_000,
    }
    table = first_dataset(write_config(tmp_path, data=data)).table
    logit_y = special.logit(table["y"])
    assert regression(table, table["x"], "z1", "z2", "z3") == pytest.approx(
        [0, 0.65, 0, 0.8, 0.5], abs=0.01
    )
    assert regression(table, logit_y, "x", "z1", "z2") == pytest.approx(
        [-np.log(3), 0.3, 0.65, 0.8, 0.8], abs=0.015
    )
    assert regression(table, table["z4"], "x", "y") == pytest.approx([0, 0.8, 1, 0.5], abs=0.02)


def test_declaring_the_papers_graph_changes_nothing(tmp_path):
    graph = YAML(typ="safe").load(ROOT / "configs/defaults.yaml")["graph"]
    assert (
        expand(write_config(tmp_path, graph=graph)).design == expand(write_config(tmp_path)).design
    )


def test_bernoulli_and_uniform_variables(tmp_path):
    variables = {
        "u": {"distribution": "uniform", "lower": 2, "upper": 3},
        "x": {"distribution": "bernoulli", "p": 0.2, "parents": {"u": 0.5}},
    }
    config = write_config(
        tmp_path, graph={"variables": variables}, data={"n": 100_000}, fit={"formula": "y ~ x"}
    )
    table = first_dataset(config).table
    assert stats.kstest(table["u"], stats.uniform(2, 1).cdf).pvalue > 0.001
    assert table["x"].mean() == pytest.approx(
        special.expit(np.log(0.25) + 0.5 * table["u"]).mean(), abs=0.006
    )


@pytest.mark.parametrize(
    ("family", "link", "location", "phi", "lost"),
    [
        ("beta", "logit", 0.5, 0.1, 2 * stats.beta(0.05, 0.05).cdf(1e-6)),
        ("gamma", "log", 1, 0.005, stats.gamma(0.005, scale=200).cdf(1e-6)),
    ],
)
def test_boundary_rows_are_redrawn_and_counted(tmp_path, family, link, location, phi, lost):
    data = {"family": family, "link": link, "location": location, "phi": phi, "shape": None}
    data |= {"effect": 0, "z1_y": 0, "z2_y": 0, "n": 3000, "boundary": 1e-6}
    dataset = first_dataset(write_config(tmp_path, data=data))
    y = dataset.table["y"]
    assert len(set(y)) == 3000
    assert y.min() > 1e-6
    assert dataset.redrawn_rows / (dataset.redrawn_rows + 3000) == pytest.approx(lost, abs=0.02)


def test_a_condition_that_loses_nearly_every_row_is_refused(tmp_path):
    with pytest.raises(InputError, match="on the boundary"):
        expand(write_config(tmp_path, data={"phi": 1e-5}))


def test_a_formula_cannot_recode_the_treatment(tmp_path):
    graph = {"variables": {"x": {"distribution": "bernoulli"}}}
    expand(write_config(tmp_path, graph=graph, fit={"formula": "y ~ C(x)"}))
    with pytest.raises(InputError, match="codes the treatment"):
        expand(write_config(tmp_path, graph=graph, fit={"formula": "y ~ C(x, Treatment(1))"}))


def test_held_out_rows_are_new(tmp_path):
    dataset = first_dataset(write_config(tmp_path))
    assert not set(dataset.held_out["x"]) & set(dataset.table["x"])


def run(tmp_path, config, *options):
    glmsim("run", config, "-o", tmp_path / "study", *options)
    return api.open_study(tmp_path / "study")


def assert_nominal(row):
    assert abs(row["coverage"] - 0.95) < 3 * (0.95 * 0.05 / row["estimates_used"]) ** 0.5
    assert row["estimates_lost"] == 0


def test_custom_graph_has_nominal_coverage_and_the_textbook_confounding(tmp_path):
    variables = {
        "c": {"sd": 2},
        "dose": {"sd": 1, "parents": {"c": 0.5}},
        "y": {"parents": {"c": 0.3}},
    }
    config = write_config(
        tmp_path,
        replicates=500,
        graph={"treatment": "dose", "variables": variables},
        data={
            "family": "normal",
            "link": "identity",
            "shape": None,
            "location": 1,
            "phi": 1,
            "effect": 0.4,
        },
        fit={"family": "normal", "link": "identity", "formula": ["y ~ dose + c", "y ~ dose"]},
    )
    adjusted, confounded = run(tmp_path, config).summarize("formula").to_dicts()
    assert_nominal(adjusted)
    # The omitted coefficient times cov(dose, c) / var(dose).
    assert abs(confounded["bias"] - 0.3 * 2 / 2) < 3 * confounded["bias_mcse"] < 0.02


def test_drawn_values_are_stored_and_respected(tmp_path):
    data = {"family": "gamma", "link": "log", "shape": None, "n": 60}
    data |= {"location": "lognormal(0, 1)", "phi": "uniform(3, 30)", "effect": "normal(0, 1)"}
    study = run(
        tmp_path,
        write_config(tmp_path, replicates=400, data=data, fit={"family": "gamma", "link": "log"}),
    )
    rows = study.results
    assert stats.kstest(rows["phi"], stats.uniform(3, 27).cdf).pvalue > 0.001
    np.testing.assert_allclose(rows["bias"], rows["mean"] - rows["effect"], atol=1e-12)
    (summary,) = study.summarize().to_dicts()
    assert_nominal(summary)
    assert summary["effect"] == "normal(0, 1)"
    assert summary["empirical_se"] == pytest.approx(summary["model_se"], rel=0.15)


def test_a_study_from_a_table_keeps_its_rows_and_its_coverage(tmp_path):
    rng = np.random.default_rng(5)
    site, age = rng.choice(["a", "b", "c"], 300), rng.exponential(10, 300)
    arm = np.where(rng.random(300) < special.expit(age / 10 - 1), "new", "control")
    mean = np.exp(3 + 0.3 * (arm == "new") + 0.02 * age + 0.2 * (site == "b"))
    data, config = tmp_path / "trial.csv", tmp_path / "configs/trial.yaml"
    pl.DataFrame(
        {"cost": rng.gamma(5, mean / 5), "arm": arm, "age (y)": age, "site": site}
    ).write_csv(data)
    formula = "cost ~ arm + `age (y)` + site"
    glmsim(
        "init",
        "--from",
        data,
        "--formula",
        formula,
        "--treatment",
        "arm",
        "--model",
        "gamma:log",
        "-o",
        config,
    )
    glmsim("plan", config, "-o", tmp_path / "study", "--replicates", 60)
    data.unlink()
    glmsim("run", tmp_path / "study")

    study = api.open_study(tmp_path / "study")
    assert_nominal(study.summarize([], where={"fit_family": "gamma"}).row(0, named=True))
    rows = all_rows(tmp_path / "study")
    assert sorted(set(rows["effect"])) == [0, pytest.approx(0.3, abs=0.15)]
    glmsim("replay", tmp_path / "study", rows["fit_id"][0], "-o", tmp_path / "fit")
    assert set(pl.read_csv(tmp_path / "fit/data.csv")["age (y)"]) <= set(age)


def test_a_study_from_percentages_is_the_study_of_their_shares(tmp_path):
    rng = np.random.default_rng(6)
    x = rng.normal(size=200)
    mean = special.expit(0.5 * x - 1)
    share = rng.beta(12 * mean, 12 * (1 - mean))
    truths = []
    for name, y, bounds in (("share", share, ()), ("percent", 100 * share, ("--bounds", 0, 100))):
        data, config = tmp_path / f"{name}.csv", tmp_path / f"{name}.yaml"
        pl.DataFrame({"y": y, "x": x}).write_csv(data)
        model = ("--formula", "y ~ x", "--treatment", "x", "--model", "beta:logit")
        glmsim("init", "--from", data, *model, *bounds, "-o", config)
        truths.append(expand(config).design.conditions[-1].values)
    assert truths[1] == pytest.approx(truths[0], rel=0.02)
    assert truths[1]["effect"] == pytest.approx(0.5, abs=0.15)
    assert "(response - 0) / 100" in config.read_text()
