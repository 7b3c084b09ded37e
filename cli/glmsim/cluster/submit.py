"""Send a study's unattended fits to Slurm, and cancel them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pyroaring import BitMap

from glmsim.cluster import site, slurm
from glmsim.cluster.ledger import Submission
from glmsim.cluster.profile import Profile
from glmsim.cluster.queue import Queue
from glmsim.cluster.scripts import Request
from glmsim.cluster.slurm import QueuedTask
from glmsim.cluster.tasks import FitShard, collect_study
from glmsim.engines.stan import program
from glmsim.errors import GlmsimError, InputError
from glmsim.numerics.elementary import Array
from glmsim.plan.costs import Costs
from glmsim.plan.memory import task_megabytes
from glmsim.plan.shards import count_by_shard, shard_count, shard_edges
from glmsim.run import programs
from glmsim.run.admission import examine
from glmsim.store.collection import is_collected
from glmsim.store.record import Study, lock
from glmsim.store.scan import Scan, describe_outdated

# Estimates are good to a factor of 2, so a shard is planned to fill half its time limit.
_FILL = 0.5
_SHORTEST_TASK_SECONDS = 600
_SETTLE_SECONDS = 90


@dataclass(frozen=True)
class Batch:
    """What `submit` would send now."""

    study: Study
    profile: Profile
    cluster: str | None
    queue: Queue
    scan: Scan
    fits: BitMap
    useless: list[QueuedTask]  # to be cancelled; `queue` leaves them out

    @cached_property
    def edges(self) -> Array:
        return shard_edges(self.study.design, self.study.record.shards)

    @cached_property
    def arrays(self) -> list[list[int]]:
        shards, size = list(count_by_shard(self.fits, self.edges)), self.profile.max_array_size
        assert size
        return [shards[first : first + size] for first in range(0, len(shards), size)]

    @cached_property
    def needs_collector(self) -> bool:
        if self.fits or self.queue.listed(collecting=True):
            return bool(self.fits)
        return bool(self.queue.listed()) or not is_collected(self.study, len(self.scan.outdated))

    @property
    def seconds(self) -> float:
        return Costs(self.study.design).of(self.fits)

    @property
    def is_too_long(self) -> bool:
        profile = self.profile
        assert profile.time
        starts = 1 if "no-requeue" in profile.sbatch else 1 + profile.max_requeues
        allowed = 60 * profile.time * profile.cpus_per_task * starts
        return self.seconds > allowed * sum(map(len, self.arrays))

    def request(self, shards: list[int], after: list[str]) -> Request:
        # A throttle holds within one array only, so under a cap the arrays take turns.
        waits = not shards or self.profile.max_concurrent
        submission = Submission.draft(self.study, shards, self.cluster)
        return Request(submission, self.profile, self.study.design.fits, after if waits else ())

    def test(self) -> str:
        """When Slurm expects the first job to start. Raises if it would refuse it."""
        return self.request(self.arrays[0] if self.arrays else [], []).test()


def prepare(study: Study, profile: Profile, redo_outdated: bool = False) -> Batch:
    """Changes nothing. Without Slurm it assumes an empty queue and Slurm's default limits."""
    if re.search(r"[%\\\x00-\x1f]", str(study.folder.resolve())):
        raise InputError(
            f"Slurm cannot write logs under {str(study.folder.resolve())!r}: the path has a %, a "
            "backslash or a line break in it. Move the study."
        )
    # The queue first: a task that ends in between then counts as queued or done, never neither.
    queue = Queue.settled(study, 15)
    useless = queue.useless(study)
    queue = queue.without([*useless, *(task for task in queue.tasks if not task.is_live)])
    scan = Scan.of(study)
    fits = scan.to_do(redo_outdated) - queue.covered(study)

    def batch_on(cluster: str | None) -> Batch:
        full = site.completed(profile, cluster)
        if full.mem is None and not {"mem-per-cpu", "mem-per-gpu"} & full.sbatch.keys():
            full = full.model_copy(update={"mem": task_megabytes(study.design, full.cpus_per_task)})
        shards = study.record.shards if study.record.stated_shards else _sized_shards(study, full)
        return Batch(study.changed(shards=shards), full, cluster, queue, scan, fits, useless)

    # A job can wait only for jobs of its own cluster, so a study stays on one while it is queued.
    names, in_use = site.clusters(profile), {task.cluster for task in queue.tasks}
    names = [name for name in names if name in in_use] or names
    if len(names) == 1 or not slurm.is_available():
        return batch_on(names[0])
    offers: dict[tuple[str, int], Batch] = {}
    refusals = []
    for name in names:
        try:
            batch = batch_on(name)
            offers[batch.test(), len(offers)] = batch
        except GlmsimError as error:
            refusals.append(f"{name}: {error}")
    if not offers:
        raise GlmsimError("\n".join(refusals))
    return offers[min(offers)]  # as sbatch chooses: where it would start first


def _sized_shards(study: Study, profile: Profile) -> int:
    assert profile.time
    cpus, design = profile.cpus_per_task, study.design
    needed = shard_count(design, _FILL * 60 * profile.time * cpus)
    worthwhile = shard_count(design, _SHORTEST_TASK_SECONDS * cpus)
    return max(needed, min(worthwhile, profile.max_concurrent or 1))


def require_slurm() -> None:
    if not slurm.is_available():
        raise GlmsimError("Slurm's commands are not on this machine's PATH; glmsim run needs none")


def submit(folder: Path, profile: Profile, redo_outdated: bool = False) -> Iterator[str]:
    """Yields notes, and a line for each job as it is accepted."""
    require_slurm()
    programs.require_allowed((study := Study.open(folder)).design)
    preview = prepare(study, profile, redo_outdated)
    compiled = admission = None
    if preview.fits or preview.needs_collector or redo_outdated:
        preview.test()
    if preview.fits or redo_outdated:
        compiled = programs.prepare(preview.scan.study.design)
        admission = examine(preview.scan, compiled, redo_outdated)

    with lock(folder):
        study = Study.open(folder)  # another terminal may have been first
        batch = prepare(admission.applied(study) if admission else study, profile, redo_outdated)
        if compiled is None:
            batch = replace(batch, fits=BitMap())  # any that were lost just now wait for next time
        if batch.fits or admission:
            batch.study.save()
        notes = batch.scan.set_aside_damaged()
        notes += [] if redo_outdated else describe_outdated(study, batch.scan.counts)
        if batch.is_too_long:
            notes.append(
                "these shards are too few to finish in the time limit, even with every requeue; "
                "plan more of them, or leave out --shards."
            )
        yield from (f"Note: {note}" for note in notes)
        slurm.cancel(batch.useless)
        if not (batch.fits or batch.needs_collector):
            yield "Nothing to send: every fit is done or queued."
        yield from _send(batch, compiled)


def _send(batch: Batch, compiled: program.Program | None) -> Iterator[str]:
    after = sorted({task.job_id for task in batch.queue.listed() if task.cluster == batch.cluster})
    place = f" on {batch.cluster}" if batch.cluster else ""
    if batch.arrays:  # the earlier collectors would not wait for the new arrays
        slurm.cancel(batch.queue.listed(collecting=True))
    for number, shards in enumerate(batch.arrays):
        assert compiled
        request = batch.request(shards, after)
        request.submission.write(batch.study, batch.fits, batch.edges, compiled.cmdstan_version)
        paths = {"": compiled.executable} | compiled.own
        common = {key: str(path) for key, path in paths.items()}, batch.profile.max_requeues
        tasks = [(str(request.submission.folder), shard, *common) for shard in shards]
        try:
            after = [*after, request.send(FitShard(), tasks)]
        except GlmsimError as error:
            sent = f"{number} of {len(batch.arrays)} arrays were sent"
            raise GlmsimError(f"{error}\n{sent}; submit again to send the rest.") from None
        yield f"Job {after[-1]}: {len(shards):,} shard{'s' * (len(shards) > 1)}{place}"
    if batch.needs_collector:
        request = batch.request([], after)
        request.submission.write(batch.study, batch.fits, batch.edges, "")
        job_id = request.send(collect_study, [(str(batch.study.folder.resolve()),)])
        yield f"Job {job_id}: collects{' at the end' * bool(after)}{place}"


def cancel(folder: Path) -> int:
    """Returns the number of tasks cancelled, once they have left the queue."""
    require_slurm()
    study = Study.open(folder)
    with lock(folder):
        listed = [task for task in Queue.of(study).tasks if task.is_listed]
        # Newest first, or cancelling an array would release the jobs that wait for it.
        for name in sorted({task.name for task in listed}, reverse=True):
            slurm.cancel([task for task in listed if task.name == name], whole_jobs=True)
        if any(task.is_live for task in Queue.settled(study, _SETTLE_SECONDS).tasks):
            raise GlmsimError("some jobs are still queued; they may belong to another user")
    return len(listed)
