"""One run of the compiled program: its arguments, its limits and its output.

cmdstanpy compiles the program, but its `sample` starts a further process and parses the output
in Python on every call, and it limits wall time, which would fail fits on a busy node or a sleeping
laptop. So we start the executable ourselves, under a CPU time limit.
"""

import json
import math
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from glmsim.engines.survey import RUNAWAY, RUNAWAY_DETAIL
from glmsim.errors import FitError, GlmsimError
from glmsim.numerics.elementary import Array

_LIMITED = 'ulimit -c 0; ulimit -S -t "$0"; exec "$@"'
_CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE}
# CmdStan's statuses for a failed run: 1 from its main function, 70 (SOFTWARE) and 78 (CONFIG).
_FAILURES = {1, 70, 78}
_NO_STEP_SIZE = "Exception initializing step size"
_COMMENT = re.compile(rb"\n#.*")
_BLOCK_BYTES = 2**26  # no row is longer
_STAN_WINDOWS = 75 + 25 + 50  # its default stages of adaptation


@dataclass(frozen=True)
class Nuts:
    chains: int
    draws: int
    warmup: int
    adapt_delta: float | None  # None: keep `step_size`
    step_size: float
    max_treedepth: int
    learn_metric: bool
    # The program looks for a runaway only in the iterations that it writes out.
    watch_warmup: bool
    reach: float = 1.5  # of the random starting point
    digits: int = 6  # enough for draws that are roughly standardised; 4 if they are known to be
    # A fixed number of steps in each trajectory, in place of NUTS's search for its end.
    steps: int | None = None

    @property
    def batches(self) -> list[range]:
        """The chains of each process. CmdStan runs several in one only for NUTS."""
        chains = range(1, self.chains + 1)
        return [chains[at : at + 1] for at in range(self.chains)] if self.steps else [chains]

    def arguments(self, chains: range) -> list[str]:
        adapts = self.adapt_delta is not None and self.warmup > 0
        adaptation = f"engaged=1 delta={self.adapt_delta}" if adapts else "engaged=0"
        if adapts and self.learn_metric and self.warmup < _STAN_WINDOWS:
            # Stan's own shares for a short warm-up. Left to it, the window would never end.
            first, last = int(0.15 * self.warmup), max(int(0.1 * self.warmup), 1)
            window = self.warmup - first - last
            adaptation += f" init_buffer={first} term_buffer={last} window={window}"
        engine = f"nuts max_depth={self.max_treedepth}"
        if self.steps:  # CmdStan rounds their number down
            engine = f"static int_time={(self.steps + 0.5) * self.step_size}"
        return (
            f"sample num_chains={len(chains)} num_samples={self.draws} num_warmup={self.warmup} "
            f"save_warmup={int(self.watch_warmup)} adapt {adaptation} algorithm=hmc "
            f"engine={engine} metric={'diag_e' if self.learn_metric else 'unit_e'} "
            f"stepsize={self.step_size} init={self.reach} id={chains[0]}"
        ).split()


def run_nuts(
    executable: Path,
    data: dict[str, Any],
    nuts: Nuts,
    seed: int,
    cpu_limit: float,
    columns: list[str],
) -> tuple[Array, int]:
    """The draws as chains × draws × columns, and the number of divergences among them.

    Raises LookupError for a column that the program does not write.
    """
    with tempfile.TemporaryDirectory(prefix="glmsim-fit-") as scratch:
        folder = Path(scratch)
        (folder / "data.json").write_text(json.dumps(data))
        first, paths = "accept_stat__" if nuts.steps else "divergent__", []
        for chains in nuts.batches:
            outputs = [f"chain{chain}.csv" for chain in chains]
            # Progress goes to a pipe, so that the program dies of SIGPIPE if this process is
            # killed.
            files = f"data file=data.json output file={','.join(outputs)} refresh=500"
            files += f" sig_figs={nuts.digits} random seed={seed}"
            command = [str(executable), *nuts.arguments(chains), *files.split()]
            result = subprocess.run(
                ["/bin/sh", "-c", _LIMITED, str(math.ceil(cpu_limit)), *command],
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            _raise_for_status(result, cpu_limit)
            paths += [folder / name for name in outputs]
        table = _read(paths, [first, *columns], nuts)
    # As in NUTS, a trajectory has diverged where its energy is out by many hundreds.
    diverged = table[..., 0] == 0 if nuts.steps else table[..., 0]
    return table[..., 1:], int(diverged.sum())


def _raise_for_status(result: subprocess.CompletedProcess[str], cpu_limit: float) -> None:
    status, last_words = result.returncode, " ".join(result.stdout.split()[-40:])
    if RUNAWAY in result.stdout:
        raise FitError(RUNAWAY, RUNAWAY_DETAIL, "cmdstan")
    if status == -signal.SIGXCPU:
        raise FitError("time limit", f"still sampling after {cpu_limit:g} CPU seconds", "cmdstan")
    # Anything else that stops the program (a signal, no memory, a missing library) says nothing
    # about the fit, and must never be stored as its result.
    from_machine = any(word in last_words for word in ("bad_alloc", "iostream error", "basic_ios"))
    has_started = "method = sample" in result.stdout  # the loader, too, exits with 1
    # CmdStan gives up on a step size without saying so in its status.
    has_failed = status in _FAILURES or -status in _CRASHES or _NO_STEP_SIZE in result.stdout
    if has_failed and has_started and not from_machine:
        raise FitError("sampler failed", last_words, "cmdstan")
    if status:
        raise GlmsimError(f"CmdStan was stopped, or could not run (status {status}): {last_words}")


def _read(paths: list[Path], columns: list[str], nuts: Nuts) -> Array:
    """Chains × draws × columns. All are parsed in one call, which costs more than a chain does."""
    cut_short = GlmsimError(f"CmdStan could not write all of {paths[0].parent}; is that disk full?")
    bodies, written = [], nuts.draws + nuts.warmup * nuts.watch_warmup
    for path in paths:
        text = path.read_bytes()
        header, _, body = _COMMENT.sub(b"", b"\n" + text).strip().partition(b"\n")
        if b"(Total)" not in text[-300:] or body.count(b"\n") + 1 != written:
            raise cut_short
        bodies.append(body)
    if not set(columns) <= set(header.decode().split(",")):
        raise LookupError(columns)
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(b"\n".join([header, *bodies])),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES),
            convert_options=pyarrow.csv.ConvertOptions(
                include_columns=columns, column_types=dict.fromkeys(columns, pyarrow.float64())
            ),
        )
    except pyarrow.ArrowInvalid:
        raise cut_short from None
    rows = np.concatenate([batch.to_tensor(null_to_nan=True) for batch in table.to_batches()])
    return rows.reshape(len(paths), written, -1)[:, -nuts.draws :]
