"""What has been sent to Slurm: a folder for each job, written before sbatch is called.

An sbatch that times out may still have queued the job, so jobs are found by their unique names.
Each keeps the plan as it was then, so that the study can be extended while it waits.
"""

import hashlib
import json
import os
import secrets
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pyroaring import BitMap

from glmsim.errors import GlmsimError
from glmsim.numerics.elementary import Array
from glmsim.plan.shards import of_shard
from glmsim.store import checksum, layout
from glmsim.store.record import Study

_NOTE, _FITS = "submission.json", "fits.bitmap"
_NOTED = ("shards", "job_id", "cluster", "user", "spans", "cmdstan", "fits_checksum")
ENDED = "ended"  # the collector leaves this file, whatever its outcome


def _prefix(study: Study) -> str:
    # From the path, so that a copy of a study cannot cancel the original's jobs.
    return f"glmsim-{hashlib.sha256(bytes(study.folder.resolve())).hexdigest()[:6]}"


@dataclass
class Submission:
    folder: Path
    shards: list[int] = field(default_factory=list)  # one for each task, in order
    cluster: str | None = None
    job_id: str | None = None
    user: int = field(default_factory=os.getuid)
    spans: list[tuple[int, int]] = field(default_factory=list)  # of each shard's fit numbers
    cmdstan: str = ""
    fits_checksum: int = 0

    @classmethod
    def draft(cls, study: Study, shards: list[int], cluster: str | None) -> "Submission":
        """Named, but not yet on disk. The job that collects has no shards."""
        root = study.folder.resolve() / layout.JOBS
        count = len(list(root.glob("glmsim-*")))
        kind = "fit" if shards else "collect"
        name = f"{_prefix(study)}-{count + 1:04d}-{kind}-{secrets.token_hex(2)}"
        return cls(root / name, shards, cluster)

    @classmethod
    def open(cls, folder: Path) -> "Submission":
        """A note that cannot be read leaves a job without an id, which `submit` replaces."""
        try:
            note = checksum.verified_json(json.loads((folder / _NOTE).read_bytes()))
        except (ValueError, FileNotFoundError):
            return cls(folder)
        return cls(folder, **{name: note[name] for name in _NOTED})

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def collects(self) -> bool:
        return "-collect-" in self.name

    def write(self, study: Study, fits: BitMap, edges: Array, cmdstan: str) -> None:
        self.folder.mkdir(parents=True)
        if self.shards:
            Study(self.folder, study.record).save()
            mine = fits & BitMap().union(*(of_shard(edges, shard) for shard in self.shards))
            mine.run_optimize()
            content = mine.serialize()
            (self.folder / _FITS).write_bytes(content)
            self.spans = [(int(edges[shard - 1]), int(edges[shard])) for shard in self.shards]
            self.cmdstan, self.fits_checksum = cmdstan, zlib.crc32(content)
        self.note_job(None)

    def note_job(self, job_id: str | None) -> None:
        self.job_id = job_id
        checksum.write_json(self.folder / _NOTE, {name: getattr(self, name) for name in _NOTED})

    @cached_property
    def work(self) -> tuple[Study, BitMap] | None:
        """The study as it was planned then, and the fits sent. None if either cannot be read."""
        try:
            record, content = Study.open(self.folder).record, (self.folder / _FITS).read_bytes()
        except (GlmsimError, FileNotFoundError):
            return None
        if not self.shards or zlib.crc32(content) != self.fits_checksum:
            return None
        return Study(self.folder.parent.parent, record), BitMap.deserialize(content)

    def fits(self, now: Study, tasks: list[int] | None = None) -> BitMap:
        """The fits of these tasks, or of all, that today's plan has, by today's numbers."""
        if self.work is None or self.work[0].record.identity != now.record.identity:
            return BitMap()
        then, fits = self.work
        if tasks is not None:
            fits = fits & BitMap().union(*(BitMap(range(*self.spans[task])) for task in tasks))
        return now.design.slots.renumbered(fits, then.design.slots)

    def count_by_task(self, fits: BitMap, now: Study) -> list[int]:
        """`fits` are some of its own, by today's numbers."""
        assert self.work
        fits = self.work[0].design.slots.renumbered(fits, now.design.slots)
        return [fits.range_cardinality(*span) for span in self.spans]

    def task_id(self, task: int) -> str:
        return f"{self.job_id}_{task}" if len(self.shards) > 1 else f"{self.job_id}"

    def log(self, task: int) -> Path:
        return self.folder / f"{self.task_id(task)}_0_log.out"


def submissions(study: Study) -> list[Submission]:
    """Oldest first."""
    folders = layout.listing(study.folder / layout.JOBS)
    return [Submission.open(path) for path in folders if path.name.startswith(_prefix(study))]
