"""What has been sent to Slurm: a folder for each job, written before sbatch is called.

An sbatch that times out may still have queued the job, so jobs are found by their unique names.
Each keeps the plan as it was then, so that the study can be extended while it waits.
"""

import hashlib
import json
import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from glmsim import files
from glmsim.model.numerics import Array
from glmsim.study.record import Study

_NOTE, _FITS = "submission.json", "fits.npz"


def _prefix(study: Study) -> str:
    # From the path, so that a copy of a study cannot cancel the original's jobs.
    return f"glmsim-{hashlib.sha256(bytes(study.folder.resolve())).hexdigest()[:6]}"


@dataclass
class Submission:
    folder: Path
    shards: list[int]  # one for each task, in order; none for the job that collects
    job_id: str | None = None

    @classmethod
    def draft(cls, study: Study, shards: list[int]) -> "Submission":
        """Named, but not yet on disk."""
        root = study.folder.resolve() / "slurm"
        count = len(list(root.glob("glmsim-*")))
        kind = "fit" if shards else "collect"
        return cls(root / f"{_prefix(study)}-{count + 1:04d}-{kind}-{secrets.token_hex(2)}", shards)

    @classmethod
    def open(cls, folder: Path) -> "Submission":
        return cls(folder, **json.loads((folder / _NOTE).read_text()))

    @property
    def name(self) -> str:
        return self.folder.name

    def write(self, study: Study, fits: Array, shard_of: Array) -> None:
        self.folder.mkdir(parents=True)
        if self.shards:
            Study(self.folder, study.record).save()
            mine = fits & np.isin(shard_of, self.shards)[..., None]
            np.savez_compressed(self.folder / _FITS, fits=mine, shard_of=shard_of)
        self.note_job(None)

    def note_job(self, job_id: str | None) -> None:
        self.job_id = job_id
        files.write_text(self.folder / _NOTE, json.dumps({"shards": self.shards, "job_id": job_id}))

    @cached_property
    def study(self) -> Study:
        """The study, with its plan as it was submitted."""
        return Study(self.folder.parent.parent, Study.open(self.folder).record)

    def work(self) -> tuple[Array, Array]:
        """The fits that it was sent to do, and each dataset's shard."""
        with np.load(self.folder / _FITS) as stored:
            return stored["fits"], stored["shard_of"]

    def shard_by_fit(self, now: Study) -> Array:
        """Laid out as today's plan: the shard that was to do each fit here, or 0."""
        design, then = now.design, self.study.design
        result = np.zeros((len(design.conditions), design.replicates, len(design.models)), np.int32)
        if self.study.record.identity == now.record.identity:
            fits, shard_of = self.work()
            ids = ([c.id for c in d.conditions] for d in (design, then))
            _, *conditions = np.intersect1d(*ids, return_indices=True)  # type: ignore[call-overload]
            _, *models = np.intersect1d(list(design.models), list(then.models), return_indices=True)
            replicates = np.arange(min(design.replicates, then.replicates))
            new, old = (np.ix_(c, replicates, m) for c, m in zip(conditions, models, strict=True))
            result[new] = (fits * shard_of[..., None])[old]
        return result

    def task_id(self, shard: int) -> str:
        return (
            f"{self.job_id}_{self.shards.index(shard)}"
            if len(self.shards) > 1
            else f"{self.job_id}"
        )

    def log(self, shard: int) -> Path:
        return self.folder / f"{self.task_id(shard)}_0_log.out"


def submissions(study: Study) -> list[Submission]:
    """Oldest first."""
    notes = (study.folder / "slurm").glob(f"{_prefix(study)}-*/{_NOTE}")
    return [Submission.open(note.parent) for note in sorted(notes)]
