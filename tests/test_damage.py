"""Damaged files, awkward folders and hostile sizes."""

import os
import resource
import shutil

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import glmsim as api
from glmsim.cluster.ledger import Submission
from glmsim.commands import main
from glmsim.plan.shards import shard_edges
from glmsim.store.record import Study
from helpers import (
    ROOT,
    all_rows,
    command,
    glmsim,
    measured,
    snapshot,
    status,
    stored_copy,
    write_config,
)

# Root would read and write whatever the permissions say.
AS_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    config = write_config(folder, replicates=6, convergence={"min_ess": 2200})
    glmsim("plan", config, "-o", folder / "study", "--shards", 2)
    glmsim("run", folder / "study")
    return folder / "study"


@pytest.fixture(params=["today's", "format 1"])
def either(request, finished, tmp_path):
    if request.param == "format 1":
        return stored_copy("table", tmp_path)
    return shutil.copytree(finished, tmp_path / "study")


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def damaged(content, rng):
    content, place = bytearray(content), int(rng.integers(len(content)))
    kind = rng.choice(
        ["bit", "bit in the footer", "digit", "zeros", "cut"], p=[0.4, 0.3, 0.1, 0.1, 0.1]
    )
    if kind == "bit in the footer":
        place = len(content) - 1 - place // 4
    if kind == "digit":
        place = rng.choice([at for at, byte in enumerate(content) if chr(byte) in "23456789"])
        content[place] ^= 1
    elif kind == "zeros":
        content[place : place + 4096] = bytes(len(content[place : place + 4096]))
    elif kind == "cut":
        del content[place:]
    else:
        content[place] ^= 1 << rng.integers(8)
    return bytes(content)


def attempt(*arguments):
    """A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", ["study.json", "shards/*", "results.parquet", "excluded.parquet"])
def test_random_damage_never_changes_a_number_in_silence(either, name):
    path, rng = min(either.glob(name)), np.random.default_rng(1)
    sound, expected, rows = snapshot(either), attempt("summarize", either).stdout, all_rows(either)
    noticed = 0
    for _ in range(int(os.environ.get("DAMAGE_TRIALS", 40))):
        path.write_bytes(damaged(sound[path], rng))
        summary = attempt("summarize", either)
        assert summary.stdout == expected or (summary.exit_code and str(either) in summary.stderr)
        attempt("status", either)
        collected = attempt("collect", either)
        if collected.exit_code == 0:
            assert_frame_equal(all_rows(either).select(rows.columns), rows, check_exact=True)
        noticed += bool(summary.exit_code or collected.exit_code)
        for other in (other for other, content in sound.items() if content):
            other.write_bytes(sound[other])
    assert noticed > 3


@pytest.mark.parametrize("name", ["submission.json", "fits.bitmap", "study.json"])
def test_a_damaged_submission_gives_no_other_work(study, name):
    opened, rng = Study.open(study), np.random.default_rng(2)
    sent, fits = Submission.draft(opened, [1, 2], None), opened.design.slots.everything()
    sent.write(opened, fits, shard_edges(opened.design, 2), "2.39.0")
    sound, expected = (sent.folder / name).read_bytes() + b"", sent.fits(opened, [1])
    assert 0 < len(expected) < len(fits)
    for _ in range(60):
        (sent.folder / name).write_bytes(damaged(sound + b"2" * (name == "fits.bitmap"), rng))
        found = Submission.open(sent.folder).fits(opened, [1])
        assert not found or found == expected


def test_an_edited_truth_is_refused(either):
    record = either / "study.json"
    record.write_text(record.read_text().replace('"phi": ', '"phi": 9'))
    before = snapshot(either)
    assert "damaged" in glmsim("run", either, status=2).stderr
    assert snapshot(either) == before


@pytest.mark.parametrize("where", ["inside", "footer"])
def test_one_run_mends_a_damaged_shard(either, where):
    rows, path = all_rows(either), min(either.glob("shards/*"))
    content = bytearray(path.read_bytes())
    start, length = (3000, 4096) if where == "inside" else (len(content) - 6, 1)
    content[start : start + length] = b"\xff" * length
    path.write_bytes(content)
    assert status(either)["damaged_files"] == [str(path)]
    assert status(either)["missing"] > 0
    assert path.name in glmsim("run", either).stderr
    assert status(either)["damaged_files"] == []
    now = all_rows(either)
    assert now["fit_id"].to_list() == rows["fit_id"].to_list()
    assert ((now["mean"] - rows["mean"]).abs() < 0.15 * rows["sd"]).all()


@pytest.mark.parametrize(
    "own", ["shards/a.parquet", "report/roc.png", "results.parquet", "study.json"]
)
def test_a_folder_that_is_no_study_is_left_alone(tmp_path, own):
    path = tmp_path / "mine" / own
    path.parent.mkdir(parents=True)
    path.write_text('{"title": "my own"}')
    before = snapshot(tmp_path / "mine")
    message = glmsim("run", write_config(tmp_path), "-o", tmp_path / "mine", status=2).stderr
    assert "another folder" in message
    assert snapshot(tmp_path / "mine") == before


def test_a_strangers_file_among_the_shards_is_left_alone(study):
    (study / "shards/mine.parquet").write_text("not even Parquet")
    pl.DataFrame({"a": [1]}).write_parquet(study / "shards/table.parquet")
    before = snapshot(study / "shards")
    assert "2 files" in glmsim("run", study).stderr
    assert snapshot(study / "shards") == before


def test_no_output_lands_on_a_studys_own_files(study, tmp_path):
    other, config = shutil.copytree(study, tmp_path / "other"), write_config(tmp_path)
    glmsim("report", study)
    (tmp_path / "link.parquet").symlink_to(study / "results.parquet")
    pl.DataFrame({"y": [1.0, 3, 2, 5, 4, 7], "x": range(6)}).write_csv(tmp_path / "data.csv")
    before, fit_id = snapshot(study), all_rows(study)["fit_id"][0]
    for *arguments, output in [
        ("summarize", study, min(study.glob("shards/*"))),
        ("summarize", study, study / "shards/new.parquet"),
        ("summarize", other, study / "excluded.parquet"),
        ("summarize", study, tmp_path / "link.parquet"),
        ("summarize", study, study / "report/models.csv"),
        ("report", other, study),
        ("report", study, study / "shards"),
        ("replay", study, fit_id, study / "shards"),
        ("check", tmp_path / "data.csv", "--formula", "y ~ x", study / "shards"),
        ("plan", config, study / "shards"),
        ("init", study / "slurm/site.yaml"),
    ]:
        assert "belongs to the study" in glmsim(*arguments, "-o", output, status=2).stderr
    assert snapshot(study) == before
    glmsim("summarize", study, "-o", study / "summary.csv")


def test_a_handle_keeps_to_one_collection(study):
    opened = api.open_study(study)
    results, excluded, table = opened.results, opened.excluded, opened.summarize()
    glmsim("collect", study, "--min-ess", 3500)
    assert len(api.open_study(study).results) == 0 < len(results)
    assert_frame_equal(opened.results, results)
    assert_frame_equal(opened.excluded, excluded)
    assert_frame_equal(opened.summarize(), table)


def test_unreadable_shards_are_an_error(study):
    (study / "shards").chmod(0)
    assert "Permission denied" in command("status", study, status=1, before=AS_USER)
    (study / "shards").chmod(0o755)


def test_a_read_only_study_is_read(either, tmp_path):
    for path in [either, *either.rglob("*")]:
        path.chmod(0o555)
    try:
        for arguments in (["status"], ["summarize"], ["report", "-o", tmp_path / "out/page.html"]):
            command(arguments[0], either, *arguments[1:], before=AS_USER)
        assert "report -o" in command("report", either, status=1, before=AS_USER)
    finally:
        for path in [either, either / "shards"]:
            path.chmod(0o755)
    assert (tmp_path / "out/page/models.csv").exists()


@pytest.mark.parametrize("name", ["x.parquet", "x.csv"])
def test_a_full_disk_gets_a_message(study, tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    assert name in command("summarize", study, "-o", tmp_path / name, status=1, preexec_fn=limit)
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


def with_formula(formula, variables):
    names = "".join(f"    v{index}: {{}}\n" for index in range(variables))
    return (
        "data: {family: beta, link: logit, shape: symmetric}\n"
        f'fit: {{family: beta, link: logit, formula: "y ~ x + {formula}"}}\n'
        f"graph:\n  variables:\n    x: {{}}\n{names}"
    )


HUGE = {
    "categories": (ROOT / "tests/cases/huge-design.yaml").read_text(),
    "expressions": with_formula("C(2 * v0):C(exp(v1))", 2),
    "polynomials": with_formula(":".join(f"poly(v{i}, 20)" for i in range(4)), 4),
    "groups": with_formula("*".join(f"(v{i} + v{i + 10} + v{i + 20})" for i in range(10)), 30),
    "aliases": f"name: &a {'a' * 300_000}\nmetrics: [{'*a, ' * 40_000}]\n",
}


@pytest.mark.parametrize("kind", HUGE)
def test_an_absurd_size_is_refused_in_little_memory(tmp_path, kind):
    (tmp_path / "c.yaml").write_text(HUGE[kind])
    output, megabytes = measured("plan", tmp_path / "c.yaml", "-o", tmp_path / "study", status=2)
    assert "c.yaml, line" in output
    assert "limit is" in output or "more than" in output
    assert megabytes < 500


def test_memory_does_not_grow_with_the_plan(tmp_path):
    peaks = []
    for replicates in (10, 10_000_000):
        changes = {"replicates": replicates, "data": {"n": list(range(40, 52))}}
        study = tmp_path / str(replicates)
        glmsim("plan", write_config(tmp_path, **changes), "-o", study)
        peaks.append([measured("status", study)[1], measured("collect", study, status=1)[1]])
    assert status(study)["missing"] == 480_000_000
    assert np.subtract(*peaks[::-1]).max() < 30


def test_escape_codes_stay_text(tmp_path):
    name = "a\x1b]0;title\x07\x1b[2J\x9b"
    shapes = {name: {"location": 0.3, "phi": 5}}
    config = write_config(tmp_path, name=name, shapes=shapes, data={"shape": [name, "symmetric"]})
    output = command("run", config, "-o", tmp_path / "study")
    output += command("summarize", tmp_path / "study") + command("report", tmp_path / "study")
    output += command("summarize", tmp_path / "study", "--where", "shape=none", status=2)
    assert output.count(r"a\x1b]0;title\x07") >= 3
    assert not set(output) & set("\x1b\x07\x9b")
