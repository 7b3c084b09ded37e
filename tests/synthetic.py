"""Studies whose rows are made up, so that the right summary is known without fitting."""

import numpy as np
import polars as pl
from scipy import special

from glmsim.plan.expand import expand
from glmsim.rows.schema import QUANTILES
from glmsim.study.convergence import Limits
from glmsim.study.record import Record, Study
from glmsim.summary.fits import Fits, cell_table
from helpers import write_config


def made_up(folder, **changes):
    """A study without rows; `fill` gives it some."""
    design = expand(write_config(folder, **changes)).design
    record = Record(1, "made up", 1, None, Limits(), {}, [], {}, design)
    cells = cell_table(design)
    replicates = pl.DataFrame({"replicate": np.arange(design.replicates)})
    rows = cells.select("_cell", "effect", condition_id="_condition", model_id="_model").join(
        replicates, how="cross", maintain_order="left_right"
    )
    return Fits(Study(folder, record), Limits(), cells, rows.cast({"_cell": pl.Int64}))


def fill(fits, mean, sd, lost=False, rule="fit", **columns):
    """Rows with normal posteriors."""
    error = mean - fits.column("effect")
    values = {name: mean + sd * special.ndtri(p) for name, p in QUANTILES.items()}
    values |= {"mean": mean, "sd": sd + 0 * mean, "bias": error, "rmse": np.hypot(error, sd)}
    reason = pl.when(pl.Series(np.broadcast_to(lost, len(mean)))).then(pl.lit("low ESS"))
    rows = fits.rows.with_columns(**values | columns, reason=reason)
    return Fits(fits.study, fits.limits, fits.cells, rows, rule)
