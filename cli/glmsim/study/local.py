"""Finish a study on this machine."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from glmsim.engines import program
from glmsim.plan.shards import assignment
from glmsim.study.record import Study, note_software
from glmsim.study.runner import allowed_cpus, run_shards
from glmsim.study.stop import Stop
from glmsim.study.store import Scan

# Given the fits done and planned, a context that yields a function to call with each new row.
Progress = Callable[[int, int], AbstractContextManager[Callable[[Any], None]]]


def run_missing(study: Study, workers: int | None, progress: Progress) -> bool:
    """Whether it ran to the end, and was not interrupted."""
    missing = Scan.of(study).missing
    if not missing.any():
        return True
    study.require_same_code()
    compiled = program.ensure()
    note_software(study.folder, compiled.cmdstan_version)
    shard_of = assignment(study.design, study.record.shards)
    with (
        Stop.on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as stop,
        progress(study.design.fits - int(missing.sum()), study.design.fits) as advance,
    ):
        run_shards(
            study, missing, shard_of, compiled.executable, workers or allowed_cpus(), stop, advance
        )
    return not stop.signal
