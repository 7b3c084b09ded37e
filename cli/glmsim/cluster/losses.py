"""Why a task left fits undone, and what to do about it."""

import re
from dataclasses import dataclass
from pathlib import Path

from pyroaring import BitMap

from glmsim.cluster import slurm
from glmsim.cluster.queue import Queue
from glmsim.store.record import Study

# A requeued task appends to its log, so each start is marked.
ATTEMPT = "glmsim: attempt"
_REMEDIES = {
    "PREEMPT": "this site cancels a preempted job instead of requeueing it; submit again",
    "OUT_OF_MEMORY|oom.kill": "raise mem in the profile, and submit again",
    "TIMEOUT|MaxWallDuration": "check time in the profile, and submit again",
    "requeued[ _]held": "Slurm could not start it; submit again to replace it",
}


@dataclass(frozen=True)
class LostShard:
    shard: int
    missing: int
    cause: str
    log: str | None


def lost_shards(study: Study, queue: Queue, unattended: BitMap) -> list[LostShard]:
    """Each unattended fit is put down to the last task that was sent to do it."""
    recent = {(t.name, t.index): t.reason if t.is_stuck else t.state for t in queue.tasks}
    shards = []
    for submission in reversed(queue.submissions):
        if not (submission.job_id and unattended and (own := submission.fits(study) & unattended)):
            continue
        unattended = unattended - own
        accounted = slurm.final_states(submission.cluster, [submission.job_id])
        for task, count in enumerate(submission.count_by_task(own, study)):
            if count:
                state = recent.get((submission.name, task)) or accounted.get(
                    submission.task_id(task), accounted.get(submission.job_id)
                )
                log = submission.log(task)
                found = str(log) if log.exists() else None
                shards.append(LostShard(submission.shards[task], count, _cause(state, log), found))
    return sorted(shards, key=lambda entry: entry.shard)


def _cause(state: str | None, log: Path) -> str:
    cause = ": ".join(filter(None, [state, _last_words(log)]))
    remedies = [text for pattern, text in _REMEDIES.items() if re.search(pattern, cause)]
    return "; ".join([cause or "it left the queue without finishing", *remedies[:1]])


def _last_words(log: Path) -> str:
    if not log.exists():
        return "it never started"
    lines = log.read_text(errors="replace").rpartition(ATTEMPT)[2].splitlines()[1:][-30:]
    if lines and "Exiting after successful completion" in lines[-1]:
        return "it finished, but its rows have since been deleted or damaged"
    # The most telling kind of line first.
    for pattern in (r"oom.kill|\*\*\* .*CANCELLED", r"^Error: ", r"Error|error|not found"):
        if matching := [line for line in lines if re.search(pattern, line)]:
            return matching[-1].strip()[:400]
    return lines[-1].strip()[:400] if lines else ""
