"""Studies whose rows are made up, so that the right summary is known without fitting."""

from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy import special

from glmsim.design.columns import QUANTILES
from glmsim.plan.expand import expand
from glmsim.store.convergence import Limits
from glmsim.store.record import Record, Study
from glmsim.summary.cells import cell_table
from glmsim.summary.fits import Fits
from helpers import write_config


def made_up(folder, **changes):
    """A study without rows; `fill` gives it some."""
    design = expand(write_config(folder, **changes)).design
    record = Record("made up", "", design)
    collection = SimpleNamespace(limits=Limits(), outdated=[], software=[])
    cells = cell_table(design, design.questions[0])
    replicates = pl.DataFrame({"replicate": np.arange(design.replicates)})
    rows = cells.select(
        "_cell", "effect", redrawn_rows=0.0, condition_id="_condition", model_id="_model"
    ).join(replicates, how="cross", maintain_order="left_right")
    return Fits(Study(folder, record), collection, cells, rows.cast({"_cell": pl.Int64}))


def fill(fits, mean, sd, lost=False, rule="fit", **columns):
    """Rows with normal posteriors."""
    error = mean - fits.column("effect")
    values = {name: mean + sd * special.ndtri(p) for name, p in QUANTILES.items()}
    values |= {"mean": mean, "sd": sd + 0 * mean, "bias": error, "rmse": np.hypot(error, sd)}
    reason = pl.when(pl.Series(np.broadcast_to(lost, len(mean)))).then(pl.lit("low ESS"))
    rows = fits.rows.with_columns(**values | columns, reason=reason)
    return Fits(fits.study, fits.collection, fits.cells, rows, rule)
