"""Studies unlike the paper's, each of which once gave a wrong answer under default settings."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import glmsim as api
from glmsim.design.columns import is_reserved
from glmsim.fitting.metrics import METRICS
from glmsim.plan.expand import expand
from glmsim.report.rate_figures import roc
from glmsim.summary.findings import Findings
from glmsim.summary.measures import summarize
from helpers import ROOT, findings_of, glmsim, is_near, real_data, study_of, write_config
from synthetic import fill, made_up

CASES = ROOT / "tests/cases"
TWO_ARMS = "graph: {variables: {x: {distribution: bernoulli}}}\nsampler: {engine: fast}\n"


def found_in(study):
    return Findings.of(study._view("fit", None))


def refusal(folder, text):
    (folder / "c.yaml").write_text(text)
    return glmsim("plan", folder / "c.yaml", "-o", folder / "refused", status=2).stderr


def test_data_near_the_boundary_are_not_truncated(tmp_path):
    study = study_of(tmp_path, "near-boundary.yaml")
    (row,) = study.summarize().to_dicts()
    assert abs(row["bias"]) < 3 * row["bias_mcse"] < 0.04
    assert is_near(row, "coverage", 0.95)
    assert (row["redrawn_share"], study.truncated()) == (0, [])


def test_a_stated_boundary_is_said_to_truncate_the_truth(tmp_path):
    text = (CASES / "near-boundary.yaml").read_text().replace("n: 300", "n: 300, boundary: 1e-6")
    study = study_of(tmp_path, text, "--replicates", 40)
    lost = np.mean([stats.beta(3.2 * mu, 3.2 * (1 - mu)).cdf(1e-6) for mu in (0.05, 0.0798)])
    assert study.summarize()["redrawn_share"].item() == pytest.approx(lost, abs=0.01)
    assert "truth is truncated" in glmsim("summarize", study.folder).stderr
    assert "truth is truncated" in findings_of(study)


@pytest.mark.parametrize(("phi", "is_refused"), [(0.3, True), (0.5, False)])
def test_rows_that_round_to_the_boundary_need_it_stated(tmp_path, phi, is_refused):
    """P(y rounds to 1) is 0.2% for the first, and 0.005% for the second."""
    text = f"{TWO_ARMS}fit: {{family: beta, link: logit, formula: y ~ x}}\n"
    text += f"data: {{family: beta, link: logit, location: 0.5, phi: {phi}, effect: 0}}"
    if is_refused:
        assert "double precision cannot tell" in refusal(tmp_path, text)
        text = text.replace("effect: 0", "effect: 0, boundary: 1e-9")
    (tmp_path / "c.yaml").write_text(text)
    glmsim("plan", tmp_path / "c.yaml", "-o", tmp_path / "study")


def test_units_make_no_difference(tmp_path):
    rows = study_of(tmp_path, "tiny-units.yaml").summarize().to_dicts()
    assert [is_near(row, "coverage", 0.95) for row in rows] == [True, True]


def test_the_default_prior_does_not_decide_a_small_sample_verdict(tmp_path):
    gamma, lognormal = study_of(tmp_path, "small-n-prior.yaml").summarize().to_dicts()
    assert is_near(gamma, "fpr95", 0.06)
    assert is_near(lognormal, "fpr95", 0.055)
    assert abs(lognormal["fpr95_diff"]) < 0.02


def test_rejections_on_the_wrong_side_are_no_power(tmp_path):
    study = study_of(tmp_path, "wrong-sign.yaml")
    (row,) = study.summarize([], where={"formula": "y ~ treated"}).to_dicts()
    assert (row["power95"], row["wrong_sign95"]) == (0, row["tpr95"])
    assert row["tpr95"] > 0.8
    assert found_in(study).ranking.models["formula"].to_list() == ["y ~ severity + treated"]
    assert "wrong sign for 1 of 2 models: transformed_normal:log (y ~ treated)" in findings_of(
        study
    )


def test_a_falling_link_does_not_turn_the_sign(tmp_path):
    text = f"{TWO_ARMS}replicates: 20\n"
    text += "fit: {family: gamma, link: [log, inverse], formula: [y ~ x, I(1 / y) ~ x]}\n"
    text += "data: {family: gamma, link: [log, inverse], location: 1, phi: 9, effect: 0.7}"
    assert study_of(tmp_path, text).summarize()["power95"].to_list() == [1] * 8


def test_a_paired_difference_decides_a_tie(tmp_path):
    study = study_of(tmp_path, "false-tie.yaml")
    text = findings_of(study)
    assert re.search(r"most power: 100% \(95% limits 99\.\d% to 100\.0%\)", text)
    assert 25 < float(re.search(r"it leads normal:identity by (\S+) points", text)[1]) < 42
    assert "not clearly ahead" not in text
    assert "1 (>0.993)" in glmsim("summarize", study.folder).stdout


def test_bias_and_coverage_count_against_a_model(tmp_path):
    found = found_in(study_of(tmp_path, "useless-prior.yaml"))
    faults = dict(found.models.select("prior", "faults").rows())
    assert found.ranking.models["prior"].to_list() == ["flat"]
    assert all("low coverage, bias" in faults[name] for name in ("sceptical", "wrongsign"))


def test_holding_on_average_comes_with_the_worst_cell(tmp_path):
    study = study_of(tmp_path, "holds-on-average.yaml")
    worst = study.summarize().sort("fpr95").row(-1, named=True)
    text = findings_of(study)
    assert worst["fpr95_upper"] > 0.1
    assert "holds on average" in text
    assert f"under n {worst['n']}, with {worst['fpr95']:.1%} (95% limits" in text
    assert "not shown to hold in every condition" in text


def test_a_ranking_that_reverses_is_said_to(tmp_path):
    text = findings_of(study_of(tmp_path, "reversal.yaml"))
    found = re.search(
        r"reverses .* true family gamma, shape wide.* power of (\d+)%, against (\d+)%", text
    )
    assert tuple(map(int, found.groups())) == (pytest.approx(48, abs=12), pytest.approx(80, abs=10))


def test_effect_sizes_are_kept_apart(tmp_path):
    study = study_of(tmp_path, "two-effects.yaml")
    text = findings_of(study)
    assert re.search(r"at effect 0\.3, .* at effect 0\.8, averaged over n", text)
    sizes = map(int, re.findall(r"at effect 0\.\d, normal:identity needs n of about (\d+)", text))
    assert list(sizes) == pytest.approx([351, 51], rel=0.25)
    titles = [ax.get_title() for ax in study.figure("rates_by_n").axes]
    assert titles == ["effect zero", "effect 0.3", "effect 0.8"]
    assert len(study.figure("roc").axes) == 2


def test_lost_fits_are_not_averaged_over_effects(tmp_path):
    fits = made_up(tmp_path, replicates=20, data={"effect": [0, 0.1, 0.2, 2]})
    lost = (fits.column("effect") == 2) & (fits.column("replicate") < 6)
    assert (
        Findings.of(fill(fits, fits.column("effect"), 1.0, lost)).heavy_losses["share"].max() == 0.3
    )


def test_a_figure_says_what_it_leaves_out(tmp_path):
    shapes = {f"s{index}": {"location": 0.5, "phi": 5 + index} for index in range(200)}
    fits = made_up(tmp_path, shapes=shapes, data={"shape": list(shapes)})
    (exhibit,) = roc(fill(fits, fits.column("effect"), 0.1))
    assert "Only the first 6 of 200 shapes" in exhibit.caption


def test_no_auc_is_given_over_unlike_conditions(tmp_path):
    exclude = [{"n": 20, "effect": "zero"}, {"n": 90, "effect": "positive"}]
    fits = made_up(tmp_path, data={"n": [20, 90]}, exclude=exclude)
    table = summarize(fill(fits, fits.column("effect"), 0.1), ["fit_family"])
    assert (table["tpr95"].count(), table["fpr95"].count(), table["auc"].count()) == (2, 2, 0)


def test_no_sample_size_is_extrapolated_for_a_drawn_effect(tmp_path):
    study = study_of(tmp_path, "drawn-effect.yaml")
    drawn, fixed = found_in(study).sample_sizes["n_needed"]
    assert (drawn, fixed) == (None, pytest.approx(198, rel=0.2))
    assert "cannot be extrapolated" in findings_of(study)


@pytest.mark.parametrize(
    ("case", "targets"),
    [
        ("mean-or-median.yaml", ["mean", None]),
        ("non-collapsible.yaml", ["marginal effect", None]),
        ("mediator.yaml", ["total effect", None] * 2),
    ],
)
def test_another_target_is_marked_and_gets_no_verdict(tmp_path, case, targets):
    study = study_of(tmp_path, case)
    table, found = study.summarize(), found_in(study)
    assert table["other_target"].to_list() == targets
    assert table["coverage"][0] < 0.9  # which would be a fault, were the target the same
    assert (found.models["faults"][0], found.models["coverage"][0]) == ("", None)
    assert found.models["fpr95"][0] is None
    assert "aims at another target" in findings_of(study)
    assert targets[0] in glmsim("summarize", study.folder).stdout


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"data": {"family": "gamma", "link": "log", "shape": "ramp"}}, [None, None]),
        ({"data": {"family": "gompertz", "link": "log", "shape": "ramp"}}, ["mean", None]),
    ],
)
def test_mean_and_median_move_alike_in_a_scale_family(tmp_path, changes, expected):
    fit = {"family": ["gamma", "transformed_normal"], "link": "log", "formula": "y ~ x + z1"}
    cells = made_up(tmp_path, **changes, fit=fit).cells
    assert cells.filter(~pl.col("_is_null"))["_other_target"].to_list() == expected
    assert cells.filter("_is_null")["_other_target"].count() == 0


def test_an_omitted_confounder_is_a_bias_under_any_link(tmp_path):
    cells = made_up(tmp_path, fit={"family": "beta", "formula": ["y ~ x", "y ~ x + z1"]}).cells
    assert cells["_other_target"].to_list() == [None, None, None, "marginal effect"]


def test_a_variable_may_begin_with_an_underscore(tmp_path):
    study = study_of(tmp_path, "underscore.yaml")
    assert study.summarize()["_z_y"].to_list() == [0, 2, 0, 2]
    glmsim("report", study.folder)


def test_names_that_summaries_use_are_refused(tmp_path):
    graph = {"variables": {"x": {}, "fits": {}, "used": {"parents": {"fits": 1}}}}
    config = write_config(tmp_path, graph=graph, fit={"formula": "y ~ x"})
    assert "'fits_used' is taken" in glmsim("plan", config, "-o", tmp_path / "s", status=2).stderr

    fits = made_up(tmp_path, data={"n": [20, 40]}, metrics=list(METRICS))
    scores = {column: 1.0 for metric in METRICS.values() for column in metric.columns}
    found = Findings.of(fill(fits, fits.column("effect"), 0.1, **scores))
    tables = (
        summarize(found.fits, []),
        found.models,
        found.sample_sizes,
        found.selection,
        fits.cells,
    )
    names = {name for table in tables for name in table.columns if "_" in name[1:]}
    names -= fits.study.design.truth_columns.keys()
    assert [name for name in names if not is_reserved(name)] == []


def test_a_variable_called_phi_is_the_dispersion_or_is_refused(tmp_path):
    text = "data: {family: normal, link: identity, location: 0, phi: 2, effect: 0, n: 20000}\n"
    text += "fit: {family: normal, link: identity, formula: y ~ x}\n"
    graph = "graph: {variables: {x: {distribution: bernoulli}, phi: %s}}"
    assert "rename this variable" in refusal(tmp_path, text + graph % "{sd: 2}")
    study = study_of(tmp_path, text + graph % "{parents: {x: 0.7}}", "--replicates", 1)
    glmsim("replay", study.folder, study.results["fit_id"][0], "-o", tmp_path / "fit")
    sds = pl.read_csv(tmp_path / "fit/data.csv").group_by("x").agg(pl.col("y").std()).sort("x")
    assert sds["y"].to_list() == pytest.approx([2, 2 * np.exp(0.7)], rel=0.03)


def test_a_model_that_cannot_take_the_data_is_named(tmp_path):
    text = "data: {family: gamma, link: log, shape: ramp}\n"
    text += "fit: {family: beta, link: logit, formula: y ~ x}"
    assert "beta:logit for data in (0, inf)" in refusal(tmp_path, text)


def from_table(folder, data, formula, treatment, *options):
    config = folder / "from.yaml"
    arguments = ("--from", data, "--formula", formula, "--treatment", treatment, *options)
    glmsim("init", *arguments, "-o", config)
    return config


def only(config, *unwanted):
    """Leave out the fits that a test does not look at."""
    rules = "".join(f"\n  - {rule}" for rule in unwanted)
    config.write_text(re.sub(r"(?m)^exclude:.*", f"exclude:{rules}", config.read_text()))
    return config


def test_init_keeps_the_best_fit_and_drops_the_clearly_worse(tmp_path):
    config = from_table(tmp_path, CASES / "linear-wins.csv", "y ~ arm + age", "arm")
    assert {(c.family, c.link) for c in expand(config).design.conditions} <= {
        ("normal", "identity"),
        ("gamma", "softplus"),
    }
    assert re.search(r"family: normal  # the best\n +link: identity", config.read_text())
    text = findings_of(study_of(tmp_path, only(config, "{effect: zero}"), "--replicates", 200))
    assert int(re.search(r"needs n of about (\d+)", text)[1]) == pytest.approx(178, rel=0.2)


def test_init_lets_the_spread_differ_and_so_finds_that_linear_regression_fails(tmp_path):
    config = from_table(tmp_path, CASES / "unequal-spread.csv", "y ~ arm", "arm")
    only(config, "{fit_family: [gamma, transformed_normal, weibull]}", "{n: [1000, 2000]}")
    plain, welch = found_in(study_of(tmp_path, config, "--replicates", 100)).models.to_dicts()
    assert (plain["verdict"], plain["formula"]) == ("too high", "y ~ arm")
    assert is_near(plain, "fpr95", 0.26)
    assert welch["fpr95"] < 0.12


def test_init_plans_enough_replicates_to_decide(tmp_path):
    options = ("R ~ Fl + C(loc) + H", "H", "--model", "gamma:log")
    config = from_table(tmp_path, real_data("rent.csv"), *options)
    others = "{fit_family: normal}", "{effect: estimated}", '{formula: "R ~ Fl + C(loc) + H"}'
    (true,) = found_in(study_of(tmp_path, only(config, *others))).models.to_dicts()
    assert (true["fit_family"], true["verdict"]) == ("gamma", "holds")


def test_an_undecided_model_is_not_passed_over(tmp_path):
    fits = made_up(tmp_path, replicates=200)
    is_first, z = (
        fits.column("model_id") == 0,
        stats.norm.ppf((fits.column("replicate") + 0.5) / 200),
    )
    found = Findings.of(fill(fits, fits.column("effect") + 0.1 * z, np.where(is_first, 0.1, 0.15)))
    assert found.ranking.models["verdict"].to_list() == ["too few replicates", "holds"]


def test_init_keeps_exact_zeros_and_the_range(tmp_path):
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b"], 300)
    y = rng.gamma(2, 20 + 8 * (arm == "b")) * (rng.random(300) > 0.3)
    pl.DataFrame({"y": y, "arm": arm}).write_csv(tmp_path / "zeros.csv")
    config = from_table(tmp_path, tmp_path / "zeros.csv", "y ~ arm", "arm")
    study = study_of(tmp_path, config, "--replicates", 2)
    assert set(study.results["data_family"]) <= {"hurdle_gamma", "hurdle_lognormal"}
    glmsim("replay", study.folder, study.results.sort("n")["fit_id"][-1], "-o", tmp_path / "fit")
    drawn = pl.read_csv(tmp_path / "fit/data.csv")["y"]
    assert (drawn.min(), (drawn == 0).mean()) == (0, pytest.approx(0.3, abs=0.1))


def test_a_spline_is_scored_beyond_the_fitted_range(tmp_path):
    fit = {"family": "beta", "formula": "y ~ x + bs(z1, df=4)"}
    rows = study_of(
        tmp_path, write_config(tmp_path, replicates=10, fit=fit, metrics="log_score")
    ).results
    assert rows["test_log_score"].count() == len(rows) == 20


def test_the_baseline_is_alphabetical_or_as_declared(tmp_path):
    import pandas

    arm = np.tile(["control", "Treated"], 30)
    y = (arm == "Treated") + np.random.default_rng(0).normal(0, 0.1, 60)
    order = ["Treated", "control"]
    ordered = pandas.DataFrame({"y": y, "arm": pandas.Categorical(arm, order)})
    ordered.to_parquet(tmp_path / "ordered.parquet")
    for data, term, effect in (
        ({"y": y, "arm": arm}, "arm[T.Treated]", 1),
        (ordered, "arm[T.control]", -1),
        (tmp_path / "ordered.parquet", "arm[T.control]", -1),
        (pl.DataFrame({"y": y, "arm": pl.Series(arm, dtype=pl.Enum(order))}), "arm[T.control]", -1),
    ):
        fit = api.fit(data, "y ~ arm", "normal:identity", engine="fast")
        assert fit.draws[term].mean() == pytest.approx(effect, abs=0.1)
