"""A worker process: it is sent the design and then datasets, and sends back their fits' rows."""

import contextlib
import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from multiprocessing.connection import Connection
from typing import NamedTuple

from glmsim.design.design import Design
from glmsim.engines.stan.program import Program
from glmsim.errors import GlmsimError
from glmsim.fitting import code
from glmsim.numerics.kernels import compile_kernels
from glmsim.run.rows import DatasetFitter

# Quick fits travel in batches of about this much work, as a message costs a twentieth of one.
BATCH_SECONDS = 0.05


class Job(NamedTuple):
    condition: int
    replicate: int
    model_ids: list[str]


class _Left(BaseException):
    """Unlike SystemExit, this is not taken for a bug in the user's code."""


def work(connection: Connection) -> None:
    # Leaving by an exception kills a running CmdStan and removes the scratch files.
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError, _Left):
        try:
            design, program = connection.recv()
            with (
                tempfile.TemporaryDirectory(prefix="glmsim-") as tempfile.tempdir,
                code.allowed(),
                contextlib.ExitStack() as leaving,
            ):
                # A broken pipe can come just before the signal, which must not stop the clean-up.
                leaving.callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)
                if design.glms:  # here, so that no fit is charged for it
                    compile_kernels()
                gc.freeze()  # or each full collection would walk through every imported library
                while True:
                    _fit(connection, design, program, connection.recv())
        except (GlmsimError, OSError, MemoryError) as error:
            connection.send(GlmsimError(str(error) or "a worker ran out of memory"))


def _fit(connection: Connection, design: Design, program: Program, jobs: list[Job]) -> None:
    rows, sent_at = [], time.monotonic()
    try:
        for job in jobs:
            fitter = DatasetFitter(
                design, job.condition, job.replicate, program.executable, program.own
            )
            for model_id in job.model_ids:
                rows.append(fitter.row(model_id))
                if time.monotonic() - sent_at > BATCH_SECONDS:
                    sending, rows, sent_at = rows, [], time.monotonic()
                    connection.send(sending)
    except Exception:  # what was finished before it is still saved
        connection.send(rows)
        raise
    if rows:
        connection.send(rows)


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise _Left


def _leave_with_parent() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # so that it wakes the main thread
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
