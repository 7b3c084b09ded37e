"""Job scripts, by way of submitit."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.slurm.slurm import _make_sbatch_string

from glmsim.cluster import slurm
from glmsim.cluster.ledger import Submission
from glmsim.cluster.profile import Profile
from glmsim.errors import GlmsimError
from glmsim.threads import ONE_THREAD

# The script outlives a killed task, so it is the one to remove the scratch files.
_SCRATCH = [
    'scratch=$(mktemp -d "${TMPDIR:-/tmp}/glmsim-job-XXXXXX")',
    "trap 'rm -rf \"$scratch\"' EXIT",
    "trap : TERM",
    'export TMPDIR="$scratch"',
    "export " + " ".join(f"{name}={value}" for name, value in ONE_THREAD.items()),
]
_COLLECT_MINUTES, _COLLECT_MEGABYTES = 30, 2000


@dataclass(frozen=True)
class Request:
    """One call of sbatch. The profile's time and memory have been filled in."""

    submission: Submission
    profile: Profile
    after: Sequence[str] = ()

    @property
    def parameters(self) -> dict[str, Any]:
        profile, is_fit = self.profile, bool(self.submission.shards)
        assert profile.time
        cpus = profile.cpus_per_task if is_fit else 1
        memory = profile.mem if is_fit or profile.mem is None else _COLLECT_MEGABYTES
        requeue = {} if "no-requeue" in profile.sbatch else {"requeue": True}
        return {
            **profile.model_dump(include={"partition", "account", "qos"}),
            "job_name": self.submission.name,
            "time": profile.time if is_fit else min(profile.time, _COLLECT_MINUTES),
            "ntasks_per_node": 1,
            "cpus_per_task": cpus,
            "mem": None if memory is None else f"{memory}M",
            "array_parallelism": profile.max_concurrent or max(len(self.submission.shards), 1),
            "dependency": f"afterany:{':'.join(self.after)}" if self.after else None,
            # Slurm may signal up to a minute earlier still; saving takes under a second.
            "signal_delay_s": min(30, 5 * profile.time),
            "wckey": None,
            "stderr_to_stdout": True,
            "setup": ["set -e", *profile.setup, *_SCRATCH],
            "srun_args": [f"--cpus-per-task={cpus}"],
            "additional_parameters": requeue | profile.sbatch,
        }

    def script(self) -> str:
        folder, tasks = self.submission.folder, len(self.submission.shards)
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
        count = tasks if tasks > 1 else None
        return _make_sbatch_string(command, folder, map_count=count, **self.parameters)

    def test(self) -> None:
        try:
            slurm.call("sbatch", "--test-only", script=self.script())
        except GlmsimError as error:
            raise GlmsimError(_refusal(error)) from None

    def send(self, function: Callable[..., None], arguments: list[tuple[Any, ...]]) -> str:
        # Our own count of restarts is the bound, so submitit's must not come first.
        executor = submitit.SlurmExecutor(self.submission.folder, self.profile.max_requeues + 1)
        executor.update_parameters(**self.parameters)
        try:
            with slurm.clean_environment():
                jobs = executor.map_array(function, *zip(*arguments, strict=True))
        except (FailedJobError, FailedSubmissionError, subprocess.SubprocessError) as error:
            for orphan in self.submission.folder.glob("*.pkl"):
                orphan.unlink()
            raise GlmsimError(_refusal(error)) from None
        job_id = jobs[0].job_id.partition("_")[0]
        self.submission.note_job(job_id)
        return job_id


def _refusal(error: Exception) -> str:
    message = f"Slurm refused the job:\n{str(error).strip()}"
    if "submit" in str(error).lower() and "limit" in str(error).lower():
        message += (
            "\nEvery queued task counts against your submit limit. Submit again as jobs finish, or "
            "lower max_array_size in the profile, or plan fewer shards."
        )
    return message
