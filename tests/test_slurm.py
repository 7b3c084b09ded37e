"""Against a real, private Slurm. In CI these fail, and do not skip, if it is not installed."""

import json
import os
import re
import shutil
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from helpers import all_rows, glmsim, start, status, wait_for, write_config
from slurm_helpers import plan, private_cluster, profile, queued, slurm

pytestmark = pytest.mark.xdist_group("slurm")

# Five fits of over a second each, so that a test can act while one is under way.
SLOW = {
    "replicates": 5,
    "data": {"effect": 0, "n": 1000},
    "fit": {"family": "beta"},
    "sampler": {"engine": "cmdstan"},
}


EXTRA = """
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=closed Nodes=ALL MaxTime=30 State=DOWN
PartitionName=scavenge Nodes=ALL PriorityTier=0 GraceTime=30
"""


@pytest.fixture(scope="module", autouse=True)
def cluster(executable):
    with private_cluster(MAX_ARRAY_SIZE="1000", EXTRA=EXTRA):
        yield


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    slurm("scancel", "--me")
    wait_for(lambda: not queued())


def local_rows(folder, **changes):
    glmsim("run", write_config(folder, **changes), "-o", folder / "local")
    return all_rows(folder / "local")


def samplers(scratch):
    """The CmdStan processes of this test's jobs."""
    processes = psutil.process_iter(["name", "cwd"])
    return [
        p
        for p in processes
        if p.info["name"].startswith("glm-") and str(scratch) in str(p.info["cwd"])
    ]


def await_fit(scratch, number):
    """Wait until a task is in the middle of its `number`th fit, and return that CmdStan."""
    seen = {}

    def reached():
        seen.update({process.pid: process for process in samplers(scratch)})
        return len(seen) >= number

    wait_for(reached)
    return list(seen.values())[-1]


def stored_rows(study):
    return pl.read_parquet(study / "shards/*.parquet")


def test_several_arrays_give_the_rows_of_a_local_run(tmp_path):
    study = plan(tmp_path, 5, "my study's folder")
    result = glmsim(
        "submit", study, *profile(tmp_path, max_array_size=2, cpus_per_task=2), "--wait"
    )
    assert re.findall(r"Job \d+: (\d) shard", result.stderr) == ["2", "2", "1"]
    assert "Kept" not in result.stdout  # the dependent job collected, not --wait
    assert_frame_equal(all_rows(study), local_rows(tmp_path), check_exact=True)
    assert "Nothing to send" in glmsim("submit", study).stderr


def test_a_study_survives_each_mishap_in_turn(tmp_path, scratch):
    mishaps = SLOW | {"replicates": 9}
    study = plan(tmp_path, 1, **mishaps)

    def submit():
        return re.search(r"Job (\d+)", glmsim("submit", study).stderr)[1]

    def assert_nothing_is_left():
        wait_for(lambda: not queued())
        assert not [
            p
            for p in psutil.process_iter(["environ"])
            if f"{scratch}/glmsim-job" in str(p.info["environ"])
        ]
        assert not list(scratch.iterdir())

    job = submit()
    await_fit(scratch, 3)
    slurm("scancel", "--signal=USR2", job)
    wait_for(lambda: job in queued("--states=PENDING"))
    assert stored_rows(study)["failure"].to_list() == [None, None]

    await_fit(scratch, 2)
    slurm("scontrol", "requeue", job)
    wait_for(lambda: job in queued("--states=PENDING"))

    task = await_fit(scratch, 2).parent().parent()
    task.kill()
    assert_nothing_is_left()
    (lost,) = status(study)["lost_shards"]
    assert "FAILED" in lost["cause"]
    assert Path(lost["log"]).exists()

    submit()
    await_fit(scratch, 2)
    glmsim("cancel", study)
    assert_nothing_is_left()
    assert "CANCELLED" in status(study)["lost_shards"][0]["cause"]

    glmsim("submit", study, "--wait")
    assert len(stored_rows(study)) == 9
    assert_frame_equal(all_rows(study), local_rows(tmp_path, **mishaps), check_exact=True)


def test_requeues_are_bounded_and_wait_reports_the_gap(tmp_path, scratch):
    study = plan(tmp_path, 1, **SLOW)
    job = re.search(
        r"Job (\d+)", glmsim("submit", study, *profile(tmp_path, max_requeues=0)).stderr
    )[1]
    with start("submit", study, "--wait") as waiting:
        await_fit(scratch, 4)
        slurm("scancel", "--signal=USR2", job)
        message = waiting.communicate()[1]
    assert waiting.returncode == 1
    assert "out of time after 0 requeues" in message


def test_a_preempted_task_goes_back_into_the_queue(tmp_path, scratch):
    study = plan(tmp_path, 1, **SLOW)
    glmsim("submit", study, *profile(tmp_path, partition="scavenge"))
    await_fit(scratch, 2)
    slurm("sbatch", "--exclusive", "--cpus-per-task=16", "--output=/dev/null", "--wrap=true")
    glmsim("submit", study, "--wait")
    assert len(list(study.glob("slurm/*-fit-*"))) == 1
    assert len(list(study.glob("shards/*.parquet"))) == 2
    assert stored_rows(study)["failure"].to_list() == [None] * 5


@pytest.mark.parametrize("why", ["no answer from sbatch", "planned anew"])
def test_jobs_that_are_of_no_use_are_replaced(tmp_path, why):
    study, site = plan(tmp_path, 2), profile(tmp_path, sbatch={"hold": True})
    glmsim("submit", study, *site)
    before = set(queued())
    if why == "planned anew":
        plan(tmp_path, 2, seed=8)
    else:
        (note,) = study.glob("slurm/*-fit-*/submission.json")
        note.write_text(json.dumps({"shards": [1, 2], "job_id": None}))
    glmsim("submit", study, *site)
    assert len(queued()) == len(set(queued()) - before) == 3


def test_2500_shards_with_the_second_sbatch_refused(tmp_path, monkeypatch):
    study, site = plan(tmp_path, 2500, replicates=1250), profile(tmp_path, partition="closed")
    wrapper = tmp_path / "bin/sbatch"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --test-only ] || echo >> {tmp_path}/calls\n'
        f'if [ "$(cat {tmp_path}/calls 2>&- | wc -l)" = 2 ] && [ "$1" != --test-only ]; then\n'
        "  echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1\nfi\n"
        f'[ "$1" = --test-only ] || exec {shutil.which("sbatch")} "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    message = glmsim("submit", study, *site, status=1).stderr
    assert "QOSMaxSubmitJobPerUserLimit" in message
    assert "1 of 3 arrays" in message
    assert len(queued()) == 1000
    assert re.findall(r"([\d,]+) shards", glmsim("submit", study, *site).stderr) == ["1,000", "500"]
    assert len(queued()) == 2501
    found = status(study)
    assert (found["queued"], sum(found["pending_tasks"].values())) == (5000, 2500)


def test_two_terminals_at_once_send_each_shard_once(tmp_path):
    study, site = plan(tmp_path, 3), profile(tmp_path, sbatch={"hold": True})
    for process in [start("submit", study, *site) for _ in range(2)]:
        process.communicate()
        assert process.returncode == 0
    assert len(queued()) == 4
    assert status(study)["pending_tasks"] == {"JobHeldUser": 3}


def test_extending_while_queued_sends_only_the_new_fits(tmp_path):
    study, site = plan(tmp_path, 1, replicates=2), profile(tmp_path, sbatch={"hold": True})
    glmsim("submit", study, *site)
    plan(tmp_path, 1, replicates=3)
    assert status(study)["queued"] == 8
    glmsim("submit", study, *site)
    slurm("scontrol", "release", ",".join(queued()))
    glmsim("submit", study, "--wait")
    assert len(stored_rows(study)) == len(all_rows(study)) == 12


def test_duplicate_workers_do_no_harm_and_cancel_spares_other_studies(tmp_path):
    study, site = plan(tmp_path, 1), profile(tmp_path, sbatch={"hold": True})
    glmsim("submit", study, *site)
    glmsim("cancel", shutil.copytree(study, tmp_path / "copy"))
    assert len(queued()) == 2
    glmsim("plan", tmp_path / "study.yaml", "-o", study, "--shards", 2)
    glmsim("run", study)
    expected = all_rows(study)
    for path in (study / "shards").iterdir():  # out of the task's sight, as if still being written
        path.rename(path.with_name(f"other-{path.name}"))
    slurm("scontrol", "release", ",".join(queued()))
    glmsim("submit", study, "--wait")
    assert len(stored_rows(study)) == 24
    assert_frame_equal(all_rows(study), expected, check_exact=True)


def test_the_cap_holds_over_all_arrays(tmp_path):
    site = profile(tmp_path, max_array_size=3, max_concurrent=2, setup=["sleep 600"])
    study = plan(tmp_path, 6)
    glmsim("submit", study, *site)
    wait_for(lambda: status(study)["pending_tasks"] == {"JobArrayTaskLimit": 1, "Dependency": 3})
    assert status(study)["running_tasks"] == 2


@pytest.mark.parametrize(
    ("keys", "exit_status", "message"),
    [
        ({"partition": "nowhere"}, 2, "no partition 'nowhere'"),
        ({"partition": "closed", "time": "1:00:00"}, 2, "allows 30"),
        ({"sbatch": {"no-such-option": 1}}, 1, "no-such-option"),
        ({"mem": "900G"}, 1, "Slurm refused"),
    ],
)
def test_a_bad_request_queues_nothing(tmp_path, keys, exit_status, message):
    study = plan(tmp_path, 2)
    assert message in glmsim("submit", study, *profile(tmp_path, **keys), status=exit_status).stderr
    assert not queued()
    assert not (study / "slurm").exists()


@pytest.mark.parametrize("name", ["50%x", "back\\slash"])
def test_a_folder_that_slurm_cannot_log_in_is_refused(tmp_path, name):
    assert "Move the study" in glmsim("submit", plan(tmp_path, 1, name), status=2).stderr


def test_dry_run_changes_nothing_and_keeps_text_as_text(tmp_path):
    study = tmp_path / "$(id)"
    glmsim("plan", write_config(tmp_path, name="$(touch pwned)", replicates=200_000), "-o", study)
    before = {path: path.read_bytes() for path in study.rglob("*")}
    output = glmsim("submit", study, "--dry-run", *profile(tmp_path, time=10)).stdout
    assert {path: path.read_bytes() for path in study.rglob("*")} == before
    assert not queued()
    assert "pwned" not in output
    assert output.count("$(id)") == output.count(f"'{study}/")
    assert re.search(r"needs about 0:0[45]:\d\d of its 0:10:00", output)


@pytest.mark.parametrize("cause", ["module: command not found", "the Stan programs changed"])
def test_a_job_that_must_not_run_says_why(tmp_path, cause):
    study = plan(tmp_path, 1)
    setup = ["module load nothing"] if "module" in cause else []
    glmsim("submit", study, *profile(tmp_path, setup=setup, sbatch={"hold": True}))
    for record in study.rglob("study.json") if "Stan" in cause else []:
        record.write_text(re.sub(r'(Stan programs": ")\w+', r"\1other", record.read_text()))
    slurm("scontrol", "release", ",".join(queued()))
    wait_for(lambda: not queued())
    assert cause in glmsim("status", study).stdout
    assert status(study)["done"] == 0


def test_status_and_submit_without_slurm(tmp_path, monkeypatch):
    study = plan(tmp_path, 1)
    glmsim("submit", study, *profile(tmp_path, sbatch={"hold": True}))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        found = status(study)
        glmsim("submit", study, status=1)
    assert (found["planned"], found["done"], found["missing"], found["lost_shards"]) == (
        12,
        0,
        12,
        [],
    )
