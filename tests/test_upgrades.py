"""Studies outlive the code that made them, and notice when results change."""

import json
import re
import shutil

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import edits
import glmsim as api
from glmsim.generators.dataset import Dataset
from glmsim.numerics.streams import stream
from glmsim.plan.expand import expand
from glmsim.store import checksum
from glmsim.store.record import Study
from helpers import (
    ROOT,
    all_rows,
    altered,
    command,
    glmsim,
    snapshot,
    status,
    stored_copy,
    write_config,
)

released = pytest.mark.parametrize("name", ["paper", "custom", "table"])


def assert_summary(study, expected):
    glmsim("summarize", study, "-o", study.parent / "now.csv")
    then = pl.read_csv(study.parent / expected)
    now = pl.read_csv(study.parent / "now.csv").select(then.columns)
    assert_frame_equal(now, then, rel_tol=1e-9)


@released
def test_a_released_study_is_read_without_a_change(tmp_path, name):
    study = stored_copy(name, tmp_path)
    before, rows = snapshot(study), all_rows(study)
    opened = api.open_study(study)
    both = pl.concat([opened.results, opened.excluded], how="diagonal")
    assert_frame_equal(both.select(rows.columns).sort("fit_id"), rows, check_exact=True)
    assert status(study)["done"] == len(rows)
    assert_summary(study, "summary.csv")
    glmsim("report", study, "-o", tmp_path / "report")
    assert "glmsim 0.1.0" in (tmp_path / "report/report.html").read_text()

    (data,) = study.parent.glob("data-*.csv")
    fit_id = data.stem.removeprefix("data-")
    glmsim("replay", study, fit_id, "-o", tmp_path / "fit")
    assert_frame_equal(pl.read_csv(tmp_path / "fit/data.csv"), pl.read_csv(data), rel_tol=1e-12)
    term = {"paper": "x", "custom": "treated", "table": "arm[T.control]"}[name]
    row = rows.row(by_predicate=pl.col("fit_id") == fit_id, named=True)
    draws = pl.read_parquet(tmp_path / "fit/draws.parquet")[term]
    assert draws.mean() == pytest.approx(row["mean"], abs=0.15 * row["sd"])
    assert snapshot(study) == before


@released
@pytest.mark.parametrize("record", ["kept", "deleted"])
def test_a_released_study_extends_from_its_own_config(tmp_path, name, record):
    study = stored_copy(name, tmp_path)
    rows, design = all_rows(study), Study.open(study).design
    if record == "deleted":
        (study / "study.json").unlink()
    glmsim("run", study.parent / "config.yaml", "-o", study, "--replicates", design.replicates + 1)
    now = all_rows(study)
    assert len(now) == design.slots.cells * (design.replicates + 1)
    assert_frame_equal(now.join(rows, on="fit_id", how="semi").select(rows.columns), rows)
    assert sum(pq.read_metadata(path).num_rows for path in study.glob("shards/*")) == len(now)
    assert json.loads((study / "study.json").read_text())["format"] == 2


def test_an_old_config_goes_on_as_it_was_made_and_names_the_lines(tmp_path):
    study = stored_copy("custom", tmp_path)
    config, old = study.parent / "config.yaml", Study.open(study).design
    assert "boundary: 1e-6 under data" in glmsim("plan", config, "-o", study).stderr
    assert Study.open(study).design == old != expand(config).design
    text = config.read_text().replace("\ndata:\n", "\ndata:\n  boundary: 1e-6\n")
    config.write_text(text)
    assert expand(config).design.conditions == old.conditions


def test_a_half_run_study_resumes_to_the_figures_of_its_own_version(tmp_path):
    study = stored_copy("custom", tmp_path)
    glmsim("run", study)
    glmsim("summarize", study, "-o", tmp_path / "now.csv")
    now, then = (
        pl.read_csv(tmp_path / "now.csv"),
        pl.read_csv(study.parent / "summary_finished.csv"),
    )
    assert now["fits_used"].to_list() == then["fits_used"].to_list()
    assert ((now["bias"] - then["bias"]).abs() < 0.05 * then["model_se"]).all()
    np.testing.assert_allclose(now["aic"], then["aic"], rtol=1e-5)
    assert "Redoing" not in command("run", study, "--redo-outdated")  # once is enough


def test_an_earlier_study_of_format_1_extends(tmp_path):
    study = shutil.copytree(ROOT / "tests/stored/format1", tmp_path / "study")
    glmsim("collect", study)
    assert len(all_rows(study)) == 8
    glmsim("run", write_config(tmp_path, fit={"prior": "flat"}), "-o", study)
    assert len(all_rows(study)) == 12


def test_archived_results_open_without_their_shards(tmp_path):
    study = stored_copy("paper", tmp_path)
    shutil.rmtree(study / "shards")
    assert_summary(study, "summary.csv")


def test_ids_and_streams_are_pinned(tmp_path):
    design = expand(write_config(tmp_path, fit={"prior": "flat"})).design
    assert [condition.id for condition in design.conditions] == ["e69f2fe6da89", "5185f1091886"]
    assert list(design.models) == ["728b29cf44", "4dd38019ac"]
    assert stream("e69f2fe6da89-1", "rows").integers(2**40) == 1009256065850
    dataset = Dataset(design.generator, design.conditions[0], 1)
    assert dataset.fingerprint == pytest.approx(2.08572288150, abs=1e-10)


def test_harmless_changes_stop_no_study(tmp_path):
    harmless = edits.HARMLESS, edits.NEW_SETTING, edits.NEW_FIELD, edits.NEW_COLUMN
    later = altered(tmp_path, *harmless, edits.NEW_FAMILY, edits.OTHER_STREAM)
    old, new = stored_copy("custom", tmp_path), tmp_path / "new"
    glmsim("run", write_config(tmp_path), "-o", new)
    assert "beta" in command("summarize", new, env=later)
    for config, study in ((old.parent / "config.yaml", old), (tmp_path / "study.yaml", new)):
        rows = all_rows(study)
        output = command("run", config, "-o", study, "--replicates", 7, env=later)
        assert ("Redoing" in output, "are outdated" in output) == (True, False)
        now = all_rows(study).join(rows, on="fit_id", how="semi")
        assert_frame_equal(now.select(rows.columns), rows, check_exact=True)
        assert now["novelty"].is_null().all()


def test_another_python_only_calls_for_a_check(tmp_path):
    glmsim("run", write_config(tmp_path), "-o", tmp_path / "study")
    other = altered(tmp_path, ("store/software.py", "platform.python_version()", '"3.15.0"'))
    command("run", write_config(tmp_path, replicates=4), "-o", tmp_path / "study", env=other)
    used = [
        entry["python"] for entry in api.open_study(tmp_path / "study")._fits.collection.software
    ]
    assert len(used) == 2
    assert "3.15.0" in used


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    glmsim("run", write_config(folder), "-o", folder / "study")
    return folder / "study"


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (edits.OTHER_DENSITY, "results of beta:logit,"),
        (edits.BROKEN_SAMPLER, "results of beta:logit,"),
        (edits.SLIPPED_SLICE, "results of beta:logit, normal:logit,"),
        (edits.OTHER_DATA, "other data"),
    ],
)
def test_changed_results_are_caught_and_change_nothing(study, tmp_path, edit, named):
    before, later = snapshot(study), altered(tmp_path, edit)
    config = write_config(tmp_path, replicates=4)
    assert named in command("run", config, "-o", study, env=later, status=1)
    if edit is edits.OTHER_DATA:
        assert named in command("run", config, "-o", study, "--redo-outdated", env=later, status=1)
        fit_id = all_rows(study)["fit_id"][0]
        assert named in command("replay", study, fit_id, "-o", tmp_path / "f", env=later, status=1)
    assert snapshot(study) == before


def test_other_data_are_caught_in_rows_without_a_fingerprint(tmp_path):
    study = stored_copy("custom", tmp_path)
    later = altered(
        tmp_path, ("generators/dataset.py", 'stream(self.id, "rows")', "stream(self.id)")
    )
    before = snapshot(study)
    assert "gamma:log, transformed_normal:log" in command("run", study, env=later, status=1)
    assert snapshot(study) == before


@pytest.mark.parametrize("with_revision", [False, True])
def test_only_outdated_rows_are_redone(study, tmp_path, with_revision):
    later = altered(tmp_path, edits.OTHER_DENSITY, *[edits.NEW_REVISION] * with_revision)
    rows, shards = all_rows(study), snapshot(study / "shards")
    if with_revision:
        for action in ("report", "summarize", "run"):
            assert "6 fits of beta:logit are outdated, as beta was" in command(
                action, study, env=later
            )
        assert_frame_equal(all_rows(study), rows, check_exact=True)
    assert "are outdated" not in command("run", study, "--redo-outdated", env=later)
    redone = all_rows(study)
    assert ((redone["mean"] != rows["mean"]) == (rows["fit_family"] == "beta")).all()
    assert shards.items() < snapshot(study / "shards").items()
    assert "are outdated" not in command("report", study, env=later)

    (study / "study.json").unlink()  # the shards alone know which rows were replaced
    command("run", write_config(tmp_path), "-o", study, env=later)
    assert_frame_equal(all_rows(study), redone, check_exact=True)
    message = glmsim("run", write_config(tmp_path, replicates=4), "-o", study, status=1).stderr
    assert ("newer glmsim" if with_revision else "does not reproduce") in message


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record.update(format=3),
        lambda record: record["design"]["sampler"].update(thin=2),
        lambda record: record["design"]["conditions"][0].update(family="novel"),
    ],
)
def test_what_a_newer_version_added_is_never_passed_over(study, change):
    record = checksum.verified_json(json.loads((study / "study.json").read_text()))
    change(record)
    checksum.write_json(study / "study.json", record)
    assert "newer glmsim" in glmsim("status", study, status=2).stderr


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"data": {"n": 50}}, "data.n: was 40, now 50"),
        ({"fit": {"formula": "y ~ x"}}, "fit.formula: was y ~ x + z1 + z2, now y ~ x"),
        ({"seed": 8}, "seed: was 7, now 8"),
        ({"sampler": {"draws": 900}}, "sampler.draws: was 2000, now 900"),
    ],
)
@pytest.mark.parametrize("record", ["kept", "deleted"])
def test_a_plan_that_would_orphan_every_row_is_refused(study, tmp_path, changes, named, record):
    if record == "deleted":
        (study / "study.json").unlink()
    before = snapshot(study)
    message = glmsim("plan", write_config(tmp_path, **changes), "-o", study, status=2).stderr
    assert named in message
    assert "new folder" in message
    assert snapshot(study) == before
    glmsim("plan", write_config(tmp_path), "-o", study)
    assert status(study)["missing"] == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [("seed: 11", "seed: 12"), ("1500", "1000"), ("fast", "cmdstan"), (", crps", "")],
)
def test_rows_of_format_1_decide_without_their_record(tmp_path, old, new):
    study = stored_copy("custom", tmp_path)
    (study / "study.json").unlink()
    (tmp_path / "wrong.yaml").write_text(
        (study.parent / "config.yaml").read_text().replace(old, new)
    )
    message = glmsim("plan", tmp_path / "wrong.yaml", "-o", study, status=2).stderr
    assert re.search("planned otherwise:\n  (seed|sampler|metrics)", message)


@pytest.mark.parametrize("changes", [{"sampler": {"engine": "cmdstan"}}, {"seed": 8}])
def test_rows_that_arrive_after_a_replan_decide(finished, tmp_path, changes):
    study = tmp_path / "study"
    glmsim("plan", write_config(tmp_path, **changes), "-o", study)
    shutil.copytree(finished / "shards", study / "shards")
    assert "planned otherwise" in glmsim("run", study, status=2).stderr
    glmsim("plan", write_config(tmp_path), "-o", study)
    assert status(study)["missing"] == 0
