"""study.json: everything needed to run, resume and read a study. docs/output.md has its keys."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from glmsim.design import spec
from glmsim.design.design import Design
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.errors import InputError
from glmsim.fitting.estimands import NULLS
from glmsim.fitting.metrics import METRICS
from glmsim.store import checksum, format1, layout
from glmsim.store.convergence import Limits
from glmsim.store.software import Software

FORMAT = 2
_PLAIN = (
    "name",
    "identity",
    "shards",
    "stated_shards",
    "software",
    "checked",
    "outdated",
    "config",
)
_LIMITS = ("max_rhat", "min_ess", "max_divergences")


@dataclass(frozen=True)
class Record:
    name: str
    # Stands for what all rows share and their ids do not cover. Shard files carry it.
    identity: str
    design: Design
    limits: Limits = field(default_factory=Limits)
    shards: int = 1
    stated_shards: int | None = None  # without it, `submit` sizes them to the time limit
    config: dict[str, Any] = field(default_factory=dict)  # for the reader; `design` is what runs
    software: list[Software] = field(default_factory=list)  # each that was let add rows
    checked: list[str] = field(default_factory=list)  # the ids of those compared with each other
    # By software id, the models whose rows a later software was found not to reproduce.
    outdated: dict[str, list[str]] = field(default_factory=dict)


def limits_spec(limits: Limits) -> spec.Spec:
    return {name: getattr(limits, name) for name in _LIMITS}


def _write(record: Record) -> spec.Spec:
    parts = {"limits": limits_spec(record.limits), "design": spec.write(record.design)}
    return {"format": FORMAT} | {name: getattr(record, name) for name in _PLAIN} | parts


def _read(content: spec.Spec) -> Record:
    return Record(
        **{name: content[name] for name in _PLAIN},
        limits=Limits(**{name: content["limits"][name] for name in _LIMITS}),
        design=spec.read(content["design"]),
    )


def _is_understood(record: Record, content: spec.Spec) -> bool:
    """A later version may add keys and families to this format; none may be passed over."""
    design = record.design
    members: list[Any] = [
        *design.glms.values(),
        *(c for c in design.conditions if not design.generator.own_code),
    ]
    return (
        _write(record) == content
        and all(member.family in FAMILIES and member.link in LINKS for member in members)
        and set(design.metrics) <= set(METRICS)
        and set(design.aims.estimands) <= set(NULLS)
    )


class Study(NamedTuple):
    folder: Path
    record: Record

    @classmethod
    def open(cls, folder: Path) -> "Study":
        """Writes nothing: an earlier format is migrated in memory, and on disk at the next save."""
        path = folder / layout.RECORD
        if not path.is_file():
            raise InputError(
                f"{folder} is not a study: it has no {layout.RECORD}. "
                "Make one with: glmsim plan CONFIG -o STUDY"
            )
        text = path.read_bytes()
        try:
            content = json.loads(text)
            version = content["format"]
            if version in (1, FORMAT):
                content = (format1.migrate if version == 1 else checksum.verified_json)(content)
                record = _read(content)
                if _is_understood(record, content):
                    return cls(folder, record)
            is_newer = version >= FORMAT
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            is_newer = False
        if is_newer:
            raise InputError(
                f"{path} is from a newer glmsim (format {version}); upgrade to open it"
            )
        if b'"stated_shards"' not in text and not (folder / layout.SHARDS).is_dir():
            raise InputError(f"{path} is not glmsim's, or is damaged; plan into another folder")
        raise InputError(
            f"{path} is damaged, or was edited. Delete it and plan the same config into this "
            "folder again; the stored rows will be found."
        )

    @property
    def design(self) -> Design:
        return self.record.design

    @property
    def shard_folder(self) -> Path:
        return self.folder / layout.SHARDS

    def save(self) -> None:
        checksum.write_json(self.folder / layout.RECORD, _write(self.record))

    def changed(self, **changes: Any) -> "Study":
        return Study(self.folder, replace(self.record, **changes))


def lock(folder: Path) -> FileLock:
    """Held while the record changes, and while jobs are being submitted."""
    return FileLock(folder / layout.LOCK)
