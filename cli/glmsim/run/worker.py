"""A worker process: it is sent the design and then datasets, and sends back a row for each fit."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
import threading
from multiprocessing.connection import Connection
from typing import NamedTuple

from glmsim.errors import GlmsimError
from glmsim.fitting import code
from glmsim.numerics.kernels import compile_kernels
from glmsim.run.rows import DatasetFitter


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
                while True:
                    job: Job = connection.recv()
                    fitter = DatasetFitter(
                        design, job.condition, job.replicate, program.executable, program.own
                    )
                    for model_id in job.model_ids:
                        connection.send(fitter.row(model_id))
        except (GlmsimError, OSError, MemoryError) as error:
            connection.send(GlmsimError(str(error) or "a worker ran out of memory"))


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal must not cut the clean-up short
    raise _Left


def _leave_with_parent() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # so that it wakes the main thread
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
