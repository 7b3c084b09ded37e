"""Let this software add rows to a study only if it would have made the stored ones."""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from glmsim.design import spec
from glmsim.design.columns import FINGERPRINT
from glmsim.engines.stan.program import Program
from glmsim.errors import GlmsimError
from glmsim.run.agreement import agree, disagreeing, is_repeat, require_same_data
from glmsim.run.rows import DatasetFitter, Row
from glmsim.store import planning, revisions
from glmsim.store.convergence import Limits
from glmsim.store.record import Study, lock
from glmsim.store.scan import Scan
from glmsim.store.shards import Origin
from glmsim.store.software import Software, software

# The columns that define a kind of fit, and the most fits of each kind that are redone.
_KINDS = {("model_id", "engine"): 8, ("data_family", "data_link", "fit_family"): 1}
_KINDS |= {("data_family", "data_link", "shape"): 1}
# A model needs no more once this many have repeated exactly, or they have taken this long.
_ENOUGH_REPEATS, _ENOUGH_SECONDS = 2, 10.0


@dataclass(frozen=True)
class Admission:
    software: Software
    compared: list[str]  # the ids of the software whose rows were redone
    outdated: dict[str, list[str]]  # by such an id, the models that came out otherwise

    def applied(self, study: Study) -> Study:
        record, own = study.record, spec.content_id(self.software)
        outdated = {
            key: sorted({*record.outdated.get(key, []), *self.outdated.get(key, [])})
            for key in record.outdated | self.outdated
            if key != own
        }
        return study.changed(
            software=[
                *(entry for entry in record.software if entry != self.software),
                self.software,
            ],
            checked=sorted({*record.checked, *self.compared, own}),
            outdated=outdated,
        )

    def note(self, folder: Path) -> Study:
        with lock(folder):
            study = Study.open(folder)
            if (admitted := self.applied(study)) != study:
                admitted.save()
        return admitted


def examine(scan: Scan, program: Program, redo_outdated: bool = False) -> Admission:
    """Raises where this software must not add rows. Writes nothing."""
    study, current = scan.study, software(program.cmdstan_version)
    planning.require_own_rows(scan)
    origins = [origin for origin, rows in scan.counts.items() if rows]
    if any(origin.revision > len(revisions.REVISIONS) for origin in scan.counts):
        raise GlmsimError(f"{study.folder} has rows from a newer glmsim; upgrade to add to them")
    own = spec.content_id(current)
    known = {own, *study.record.checked} if is_admitted(study, current) else {own}
    remade = [origin for origin in origins if origin.changed_code(study, "")]
    if remade and not redo_outdated:
        raise GlmsimError(
            f"{study.design.codes[''].file} has changed, so new rows would be of other data than "
            f"those in {study.folder}. Nothing was changed. Run or submit with --redo-outdated to "
            "replace them all, or put the file back."
        )
    others = [o for o in origins if o.software_id not in known and o not in remade]
    outdated: dict[str, list[str]] = defaultdict(list)
    for origin, rows in _sample(study, others).items():
        print("Redoing a few stored fits, which other software made", file=sys.stderr)
        if differing := _differing(study, rows, origin, program):
            outdated[origin.software_id] += differing
    if outdated and not redo_outdated:
        models = study.design.describe_models({key for keys in outdated.values() for key in keys})
        raise GlmsimError(
            f"this software does not reproduce the stored results of {models}, so those rows are "
            f"outdated, or this installation is at fault. Nothing in {study.folder} was changed. "
            "Run or submit with --redo-outdated to replace just those rows, or go back to the "
            "software that the report names."
        )
    return Admission(current, [origin.software_id for origin in others], dict(outdated))


def is_admitted(study: Study, current: Software) -> bool:
    own = spec.content_id(current)
    return own in study.record.checked and own not in study.record.outdated


def _sample(study: Study, origins: list[Origin]) -> dict[Origin, list[Row]]:
    """For each origin, the cheapest rows of each kind, among those that converged if any did."""
    if not origins:
        return {}
    import polars as pl

    kept: dict[Origin, pl.DataFrame] = {}
    first = (pl.int_range(pl.len()).over(kind) < count for kind, count in _KINDS.items())
    is_chosen = pl.any_horizontal(first)
    for origin, rows in Scan(study).batches([*study.design.schema.names, FINGERPRINT]):
        if origin in origins:
            frame = pl.DataFrame(rows.append_column("reason", Limits().reasons(rows)))
            frame = pl.concat([kept.get(origin, frame.clear()), frame])
            frame = frame.sort(pl.col("reason").is_not_null(), "cpu_seconds", "fit_id")
            kept[origin] = frame.filter(is_chosen)
    return {origin: frame.to_dicts() for origin, frame in kept.items()}


def _differing(study: Study, rows: list[Row], origin: Origin, program: Program) -> list[str]:
    """The models whose estimates differ. Raises if any data do."""
    design, known = replace(study.design, metrics=[]), origin.outdated(study)
    by_model: dict[str, list[tuple[Row, Row]]] = defaultdict(list)
    by_data: dict[tuple[str, str], list[bool]] = defaultdict(list)
    seen: set[tuple[object, ...]] = set()
    for stored in rows:
        condition, replicate, model = design.locate(stored["fit_id"])
        fitter = DatasetFitter(design, condition, replicate, program.executable, program.own)
        require_same_data(study, stored, fitter)
        kinds = {tuple(stored[name] for name in kind) for kind in _KINDS}
        if (
            stored["reason"]
            or stored["mean"] is None
            or model in known
            or (kinds <= seen and _is_enough(by_model[model]))
        ):
            continue
        seen |= kinds
        by_model[model].append(pair := (stored, fitter.row(model)))
        if stored[FINGERPRINT] is None:
            by_data[stored["data_family"], stored["data_link"]].append(agree([pair]))
    if not all(map(any, by_data.values())):
        return list(design.models)  # the data may differ, and all models must share them
    return disagreeing(by_model)


def _is_enough(pairs: list[tuple[Row, Row]]) -> bool:
    return sum(redone["cpu_seconds"] for _, redone in pairs) > _ENOUGH_SECONDS or (
        len(pairs) >= _ENOUGH_REPEATS and all(is_repeat(*pair) for pair in pairs)
    )
