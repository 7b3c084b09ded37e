"""Write a plan into a folder: a new study, or a change that leaves its stored rows valid."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from glmsim.dataset.generate import Condition
from glmsim.dataset.graph import Graph
from glmsim.dataset.values import label
from glmsim.errors import InputError
from glmsim.plan.design import Design, condition_levels, describe_condition
from glmsim.plan.expand import Expanded
from glmsim.plan.shards import shard_count
from glmsim.study import provenance
from glmsim.study.convergence import Limits
from glmsim.study.record import FORMAT, RECORD_NAME, Record, Study, lock
from glmsim.study.store import Scan, shard_files


def write_plan(expanded: Expanded, folder: Path, shards: int | None = None) -> Study:
    design, config = expanded.design, expanded.config
    _require_usable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with lock(folder):
        old = Study.open(folder) if (folder / RECORD_NAME).exists() else None
        record = Record(
            format=FORMAT,
            name=config.name,
            shards=min(shards, design.datasets) if shards else shard_count(design),
            stated_shards=shards,
            limits=Limits(**config.convergence.model_dump()),
            code=provenance.code_digests(),
            software=[provenance.software()],
            config=config.model_dump(mode="json", exclude_none=True),
            design=design,
        )
        study = Study(folder, record)
        if old and shard_files(old):
            if conflicts := list(dict.fromkeys(_conflicts(old.design, design))):
                raise InputError(
                    f"{folder} holds rows that this config would alter:\n  "
                    + "\n  ".join(conflicts[:8])
                    + "\nUndo the change, or plan into a new folder."
                )
            study = study.changed(code=old.record.code, software=old.record.software)
        if old is None and (found := Scan.of(study)).foreign:
            raise InputError(
                f"{found.foreign[0]} was made with other sampler settings, metrics or code than "
                "this plan's. Plan as it was planned then, or into a new folder."
            )
        if old and old.record.stated_shards and not shards and old.design == design:
            # `run CONFIG` has no --shards, and must not undo the `plan` before it.
            study = study.changed(shards=old.record.shards, stated_shards=old.record.stated_shards)
        study.save()
    return study


def _require_usable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a study needs a folder")
    outputs = ("results.parquet", "excluded.parquet", "report.html")
    is_study = (folder / RECORD_NAME).exists() or (folder / "shards").exists()
    if not is_study and (taken := [name for name in outputs if (folder / name).exists()]):
        raise InputError(f"{folder} is not a study, and its {taken[0]} would be overwritten")


def _conflicts(old: Design, new: Design) -> Iterator[str]:
    if old.seed != new.seed:
        yield f"seed: was {old.seed}, now {new.seed}"
    for name, before in asdict(old.settings).items():
        if before != (after := getattr(new.settings, name)):
            yield f"sampler.{name}: was {before}, now {after}".replace("None", "unset")
    if old.schema.names != new.schema.names and old.metrics != new.metrics:
        yield f"metrics: was {old.metrics}, now {new.metrics}"
    if old.process != new.process:
        yield _process_conflict(old, new)

    priors = {model.prior.name: model.prior for model in old.models.values()}
    for model in new.models.values():
        if priors.get(model.prior.name, model.prior) != model.prior:
            yield f"priors.{model.prior.name}: its distributions changed"

    # A condition that gives way to one with the same labels has had a value changed.
    old_ids, new_ids = ({c.id for c in design.conditions} for design in (old, new))
    gone = {_labels(c): c for c in old.conditions if c.id not in new_ids}
    for condition in new.conditions:
        if condition.id not in old_ids and (before := gone.get(_labels(condition))):
            for name in sorted(before.values.keys() & condition.values.keys()):
                if before.values[name] != condition.values[name]:
                    change = (
                        f"was {label(before.values[name])}, now {label(condition.values[name])}"
                    )
                    yield f"{name}: {change} (for {describe_condition(condition)})"


def _labels(condition: Condition) -> tuple[object, ...]:
    return tuple(condition_levels(condition).values())


def _process_conflict(old: Design, new: Design) -> str:
    if not (isinstance(old.process, Graph) and isinstance(new.process, Graph)):
        return "table: its rows, the columns in use, its formula or its treatment changed"
    names = sorted({v.name for v in set(old.process.variables) ^ set(new.process.variables)})
    return f"graph.variables: {', '.join(names)} changed" if names else "graph.treatment changed"
