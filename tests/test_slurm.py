"""Against a real, private Slurm. In CI these fail, and do not skip, if it is not installed."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from edits import HARMLESS, OTHER_DENSITY
from glmsim.cluster.ledger import Submission
from helpers import (
    all_rows,
    altered,
    command,
    glmsim,
    snapshot,
    start,
    status,
    stored_copy,
    wait_for,
    write_config,
)
from own_code import write_files
from slurm_helpers import plan, private_cluster, profile, queued, slurm, submit, wrap

pytestmark = pytest.mark.xdist_group("slurm")

# Five fits of over a second each, so that a test can act while one is under way.
SLOW = {
    "replicates": 5,
    "data": {"effect": 0, "n": 1600},
    "fit": {"family": "beta"},
    "sampler": {"engine": "cmdstan"},
}


EXTRA = """
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=short Nodes=ALL MaxTime=10
PartitionName=abrupt Nodes=ALL PriorityTier=0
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
        # A fit's chains run one after another, in its own folder.
        seen.update({process.info["cwd"]: process for process in samplers(scratch)})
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

    def assert_nothing_is_left():
        wait_for(lambda: not queued())
        assert not [
            p
            for p in psutil.process_iter(["environ"])
            if f"{scratch}/glmsim-job" in str(p.info["environ"])
        ]
        assert not list(scratch.iterdir())

    job = submit(study)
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
    assert "Killed" in lost["cause"]  # and not the requeue, which the log tells of too
    assert Path(lost["log"]).exists()

    submit(study)
    await_fit(scratch, 2)
    glmsim("cancel", study)
    assert_nothing_is_left()
    assert "CANCELLED" in status(study)["lost_shards"][0]["cause"]

    glmsim("submit", study, "--wait")
    assert len(stored_rows(study)) == 9
    assert_frame_equal(all_rows(study), local_rows(tmp_path, **mishaps), check_exact=True)


def test_requeues_are_bounded_and_wait_reports_the_gap(tmp_path, scratch):
    study = plan(tmp_path, 1, **SLOW)
    job = submit(study, *profile(tmp_path, max_requeues=0))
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


@pytest.mark.parametrize("why", ["no answer from sbatch", "planned anew", "damaged", "format 1"])
def test_jobs_that_are_of_no_use_are_replaced(tmp_path, why):
    study, site = plan(tmp_path, 2), profile(tmp_path, sbatch={"hold": True})
    glmsim("submit", study, *site)
    before = set(queued())
    if why == "planned anew":
        plan(tmp_path, 2, seed=8)
    elif why == "no answer from sbatch":
        Submission.open(*study.glob("slurm/*-fit-*")).note_job(None)
    elif why == "damaged":
        next(study.glob("slurm/*/fits.bitmap")).write_bytes(b"")
    else:
        (note,) = study.glob("slurm/*-fit-*/submission.json")
        note.write_text(json.dumps({"shards": [1, 2], "job_id": min(before)[:-2]}))
    glmsim("submit", study, *site)
    assert len(queued()) == len(set(queued()) - before) == 3


def test_2500_shards_with_the_second_sbatch_refused(tmp_path, monkeypatch):
    study, site = plan(tmp_path, 2500, replicates=1250), profile(tmp_path, partition="closed")
    lines = f"""[ "$1" = --test-only ] && exit
echo >> {tmp_path}/calls
[ "$(wc -l < {tmp_path}/calls)" = 2 ] && echo QOSMaxSubmitJobPerUserLimit >&2 && exit 1"""
    wrap(tmp_path, monkeypatch, "sbatch", lines)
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


def test_a_job_whose_setup_fails_says_why(tmp_path):
    study = plan(tmp_path, 1)
    submit(study, *profile(tmp_path, setup=["module load nothing"]))
    wait_for(lambda: not queued())
    assert "module: command not found" in glmsim("status", study).stdout
    assert status(study)["done"] == 0


@pytest.mark.parametrize(("edit", "done"), [(HARMLESS, 16), (OTHER_DENSITY, 12)])
def test_a_job_checks_software_that_changed_while_it_waited(tmp_path, edit, done):
    study = plan(tmp_path, 1)
    glmsim("run", study)
    plan(tmp_path, 1, replicates=4)
    upgrade = f"export PYTHONPATH={altered(tmp_path, edit)['PYTHONPATH']}"
    submit(study, *profile(tmp_path, setup=[upgrade]))
    wait_for(lambda: not queued())
    assert status(study)["done"] == done
    assert ("does not reproduce" in glmsim("status", study).stdout) == (done == 12)


def test_submit_refuses_changed_results_and_can_redo_them(tmp_path):
    study = plan(tmp_path, 2)
    glmsim("run", study)
    plan(tmp_path, 2, replicates=4)
    before, rows, changed = snapshot(study), all_rows(study), altered(tmp_path, OTHER_DENSITY)
    assert "beta:logit" in command("submit", study, env=changed, status=1)
    assert (snapshot(study), queued()) == (before, [])
    command("submit", study, "--redo-outdated", "--wait", env=changed)
    both = all_rows(study).join(rows, on="fit_id")
    assert len(all_rows(study)) == 16
    assert ((both["sd"] != both["sd_right"]) == (both["fit_family"] == "beta")).all()


def test_one_submit_mends_a_damaged_shard_of_a_stored_study(tmp_path):
    study = stored_copy("custom", tmp_path)
    shard = min(study.glob("shards/*"))
    shard.write_bytes(shard.read_bytes()[:3000] + bytes(4096) + shard.read_bytes()[7096:])
    assert (status(study)["done"], status(study)["damaged_files"]) == (24, [str(shard)])
    glmsim("submit", study, "--wait")
    assert (len(all_rows(study)), status(study)["damaged_files"]) == (96, [])


def test_submit_collects_a_finished_study(tmp_path):
    study = plan(tmp_path, 1)
    glmsim("run", study)
    (study / "results.parquet").unlink()
    assert "collects" in glmsim("submit", study).stderr
    wait_for(lambda: not queued())
    assert len(all_rows(study)) == 12
    assert "Nothing to send" in glmsim("submit", study).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"partition": "short,main", "time": 45},
        {"sbatch": {"export": "NONE"}},
        {"mem": "none"},
        {"sbatch": {"mem-per-cpu": "700M"}},
    ],
    ids=str,
)
def test_sites_settings_work(tmp_path, keys):
    study, site = plan(tmp_path, 2), profile(tmp_path, **keys)
    scripts = glmsim("submit", study, "--dry-run", *site).stdout
    requests = re.findall(r"--mem\S*", scripts)
    if "mem" in str(keys):
        assert requests == ["--mem-per-cpu=700M", "--mem-per-cpu=2000"] * ("sbatch" in keys)
    assert "Kept" not in glmsim("submit", study, *site, "--wait").stdout
    assert len(all_rows(study)) == 12


@pytest.mark.parametrize(
    "reason",
    [
        "launch failed requeued held",
        "launch_failure_limit_exceeded_requeued_held",
        "user env retrieval failed requeued held",
    ],
)
def test_a_task_that_slurm_holds_for_good_is_lost_and_resent(tmp_path, monkeypatch, reason):
    study = plan(tmp_path, 2)
    job = submit(study, *profile(tmp_path, sbatch={"hold": True}))
    # Only a failing node gives these reasons, so one is put into squeue's real answer.
    lines = f"""$real "$@" | sed '/|{job}_1|/s/JobHeldUser/{reason}/'; exit"""
    wrap(tmp_path, monkeypatch, "squeue", lines)
    found = status(study)
    assert (found["queued"], [lost["shard"] for lost in found["lost_shards"]]) == (6, [2])
    assert reason in found["lost_shards"][0]["cause"]
    submit(study, *profile(tmp_path, sbatch={"hold": True}))
    assert (f"{job}_0" in queued(), f"{job}_1" in queued()) == (True, False)
    assert status(study)["queued"] == 12


@pytest.mark.parametrize("why", ["cancels a preempted job", "allows no requeue"])
def test_a_task_that_cannot_be_requeued_says_so(tmp_path, scratch, why):
    study = plan(tmp_path, 1, **SLOW | {"replicates": 20})
    keys = {"partition": "abrupt"} if "preempted" in why else {"sbatch": {"requeue": False}}
    job = submit(study, *profile(tmp_path, **keys))
    await_fit(scratch, 2)
    if "preempted" in why:
        slurm("sbatch", "--exclusive", "--cpus-per-task=16", "--output=/dev/null", "--wrap=true")
    else:
        slurm("scancel", "--signal=USR2", job)
    wait_for(lambda: not queued())
    (lost,) = status(study)["lost_shards"]
    assert why in lost["cause"]
    assert "submit again" in lost["cause"]
    assert "Traceback" not in Path(lost["log"]).read_text()
    assert status(study)["done"] > 0


def test_wait_asks_seldom_and_for_this_users_jobs(tmp_path, monkeypatch):
    study = plan(tmp_path, 1)
    submit(study, *profile(tmp_path, setup=["sleep 4"]))
    with monkeypatch.context() as patch:
        wrap(tmp_path, patch, "squeue", f'echo "$@" >> {tmp_path}/calls')
        started = time.monotonic()
        command("submit", study, "--wait")
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all(f"--user={os.getuid()}" in call for call in calls)
    # Two to see that there is nothing to send, one as the wait begins and one as it ends.
    assert len(calls) <= 4 + (time.monotonic() - started) // 30


def test_arrays_keep_to_max_array_tasks(tmp_path):
    with private_cluster(EXTRA="SchedulerParameters=sched_interval=1,max_array_tasks=3"):
        message = glmsim("submit", plan(tmp_path, 5), *profile(tmp_path, sbatch={"hold": True}))
        assert re.findall(r"(\d) shards", message.stderr) == ["3", "2"]
        assert len(queued()) == 6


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


def test_own_code_gives_the_rows_of_a_local_run_through_a_requeue_and_extends(tmp_path):
    # The pause lets the requeue come in the middle of the task.
    pause = ("tests.py", "    estimate = ", "    __import__('time').sleep(0.6)\n    estimate = ")
    config, study = write_files(tmp_path, pause), tmp_path / "study"
    glmsim("plan", config, "-o", study, "--shards", 1, "--allow-code")
    job = submit(study, "--allow-code")
    wait_for(lambda: queued("--states=RUNNING"))
    time.sleep(4)
    slurm("scontrol", "requeue", job)
    wait_for(lambda: job in queued("--states=PENDING"))
    assert status(study)["done"] < 18
    wait_for(lambda: not queued())
    glmsim("plan", config, "-o", study, "--allow-code", "--replicates", 4)
    glmsim("submit", study, "--allow-code", "--wait")
    glmsim("run", config, "-o", tmp_path / "local", "--allow-code", "--replicates", 4)
    assert len(all_rows(study)) == 24
    assert_frame_equal(all_rows(study), all_rows(tmp_path / "local"), check_exact=True)
