"""Merge the shards into results.parquet and excluded.parquet, a bounded batch at a time."""

import json
import secrets
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glmsim.errors import GlmsimError
from glmsim.files import replacing
from glmsim.plan.design import content_id
from glmsim.plan.shards import assignment
from glmsim.study.convergence import Limits
from glmsim.study.record import Study
from glmsim.study.store import Scan

RESULTS, EXCLUDED = "results.parquet", "excluded.parquet"
METADATA_KEY = b"glmsim"


@dataclass
class Collected:
    limits: Limits
    kept: int = 0
    missing: int = 0
    lost: Counter[tuple[str, str]] = field(default_factory=Counter)  # by model id and reason
    notes: list[str] = field(default_factory=list)


def collect(study: Study, limits: Limits, allow_incomplete: bool = False) -> Collected:
    """Raises for an incomplete study, leaving any earlier results as they were."""
    scan, outcome = Scan(study), Collected(limits)
    # The token shows a reader that the two files come from one collection.
    details = {
        "plan": _plan_id(study),
        "limits": asdict(limits),
        "token": secrets.token_hex(8),
    }
    schema = study.design.schema.with_metadata({METADATA_KEY: json.dumps(details)})
    with_reason = schema.append(pa.field("reason", pa.string()))
    # Dictionaries only where values repeat: trying them on measurements doubles the time.
    repeating = [f.name for f in with_reason if f.type != pa.float64() and f.name != "fit_id"]
    with (
        replacing(study.folder / RESULTS) as results_path,
        replacing(study.folder / EXCLUDED) as excluded_path,
        pq.ParquetWriter(results_path, schema, use_dictionary=repeating) as results,
        pq.ParquetWriter(excluded_path, with_reason, use_dictionary=repeating) as excluded,
    ):
        for rows in scan.new_rows():
            reasons = limits.reasons(rows)
            kept = rows.filter(pc.is_null(reasons))
            lost = rows.append_column("reason", reasons).filter(pc.is_valid(reasons))
            results.write_table(kept)
            excluded.write_table(lost)
            outcome.kept += len(kept)
            outcome.lost.update(
                zip(*lost.select(["model_id", "reason"]).to_pydict().values(), strict=True)
            )

        outcome.notes = _set_aside(scan)
        outcome.missing = study.design.fits - outcome.kept - outcome.lost.total()
        if outcome.missing and not allow_incomplete:
            raise GlmsimError("\n".join([_incomplete(scan, outcome.missing), *outcome.notes]))
    return outcome


def _set_aside(scan: Scan) -> list[str]:
    """Rename the damaged files, so that the next run redoes their fits; describe what was odd."""
    notes = []
    for path in scan.damaged:
        path.rename(path.with_suffix(".damaged"))
        notes.append(f"{path} is truncated or corrupt; it now ends in .damaged and is not read.")
    if scan.foreign:
        notes.append(
            f"{len(scan.foreign):,} files, such as {scan.foreign[0]}, were made with other "
            "settings or code, and are not read."
        )
    if scan.duplicates:
        notes.append(f"{scan.duplicates:,} rows repeat a fit, and are counted once.")
    if scan.outside_plan:
        notes.append(
            f"{scan.outside_plan:,} stored rows are outside the plan; they stay in shards/."
        )
    return notes


def missing_by_shard(scan: Scan) -> dict[int, int]:
    shards = assignment(scan.study.design, scan.study.record.shards)
    counts = np.bincount(shards.ravel(), weights=scan.missing.sum(axis=2).ravel())
    return {int(shard): int(counts[shard]) for shard in np.flatnonzero(counts)}


def _incomplete(scan: Scan, missing: int) -> str:
    shards = [f"shard-{shard:04d} ({count:,})" for shard, count in missing_by_shard(scan).items()]
    more = f" and {len(shards) - 20:,} more" if len(shards) > 20 else ""
    return (
        f"{missing:,} of {scan.study.design.fits:,} fits are missing, from "
        f"{', '.join(shards[:20])}{more}.\nFinish them with glmsim run or glmsim submit, or "
        "collect with --allow-incomplete."
    )


def _plan_id(study: Study) -> str:
    """Changes with the set of planned fits, and with the config's convergence limits."""
    record, design = study.record, study.design
    ids = sorted(condition.id for condition in design.conditions), sorted(design.models)
    return content_id(record.identity, record.limits, design.replicates, ids, design.left_out)


def stamp(study: Study) -> dict[str, Any] | None:
    """How the results were collected, or None if they are absent or belong to an earlier plan."""
    try:
        first, second = (pq.read_schema(study.folder / n).metadata for n in (RESULTS, EXCLUDED))
    except (FileNotFoundError, pa.ArrowInvalid):
        return None
    if not first or METADATA_KEY not in first or first != second:
        return None
    found = json.loads(first[METADATA_KEY])
    return found if found["plan"] == _plan_id(study) else None


def is_collected(study: Study) -> bool:
    """Whether the results hold every planned fit."""
    if stamp(study) is None:
        return False
    rows = sum(pq.read_metadata(study.folder / name).num_rows for name in (RESULTS, EXCLUDED))
    return rows == study.design.fits
