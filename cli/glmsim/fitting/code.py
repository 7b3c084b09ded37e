"""A user's own file, of which the study keeps a copy. Python in it runs only once `allow`ed."""

import hashlib
import io
import linecache
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from glmsim.errors import CodeError, FitFailed, InputError, unknown

_is_allowed = False


@contextmanager
def allowed(is_allowed: bool = True) -> Iterator[None]:
    global _is_allowed
    before, _is_allowed = _is_allowed, is_allowed
    try:
        yield
    finally:
        _is_allowed = before


@dataclass(frozen=True)
class Code:
    file: str
    text: str
    digest: str  # changes with anything but comments and blank lines
    function: str = ""  # of a Python file

    @classmethod
    def python(cls, file: str, text: str, function: str) -> "Code":
        lines = text.split("\n")
        try:
            compile(text, file, "exec")
        except (SyntaxError, ValueError) as error:
            raise InputError(
                f"{file}, line {getattr(error, 'lineno', 1)}: {error.args[0]}"
            ) from None
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]
        bare = [function, *filter(None, (line.rstrip() for line in lines))]
        return cls(file, text, hashlib.sha256("\n".join(bare).encode()).hexdigest()[:16], function)

    def require_allowed(self) -> None:
        if not _is_allowed:
            raise InputError(
                f"this study runs the Python in {self.file}. If you trust it, add --allow-code"
            )

    def call(self, *arguments: object, **named: object) -> Any:
        """Raises FitFailed as the function does, and CodeError for anything else."""
        self.require_allowed()
        try:
            return _function(self)(*arguments, **named)
        except (FitFailed, CodeError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            frames = [
                f for f in traceback.extract_tb(error.__traceback__) if f.filename == self.file
            ]
            place = f", line {frames[-1].lineno}" if frames else f", {self.function}()"
            quoted = f"\n    {frames[-1].line}" if frames else ""
            raise CodeError(
                f"{self.file}{place}: {type(error).__name__}: {error}{quoted}"
            ) from None

    def error(self, problem: str) -> CodeError:
        return CodeError(f"{self.file}, {self.function}(): {problem}")


@cache
def _module(file: str, text: str) -> ModuleType:
    # So that a traceback quotes the study's copy, whatever has become of the file.
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    module = ModuleType(f"glmsim_user_{hashlib.sha256(text.encode()).hexdigest()[:12]}")
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up
    exec(compile(text, file, "exec"), vars(module))
    return module


def _function(code: Code) -> Callable[..., Any]:
    found = {k: v for k, v in vars(_module(code.file, code.text)).items() if callable(v)}
    if code.function not in found:
        raise CodeError(f"{code.file}: {unknown('function', code.function, found)}")
    return found[code.function]
