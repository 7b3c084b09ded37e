"""A study's submissions, with what Slurm knows of them."""

import time
from collections import defaultdict
from dataclasses import dataclass

from pyroaring import BitMap

from glmsim.cluster import ledger, slurm
from glmsim.cluster.ledger import Submission
from glmsim.cluster.slurm import QueuedTask
from glmsim.store.record import Study


@dataclass(frozen=True)
class Queue:
    submissions: list[Submission]
    tasks: list[QueuedTask]

    @classmethod
    def of(cls, study: Study) -> "Queue":
        sent, names = ledger.submissions(study), defaultdict(list)
        for submission in sent if slurm.is_available() else []:
            names[submission.cluster, submission.user].append(submission.name)
        return cls(sent, [task for key in names for task in slurm.queue(*key, names[key])])

    @classmethod
    def settled(cls, study: Study, patience: float) -> "Queue":
        """The queue once no task is COMPLETING, which could mean either ending or requeueing."""
        deadline, pause = time.monotonic() + patience, 1.0
        while True:
            queue = cls.of(study)
            if time.monotonic() > deadline or all(t.is_live == t.is_listed for t in queue.tasks):
                return queue
            time.sleep(pause)
            pause *= 1.5

    def listed(self, collecting: bool = False) -> list[QueuedTask]:
        names = {s.name for s in self.submissions if s.collects == collecting}
        return [task for task in self.tasks if task.is_listed and task.name in names]

    def useless(self, study: Study) -> list[QueuedTask]:
        """Queued tasks that will never add to today's plan."""
        names = {task.name for task in self.tasks if task.is_live}
        # Without an answer from sbatch, submitit never put the job's arguments in place.
        hopeless = {
            sent.name
            for sent in self.submissions
            if sent.name in names
            and (sent.job_id is None or not (sent.collects or sent.fits(study)))
        }
        return [t for t in self.tasks if t.is_live and (t.name in hopeless or t.is_stuck)]

    def without(self, tasks: list[QueuedTask]) -> "Queue":
        unwanted = set(tasks)
        return Queue(self.submissions, [task for task in self.tasks if task not in unwanted])

    def covered(self, study: Study) -> BitMap:
        """The fits that a running or waiting task will do."""
        covered, listed = BitMap(), self.listed()
        for submission in self.submissions:
            if tasks := [task.index for task in listed if task.name == submission.name]:
                covered |= submission.fits(study, tasks)
        return covered
