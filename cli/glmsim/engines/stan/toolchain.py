"""Find a CmdStan that can compile, or install conda-forge's with its compiler."""

import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from glmsim.engines.stan.install import install
from glmsim.errors import GlmsimError, InputError
from glmsim.files import home

OLDEST = (2, 37)
_CPU_FLAG = re.compile(r"(?<![\w-])-(m(arch|cpu)=(?!x86-64(\s|$)|nocona)|mavx|mfma|xHost)\S*")


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    version: str

    @property
    def conda_prefix(self) -> Path | None:
        prefix = self.cmdstan.parent.parent
        return prefix if (prefix / "conda-meta").is_dir() else None

    @property
    def settings(self) -> str:
        """The lines of make/local, which every build reads."""
        local = self.cmdstan / "make/local"
        return " ".join(re.sub("#.*", "", local.read_text()).split()) if local.is_file() else ""

    def activation(self) -> str:
        """Shell lines that put this CmdStan's compiler on the path."""
        if self.conda_prefix is None:
            return ""
        from rattler.shell import ActivationVariables, Shell, activate

        return activate(self.conda_prefix, ActivationVariables(), Shell.bash).script


def _inspect(cmdstan: Path) -> Toolchain | None:
    """The toolchain in this folder, if it is built, recent and has a compiler to go with it."""
    makefile = cmdstan / "makefile"
    if not (makefile.is_file() and (cmdstan / "bin/stanc").exists()):
        return None
    found = re.search(r"^CMDSTAN_VERSION := ((\d+)\.(\d+)\S*)", makefile.read_text(), re.MULTILINE)
    if not found or (int(found[2]), int(found[3])) < OLDEST:
        return None
    toolchain = Toolchain(cmdstan.resolve(), found[1])
    # CmdStan's own objects were built with these too, so no flag of ours could undo them.
    if flag := _CPU_FLAG.search(toolchain.settings):
        print(
            f"Passing over {cmdstan}: its make/local has {flag[0]}, which some nodes may not run",
            file=sys.stderr,
        )
        return None
    has_compiler = shutil.which("make") and shutil.which(os.environ.get("CXX", "c++"))
    return toolchain if toolchain.conda_prefix or has_compiler else None


def _own_prefix() -> Path:
    return home() / "toolchain"


def find() -> Toolchain | None:
    candidates = [Path(os.environ["CMDSTAN"])] if os.environ.get("CMDSTAN") else []
    if os.environ.get("CONDA_PREFIX"):
        candidates.append(Path(os.environ["CONDA_PREFIX"]) / "bin/cmdstan")
    candidates += sorted(
        (Path.home() / ".cmdstan").glob("cmdstan-*"),
        key=lambda folder: [int(part) for part in re.findall(r"\d+", folder.name)],
        reverse=True,
    )
    # Building a program writes into CmdStan's own folder. Ours may be a colleague's, already built.
    candidates = [folder for folder in candidates if os.access(folder, os.W_OK)]
    if (_own_prefix() / "complete").exists():
        candidates.append(_own_prefix() / "bin/cmdstan")
    return next(filter(None, map(_inspect, candidates)), None)


def find_or_install() -> Toolchain:
    if toolchain := find():
        return toolchain
    if re.search(r"[\s$#%:]", str(home())):
        raise InputError(
            f"CmdStan cannot be built in {home()}: make cannot handle a space or any of $ # % : "
            "in a path. Set GLMSIM_HOME to another folder."
        )
    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / "toolchain.lock"):
        if find() is None:
            print(f"Installing CmdStan and its compiler into {_own_prefix()}", file=sys.stderr)
            install(_own_prefix(), home() / "downloads")
    if toolchain := find():
        return toolchain
    raise GlmsimError(f"the CmdStan in {_own_prefix()} is unusable; delete it and run glmsim setup")
