"""Fit what is missing on a pool of workers, and save the rows. Slurm tasks run this too."""

import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from pyroaring import BitMap

from glmsim.design.slots import chunks
from glmsim.engines.stan.program import Program
from glmsim.errors import GlmsimError
from glmsim.numerics.elementary import Array
from glmsim.plan.costs import Costs
from glmsim.run.stop import Stop
from glmsim.run.worker import BATCH_SECONDS, Job, work
from glmsim.store.record import Study
from glmsim.store.shards import ShardWriter
from glmsim.store.software import software
from glmsim.threads import KEEP_MEMORY, ONE_THREAD

SAVE_SECONDS = 20.0


def allowed_cpus() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    count = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(count, int(os.environ.get("SLURM_CPUS_PER_TASK", count)))


def run_shards(
    study: Study,
    fits: BitMap,
    edges: Array,
    program: Program,
    workers: int,
    stop: Stop,
    on_row: Callable[[dict[str, Any]], None] = lambda _: None,
) -> None:
    """Returns when the fits are done or `stop` is set, with every finished fit saved."""
    jobs, made_by = _batches(study, fits, edges), software(program.cmdstan_version)
    writers: dict[int, ShardWriter] = {}
    # For each busy worker, its shard and the rows that it still owes.
    busy: dict[Connection, tuple[int, int]] = {}

    def hand_out(connection: Connection, shard: int, batch: list[Job]) -> None:
        connection.send(batch)
        busy[connection] = shard, sum(len(job.model_ids) for job in batch)
        if shard not in writers:
            writers[shard] = ShardWriter(study, shard, made_by)

    def save() -> None:
        for shard, writer in list(writers.items()):
            writer.save()
            if all(shard != active for active, _ in busy.values()):
                del writers[shard]

    with ExitStack() as cleanup:
        first_jobs = list(itertools.islice(jobs, workers))
        # All start before any is sent the design, which can block until that worker is up.
        connections = cleanup.enter_context(_workers(len(first_jobs)))
        for connection, first in zip(connections, first_jobs, strict=True):
            connection.send((study.design, program))
            hand_out(connection, *first)
        cleanup.callback(save)
        saved_at = time.monotonic()
        while busy and not stop.signal:
            for connection in cast(list[Connection], wait(list(busy), timeout=0.2)):
                rows = _receive(connection, stop)
                if rows is None:
                    return
                shard, owed = busy.pop(connection)
                writers[shard].unsaved += rows
                for row in rows:
                    on_row(row)
                if owed > len(rows):
                    busy[connection] = shard, owed - len(rows)
                elif following := next(jobs, None):
                    hand_out(connection, *following)
            if time.monotonic() - saved_at > SAVE_SECONDS:
                save()
                saved_at = time.monotonic()


def _batches(study: Study, fits: BitMap, edges: Array) -> Iterator[tuple[int, list[Job]]]:
    size = 1
    if not study.design.methods:  # the user's own code could take any time
        size = max(1, int(BATCH_SECONDS / Costs(study.design).by_condition.max()))
    for shard, entries in itertools.groupby(_jobs(study, fits, edges), lambda entry: entry[0]):
        jobs = (job for _, job in entries)
        while batch := list(itertools.islice(jobs, size)):
            yield shard, batch


def _jobs(study: Study, fits: BitMap, edges: Array) -> Iterator[tuple[int, Job]]:
    """By replicate, so that unfinished work stays balanced."""
    model_ids = list(study.design.models)
    for numbers in chunks(fits):
        shards = edges.searchsorted(numbers, side="right")
        entries = zip(shards, *study.design.slots.places(numbers), strict=True)
        for (shard, condition, replicate), same in itertools.groupby(entries, lambda e: e[:3]):
            models = [model_ids[entry[3]] for entry in same]
            yield int(shard), Job(int(condition), int(replicate) + 1, models)


def _receive(connection: Connection, stop: Stop) -> list[dict[str, Any]] | None:
    """The next rows, or None if the worker went down with a signal that reached us too."""
    try:
        message = connection.recv()
    except (EOFError, ConnectionError):
        message = GlmsimError("a worker was killed, perhaps for using too much memory")
    if not isinstance(message, GlmsimError):
        return message
    time.sleep(0.3)  # our own copy of the signal may still be on its way
    if stop.signal:
        return None
    raise GlmsimError(f"{message}\nThe finished fits are saved; run again to do the rest.")


@contextmanager
def _workers(count: int) -> Iterator[list[Connection]]:
    started: dict[Connection, BaseProcess] = {}
    try:
        for _ in range(count):
            ours, process = _start_worker()
            started[ours] = process
        yield list(started)
    finally:
        for process in started.values():  # all at once: a task may have only seconds left
            process.terminate()
        for connection, process in started.items():
            process.join(5)
            process.kill()
            connection.close()


def _start_worker() -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=work, args=(theirs,), daemon=True)
    environment = dict(os.environ)
    resource_tracker.ensure_running()  # starting it would unblock SIGINT again
    # Ctrl-C and Slurm's warning reach the whole process group. Workers and their CmdStan inherit
    # this mask, so that only we act on them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR2, signal.SIGHUP])
    os.environ.update(ONE_THREAD | KEEP_MEMORY)
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.environ.clear()
        os.environ.update(environment)
    theirs.close()
    return ours, process
