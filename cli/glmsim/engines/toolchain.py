"""Find a CmdStan that can compile, or install conda-forge's with its compiler."""

import asyncio
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from glmsim.errors import GlmsimError, InputError

OLDEST = (2, 37)
_SPEC = "cmdstan>=2.37,<3"


def home() -> Path:
    """The folder for CmdStan and compiled programs. On a cluster it must be on shared storage."""
    # Not the platform's data folder: on macOS that has a space in it, which make cannot handle.
    return Path(os.environ.get("GLMSIM_HOME") or "~/.glmsim").expanduser().resolve()


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    version: str

    @property
    def conda_prefix(self) -> Path | None:
        prefix = self.cmdstan.parent.parent
        return prefix if (prefix / "conda-meta").is_dir() else None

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
            _install(_own_prefix())
    if toolchain := find():
        return toolchain
    raise GlmsimError(f"the CmdStan in {_own_prefix()} is unusable; delete it and run glmsim setup")


def _install(prefix: Path) -> None:
    import rattler

    async def solve_and_link() -> None:
        cache = home() / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [_SPEC],
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

    try:
        asyncio.run(solve_and_link())
    except Exception as error:  # rattler's errors share no base class
        raise GlmsimError(
            f"could not install CmdStan from conda-forge: {error}\nRun glmsim setup on a machine "
            "with internet access, or set CMDSTAN to a CmdStan of version 2.37 or later."
        ) from error
    (prefix / "complete").touch()
