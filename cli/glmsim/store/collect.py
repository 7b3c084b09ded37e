"""Merge the shards into results.parquet and excluded.parquet, a bounded batch at a time."""

import json
import secrets
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from glmsim.design.columns import CONDITION_FACTORS, ESTIMATE, MODEL_FACTORS, QUESTION_FACTORS
from glmsim.design.design import Design
from glmsim.design.spec import content_id
from glmsim.errors import GlmsimError
from glmsim.files import replacing
from glmsim.plan.shards import count_by_shard, shard_edges
from glmsim.store.checksum import parquet_writer
from glmsim.store.convergence import Limits
from glmsim.store.layout import ESTIMATES, EXCLUDED, RESULTS
from glmsim.store.record import Study, limits_spec
from glmsim.store.scan import Scan, describe_outdated

STAMP_KEY = b"glmsim.collection"
REASON = pa.field("reason", pa.string())


@dataclass
class Collected:
    limits: Limits
    kept: int = 0
    missing: int = 0
    lost: Counter[tuple[str, str]] = field(default_factory=Counter)  # by model id and reason
    notes: list[str] = field(default_factory=list)


def collect(
    study: Study, limits: Limits, allow_incomplete: bool = False, into: Path | None = None
) -> Collected:
    """Raises for an incomplete study, leaving any earlier results as they were."""
    scan, outcome, folder = Scan(study), Collected(limits), into or study.folder
    schema, with_reason = study.design.schema, study.design.schema.append(REASON)
    # Dictionaries only where values repeat: trying them on measurements doubles the time.
    repeating = [f.name for f in with_reason if f.type != pa.float64() and f.name != "fit_id"]
    long_schema = by_question(schema.empty_table(), study.design).schema
    with (
        replacing(folder / RESULTS) as results_path,
        replacing(folder / EXCLUDED) as excluded_path,
        replacing(folder / ESTIMATES) as estimates_path,
        parquet_writer(
            estimates_path, long_schema, use_dictionary=[*repeating, *QUESTION_FACTORS]
        ) as estimates,
        parquet_writer(results_path, schema, use_dictionary=repeating) as results,
        parquet_writer(excluded_path, with_reason, use_dictionary=repeating) as excluded,
    ):
        for _, rows in scan.batches():
            reasons = limits.reasons(rows)
            kept = rows.filter(pc.is_null(reasons))
            lost = rows.append_column(REASON, reasons).filter(pc.is_valid(reasons))
            results.write_table(kept)
            estimates.write_table(by_question(kept, study.design))
            excluded.write_table(lost)
            outcome.kept += len(kept)
            outcome.lost.update(
                zip(*lost.select(["model_id", "reason"]).to_pydict().values(), strict=True)
            )

        outcome.notes = _oddities(scan)
        outcome.missing = len(scan.missing)
        if outcome.missing and not allow_incomplete:
            raise GlmsimError("\n".join([_incomplete(scan), *outcome.notes]))
        stamp = {
            "plan": plan_id(study),
            "limits": limits_spec(limits),
            "token": secrets.token_hex(8),  # shows that the two files are of one collection
            "origins": [[origin.write(), rows] for origin, rows in scan.counts.items() if rows],
        }
        for writer in (results, excluded):
            writer.add_key_value_metadata({STAMP_KEY: json.dumps(stamp)})
    return outcome


def by_question(rows: pa.Table, design: Design) -> pa.Table:
    """A row for each estimand and contrast that a fit has an estimate of."""
    keys = ["fit_id", "dataset_id", "condition_id", "model_id", "replicate"]
    keys += [*CONDITION_FACTORS, *design.truth_columns.values(), *MODEL_FACTORS, "method"]
    parts = []
    for question in design.questions:
        own = rows.filter(pc.is_valid(rows[question.column("mean")]))
        columns = {name: own[name] for name in keys}
        columns["estimand"] = pa.repeat(pa.scalar(question.estimand), len(own))
        columns["contrast"] = pa.repeat(pa.scalar(question.contrast or None, pa.string()), len(own))
        columns |= {name: own[question.column(name)] for name in ESTIMATE}
        columns |= {
            f"decision_{n}": own[question.decision_column(n)] for n in design.aims.decisions
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def _oddities(scan: Scan) -> list[str]:
    notes = [f"{path} is truncated or corrupt, and is not read." for path in scan.damaged]
    if scan.foreign:
        notes.append(
            f"{len(scan.foreign):,} files, such as {scan.foreign[0]}, were made with other "
            "settings or by another study, and are not read."
        )
    if scan.duplicates:
        notes.append(
            f"{scan.duplicates:,} rows repeat a fit or were replaced; each fit counts once."
        )
    if scan.outside_plan:
        notes.append(
            f"{scan.outside_plan:,} stored rows are outside the plan; they stay in shards/."
        )
    return notes + describe_outdated(scan.study, scan.counts)


def _incomplete(scan: Scan) -> str:
    study, missing = scan.study, scan.missing
    counts = count_by_shard(missing, shard_edges(study.design, study.record.shards))
    shards = [f"shard-{shard:04d} ({count:,})" for shard, count in counts.items()]
    more = f" and {len(shards) - 20:,} more" if len(shards) > 20 else ""
    return (
        f"{len(missing):,} of {study.design.fits:,} fits are missing, from "
        f"{', '.join(shards[:20])}{more}.\nFinish them with glmsim run or glmsim submit, or "
        "collect with --allow-incomplete."
    )


def plan_id(study: Study) -> str:
    """Changes with the set of planned fits, and with the config's convergence limits."""
    record, design = study.record, study.design
    ids = sorted(condition.id for condition in design.conditions), sorted(design.models)
    limits = limits_spec(record.limits)
    return content_id(record.identity, limits, design.replicates, ids, design.left_out)
