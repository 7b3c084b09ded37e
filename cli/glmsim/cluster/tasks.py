"""What runs on a compute node."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import submitit

from glmsim.errors import GlmsimError
from glmsim.run.stop import Stop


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

    def __call__(
        self, folder: str, shard: int, programs: dict[str, str], max_requeues: int
    ) -> None:
        """`programs` has the user's by their digests, and glmsim's under no name."""
        requeue = signal.getsignal(signal.SIGUSR2)
        with _plain_errors(), Stop.on(signal.SIGUSR2, signal.SIGTERM) as stop:
            from glmsim.fitting import code

            with code.allowed():  # `submit` has asked
                if _fit(Path(folder), shard, programs, stop):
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
            try:
                requeue(signal.SIGUSR2, None)
            except (subprocess.SubprocessError, FileNotFoundError):
                cause = "preempted" if stop.signal == signal.SIGTERM else "out of time"
                raise GlmsimError(
                    f"{cause}, and the profile or the site allows no requeue; the finished fits "
                    "are saved, so submit again to go on"
                ) from None


def _fit(folder: Path, shard: int, programs: dict[str, str], stop: Stop) -> bool:
    """Whether the shard is finished."""
    # Imported only now that signals are handled, because this takes a second.
    import numpy as np
    from pyroaring import BitMap

    from glmsim.cluster.ledger import Submission
    from glmsim.engines.stan.program import Program
    from glmsim.run.admission import examine, is_admitted
    from glmsim.run.runner import allowed_cpus, run_shards
    from glmsim.store.record import Study
    from glmsim.store.scan import Scan
    from glmsim.store.software import software

    submission = Submission.open(folder)
    if submission.work is None or isinstance(programs, str):
        raise GlmsimError("this job's files are damaged, or from an earlier glmsim; submit again")
    study, fits = submission.work
    if Study.open(study.folder).record.identity != study.record.identity:
        raise GlmsimError("the study was planned anew with other settings; submit it again")
    paths = {key: Path(path) for key, path in programs.items()}
    for executable in (path for path in paths.values() if not path.exists()):
        raise GlmsimError(f"this node cannot see {executable}; put GLMSIM_HOME on shared storage")
    program = Program(paths.pop(""), submission.cmdstan, paths)
    if not is_admitted(study, software(program.cmdstan_version)):  # upgraded while it waited
        examine(Scan.of(study), program, redo_outdated=False)
    span = submission.spans[submission.shards.index(shard)]
    fits &= BitMap(range(*span))

    def left() -> BitMap:
        scan = Scan.of(study, shard)
        return fits - (scan.done - scan.outdated)

    missing, edges = left(), np.repeat(span, [shard, 1])  # the shards before it are empty
    print(f"Shard {shard}: {len(missing):,} fits to do on {allowed_cpus()} CPUs", flush=True)
    run_shards(study, missing, edges, program, allowed_cpus(), stop)
    return not (stop.signal and left())


def collect_study(folder: str) -> None:
    from glmsim.cluster.ledger import ENDED
    from glmsim.store.collect import collect
    from glmsim.store.record import Study

    with _plain_errors():
        try:
            study = Study.open(Path(folder))
            outcome = collect(study, study.record.limits)
        finally:
            (submitit.JobEnvironment().paths.folder / ENDED).touch()
        print(
            f"Kept {outcome.kept:,} fits; lost {outcome.lost.total():,}.", *outcome.notes, sep="\n"
        )
