"""Golden rows: results that may change only with a revision in glmsim/store/revisions.py.

`make golden` adds the rows of new models, and renews those that a revision touches.
"""

import os
from pathlib import Path

from glmsim.threads import ONE_THREAD

os.environ.update(ONE_THREAD)

import numpy as np
import polars as pl

from glmsim.design.columns import FINGERPRINT, QUANTILES
from glmsim.engines.stan import program
from glmsim.fitting.metrics import metric_columns
from glmsim.plan.expand import expand
from glmsim.run.rows import DatasetFitter
from glmsim.store.convergence import COLUMNS
from glmsim.store.revisions import REVISIONS, changes_since

FOLDER = Path(__file__).with_suffix("")
SETS = [
    (path.stem, engine) for path in sorted(FOLDER.glob("*.yaml")) for engine in ("fast", "cmdstan")
]
SETS.remove(("generators", "cmdstan"))


def redo(name, engine):
    """The design, and today's rows by fit."""
    design, rows = expand(FOLDER / f"{name}.yaml", engine=engine).design, {}
    executable, models = program.for_models(design.glms.values()).executable, list(design.models)
    for condition, replicate, model in zip(
        *design.slots.places(np.arange(design.fits)), strict=True
    ):
        row = DatasetFitter(design, condition, replicate + 1, executable).row(models[model])
        rows[row["fit_id"]] = row
    return design, rows


def stored(name, engine, design):
    """The rows that no later revision touches, by fit."""
    path = FOLDER / f"{name}-{engine}.csv"
    return {
        row["fit_id"]: row
        for row in (pl.read_csv(path).to_dicts() if path.exists() else [])
        if not changes_since(row["revision"], design.models[row["fit_id"][-10:]], design)
    }


if __name__ == "__main__":
    for name, engine in SETS:
        design, rows = redo(name, engine)
        kept = stored(name, engine, design)
        if lost := kept.keys() - rows.keys():
            raise SystemExit(f"{name}: ids must never change, and {min(lost)} is gone")
        names = ["fit_id", FINGERPRINT, "mean", "sd", *QUANTILES, *COLUMNS]
        names += metric_columns(design.metrics)
        rows = [
            kept.get(key) or {n: row.get(n) for n in names} | {"revision": len(REVISIONS)}
            for key, row in rows.items()
        ]
        table = pl.DataFrame(rows, infer_schema_length=None)
        rounded = (pl.selectors.float() - pl.selectors.by_name(FINGERPRINT)).round_sig_figs(7)
        table.with_columns(rounded).write_csv(FOLDER / f"{name}-{engine}.csv")
