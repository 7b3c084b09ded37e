"""Which software is running. A difference is no fault: it only calls for a check of behaviour."""

import hashlib
import platform
from functools import cache
from importlib import metadata
from pathlib import Path

from glmsim.files import RESOURCES

Software = dict[str, str]

_LIBRARIES = ("glmsim", "numpy", "scipy", "numba", "formulaic", "cmdstanpy", "pyarrow")


@cache
def software(cmdstan_version: str) -> Software:
    source, package = hashlib.sha256(), Path(__file__).parent.parent
    for path in sorted([*package.rglob("*.py"), *(RESOURCES / "stan_models").rglob("*.stan")]):
        source.update(path.read_bytes())
    return {name: metadata.version(name) for name in _LIBRARIES} | {
        "source": source.hexdigest()[:12],
        "python": platform.python_version(),
        "machine": platform.machine(),
        "cmdstan": cmdstan_version,
    }
