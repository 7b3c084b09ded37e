"""Send a study's unattended fits to Slurm, and cancel them."""

import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from glmsim.cluster import slurm
from glmsim.cluster.ledger import Submission
from glmsim.cluster.profile import Profile
from glmsim.cluster.progress import Queue, job_ids
from glmsim.cluster.scripts import Request
from glmsim.cluster.slurm import QueuedTask
from glmsim.cluster.tasks import FitShard, collect_study
from glmsim.engines import program
from glmsim.errors import GlmsimError, InputError
from glmsim.model.numerics import Array
from glmsim.plan.shards import assignment, fit_seconds, shard_count
from glmsim.study.record import Study, lock, note_software
from glmsim.study.store import Scan

_DEFAULT_MINUTES = 60
# Estimates are good to a factor of 2, so a shard is planned to fill half its time limit.
_FILL = 0.5
_SHORTEST_TASK_SECONDS = 600
_SETTLE_SECONDS = 90


@dataclass(frozen=True)
class Batch:
    """What `submit` would send now."""

    study: Study
    profile: Profile
    queue: Queue
    fits: Array
    shard_of: Array
    arrays: list[list[int]]
    useless: list[QueuedTask]  # to be cancelled; `queue` leaves them out

    @property
    def seconds(self) -> float:
        return float((self.fits.sum(axis=1) * fit_seconds(self.study.design)).sum())

    @property
    def is_too_long(self) -> bool:
        profile = self.profile
        assert profile.time
        allowed = 60 * profile.time * profile.cpus_per_task * (1 + profile.max_requeues)
        return self.seconds > allowed * sum(map(len, self.arrays))

    def request(self, shards: list[int], after: list[str]) -> Request:
        # A throttle holds within one array only, so under a cap the arrays take turns.
        waits = not shards or self.profile.max_concurrent
        return Request(Submission.draft(self.study, shards), self.profile, after if waits else ())


def prepare(study: Study, profile: Profile) -> Batch:
    """Changes nothing. Without Slurm it assumes an empty queue and Slurm's default limits."""
    if re.search(r"[%\\\x00-\x1f]", str(study.folder.resolve())):
        raise InputError(
            f"Slurm cannot write logs under {str(study.folder.resolve())!r}: the path has a %, a "
            "backslash or a line break in it. Move the study."
        )
    profile = _completed(profile, study)
    if not study.record.stated_shards:
        study = study.changed(shards=_sized_shards(study, profile))
    # The queue first: a task that ends in between then counts as queued or done, never neither.
    queue = _settled_queue(study, 15)
    useless = queue.useless(study)
    queue = queue.without([*useless, *(task for task in queue.tasks if not task.is_live)])
    fits = Scan.of(study).missing & ~queue.covered(study)
    shard_of = assignment(study.design, study.record.shards)
    shards = np.unique(shard_of[fits.any(axis=2)]).tolist()
    size = slurm.max_array_size() if slurm.is_available() else 1001
    size = min(size, profile.max_array_size or size)
    arrays = [shards[first : first + size] for first in range(0, len(shards), size)]
    return Batch(study, profile, queue, fits, shard_of, arrays, useless)


def _completed(profile: Profile, study: Study) -> Profile:
    # Sites often set these three for their users; the other SBATCH_ variables are hidden.
    site = {key: os.environ.get(f"SBATCH_{key.upper()}") for key in ("partition", "account", "qos")}
    profile = profile.model_copy(
        update={k: v for k, v in site.items() if v and not getattr(profile, k)}
    )
    limit = slurm.time_limit(profile.partition) if slurm.is_available() else None
    if limit and profile.time and profile.time > limit:
        raise InputError(
            f"the profile's time is {profile.time} minutes, but the partition allows {limit}; "
            "Slurm would keep the jobs waiting for ever"
        )
    changes = {"time": profile.time or min(_DEFAULT_MINUTES, limit or _DEFAULT_MINUTES)}
    if profile.mem is None and "mem-per-cpu" not in profile.sbatch:
        rows = max(condition.n for condition in study.design.conditions)
        changes["mem"] = 600 + profile.cpus_per_task * (400 + rows // 200)
    return profile.model_copy(update=changes)


def _sized_shards(study: Study, profile: Profile) -> int:
    assert profile.time
    cpus, design = profile.cpus_per_task, study.design
    needed = shard_count(design, _FILL * 60 * profile.time * cpus)
    worthwhile = shard_count(design, _SHORTEST_TASK_SECONDS * cpus)
    return max(needed, min(worthwhile, profile.max_concurrent or 1))


def _settled_queue(study: Study, patience: float) -> Queue:
    """The queue once no task is COMPLETING, which could mean either ending or requeueing."""
    deadline = time.monotonic() + patience
    while True:
        queue = Queue.of(study)
        if time.monotonic() > deadline or all(t.is_live == t.is_listed for t in queue.tasks):
            return queue
        time.sleep(1)


def require_slurm() -> None:
    if not slurm.is_available():
        raise GlmsimError("Slurm's commands are not on this machine's PATH; glmsim run needs none")


def submit(folder: Path, profile: Profile) -> Iterator[str]:
    """Yields a line for each job as it is accepted."""
    require_slurm()
    preview = prepare(Study.open(folder), profile)
    if preview.arrays:
        preview.study.require_same_code()
        preview.request(preview.arrays[0], []).test()
    elif not (preview.queue.listed() or preview.useless):
        return
    compiled = program.ensure()
    note_software(folder, compiled.cmdstan_version)

    with lock(folder):
        batch = prepare(Study.open(folder), profile)  # another terminal may have been first
        batch.study.save()
        if batch.is_too_long:
            yield (
                "Note: these shards are too few to finish in the time limit, even with every "
                "requeue; plan more of them, or leave out --shards."
            )
        slurm.cancel([task.task_id for task in batch.useless])
        after = job_ids(batch.queue.listed())
        collectors = job_ids(batch.queue.listed(collecting=True))
        if batch.arrays:
            slurm.cancel(collectors)  # they would not wait for the new arrays
        for number, shards in enumerate(batch.arrays):
            request = batch.request(shards, after)
            request.submission.write(batch.study, batch.fits, batch.shard_of)
            common = str(compiled.executable), batch.profile.max_requeues
            tasks = [(str(request.submission.folder), shard, *common) for shard in shards]
            try:
                after = [*after, request.send(FitShard(), tasks)]
            except GlmsimError as error:
                sent = f"{number} of {len(batch.arrays)} arrays were sent"
                raise GlmsimError(f"{error}\n{sent}; submit again to send the rest.") from None
            yield f"Job {after[-1]}: {len(shards):,} shard{'s' * (len(shards) > 1)}"
        if after and (batch.arrays or not collectors):
            request = batch.request([], after)
            request.submission.write(batch.study, batch.fits, batch.shard_of)
            yield (
                f"Job {request.send(collect_study, [(str(folder.resolve()),)])}: collects at the "
                "end"
            )


def cancel(folder: Path) -> int:
    """Returns the number of tasks cancelled, once they have left the queue."""
    require_slurm()
    study = Study.open(folder)
    with lock(folder):
        listed = [task for task in Queue.of(study).tasks if task.is_listed]
        # Newest first, or cancelling an array would release the jobs that wait for it.
        for job_id in sorted(job_ids(listed), key=int, reverse=True):
            slurm.cancel([job_id])
        if any(task.is_live for task in _settled_queue(study, _SETTLE_SECONDS).tasks):
            raise GlmsimError("some jobs are still queued; they may belong to another user")
    return len(listed)
