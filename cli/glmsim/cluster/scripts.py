"""Job scripts, by way of submitit."""

import re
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
from glmsim.cluster.losses import ATTEMPT
from glmsim.cluster.profile import NO_MEMORY, Profile, megabytes
from glmsim.errors import GlmsimError
from glmsim.threads import ONE_THREAD

_MARK_ATTEMPT = f'echo "{ATTEMPT} $((${{SLURM_RESTART_COUNT:-0}} + 1))"'
# The script outlives a killed task, so it is the one to remove the scratch files.
_SCRATCH = [
    'scratch=$(mktemp -d "${TMPDIR:-/tmp}/glmsim-job-XXXXXX")',
    "trap 'rm -rf \"$scratch\"' EXIT",
    "trap : TERM",
    'export TMPDIR="$scratch"',
    "export " + " ".join(f"{name}={value}" for name, value in ONE_THREAD.items()),
]
_COLLECT_MINUTES, _COLLECT_MEGABYTES = 30, 2000
_COLLECTED_A_MINUTE = 5_000_000  # a fifth of the measured pace
_ADVICE = {
    r"MaxSubmit|SubmitJobsLimit": (
        "Every queued task counts against your submit limit. Submit again as jobs finish, or "
        "lower max_array_size in the profile, or plan fewer shards."
    ),
    r"MaxWallDuration|time limit is invalid": (
        "Your QOS, account or partition allows less time for a job. Lower time in the profile."
    ),
}


@dataclass(frozen=True)
class Request:
    """One call of sbatch. The profile's time and memory have been filled in."""

    submission: Submission
    profile: Profile
    planned_fits: int
    after: Sequence[str] = ()

    @property
    def parameters(self) -> dict[str, Any]:
        profile, is_fit = self.profile, bool(self.submission.shards)
        assert profile.time
        cpus = profile.cpus_per_task if is_fit else 1
        memory, options = None if profile.mem == NO_MEMORY else profile.mem, dict(profile.sbatch)
        if "no-requeue" not in options:
            options["requeue"] = True
        if not is_fit and "mem-per-cpu" in options:
            options["mem-per-cpu"] = max(megabytes(options["mem-per-cpu"]), _COLLECT_MEGABYTES)
        if not is_fit and memory is not None:
            memory = _COLLECT_MEGABYTES
        collecting = _COLLECT_MINUTES + self.planned_fits // _COLLECTED_A_MINUTE
        return {
            **profile.model_dump(include={"partition", "account", "qos"}),
            "job_name": self.submission.name,
            "time": profile.time if is_fit else min(profile.time, collecting),
            "ntasks_per_node": 1,
            "cpus_per_task": cpus,
            "mem": None if memory is None else f"{memory}M",
            "array_parallelism": profile.max_concurrent or max(len(self.submission.shards), 1),
            "dependency": f"afterany:{':'.join(self.after)}" if self.after else None,
            # Slurm may signal up to a minute earlier still; saving takes under a second.
            "signal_delay_s": min(30, 5 * profile.time),
            "wckey": None,
            "stderr_to_stdout": True,
            "setup": ["set -e", _MARK_ATTEMPT, *profile.setup, *_SCRATCH],
            # srun would take over the job's --export, and lose what the lines above have set.
            "srun_args": [f"--cpus-per-task={cpus}", "--export=ALL"],
            "additional_parameters": options,
        }

    def script(self) -> str:
        folder, tasks = self.submission.folder, len(self.submission.shards)
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
        count = tasks if tasks > 1 else None
        return _make_sbatch_string(command, folder, map_count=count, **self.parameters)

    def test(self) -> str:
        """When Slurm expects the job to start, in a form that sorts."""
        try:
            answer = slurm.call("sbatch", "--test-only", script=self.script())
        except GlmsimError as error:
            raise GlmsimError(_refusal(error)) from None
        return "".join(re.findall(r"to start at (\S+)", answer))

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
    # Slurm ends each of these refusals with one line that lists every kind of limit.
    advice = [text for pattern, text in _ADVICE.items() if re.search(pattern, str(error))]
    return "\n".join(["Slurm refused the job:", str(error).strip(), *advice])
