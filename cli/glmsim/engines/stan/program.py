"""Compile Stan programs once, into a cache keyed by their source, flags and CmdStan."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from glmsim.engines.stan import source, toolchain
from glmsim.errors import GlmsimError, InputError
from glmsim.files import home, replacing, write_text
from glmsim.model.model import Model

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
    own: dict[str, Path] = field(default_factory=dict)  # the user's, by their code's digest


def for_models(models: Iterable[Model]) -> Program:
    return holding({source.Variant.for_model(model) for model in models})


def holding(variants: Collection[source.Variant]) -> Program:
    """Any compiled program that has these densities, or else a new one with just them."""
    tools = toolchain.find_or_install()
    for listing in sorted(home().glob("programs/glm-*.json")):
        held = {source.Variant(*entry) for entry in json.loads(listing.read_text())}
        if set(variants) <= held <= source.every_variant():
            executable = _location("glm", source.assemble(held), _TUNED, tools)
            if executable == listing.with_suffix("") and executable.exists():
                return Program(executable, tools.version)
    program = ensure("glm", source.assemble(variants))
    write_text(program.executable.with_suffix(".json"), json.dumps(sorted(variants)))
    return program


def ensure(name: str, text: str, tuned: bool = True) -> Program:
    """The compiled program. Installs CmdStan and compiles only if that has not been done."""
    tools, flags = toolchain.find_or_install(), _TUNED if tuned else {}
    executable = _location(name, text, flags, tools)
    if not executable.exists():
        executable.parent.mkdir(parents=True, exist_ok=True)
        # One lock for all programs: make also writes into CmdStan's own folder.
        with FileLock(executable.parent / "compile.lock"):
            if not executable.exists():
                print(f"Compiling {name}.stan (once; a minute or so)", file=sys.stderr)
                _compile(f"{name}.stan", text, json.dumps(flags), tools, executable)
    return Program(executable, tools.version)


def declarations(file: str, text: str) -> dict[str, dict[str, str]]:
    """By block, each variable's type. Raises InputError with stanc's message."""
    with tempfile.TemporaryDirectory(prefix="glmsim-build-") as scratch:
        (Path(scratch) / "own.stan").write_text(text)
        stanc = toolchain.find_or_install().cmdstan / "bin/stanc"
        command = [str(stanc), "--info", f"--filename-in-msg={file}", "own.stan"]
        result = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    if result.returncode:
        raise InputError(result.stderr.strip())
    blocks = json.loads(result.stdout)
    wanted = ("inputs", "parameters", "transformed parameters", "generated quantities")
    return {block: {name: str(v["type"]) for name, v in blocks[block].items()} for block in wanted}


def _location(name: str, text: str, flags: object, tools: toolchain.Toolchain) -> Path:
    key = repr((source.digest(text), flags, tools, tools.settings, platform.machine()))
    return home() / "programs" / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _compile(name: str, text: str, flags: str, tools: toolchain.Toolchain, target: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="glmsim-build-") as build:
        copy = Path(build) / name
        copy.write_text(text)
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
                f"CmdStan in {tools.cmdstan} could not compile {name}:\n{result.stderr[-3000:]}"
            )
        with replacing(target) as partial:
            shutil.copy(copy.with_suffix(""), partial)
