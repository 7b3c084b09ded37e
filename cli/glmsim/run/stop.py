"""Turn signals into a request to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Stop:
    """Signals only set this flag, so that nothing is cut off in the middle of a save."""

    signal: int | None = None

    @classmethod
    @contextmanager
    def on(cls, *signals: int) -> Iterator["Stop"]:
        stop = cls()

        def note(number: int, _: object) -> None:
            stop.signal = stop.signal or number

        # Under nohup, SIGHUP is ignored and must stay so.
        heeded = [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]
        previous = {number: signal.signal(number, note) for number in heeded}
        try:
            yield stop
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
