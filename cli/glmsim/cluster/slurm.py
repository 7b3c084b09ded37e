"""Questions and commands for Slurm, other than sbatch scripts."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from glmsim.errors import GlmsimError

_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT"),
)
# Reasons for waiting that never clear by themselves. The holds are worded in several ways:
# "launch failed", "launch failure limit exceeded" and "user env retrieval failed".
_STUCK = re.compile(r"requeued[ _]held|JobHoldMaxRequeue|MaxWallDurationPerJob|NeverSatisfied")


@dataclass(frozen=True)
class QueuedTask:
    cluster: str | None
    name: str
    job_id: str  # of the whole array
    task_id: str
    index: int
    state: str
    reason: str
    cpus: int

    @property
    def is_listed(self) -> bool:
        return self.state not in _ENDED

    @property
    def is_live(self) -> bool:
        """Whether it will still do work. One that is COMPLETING may have been cancelled."""
        return self.is_listed and self.state != "COMPLETING"

    @property
    def is_stuck(self) -> bool:
        return self.state in ("PENDING", "REQUEUE_HOLD") and bool(_STUCK.search(self.reason))


def is_available() -> bool:
    return all(map(shutil.which, ("sbatch", "squeue", "srun")))


@contextmanager
def clean_environment() -> Iterator[None]:
    """Hide the variables that override a script, filter a query, or belong to an enclosing job."""
    prefixes = ("SLURM", "SRUN_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SUBMITIT_")
    names = [n for n in os.environ if n.startswith(prefixes) and not n.startswith("SLURM_CONF")]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


def call(
    program: str,
    *arguments: str,
    cluster: str | None = None,
    script: str | None = None,
    timeout: float = 120,
) -> str:
    """What it prints. Without `cluster`, it asks this machine's own."""
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
    try:
        with clean_environment():
            result = subprocess.run(
                command, input=script, capture_output=True, text=True, timeout=timeout
            )
    except subprocess.TimeoutExpired:
        raise GlmsimError(f"{program} gave no answer in {timeout:g} seconds") from None
    if result.returncode:
        raise GlmsimError(result.stderr.strip() or f"{program} failed")
    return result.stdout + result.stderr * (program == "sbatch")  # --test-only answers there


def table(output: str) -> list[list[str]]:
    """Fields apart by bars. With --clusters, a heading comes first whatever the options say."""
    return [line.split("|") for line in output.splitlines() if "|" in line]


def queue(cluster: str | None, user: int, names: list[str]) -> list[QueuedTask]:
    """The tasks with these job names, including those that ended in the last few minutes."""
    options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%F|%i|%K|%T|%C|%r")
    # Asked for one user, the controller sends only that user's jobs.
    listing = call(
        "squeue", *options, f"--user={user}", f"--name={','.join(names)}", cluster=cluster
    )
    return [
        QueuedTask(
            *(cluster, name, job_id, task_id, int(index) if index.isdigit() else 0),
            *(state, "|".join(reason), int(cpus)),
        )
        for name, job_id, task_id, index, state, cpus, *reason in table(listing)
    ]


def final_states(cluster: str | None, job_ids: list[str]) -> dict[str, str]:
    """How tasks ended, by id, where the site keeps accounts.

    The tasks of an array that never started share one line, such as 7_[2-9], here under "7".
    """
    options = ("-nPX", "-o", "JobID,State", "-j", ",".join(job_ids))
    try:
        listing = call("sacct", *options, cluster=cluster, timeout=5)
    except (GlmsimError, FileNotFoundError):
        return {}
    return dict(re.findall(r"^(\d+(?:_\d+)?)\S*\|(\w+)", listing, re.MULTILINE))


def cancel(tasks: list[QueuedTask], whole_jobs: bool = False) -> None:
    for cluster in {task.cluster for task in tasks}:
        ids = {t.job_id if whole_jobs else t.task_id for t in tasks if t.cluster == cluster}
        call("scancel", "--quiet", *sorted(ids), cluster=cluster)


def is_being_preempted(job_id: str) -> bool:
    """Whether the job is in its grace time: told to stop, but neither cancelled nor requeued."""
    try:
        details = call("scontrol", "show", "job", job_id, timeout=10)
    except (GlmsimError, OSError):
        return False
    return "JobState=RUNNING" in details and bool(re.search(r"\bPreemptTime=\d", details))
