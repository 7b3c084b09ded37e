"""Write a plan into a folder: a new study, or a change that leaves its stored rows valid.

The stored rows decide what may change. A record without rows binds nothing, and rows without their
record are taken up by a plan that would have made them.
"""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from glmsim.design import spec
from glmsim.design.columns import row_schema
from glmsim.design.design import Design
from glmsim.errors import InputError
from glmsim.fitting.metrics import metric_columns
from glmsim.plan.expand import Expanded, expand
from glmsim.plan.shards import shard_count
from glmsim.store import conflicts, layout
from glmsim.store.convergence import Limits
from glmsim.store.record import Record, Study, lock
from glmsim.store.scan import Scan
from glmsim.store.shards import DamagedError, ShardFile, shard_files


def expand_into(path: Path, folder: Path, replicates: int | None, engine: str | None) -> Expanded:
    """A study keeps the defaults that its rows were made with."""
    old = existing(folder)
    stored = _stored_ids(folder, old)
    if not stored[0]:
        return expand(path, replicates, engine)

    def overlap(expanded: Expanded) -> int:
        conditions = {condition.id for condition in expanded.design.conditions}
        return len(conditions & stored[0]) * len(expanded.design.models.keys() & stored[1])

    found, refusals = [], []
    for as_format_1 in (False, True):
        try:
            found.append(expanded := expand(path, replicates, engine, as_format_1))
        except InputError as error:
            refusals.append(error)
            continue
        if overlap(expanded) == len(stored[0]) * len(stored[1]):
            return expanded
    if refusals and not any(map(overlap, found)):
        raise refusals[0]
    return max(found, key=overlap)


def _stored_ids(folder: Path, old: Study | None) -> tuple[set[str], set[str]]:
    """Of the conditions and models that the folder may hold rows of."""
    paths = [path for path in layout.listing(folder / layout.SHARDS) if layout.is_shard(path)]
    if old and paths:
        return {condition.id for condition in old.design.conditions}, set(old.design.models)
    found: tuple[set[str], set[str]] = set(), set()
    schema = row_schema({}, [])
    for path in paths:
        with contextlib.suppress(DamagedError, FileNotFoundError):
            rows = ShardFile(path).rows(pa.schema(map(schema.field, ("condition_id", "model_id"))))
            for ids, column in zip(found, rows.columns, strict=True):
                ids.update(column.unique().to_pylist())
    return found


def write_plan(expanded: Expanded, folder: Path, shards: int | None = None) -> Study:
    draft(expanded, folder, shards)  # a refusal leaves not even a lock file
    folder.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        study = draft(expanded, folder, shards)
        study.save()
    return study


def existing(folder: Path) -> Study | None:
    if (folder / layout.RECORD).exists():
        return Study.open(folder)
    layout.require_free(folder)
    return None


def draft(expanded: Expanded, folder: Path, shards: int | None = None) -> Study:
    """The study as it would be, or a refusal. Writes nothing."""
    design, config, old = expanded.design, expanded.config, existing(folder)
    record = Record(
        name=config.name,
        identity=spec.content_id(
            spec.sampler(design.settings),
            metric_columns(design.metrics),
            *spec.aims(design.aims).items(),
        ),
        design=design,
        limits=Limits(**config.convergence.model_dump()),
        shards=min(shards, design.datasets) if shards else shard_count(design),
        stated_shards=shards,
        config=config.model_dump(mode="json", exclude_none=True),
    )
    study = Study(folder, record)
    if old and old.record.stated_shards and not shards and old.design == design:
        # `run CONFIG` has no --shards, and must not undo the `plan` before it.
        study = study.changed(shards=old.record.shards, stated_shards=old.record.stated_shards)
    if not (old and _has_rows(old)):
        return _adopting(study)

    kept = ("identity", "software", "checked", "outdated")
    study = study.changed(**{name: getattr(old.record, name) for name in kept})
    if found := list(conflicts.between(old.design, design)):
        raise _refusal(folder, "holds rows that this config would alter", found)
    if not _has_rows(study):
        found = list(conflicts.unshared_levels(conflicts.levels(old.design), design))
        raise _refusal(folder, "holds rows, and none would be in this plan", found)
    return study


def _has_rows(study: Study) -> bool:
    return any(len(rows) for _, rows in Scan(study).batches([]))


def _adopting(study: Study) -> Study:
    """The study with the identity of whatever rows the folder holds."""
    found: list[str] = []
    design, unread = study.design, _readable(study)
    for file in unread:
        try:
            rows = file.rows(design.schema)
        except DamagedError:
            continue
        differences = list(conflicts.with_shard(file, rows, design))
        if differences or not (design.slots.number(design.slots.places_of(rows)) >= 0).any():
            found = found or differences or list(conflicts.with_rows(rows, design))
            continue
        outdated: dict[str, list[str]] = {}
        for other in itertools.chain([file], unread):
            for software, models in other.origin.plan.get("outdated", {}).items():
                outdated[software] = sorted({*outdated.get(software, []), *models})
        return study.changed(identity=file.origin.identity, outdated=outdated)
    if found:
        raise _refusal(study.folder, "holds rows that were planned otherwise", found)
    return study


def _readable(study: Study) -> Iterator[ShardFile]:
    for path in shard_files(study):
        try:
            yield ShardFile(path)
        except (DamagedError, FileNotFoundError):
            continue


def require_own_rows(scan: Scan) -> None:
    """Refuse to begin anew beside rows that came in after the plan was changed."""
    if not (scan.done or scan.damaged or scan.study.record.checked):
        _adopting(scan.study)


def _refusal(folder: Path, problem: str, differences: list[str]) -> InputError:
    listed = "".join(f"\n  {line}" for line in list(dict.fromkeys(differences))[:8])
    return InputError(
        f"{folder} {problem}:{listed}\nTo go on with those rows, plan as it was, and list any new "
        "levels beside the old. To start afresh, plan into a new folder."
    )


def shrinkage(old: Study | None, new: Design) -> list[str]:
    if old is None or new.fits >= (before := old.design.fits):
        return []
    return [
        f"the plan had {before:,} fits; any that are done but no longer planned stay in shards/"
    ]
