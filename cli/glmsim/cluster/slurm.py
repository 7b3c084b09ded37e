"""Questions and commands for Slurm, other than sbatch scripts."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from glmsim.cluster.profile import minutes
from glmsim.errors import GlmsimError, InputError

_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "REVOKED", "TIMEOUT"),
)


@dataclass(frozen=True)
class QueuedTask:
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


def call(*command: str, script: str | None = None, timeout: float = 120) -> str:
    try:
        with clean_environment():
            result = subprocess.run(
                command, input=script, capture_output=True, text=True, timeout=timeout
            )
    except subprocess.TimeoutExpired:
        raise GlmsimError(f"{command[0]} gave no answer in {timeout:g} seconds") from None
    if result.returncode:
        raise GlmsimError(result.stderr.strip() or f"{command[0]} failed")
    return result.stdout


def queue(names: list[str]) -> list[QueuedTask]:
    """The tasks with these job names, including those that ended in the last few minutes."""
    if not names:
        return []
    options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%F|%i|%K|%T|%C|%r")
    tasks = []
    for line in call("squeue", *options, f"--name={','.join(names)}").splitlines():
        name, job_id, task_id, index, state, cpus, reason = line.split("|", 6)
        position = int(index) if index.isdigit() else 0
        tasks.append(QueuedTask(name, job_id, task_id, position, state, reason, int(cpus)))
    return tasks


def final_states(job_ids: list[str]) -> dict[str, str]:
    """How tasks ended, by id, where the site keeps accounts.

    The tasks of an array that never started share one line, such as 7_[2-9], here under "7".
    """
    if not job_ids or not shutil.which("sacct"):
        return {}
    try:
        listing = call("sacct", "-nPX", "-o", "JobID,State", "-j", ",".join(job_ids), timeout=5)
    except GlmsimError:
        return {}
    return dict(re.findall(r"^(\d+(?:_\d+)?)\S*\|(\w+)", listing, re.MULTILINE))


def cancel(job_ids: list[str]) -> None:
    if job_ids:
        call("scancel", "--quiet", *job_ids)


def is_being_preempted(job_id: str) -> bool:
    """Whether the job is in its grace time: told to stop, but neither cancelled nor requeued."""
    try:
        details = call("scontrol", "show", "job", job_id, timeout=10)
    except (GlmsimError, OSError):
        return False
    return "JobState=RUNNING" in details and bool(re.search(r"\bPreemptTime=\d", details))


def max_array_size() -> int:
    found = re.search(
        r"^MaxArraySize\s*=\s*(\d+)", call("scontrol", "show", "config"), re.MULTILINE
    )
    return max(int(found[1]), 1) if found else 1001  # 0 turns arrays off: one task a job


def time_limit(partition: str | None) -> int | None:
    """The longest job, in minutes, that every named partition (or the default one) allows."""
    rows = [line.split("|") for line in call("sinfo", "-ah", "-o", "%P|%l").splitlines()]
    limits = {name.removesuffix("*"): limit for name, limit in rows}
    names = partition.split(",") if partition else [n[:-1] for n, _ in rows if n.endswith("*")]
    for name in names:
        if name not in limits:
            raise InputError(
                f"there is no partition {name!r}; this cluster has {', '.join(limits)}"
            )
    return min((minutes(limits[name]) for name in names if limits[name][0].isdigit()), default=None)
