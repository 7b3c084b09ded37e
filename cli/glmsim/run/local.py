"""Finish a study on this machine."""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from glmsim.engines.stan.program import Program
from glmsim.plan.shards import shard_edges
from glmsim.run import programs
from glmsim.run.admission import Admission, examine
from glmsim.run.runner import allowed_cpus, run_shards
from glmsim.run.stop import Stop
from glmsim.store.record import Study
from glmsim.store.scan import Scan

# Given the fits done and planned, a context that yields a function to call with each new row.
Progress = Callable[[int, int], AbstractContextManager[Callable[[Any], None]]]


@dataclass(frozen=True)
class Run:
    scan: Scan
    program: Program
    admission: Admission
    redo_outdated: bool

    @classmethod
    def prepare(cls, scan: Scan, redo_outdated: bool) -> "Run | None":
        """None if there is nothing to fit. Writes nothing, so the plan may be a draft."""
        if not (scan.missing or redo_outdated):
            return None
        compiled = programs.prepare(scan.study.design)
        return cls(scan, compiled, examine(scan, compiled, redo_outdated), redo_outdated)

    def finish(self, workers: int | None, progress: Progress) -> bool:
        """Whether it ran to the end, and was not interrupted."""
        study: Study = self.admission.note(self.scan.study.folder)
        is_same = study.design == self.scan.study.design and not self.admission.outdated
        wanted = (self.scan if is_same else Scan.of(study)).to_do(self.redo_outdated)
        edges = shard_edges(study.design, study.record.shards)
        with (
            Stop.on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as stop,
            progress(study.design.fits - len(wanted), study.design.fits) as advance,
        ):
            run_shards(study, wanted, edges, self.program, workers or allowed_cpus(), stop, advance)
        return not stop.signal
