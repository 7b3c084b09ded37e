"""Which software made a study's rows, and whether this installation would make the same ones."""

import ast
import hashlib
import platform
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np

from glmsim.engines import program

_PACKAGE = Path(__file__).parent.parent
_DECIDES_RESULTS = ("model", "dataset", "engines", "metrics", "rows")
_ONLY_INSTALLS = ("toolchain.py", "program.py")
_LIBRARIES = ("glmsim", "numpy", "scipy", "formulaic", "cmdstanpy", "pyarrow")


def software() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    return versions | {"python": platform.python_version(), "machine": platform.machine()}


@cache
def code_digests() -> dict[str, str]:
    """A hash of each part that decides results. Comments, docstrings and layout do not count."""
    digests = {
        f"glmsim.{part}": _digest(
            _logic(path)
            for path in sorted((_PACKAGE / part).rglob("*.py"))
            if path.name not in _ONLY_INSTALLS
        )
        for part in _DECIDES_RESULTS
    }
    return digests | {"the Stan programs": program.source_digest(), "NumPy's samplers": _streams()}


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


def _logic(path: Path) -> str:
    """Node types, names and constants in tree order, which Python's versions agree on."""
    words: list[str] = []
    pending: list[ast.AST] = [ast.parse(path.read_bytes())]
    while pending:
        node = pending.pop()
        children = [child for child in ast.iter_child_nodes(node) if not _is_docstring(child)]
        leaves = [v for _, v in ast.iter_fields(node) if isinstance(v, str | int | float | bytes)]
        words.append(f"{type(node).__name__}{leaves}{len(children)}")
        pending += children
    return "".join(words)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _streams() -> str:
    """NumPy may change a sampler between versions, which would give an old id new data."""
    rng = np.random.Generator(np.random.PCG64(0))
    draws = [
        *(rng.normal(), rng.uniform(), rng.lognormal(), rng.integers(1000), rng.wald(1, 2)),
        *(rng.beta(0.3, 0.4), rng.beta(3, 4), rng.standard_gamma(0.5), rng.standard_gamma(5)),
    ]
    return _digest(f"{draw:.8e}" for draw in draws)
