"""Against a Slurm that keeps accounts and enforces limits, as most sites do."""

import getpass
import subprocess
from contextlib import contextmanager

import pytest

from helpers import all_rows, glmsim, status, system_program, wait_for
from slurm_helpers import plan, private_cluster, profile, queued, slurm, submit

pytestmark = pytest.mark.xdist_group("slurm with accounts")


@pytest.fixture(scope="module", autouse=True)
def cluster(executable):
    system_program("slurmdbd")
    system_program("mariadbd")
    # The queue forgets an ended job quickly, so that only sacct knows of it.
    with private_cluster(ACCOUNTING="1", EXTRA="MinJobAge=2") as folder:
        yield folder


@pytest.fixture(autouse=True)
def empty_queue():
    wait_for(lambda: not queued())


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


def add_qos(name, *settings):
    slurm("sacctmgr", "-i", "add", "qos", name, *settings)
    slurm("sacctmgr", "-i", "modify", "user", getpass.getuser(), "set", f"qos+={name}")
    trial = ["sbatch", "--test-only", f"--qos={name}", "--time=1", "--wrap=true"]
    wait_for(lambda: not subprocess.run(trial, capture_output=True).returncode)


def test_a_qos_can_lift_the_partitions_time_limit(tmp_path):
    add_qos("long", "flags=PartitionTimeLimit")
    study = plan(tmp_path, 1)
    assert "allows 1440" in glmsim("submit", study, *profile(tmp_path, time="2-0"), status=2).stderr
    glmsim("submit", study, *profile(tmp_path, time="2-0", qos="long"), "--wait")
    assert len(all_rows(study)) == 12


def test_a_refusal_for_its_length_gets_its_own_advice(tmp_path):
    add_qos("brief", "MaxWall=5", "flags=DenyOnLimit")
    message = glmsim("submit", plan(tmp_path, 1), *profile(tmp_path, qos="brief"), status=1).stderr
    assert "QOSMaxWallDurationPerJobLimit" in message
    assert "Lower time" in message
    assert "max_array_size" not in message


def test_jobs_go_to_the_cluster_that_is_named(tmp_path, cluster, monkeypatch):
    extra = "PartitionName=only_there Nodes=ALL"
    with private_cluster(JOIN=cluster, NAME="far", EXTRA=extra), monkeypatch.context() as patch:
        patch.setenv("SLURM_CONF", f"{cluster}/slurm.conf")

        def queued_far():
            return [task for task in queued("--clusters=far") if task[0].isdigit()]

        study, here = plan(tmp_path, 2), queued()
        patch.setenv("SLURM_CLUSTERS", "far")
        submit(study, *profile(tmp_path, sbatch={"hold": True}))
        patch.delenv("SLURM_CLUSTERS")  # the study remembers
        assert (len(queued_far()), set(queued()) - set(here)) == (3, set())
        assert status(study)["pending_tasks"] == {"JobHeldUser": 2}
        glmsim("cancel", study)
        assert not queued_far()
        assert "CANCELLED" in status(study)["lost_shards"][0]["cause"]

        site = profile(tmp_path, partition="only_there", sbatch={"clusters": "local,far"})
        assert "2 shards on far" in glmsim("submit", study, *site, "--wait").stderr
        assert len(all_rows(study)) == 12
