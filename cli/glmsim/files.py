"""Where glmsim's files are, and how to replace a file without ever leaving half of one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESOURCES = Path(__file__).parent / "resources"


def home() -> Path:
    """The folder for CmdStan and compiled programs. On a cluster it must be on shared storage."""
    # Not the platform's data folder: on macOS that has a space in it, which make cannot handle.
    return Path(os.environ.get("GLMSIM_HOME") or "~/.glmsim").expanduser().resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends well."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # name the file that was meant
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
