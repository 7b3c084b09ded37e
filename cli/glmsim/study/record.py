"""study.json: everything needed to run, resume and read a study."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from glmsim import files
from glmsim.errors import GlmsimError, InputError
from glmsim.plan.design import Design, content_id
from glmsim.study import provenance
from glmsim.study.convergence import Limits

FORMAT = 1
RECORD_NAME = "study.json"


@dataclass(frozen=True)
class Record:
    format: int
    name: str
    shards: int
    stated_shards: int | None  # without it, `submit` sizes them to the time limit
    limits: Limits
    code: dict[str, str]
    software: list[dict[str, str]]  # each installation that has worked on the study
    config: dict[str, Any]  # as resolved, for the reader; `design` is what runs
    design: Design

    @cached_property
    def identity(self) -> str:
        """What all of a study's rows share that their ids do not cover. Shard files carry it."""
        return content_id(self.design.settings, self.design.schema.names, self.code)


class Study(NamedTuple):
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> "Study":
        path = folder / RECORD_NAME
        if not path.is_file():
            raise InputError(
                f"{folder} is not a study: it has no {RECORD_NAME}. "
                "Make one with: glmsim plan CONFIG -o STUDY"
            )
        try:
            content = json.loads(path.read_bytes())
            if content["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {content['format']}, from a newer glmsim; upgrade to open "
                    "it"
                )
            return cls(folder, TypeAdapter(Record).validate_python(content))
        except (
            json.JSONDecodeError,
            UnicodeDecodeError,
            ValidationError,
            KeyError,
            TypeError,
        ) as error:
            raise InputError(
                f"{path} is damaged ({str(error)[:200]}). Delete it and plan the same config into "
                "this folder again; the stored rows will be found."
            ) from None

    @property
    def design(self) -> Design:
        return self.record.design

    @property
    def shard_folder(self) -> Path:
        return self.folder / "shards"

    def save(self) -> None:
        text = TypeAdapter(Record).dump_json(self.record, indent=1).decode()
        files.write_text(self.folder / RECORD_NAME, text)

    def changed(self, **changes: Any) -> "Study":
        return Study(self.folder, replace(self.record, **changes))

    def require_same_code(self) -> None:
        if parts := changed_code(self.record):
            planned = self.record.software[0]
            raise GlmsimError(
                f"{', '.join(parts)} changed since {self.folder} was planned (with glmsim "
                f"{planned['glmsim']}, NumPy {planned['numpy']}), so new rows might not match the "
                "stored ones. Go back to that installation, or plan into a new folder. The stored "
                "rows can still be collected and reported."
            )


def changed_code(record: Record) -> list[str]:
    return [part for part, now in provenance.code_digests().items() if record.code.get(part) != now]


def lock(folder: Path) -> FileLock:
    """Held while the record changes, and while jobs are being submitted."""
    return FileLock(folder / ".lock")


def note_software(folder: Path, cmdstan_version: str) -> Study:
    """Open a study that is about to be fitted, recording what it is fitted with."""
    Study.open(folder).require_same_code()
    with lock(folder):
        study = Study.open(folder)
        current = provenance.software() | {"cmdstan": cmdstan_version}
        others = [entry for entry in study.record.software if not entry.items() <= current.items()]
        if current not in study.record.software:
            study = study.changed(software=[*others, current])
            study.save()
    return study
