"""Site profiles: what to ask Slurm for."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from glmsim.config.document import Document, MisplacedError, Section
from glmsim.config.fields import Whole, as_list, reader
from glmsim.errors import InputError
from glmsim.files import RESOURCES

# glmsim sets these itself, or could not follow its jobs with them.
_OWN_OPTIONS = (
    *("account", "array", "chdir", "cpus-per-task", "dependency", "error", "job-name"),
    *("mem", "nodes", "ntasks", "ntasks-per-node", "open-mode", "output", "parsable", "partition"),
    *("qos", "quiet", "signal", "test-only", "time", "wait", "wrap"),
)
NO_MEMORY = "none"  # for sites that forbid memory requests


def minutes(text: str) -> int:
    """Slurm's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, with seconds rounded up as Slurm does."""
    found = re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,7}(?::\d{1,4}){0,2})", text)
    if found:
        parts = [int(part) for part in found[2].split(":")]
        units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
        seconds = int(found[1] or 0) * 86400 + sum(map(int.__mul__, parts, units))
        if seconds:
            return math.ceil(seconds / 60)
    raise InputError(f"{text!r} is not a time limit; write 90 (minutes), 04:00:00 or 2-00:00:00")


def megabytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,2})?) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    if not found:
        raise InputError(f"{text!r} is not an amount of memory; write 4G or 4000M")
    return math.ceil(float(found[1]) * 1024 ** ("KMGT".index(found[2] or "M") - 1))


def _memory(text: str) -> int | str:
    return NO_MEMORY if text.lower() in (NO_MEMORY, "false") else megabytes(text)


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w.,@+:/-]+", text):
        raise InputError(
            f"{text!r} is not a Slurm name; it may hold letters, digits and . , @ + : / -"
        )
    return text


def _extra_options(raw: Any) -> dict[str, str | bool]:
    if not isinstance(raw, dict):
        raise InputError("write one 'option: value' on each line, such as 'constraint: avx2'")
    options: dict[str, str | bool] = {}
    for key, value in raw.items():
        name = key.removeprefix("--").replace("_", "-").lower()
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise MisplacedError((key,), f"{key!r} is not the long name of an sbatch option")
        name = "clusters" if name == "cluster" else name
        if name in ("clusters", "mem-per-cpu") and (
            not isinstance(value, str) or value.lower() == "true"
        ):
            raise MisplacedError((key,), f"{key!r} needs a value")
        if any(own.startswith(name) for own in _OWN_OPTIONS):  # sbatch accepts abbreviations
            raise MisplacedError((key,), f"{key!r} is set by glmsim, or by a key of the profile")
        if value is None or str(value).lower() == "true":
            options[name] = True
        elif not (isinstance(value, str) and value.isprintable()):
            raise MisplacedError((key,), f"{value!r} must be one line of text")
        elif value.lower() != "false":
            options[name] = value
        elif name == "requeue":
            options["no-requeue"] = True
    return options


Name = Annotated[str, reader(_name)]
Count = Annotated[Whole, Field(ge=1)]


class Profile(Section):
    partition: Name | None = None
    account: Name | None = None
    qos: Name | None = None
    time: Annotated[int, reader(minutes)] | None = None
    cpus_per_task: Count = 1
    mem: Annotated[int | str, reader(_memory)] | None = None
    max_array_size: Count | None = None
    max_concurrent: Count | None = None
    max_requeues: Annotated[Whole, Field(ge=0, le=1000)] = 5
    setup: Annotated[list[str], BeforeValidator(as_list)] = []
    sbatch: Annotated[dict[str, Any], PlainValidator(_extra_options)] = {}


def load_profile(path: Path | None) -> Profile:
    """`path` may also be the bare name of a profile that glmsim ships."""
    if path is None:
        return Profile()
    shipped = RESOURCES / "slurm" / f"{path.name}.yaml"
    is_bare_name = not path.exists() and path.name == str(path) and shipped.exists()
    return Document(shipped if is_bare_name else path).validate(Profile)
