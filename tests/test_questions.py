"""Estimands, decision rules, richer graphs and calibration, against values that are known."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from scipy import special, stats

import calibration
from glmsim import InputError, plan_study, run_study
from glmsim.distributions.families import FAMILIES
from glmsim.fitting.decisions import Decision
from glmsim.fitting.estimands import mean_responses
from glmsim.generators.dataset import Dataset
from glmsim.metrics import uniformity
from glmsim.metrics.effect import Marginal, Wald
from glmsim.run.agreement import has_converged
from glmsim.run.rows import DatasetFitter
from helpers import PAIRS, ROOT, design_of, findings_of, glmsim, is_near, study_of, true_values

ARMS = """
graph: {variables: {x: {distribution: allocation}}}
fit: {family: normal, link: identity, formula: y ~ x, prior: flat}
sampler: {engine: fast}
"""


def test_two_normal_arms(tmp_path):
    data = "data: {family: normal, link: identity, location: 0, phi: 1, effect: 0.5, n: 100}"
    rules = "decisions: {benefit: P(effect > 0) > 0.975, precise: width95 < 0.79}"
    study = study_of(tmp_path, f"replicates: 2000\n{data}\n{rules}{ARMS}")
    (row,) = study.summarize().to_dicts()
    assert is_near(row, "power95", 0.697)
    assert row["width95"] == pytest.approx(0.79, abs=0.01)
    assert row["decision_benefit"] == pytest.approx(row["power95"], abs=0.005)
    assert (
        row["decision_precise"]
        == (study.results.select(pl.col("q975") - pl.col("q025") < 0.79)).mean().item()
    )


def test_assurance(tmp_path):
    data = "data: {family: normal, link: identity, location: 0, phi: 0.25, n: 50, "
    data += 'effect: "normal(0.2, 0.245)"}'
    rules = "decisions: {benefit: P(effect > 0) > 0.975}"
    (row,) = study_of(tmp_path, f"replicates: 2000\n{data}\n{rules}{ARMS}").summarize().to_dicts()
    assert is_near(row, "decision_benefit", 0.591)


def test_wrong_signs_and_exaggeration(tmp_path):
    data = "data: {family: normal, link: identity, location: 0, phi: 1, effect: 0.05, n: 400}"
    (row,) = study_of(tmp_path, f"replicates: 5000\n{data}{ARMS}").summarize().to_dicts()
    assert is_near(row, "tpr95", 0.079)
    assert is_near(row, "wrong_sign95", 0.007)
    assert abs(row["exaggeration"] - 4.79) < 3 * row["exaggeration_mcse"] < 0.15


def test_the_size_that_a_decision_needs(tmp_path):
    """A t test needs 64 in each arm for 80% power at d = 0.5. A flat prior costs one row more."""
    data = "data: {family: normal, link: identity, location: 0, phi: 1, effect: 0.5, n: [80, 160]}"
    study = study_of(
        tmp_path, f"replicates: 700\n{data}\ndecisions: {{go: P(effect>0)>0.975}}{ARMS}"
    )
    study.report()
    (size,) = pl.read_csv(tmp_path / "study/report/decision_sizes.csv").to_dicts()
    assert size["n_lower"] <= 129 < size["n_upper"] < size["n_lower"] + 30
    assert (tmp_path / "study/report/decision_go.pdf").exists()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_true_models_difference_has_nominal_coverage(tmp_path, executable, name):
    link = "identity" if name in ("normal", "student") else FAMILIES[name].links()[0]
    model, covered = {"family": name, "link": link}, []
    design = design_of(
        tmp_path,
        graph={
            "variables": {
                "x": {"distribution": "allocation"},
                "z": {"sd": 1},
                "y": {"parents": {"z": 0.3}},
            }
        },
        data=model | true_values(name, link) | {"effect": 0.4, "n": 100},
        fit=model | {"formula": "y ~ x + z"},
        estimands=["difference", "ratio"],
    )
    for replicate in range(1, 81):
        row = DatasetFitter(design, 0, replicate, executable).row(*design.models)
        if has_converged(row):
            covered.append((row["truth_rank"], row["ratio.truth_rank"]))
    assert len(covered) >= 78
    for ranks in np.transpose(covered):
        assert np.mean(np.abs(ranks - 0.5) < 0.475) > 0.86
        assert stats.kstest(ranks, "uniform").pvalue > 0.01 / len(FAMILIES)


@pytest.mark.parametrize(("name", "link"), PAIRS[::3])
def test_a_difference_is_that_of_simulated_responses(tmp_path, executable, name, link):
    """Both its truth, and a fit's quick way to it."""
    model = {"family": name, "link": link}
    design = design_of(
        tmp_path,
        graph={
            "variables": {
                "x": {"distribution": "allocation"},
                "z": {"sd": 0.3},
                "y": {"parents": {"z": 0.5}},
            }
        },
        data=model | true_values(name, link) | {"effect": 0.4, "n": 200, "boundary": 1e-12},
        fit=model | {"formula": "y ~ x + z"},
        estimands=["difference"],
    )
    fitter = DatasetFitter(design, 0, 1, executable)
    dataset, rng = fitter.dataset, np.random.default_rng(1)
    shift = np.tile(0.5 * dataset.table["z"], 500)
    control, treated = (
        dataset.condition.member(dataset.truth, {"mu": shift + step}).sample(rng)
        for step in (0, 0.4)
    )
    error = np.std(treated - control) / len(shift) ** 0.5
    assert abs(dataset.true_values("difference")[0] - np.mean(treated - control)) < 4 * error

    fit = fitter.fit(*design.models)
    scenarios = fitter._prepared["y ~ x + z"].scenarios
    w = fit.posterior.linear(fit.draws.theta[0, 100:130])
    exact = [fit.posterior.likelihood.family_for(s.rows, w).mean().mean(axis=0) for s in scenarios]
    quick = [means.chains[0, 100:130] for means in mean_responses(fit, scenarios)]
    assert np.diff(quick, axis=0) == pytest.approx(
        np.diff(exact, axis=0), abs=0.02 * np.diff(exact, axis=0).std()
    )


def test_linear_regression_is_judged_on_log_link_data(tmp_path):
    study = study_of(
        tmp_path,
        """
        replicates: 300
        graph: {variables: {x: {distribution: allocation}}}
        data: {family: gamma, link: log, location: 10, phi: 4, effect: [0, 0.3]}
        fit: {family: normal, link: identity, formula: y ~ x}
        estimands: [coefficient, difference, ratio]
        sampler: {engine: fast}
        """,
    )
    estimates = pl.read_parquet(tmp_path / "study/estimates.parquet")
    assert (len(study.results), len(estimates)) == (600, 1800)
    truths = estimates.filter(effect_label="0.3").group_by("estimand").agg(pl.col("effect").mean())
    expected = {"coefficient": 0.3, "difference": 10 * np.expm1(0.3), "ratio": np.exp(0.3)}
    assert dict(truths.rows()) == pytest.approx(expected)
    table = study.summarize()
    assert table.filter(estimand="coefficient")["coverage"].is_null().all()
    for estimand in ("difference", "ratio"):
        null, other = table.filter(estimand=estimand).to_dicts()
        assert is_near(null, "fpr95", 0.05)
        assert is_near(other, "coverage", 0.95)
        assert other["power95"] > 0.7
    assert any(text.startswith("For the ratio") for text in study.report()[1])


@pytest.mark.parametrize("mediator", ["normal", "bernoulli"])
def test_with_a_mediator_the_truth_is_the_total_effect(tmp_path, mediator):
    study = study_of(
        tmp_path,
        f"""
        replicates: 300
        graph:
          variables:
            x: {{distribution: allocation}}
            m: {{distribution: {mediator}, parents: {{x: 0.8}}}}
            y: {{parents: {{m: 0.5}}}}
        data: {{family: normal, link: identity, location: 0, phi: 1, effect: [0, 0.3]}}
        fit: {{family: normal, link: identity, formula: [y ~ x, y ~ x + m]}}
        estimands: [difference]
        sampler: {{engine: fast}}
        """,
    )
    through = 0.5 * (0.8 if mediator == "normal" else special.expit(0.8) - 0.5)
    gaps = study.results["effect"] - study.results["true_coefficient"]
    assert gaps.to_numpy() == pytest.approx(through)
    table = study.summarize()
    assert table["fpr95"].is_null().all()  # no direct effect is not no effect
    for row in table.filter(formula="y ~ x").to_dicts():
        assert row["other_target"] is None
        assert is_near(row, "coverage", 0.95)
    assert set(table.filter(formula="y ~ m + x")["other_target"]) == {"direct effect"}
    assert "adjusts for a mediator" in findings_of(study)


def test_several_arms_and_an_interaction(tmp_path):
    study = study_of(
        tmp_path,
        """
        replicates: 200
        graph:
          treatment: arm
          variables:
            arm: {distribution: allocation, levels: {placebo: 2, low: 1, high: 1}}
            z: {distribution: lognormal, sd: [0.2, 0.6]}
            y: {parents: {z^2: 0.1, "arm[high]:z": 0.5}}
        data: {family: normal, link: identity, location: 0, phi: 1, n: 80,
          effect: [{low: 0, high: 0.4}]}
        fit: {family: normal, link: identity, formula: y ~ arm * z + I(z^2)}
        estimands: [difference, coefficient]
        decisions: {better: P(effect > 0) > 0.975}
        sampler: {engine: fast}
        """,
    )
    row = study.results.row(0, named=True)
    glmsim("replay", tmp_path / "study", row["fit_id"], "-o", tmp_path / "one")
    data = pl.read_csv(tmp_path / "one/data.csv")
    assert dict(data["arm"].value_counts().rows()) == {"placebo": 40, "low": 20, "high": 20}
    own = study.estimates.filter(fit_id=row["fit_id"], estimand="difference")
    assert dict(own.select("contrast", "effect").rows()) == pytest.approx(
        {"low": 0, "high": 0.4 + 0.5 * data["z"].mean()}
    )
    table = study.summarize([])
    assert all(is_near(row, "coverage", 0.95) for row in table.to_dicts())
    low, high = table.filter(estimand="difference").to_dicts()
    assert is_near(low, "fpr95", 0.05)
    assert low["decision_better"] < 0.06 < 0.8 < high["decision_better"]
    assert study.summarize("z_sd", where={"contrast": "low"})["z_sd"].to_list() == [0.2, 0.6] * 2
    study.report()


@given(st.integers(5, 300), st.floats(0.05, 0.95))
def test_an_allocation_is_exact(tmp_path_factory, n, p):
    design = design_of(
        tmp_path_factory.mktemp("allocation"),
        graph={"variables": {"x": {"distribution": "allocation", "p": p}}},
        data={
            "family": "beta",
            "link": "logit",
            "location": 0.1,
            "phi": 3,
            "boundary": 0.01,
            "n": n,
            "effect": 0,
        },
        fit={"family": "beta", "link": "logit", "formula": "y ~ x"},
    )
    table = Dataset(design.generator, design.conditions[0], 1).table
    assert abs(table["x"].sum() - n * p) <= 0.5 + 1e-9
    assert table["y"].min() > 0.01


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("P(effect > 0) > 0.975", True),  # it is 0.977
        ("P(effect > 0) > 98%", False),
        ("P(0 < effect) >= .975", True),
        ("P(0.1 < effect < 0.3) > 0.68", True),  # 0.683
        ("P(0.3 > effect > 0.1) > 0.69", False),
        ("width95 < 0.4", True),  # 0.392
        ("width90(effect) < 0.32", False),  # 0.329
        ("width95 < 0.1 and P(effect > 0) > 0.9 or P(effect < 1) > 0.9", True),
        ("P(ratio > 1) > 0.5", None),
    ],
)
def test_rules(rule, expected):
    draws = stats.norm(0.2, 0.1).ppf(np.linspace(0, 1, 20_002)[1:-1])
    for belief in (Wald(0.2, 0.1), Marginal(draws)):
        assert Decision(rule).is_met({"effect": belief}) is expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("decisions: {a: P(effect > 0) > 97.5}", "between 0 and 1"),
        ("decisions: {a: P(ratio > 1) > 0.9}", "list ratio under estimands"),
        ("decisions: {a: P(1 < effect < 0) > 0.9}", "can never happen"),
        ("decisions: {a: __import__('os')}", "should look like"),
        ("estimands: [diference]", "difference"),
    ],
)
def test_bad_questions_are_refused_at_their_line(tmp_path, lines, message):
    data = "data: {family: normal, link: identity, location: 0, phi: 1, effect: 0}"
    (tmp_path / "c.yaml").write_text(f"{data}\n{lines}{ARMS}")
    error = glmsim("plan", tmp_path / "c.yaml", "-o", tmp_path / "s", status=2).stderr
    assert "line 2" in error
    assert message in error


def test_the_band_is_simultaneous():
    rng = np.random.default_rng(1)
    samples = rng.random((4000, 150))
    counts = np.array([uniformity.counts_below(ranks) for ranks in samples])
    lower, upper = uniformity.band(150, 0.95)
    assert np.all((lower <= counts) & (counts <= upper), axis=1).mean() == pytest.approx(
        0.95, abs=0.012
    )
    assert np.mean([uniformity.p_value(r) < 0.2 for r in samples[:600]]) == pytest.approx(
        0.2, abs=0.05
    )


def test_calibration_passes_with_the_truths_prior_and_fails_with_another(tmp_path):
    config = YAML(typ="safe").load(ROOT / "configs/calibration.yaml")
    config["priors"]["other"] = config["priors"]["mine"] | {"phi": "gamma(30, 5)"}
    config["fit"]["prior"] = ["mine", "other"]
    study = run_study(config, tmp_path / "study", replicates=400)
    table = study.calibration()
    assert set(table["parameter"]) == {"effect", "intercept", "z_y", "phi"}
    assert table.filter(prior="mine")["passes"].all()
    assert not table.filter(prior="other", parameter="phi")["passes"].item()
    findings = " ".join(study.report()[1])
    assert "Calibration passes for 1 of 2" in findings
    assert "The clearest case is phi" in findings
    assert (tmp_path / "study/report/calibration.png").exists()


@pytest.mark.parametrize("position", range(len(FAMILIES)), ids=FAMILIES)
def test_a_sample_of_the_calibration_benchmark(executable, position):
    name = list(FAMILIES)[position]
    tasks = [(calibration.config_for(name, "fast"), 60)]
    tasks += [(calibration.config_for(name, "cmdstan"), 30)] * (position % 4 == 0)
    rows = [row for task in tasks for row in calibration.calibrate(task)]
    assert min(row["p"] for row in rows) > 1e-4
    assert max(row["lost"] for row in rows) <= 1


def test_python_plans_and_runs_a_study(tmp_path):
    config = YAML(typ="safe").load(ARMS)
    config["data"] = {"family": "normal", "link": "identity", "location": 0, "phi": 1}
    config["data"] |= {"effect": np.array([0, 0.5]), "n": range(20, 41, 20)}
    folder = plan_study(config, tmp_path / "study", replicates=3)
    assert len(run_study(None, folder, workers=1).results) == 12
    with pytest.raises(InputError, match="gamma"):
        plan_study(config | {"fit": config["fit"] | {"family": "gama"}}, tmp_path / "other")


@pytest.mark.parametrize(
    ("formula", "treatment"),
    [("y ~ arm * dose", "arm"), ("y ~ arm + log(dose)", "dose"), ("y ~ arm + dose", "arm")],
)
def test_a_study_from_real_data_takes_any_treatment(tmp_path, formula, treatment):
    rng = np.random.default_rng(1)
    arm, dose = rng.choice(["a", "b", "c"], 300), rng.uniform(1, 5, 300)
    y = rng.normal(0.4 * (arm == "b") * dose + 1.5 * (arm == "c") + np.log(dose))
    pl.DataFrame({"y": y, "arm": arm, "dose": dose}).write_csv(tmp_path / "data.csv")
    options = ("--formula", formula, "--treatment", treatment, "--model", "normal:identity")
    glmsim("init", "--from", tmp_path / "data.csv", *options, "-o", tmp_path / "c.yaml")
    study = study_of(tmp_path, tmp_path / "c.yaml", "--replicates", 20)
    truths = (
        study.estimates.filter(effect_label="estimated").group_by("contrast").agg(pl.mean("effect"))
    )
    expected = [1.2, 1.5] if treatment == "arm" else [1.5 * np.log1p(1 / dose).mean()]
    assert truths.sort("contrast")["effect"].to_list() == pytest.approx(expected, rel=0.25)
    assert (study.estimates.filter(effect_label="zero")["effect"] == 0).all()
    assert all(is_near(row, "coverage", 0.95) for row in study.summarize([]).to_dicts())


def test_a_report_for_a_paper(tmp_path):
    data = (
        "data: {family: normal, link: identity, location: 0, phi: [1, 2], effect: 0.5, n: [20, 40]}"
    )
    study = study_of(tmp_path, f"replicates: 10\n{data}{ARMS}")
    glmsim("report", study.folder, "--by", "phi", "-o", tmp_path / "paper.html")
    table = pl.read_csv(tmp_path / "paper/performance.csv")
    biases = study.results.group_by("phi").agg(pl.mean("bias")).sort("phi")
    assert table["bias"].to_list() == pytest.approx(biases["bias"].to_list())
    for suffix, row in ((".tex", "2 & normal:identity &"), (".md", "| 2 | normal:identity |")):
        assert row in (tmp_path / f"paper/performance{suffix}").read_text()
    page = (tmp_path / "paper.html").read_text()
    assert all(
        f"<li>{part}. " in page for part in ("Aims", "Data", "Estimands", "Methods", "Measures")
    )
