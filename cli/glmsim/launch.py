"""Plan and run a study from Python.

The command does the work in a process of its own, as its workers and signals would not suit a
notebook or a script without a main guard.
"""

import copy
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from glmsim.errors import GlmsimError, InputError

Config = str | PathLike[str] | Mapping[str, Any]


def launch(command: str, config: Config | None, folder: Path, **options: Any) -> None:
    """Raises what the command reports. Its notes and progress go to standard error."""
    flags = []
    for name, value in options.items():
        flag = "-j" if name == "workers" else f"--{name.replace('_', '-')}"
        flags += [] if value in (None, False) else [flag] if value is True else [flag, str(value)]
    with tempfile.TemporaryDirectory(prefix="glmsim-") as scratch:
        if isinstance(config, Mapping):
            yaml, path = YAML(typ="safe"), Path(scratch) / "config.yaml"
            yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
            yaml.dump({"name": folder.name} | _with_full_paths(_plain(config)), path)
            config = path
        places = [folder.absolute()] if config is None else [Path(config).absolute(), "-o", folder]
        arguments = [sys.executable, "-m", "glmsim", command, *map(str, places), *flags]
        with subprocess.Popen(
            arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            assert process.stdout
            error: list[str] = []
            for line in process.stdout:
                if error or line.startswith(("Error: ", "Traceback")):
                    error.append(line)
                else:
                    sys.stderr.write(line)
    if process.returncode:
        message = (
            "".join(error)
            .removeprefix("Error: ")
            .strip()
            .replace("--allow-code", "allow_code=True")
        )
        raise (InputError if process.returncode == 2 else GlmsimError)(message or "it was stopped")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    return (
        str(value)
        if isinstance(value, PathLike)
        else getattr(value, "tolist", lambda: copy.copy(value))()
    )


def _with_full_paths(config: dict[str, Any]) -> dict[str, Any]:
    """A mapping has no folder of its own, so its files are found from the working directory."""
    methods = config.get("methods")
    sections = [
        config.get("table"),
        config.get("generator"),
        *(methods.values() if isinstance(methods, dict) else ()),
    ]
    for section in (section for section in sections if isinstance(section, dict)):
        section |= {
            k: str(Path(str(section[k])).absolute())
            for k in ("file", "python", "stan")
            if k in section
        }
    return config
