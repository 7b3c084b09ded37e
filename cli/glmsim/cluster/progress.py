"""Where a study stands. Shard files say what is done, and the queue what is under way."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc

from glmsim.cluster import ledger, slurm
from glmsim.cluster.losses import LostShard, lost_shards
from glmsim.cluster.queue import Queue
from glmsim.errors import GlmsimError
from glmsim.plan.costs import Costs
from glmsim.store import convergence
from glmsim.store.record import Study
from glmsim.store.scan import Scan

# A scheduler is shared. Sites commonly ask for no more than a query or two a minute.
POLL_SECONDS, _LONGEST_POLL_SECONDS = 30.0, 120.0
_MAX_FAILED_POLLS = 10


@dataclass
class Status:
    """The fields are the keys of `status --json`. The first six count fits."""

    planned: int
    done: int = 0
    missing: int = 0
    converged: int = 0
    outdated: int = 0
    queued: int = 0
    running_tasks: int = 0
    pending_tasks: dict[str, int] = field(default_factory=dict)  # by Slurm's reason
    collector_queued: bool = False
    lost_shards: list[LostShard] = field(default_factory=list)
    damaged_files: list[str] = field(default_factory=list)
    core_hours_left: float = 0.0
    seconds_left: float | None = None  # on the CPUs that are running now
    queue_problem: str | None = None


def status(study: Study) -> Status:
    found = Status(study.design.fits)
    # The queue first: a task that ends in between then shows as running, never as lost.
    try:
        whole = Queue.of(study)
    except GlmsimError as error:
        whole, found.queue_problem = Queue([], []), str(error)
    if whole.submissions and not slurm.is_available():
        whole, found.queue_problem = Queue([], []), "Slurm is not available on this machine"
    queue = whole.without([task for task in whole.useless(study) if task.state != "RUNNING"])

    scan, spent = Scan(study), 0.0
    for _, rows in scan.batches([*convergence.COLUMNS, "cpu_seconds"]):
        found.converged += study.record.limits.reasons(rows).null_count
        spent += pc.sum(rows["cpu_seconds"]).as_py() or 0.0
    missing, costs = scan.missing, Costs(study.design)
    found.done, found.missing, found.outdated = len(scan.done), len(missing), len(scan.outdated)
    found.damaged_files = [str(path) for path in scan.damaged]
    expected = costs.of(missing)
    seconds = expected * (spent / (costs.total - expected) if found.done >= 20 else 1.0)
    found.core_hours_left = seconds / 3600

    running = [task for task in queue.listed() if task.state == "RUNNING"]
    waiting = (
        t.reason if t.state == "PENDING" else t.state
        for t in queue.listed()
        if t.state != "RUNNING"
    )
    found.running_tasks, found.pending_tasks = len(running), dict(Counter(waiting))
    ended = {s.name for s in _collectors(study) if (s.folder / ledger.ENDED).exists()}
    found.collector_queued = any(t.name not in ended for t in queue.listed(collecting=True))
    if running:
        found.seconds_left = seconds / sum(task.cpus for task in running)
    unattended = missing - queue.covered(study)
    found.queued = found.missing - len(unattended)
    found.lost_shards = lost_shards(study, whole, unattended)
    return found


def watch(folder: Path) -> Iterator[Status]:
    """The status now and then, until nothing more is under way."""
    pause, failures = POLL_SECONDS, 0
    while True:
        study = Study.open(folder)
        marks = [collector.folder / ledger.ENDED for collector in _collectors(study)[-1:]]
        awaited = [mark for mark in marks if not mark.exists()]
        yield (found := status(study))
        failures = failures + 1 if found.queue_problem else 0
        if failures > _MAX_FAILED_POLLS:
            raise GlmsimError(f"gave up waiting; the jobs may still run. {found.queue_problem}")
        is_collecting = found.collector_queued and not found.missing
        if not (found.running_tasks or found.pending_tasks or is_collecting or failures):
            return
        # The collector's mark tells of the end at once, without a question to Slurm.
        deadline = time.monotonic() + pause
        while time.monotonic() < deadline and not any(mark.exists() for mark in awaited):
            time.sleep(0.5)
        pause = min(1.1 * pause, _LONGEST_POLL_SECONDS)


def _collectors(study: Study) -> list[ledger.Submission]:
    return [submission for submission in ledger.submissions(study) if submission.collects]
