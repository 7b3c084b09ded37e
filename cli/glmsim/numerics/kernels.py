"""Loops that NumPy cannot vectorise, compiled by Numba and kept in glmsim's home.

Numba's own cache keeps all versions of a function under one index, and two processes that write
it at once can leave one's entry on the other's code. Here a folder is named for everything that the
code depends on, and a kernel has one signature, so all who write a file write the same thing.
"""

import hashlib
import platform
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from glmsim.files import home

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class _Kernel:
    def __init__(self, function: Callable[..., Any], signature: str) -> None:
        self._function, self._signature = function, signature

    def __call__(self, *arguments: object) -> Any:
        return self.compiled(*arguments)

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        import numba  # slow to import, and most commands fit nothing
        from numba.core import config

        # Numba names its files after the function, so each signature gets a copy of its own.
        tag = hashlib.sha256(self._signature.encode()).hexdigest()[:8]
        function = FunctionType(self._function.__code__, self._function.__globals__, tag)
        settings = vars(config)
        theirs, settings["CACHE_LOCATOR_CLASSES"] = settings["CACHE_LOCATOR_CLASSES"], _LOCATOR
        try:
            return numba.njit(self._signature, cache=True, **_OPTIONS)(function)
        except Exception:  # a full, read-only or damaged home costs seconds, and not the study
            return numba.njit(self._signature, **_OPTIONS)(function)
        finally:
            settings["CACHE_LOCATOR_CLASSES"] = theirs


_KERNELS: list[_Kernel] = []


def kernel(signature: str) -> Callable[[_Function], _Function]:
    """The function may use only constants of its own file, and no other kernel."""

    def register(function: _Function) -> _Function:
        _KERNELS.append(_Kernel(function, signature))
        return cast(_Function, _KERNELS[-1])

    return register


def compile_kernels() -> None:
    """Compile or load those of every module that has been imported."""
    for each in _KERNELS:
        assert each.compiled is not None


@cache
def _target() -> str:
    import llvmlite
    import numba
    from numba.core.registry import cpu_target

    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = platform.python_version(), numba.__version__, llvmlite.__version__
    return repr((processor, versions, sorted(_OPTIONS["fastmath"]), _OPTIONS["error_model"]))


class Locator:
    """Tells Numba where a kernel is kept."""

    def __init__(self, function: FunctionType, file: str) -> None:
        key = hashlib.sha256(Path(file).read_bytes() + _target().encode()).hexdigest()
        self._folder, self._name = home() / "kernels" / key[:16], function.__name__

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> "Locator":
        return cls(function, file)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return self._name


_LOCATOR = f"{__name__}.{Locator.__name__}"
