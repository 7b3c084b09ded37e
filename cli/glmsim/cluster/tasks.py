"""What runs on a compute node."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import submitit

from glmsim.errors import GlmsimError
from glmsim.study.stop import Stop


@contextmanager
def _plain_errors() -> Iterator[None]:
    """`status` quotes the log's last error, which should be a sentence, not a traceback."""
    try:
        yield
    except (GlmsimError, OSError) as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")


class FitShard:
    def checkpoint(self, *arguments: object) -> submitit.helpers.DelayedSubmission:
        """Lets submitit requeue the task. Its progress is in the shard files, not here."""
        return submitit.helpers.DelayedSubmission(self, *arguments)

    def __call__(self, folder: str, shard: int, executable: str, max_requeues: int) -> None:
        requeue = signal.getsignal(signal.SIGUSR2)
        with _plain_errors(), Stop.on(signal.SIGUSR2, signal.SIGTERM) as stop:
            if _fit(Path(folder), shard, Path(executable), stop):
                return
            from glmsim.cluster.slurm import is_being_preempted

            # Otherwise SIGTERM means a cancel, or that Slurm is requeueing us itself.
            job_id = submitit.JobEnvironment().job_id
            if stop.signal == signal.SIGTERM and not is_being_preempted(job_id):
                raise GlmsimError("stopped by Slurm; the finished fits are saved")
            restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            if restarts >= max_requeues:
                raise GlmsimError(f"out of time after {restarts} requeues; submit again to go on")
            assert callable(requeue)
            requeue(signal.SIGUSR2, None)


def _fit(folder: Path, shard: int, executable: Path, stop: Stop) -> bool:
    """Whether the shard is finished."""
    # Imported only now that signals are handled, because this takes a second.
    from glmsim.cluster.ledger import Submission
    from glmsim.study.record import Study
    from glmsim.study.runner import allowed_cpus, run_shards
    from glmsim.study.store import Scan

    submission = Submission.open(folder)
    study = submission.study
    study.require_same_code()
    if Study.open(study.folder).record.identity != study.record.identity:
        raise GlmsimError("the study was planned anew with other settings; submit it again")
    if not executable.exists():
        raise GlmsimError(f"this node cannot see {executable}; put GLMSIM_HOME on shared storage")
    fits, shard_of = submission.work()
    fits &= (shard_of == shard)[..., None]
    missing = fits & Scan.of(study, shard).missing
    print(f"Shard {shard}: {missing.sum():,} fits to do on {allowed_cpus()} CPUs", flush=True)
    run_shards(study, missing, shard_of, executable, allowed_cpus(), stop)
    return not (stop.signal and (fits & Scan.of(study, shard).missing).any())


def collect_study(folder: str) -> None:
    from glmsim.study.collect import collect
    from glmsim.study.record import Study

    with _plain_errors():
        study = Study.open(Path(folder))
        outcome = collect(study, study.record.limits)
        print(
            f"Kept {outcome.kept:,} fits; lost {outcome.lost.total():,}.", *outcome.notes, sep="\n"
        )
