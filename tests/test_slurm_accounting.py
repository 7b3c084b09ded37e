"""Against a Slurm that keeps accounts and enforces limits, as most sites do."""

import subprocess
from contextlib import contextmanager

import pytest

from helpers import all_rows, glmsim, status, system_program, wait_for
from slurm_helpers import plan, private_cluster, profile, queued, slurm

pytestmark = pytest.mark.xdist_group("slurm with accounts")


@pytest.fixture(scope="module", autouse=True)
def cluster(executable):
    system_program("slurmdbd")
    system_program("mariadbd")
    # The queue forgets an ended job quickly, so that only sacct knows of it.
    with private_cluster(ACCOUNTING="1", EXTRA="MinJobAge=2"):
        yield


@contextmanager
def submit_limit(jobs):
    def change(limit):
        slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", f"MaxSubmitJobsPerUser={limit}")

    change(jobs)
    too_many = ["sbatch", "--test-only", f"--array=0-{jobs}", "--wrap=true"]
    wait_for(lambda: subprocess.run(too_many, capture_output=True).returncode)
    try:
        yield
    finally:
        change(-1)


def test_status_says_how_tasks_ended_after_the_queue_forgets_them(tmp_path):
    study = plan(tmp_path, 4)
    glmsim("submit", study, *profile(tmp_path, setup=["exit 3"], sbatch={"hold": True}))
    tasks = sorted(task for task in queued() if "_" in task)
    slurm("scontrol", "release", tasks[0])
    wait_for(lambda: tasks[0] not in queued())
    glmsim("cancel", study)
    wait_for(lambda: not queued("--states=all"))
    states = [shard["cause"].split(":")[0] for shard in status(study)["lost_shards"]]
    assert states == ["FAILED", "CANCELLED", "CANCELLED", "CANCELLED"]


@pytest.mark.parametrize("limit", [3, 4], ids=["an array", "the collector"])
def test_a_study_finishes_after_the_submit_limit_refuses(tmp_path, limit):
    study, site = plan(tmp_path, 4), profile(tmp_path, max_array_size=2, sbatch={"hold": True})
    with submit_limit(limit):
        assert "submit limit" in glmsim("submit", study, *site, status=1).stderr
        assert len(queued()) == {3: 2, 4: 4}[limit]
        slurm("scontrol", "release", ",".join(queued()))
        wait_for(lambda: not queued())
        glmsim("submit", study, "--wait")
    assert len(all_rows(study)) == 12
