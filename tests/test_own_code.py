"""The user's own generator, Stan program and estimator."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

from glmsim import open_study
from helpers import all_rows, command, glmsim, is_near, snapshot, status, study_of
from own_code import FILES, write_files

NO_STAN = ("study.yaml", FILES["study.yaml"].splitlines(keepends=True)[5], "")
ESTIMATE = "    estimate = "


def run(folder, *edits, options=(), status=0):
    config = write_files(folder, *edits)
    return glmsim("run", config, "-o", folder / "study", "--allow-code", *options, status=status)


def test_welch_holds_where_equal_variances_do_not(tmp_path):
    run(tmp_path, NO_STAN, ("study.yaml", "[0, 0.5]", "0"), options=("--replicates", 2500))
    study = open_study(tmp_path / "study")
    equal, welch = study.summarize().to_dicts()
    assert (equal["method"], welch["method"]) == ("glm", "welch")
    assert is_near(equal, "fpr95", 0.084)
    assert is_near(welch, "fpr95", 0.049)

    row = study.results.filter(method="welch").row(0, named=True)
    glmsim("replay", tmp_path / "study", row["fit_id"], "-o", tmp_path / "one", "--allow-code")
    arms = pl.read_csv(tmp_path / "one/data.csv").sort("x", descending=True).partition_by("x")
    test = stats.ttest_ind(*(arm["y"] for arm in arms), equal_var=False)
    assert (row["q025"], row["q975"]) == pytest.approx(tuple(test.confidence_interval()))


def test_a_stan_program_agrees_with_the_built_in_model_and_is_filtered(tmp_path):
    run(tmp_path)
    rows = open_study(tmp_path / "study").results.sort("dataset_id")
    own, built_in = (rows.filter(method=name) for name in ("linear", "glm"))
    assert ((own["mean"] - built_in["mean"]).abs() < 0.25 * own["sd"]).all()
    assert own["sd"].to_numpy() == pytest.approx(built_in["sd"].to_numpy(), rel=0.1)
    glmsim("collect", tmp_path / "study", "--min-ess", 50_000)
    assert set(open_study(tmp_path / "study").results["method"]) == {"welch"}


def test_calibration_fails_for_a_wrong_stan_program(tmp_path):
    write_files(tmp_path)
    study = study_of(
        tmp_path,
        """
        replicates: 120
        graph: {variables: {x: {distribution: allocation}}}
        priors:
          mine: {intercept: "normal(0, 2)", x: "normal(0, 2)", phi: "lognormal(0, 0.5)"}
        data: {family: normal, link: identity, n: 20, from_prior: mine}
        methods:
          linear: {stan: linear.stan, effect: "b[2]", formula: y ~ x, data: {weight: [1, 4]}}
        sampler: {draws: 500, warmup: 200}
        convergence: {min_ess: 100, max_rhat: 1.05}
        """,
    )
    verdicts = dict(study.calibration().select("fit_family", "passes").rows())
    assert verdicts == {"linear (weight=1)": True, "linear (weight=4)": False}


def test_python_runs_only_when_allowed(tmp_path):
    mark, study = tmp_path / "ran", tmp_path / "study"
    edits = [
        (name, "def ", f"open({str(mark)!r}, 'w').close()\ndef ")
        for name in ("make.py", "tests.py")
    ]
    config = write_files(tmp_path, NO_STAN, *edits)
    assert "--allow-code" in glmsim("plan", config, "-o", study, status=2).stderr
    assert not (mark.exists() or study.exists())
    run(tmp_path, NO_STAN, *edits)
    glmsim("plan", config, "-o", study, "--allow-code", "--replicates", 4)
    mark.unlink()
    fit_id = all_rows(study)["fit_id"][0]
    for arguments in (["run"], ["submit"], ["replay", fit_id, "-o", tmp_path / "one"]):
        assert "--allow-code" in command(arguments[0], study, *arguments[1:], status=2)
    for arguments in (["status"], ["collect", "--allow-incomplete"], ["summarize"], ["report"]):
        command(arguments[0], study, *arguments[1:])
    assert not mark.exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("make.py", "np.arange(n)", "np.arange(m)"), "make.py, line 4: NameError"),
        (("make.py", "def trial", "def trail"), "trail"),
        (("make.py", '"y":', '"z":'), "no column 'y'"),
        (("make.py", ", spread):", "):"), "unexpected keyword argument 'spread'"),
        (("tests.py", "test.df}", "test.df"), "tests.py, line 7"),
        (("tests.py", '"se"', '"sd"'), "it must return"),
        (("linear.stan", "real weight;", "real weight"), "line 6"),
        (("study.yaml", "b[2]", "beta"), "parameter 'beta'"),
        (("study.yaml", "b[2]", "b[3]"), "no single value called b[3]"),
        (("study.yaml", "formula: y ~ x, data", "data"), "needs the data 'K'"),
        (("study.yaml", "weight: 1", 'weight: "uniform(1, 2)"'), "line 6"),
    ],
)
def test_plan_shows_an_error_at_the_users_line(tmp_path, edit, message):
    config = write_files(tmp_path, edit)
    error = glmsim("plan", config, "-o", tmp_path / "study", "--allow-code", status=2).stderr
    assert message in error
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("error", ["IndexError", "ValueError", "ZeroDivisionError"])
def test_a_bug_stops_the_run_and_is_never_stored(tmp_path, error):
    bug = ("tests.py", ESTIMATE, f"    if table['y'][0] > 3: raise {error}\n{ESTIMATE}")
    options = ("--replicates", 100)
    assert (
        f"tests.py, line 6: {error}"
        in run(tmp_path, NO_STAN, bug, options=options, status=1).stderr
    )
    assert pl.read_parquet(tmp_path / "study/shards/*.parquet")["failure"].is_null().all()
    run(tmp_path, NO_STAN, options=(*options, "--redo-outdated"))
    assert len(open_study(tmp_path / "study").results) == 400


def test_one_fit_can_fail(tmp_path):
    line = "    if table['y'][0] > 2: raise __import__('glmsim').FitFailed('too odd')\n"
    run(tmp_path, NO_STAN, ("tests.py", ESTIMATE, line + ESTIMATE), options=("--replicates", 30))
    lost = open_study(tmp_path / "study").excluded
    assert set(lost.select("method", "reason", "failure_detail").rows()) == {
        ("welch", "method failed", "too odd")
    }


def test_a_changed_file_outdates_only_its_own_rows(tmp_path):
    run(tmp_path, NO_STAN)
    study, before = tmp_path / "study", all_rows(tmp_path / "study")
    shards = snapshot(study / "shards")
    run(tmp_path, NO_STAN, ("tests.py", ESTIMATE, f"    # a remark\n\n{ESTIMATE}"))
    assert (snapshot(study / "shards"), status(study)["outdated"]) == (shards, 0)

    doubled = ("tests.py", '"se": ', '"se": 2 * ')
    assert "tests.py" in run(tmp_path, NO_STAN, doubled).stderr
    assert status(study)["outdated"] == 6
    for name in FILES:  # the study has its own copies
        (tmp_path / name).unlink()
    glmsim("run", study, "--allow-code", "--redo-outdated")
    after = all_rows(study)
    assert_frame_equal(after.filter(method="glm"), before.filter(method="glm"))
    ratios = after.filter(method="welch")["sd"] / before.filter(method="welch")["sd"]
    assert ratios.to_list() == pytest.approx([2] * 6)


def test_rows_of_two_generators_are_never_mixed(tmp_path):
    run(tmp_path, NO_STAN)
    shifted, more = ("make.py", "effect * x", "5 + (effect + 1) * x"), ("--replicates", 5)
    stored = snapshot(tmp_path / "study")
    assert "--redo-outdated" in run(tmp_path, NO_STAN, shifted, options=more, status=1).stderr
    assert snapshot(tmp_path / "study") == stored
    run(tmp_path, NO_STAN, shifted, options=(*more, "--redo-outdated"))
    (fresh := tmp_path / "fresh").mkdir()
    run(fresh, NO_STAN, shifted, options=more)
    assert_frame_equal(all_rows(tmp_path / "study"), all_rows(fresh / "study"))


def test_folds_keep_a_generators_groups_whole(tmp_path):
    """On the same folds, a needless group effect changes little."""
    twins = ("make.py", '{"x": x,', '{"g": np.arange(n) // 2, "x": x,')
    scored = ("study.yaml", "sampler:", "metrics: [kfold]\nsampler:")
    mixed = ("study.yaml", "formula: y ~ x}", "formula: [y ~ x, y ~ x + (1 | g)]}")
    named = ("study.yaml", "make.py:trial}", "make.py:trial, group: g}")
    run(tmp_path, NO_STAN, twins, scored, mixed, named, options=("--replicates", 1))
    rows = open_study(tmp_path / "study").results.filter(method="glm").sort("dataset_id", "formula")
    plain, grouped = rows["elpd_kfold"].to_numpy().reshape(2, 2).T
    assert grouped == pytest.approx(plain, abs=1.0)
    wrong = write_files(tmp_path, NO_STAN, named)
    assert (
        "no column 'g'"
        in glmsim("plan", wrong, "-o", tmp_path / "s", "--allow-code", status=2).stderr
    )
