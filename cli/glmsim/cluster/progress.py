"""Where a study stands. Shard files say what is done, and the queue what is under way."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from glmsim.cluster import ledger, slurm
from glmsim.cluster.ledger import Submission
from glmsim.cluster.slurm import QueuedTask
from glmsim.errors import GlmsimError
from glmsim.model.numerics import Array
from glmsim.plan.shards import fit_seconds
from glmsim.study import convergence
from glmsim.study.record import Study
from glmsim.study.store import Scan


@dataclass(frozen=True)
class Queue:
    """A study's submissions, with what Slurm knows of them."""

    submissions: list[Submission]
    tasks: list[QueuedTask]

    @classmethod
    def of(cls, study: Study) -> "Queue":
        sent = ledger.submissions(study)
        return cls(sent, slurm.queue([s.name for s in sent]) if slurm.is_available() else [])

    def listed(self, collecting: bool = False) -> list[QueuedTask]:
        names = {s.name for s in self.submissions if bool(s.shards) != collecting}
        return [task for task in self.tasks if task.is_listed and task.name in names]

    def useless(self, study: Study) -> list[QueuedTask]:
        """Queued tasks that will never add to today's plan."""
        names = {task.name for task in self.tasks if task.is_live}
        # Without an answer from sbatch, submitit never put the job's arguments in place.
        hopeless = {
            sent.name
            for sent in self.submissions
            if sent.name in names
            and (sent.job_id is None or (sent.shards and not sent.shard_by_fit(study).any()))
        }
        return [
            task
            for task in self.tasks
            if task.is_live
            and (task.name in hopeless or "launch failed" in task.reason.replace("_", " "))
        ]

    def without(self, tasks: list[QueuedTask]) -> "Queue":
        unwanted = set(tasks)
        return Queue(self.submissions, [task for task in self.tasks if task not in unwanted])

    def covered(self, study: Study) -> Array | np.bool_:
        """The fits that a running or waiting task will do."""
        covered: Array | np.bool_ = np.False_
        listed = self.listed()
        for submission in self.submissions:
            if shards := [submission.shards[t.index] for t in listed if t.name == submission.name]:
                covered = covered | np.isin(submission.shard_by_fit(study), shards)
        return covered


def job_ids(tasks: list[QueuedTask]) -> list[str]:
    return sorted({task.job_id for task in tasks})


@dataclass(frozen=True)
class LostShard:
    shard: int
    missing: int
    cause: str
    log: str | None


@dataclass
class Status:
    """The fields are the keys of `status --json`. The first five count fits."""

    planned: int
    done: int = 0
    missing: int = 0
    converged: int = 0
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
        queue = Queue.of(study)
    except GlmsimError as error:
        queue, found.queue_problem = Queue([], []), str(error)
    if queue.submissions and not slurm.is_available():
        queue, found.queue_problem = Queue([], []), "Slurm is not available on this machine"

    queue = queue.without([task for task in queue.useless(study) if task.state == "PENDING"])

    scan, spent = Scan(study), 0.0
    for rows in scan.new_rows([*convergence.COLUMNS, "cpu_seconds"]):
        found.done += len(rows)
        found.converged += study.record.limits.reasons(rows).null_count
        spent += pc.sum(rows["cpu_seconds"]).as_py() or 0.0
    missing, costs = scan.missing, fit_seconds(study.design)
    found.missing = found.planned - found.done
    found.damaged_files = [str(path) for path in scan.damaged]
    pace = spent / float((scan.done.sum(axis=1) * costs).sum()) if found.done >= 20 else 1.0
    seconds = pace * float((missing.sum(axis=1) * costs).sum())
    found.core_hours_left = seconds / 3600

    running = [task for task in queue.listed() if task.state == "RUNNING"]
    waiting = (
        t.reason if t.state == "PENDING" else t.state
        for t in queue.listed()
        if t.state != "RUNNING"
    )
    found.running_tasks, found.pending_tasks = len(running), dict(Counter(waiting))
    found.collector_queued = bool(queue.listed(collecting=True))
    if running:
        found.seconds_left = seconds / sum(task.cpus for task in running)
    unattended = missing & ~queue.covered(study)
    found.queued = found.missing - int(unattended.sum())
    found.lost_shards = _lost_shards(study, queue, unattended)
    return found


def _lost_shards(study: Study, queue: Queue, unattended: Array) -> list[LostShard]:
    lost: list[tuple[Submission, int, int]] = []
    for submission in reversed(queue.submissions):
        if submission.shards and submission.job_id and unattended.any():
            owners = submission.shard_by_fit(study)
            counts = np.bincount(owners[unattended], minlength=1)
            lost += [(submission, s, int(counts[s])) for s in np.flatnonzero(counts).tolist() if s]
            unattended = unattended & (owners == 0)
    recent = {(task.name, task.index): task.state for task in queue.tasks}
    accounted = slurm.final_states(sorted({str(submission.job_id) for submission, _, _ in lost}))
    shards = []
    for submission, shard, count in lost:
        log = submission.log(shard)
        state = recent.get((submission.name, submission.shards.index(shard)))
        state = state or accounted.get(submission.task_id(shard))
        state = state or accounted.get(str(submission.job_id))
        text = (
            ": ".join(filter(None, [state, _last_words(log)]))
            or "it left the queue without finishing"
        )
        shards.append(LostShard(shard, count, text, str(log) if log.exists() else None))
    return sorted(shards, key=lambda entry: entry.shard)


def _last_words(log: Path) -> str:
    if not log.exists():
        return "it never started"
    lines = log.read_text(errors="replace").splitlines()[-30:]
    if lines and "Exiting after successful completion" in lines[-1]:
        return "it finished, but its rows have since been deleted or damaged"
    # The most telling kind of line first.
    for pattern in (r"oom.kill|\*\*\* .*CANCELLED", r"^Error: ", r"Error|error|not found"):
        if matching := [line for line in lines if re.search(pattern, line)]:
            return matching[-1].strip()[:400]
    return lines[-1].strip()[:400] if lines else ""
