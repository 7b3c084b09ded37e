"""Compile a Stan program once, into a cache keyed by its source, flags and CmdStan."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from glmsim.engines import toolchain
from glmsim.errors import GlmsimError
from glmsim.files import RESOURCES, replacing

SOURCE = RESOURCES / "stan_models" / "glm.stan"

# CXXFLAGS_PROGRAM reaches the model alone, so CmdStan's main.o is not rebuilt. No -march: one
# binary serves every node of a cluster.
_TUNED = {
    "stanc_options": {"O1": True},
    "cpp_options": {"CXXFLAGS_PROGRAM+": "-O3 -DSTAN_NO_RANGE_CHECKS -fno-math-errno"},
}
# A login shell's flags may be for its own CPU, and a calling make's variables would override ours.
_BUILD_VARIABLE = re.compile(r"\w*FLAGS\w*|STANC?_\w+|O|MAKEFILES|TARGET_ARCH")
# In a process of its own, because the compiler needs its conda environment activated.
_COMPILE = (
    "import json, sys, cmdstanpy; "
    "cmdstanpy.compile_stan_file(sys.argv[1], **json.loads(sys.argv[2]))"
)


@dataclass(frozen=True)
class Program:
    executable: Path
    cmdstan_version: str


def source_digest(source: Path = SOURCE) -> str:
    """A hash of the Stan files beside and below `source`, blind to comments and layout."""
    text = "".join(path.read_text() for path in sorted(source.parent.rglob("*.stan")))
    return hashlib.sha256(" ".join(re.sub(r"//.*", "", text).split()).encode()).hexdigest()[:16]


def ensure(source: Path = SOURCE, tuned: bool = True) -> Program:
    """The compiled program. Installs CmdStan and compiles only if that has not been done."""
    tools = toolchain.find_or_install()
    flags = json.dumps(_TUNED if tuned else {})
    key = repr((source_digest(source), flags, tools, tools.settings, platform.machine()))
    name = f"{source.stem}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    executable = toolchain.home() / "programs" / name
    if not executable.exists():
        executable.parent.mkdir(parents=True, exist_ok=True)
        # One lock for all programs: make also writes into CmdStan's own folder.
        with FileLock(executable.parent / "compile.lock"):
            if not executable.exists():
                print(f"Compiling {source.name} (once; about a minute)", file=sys.stderr)
                _compile(source, flags, tools, executable)
    return Program(executable, tools.version)


def _compile(source: Path, flags: str, tools: toolchain.Toolchain, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="glmsim-build-") as build:
        copy = Path(shutil.copytree(source.parent, Path(build) / "stan")) / source.name
        script = f'{tools.activation()}\nexec "$@"'
        command = [sys.executable, "-c", _COMPILE, str(copy), flags]
        inherited = {k: v for k, v in os.environ.items() if not _BUILD_VARIABLE.fullmatch(k)}
        environment = inherited | {"CMDSTAN": str(tools.cmdstan)}
        result = subprocess.run(
            ["bash", "-c", script, "compile", *command],
            env=environment,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise GlmsimError(
                f"CmdStan in {tools.cmdstan} could not compile "
                f"{source.name}:\n{result.stderr[-3000:]}"
            )
        with replacing(target) as partial:
            shutil.copy(copy.with_suffix(""), partial)
