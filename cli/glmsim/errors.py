"""The failures that users see as a message, never as a traceback."""

import difflib
from collections.abc import Iterable


class GlmsimError(Exception):
    """Something went wrong that is not the input's fault."""

    exit_status = 1


class InputError(GlmsimError, ValueError):
    """A config, table, option or folder cannot be used as given."""

    exit_status = 2


class FitError(Exception):
    """One fit has no draws. In a study this becomes a row with `reason`."""

    def __init__(self, reason: str, detail: str, engine: str | None = None) -> None:
        super().__init__(detail)
        self.reason = reason
        self.engine = engine


class FitFailed(FitError):
    """Raise this in your own generator or estimator to lose one fit, and let the study go on."""

    def __init__(self, detail: str = "") -> None:
        super().__init__("method failed", detail)


class CodeError(GlmsimError):
    """A bug in the user's own code. It stops a run, and is never stored as a result."""


def unknown(kind: str, value: object, valid: Iterable[str]) -> str:
    """A message for a name that is not in `valid`, with the nearest one that is."""
    names = list(valid)
    folded = {name.casefold(): name for name in names}
    nearest = difflib.get_close_matches(str(value).casefold(), folded, n=1, cutoff=0.5)
    hint = f"; did you mean {folded[nearest[0]]!r}?" if nearest else "."
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return f"unknown {kind} {value!r}{hint} Choose from: {listed}"
