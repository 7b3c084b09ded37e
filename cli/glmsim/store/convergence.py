"""The limits that decide which fits count as converged."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glmsim.fitting.methods import PYTHON

COLUMNS = ["failure", "rhat", "ess_bulk", "ess_tail", "divergences"]


@dataclass(frozen=True)
class Limits:
    max_rhat: float = 1.01
    min_ess: float = 400
    max_divergences: int = 9

    def __str__(self) -> str:
        return (
            f"R-hat < {self.max_rhat:g}, bulk and tail ESS > {self.min_ess:g}, "
            f"at most {self.max_divergences} divergences"
        )

    def reason(self, diagnostics: Mapping[str, float]) -> str | None:
        row = {name: [value] for name, value in diagnostics.items()}
        return self.reasons(pa.table(row | {"failure": pa.nulls(1, pa.string())}))[0].as_py()

    def reasons(self, rows: pa.Table) -> pa.ChunkedArray:
        """For each row the first reason to exclude it, or null for one that converged."""
        # In NumPy a null becomes NaN, and NaN fails every test.
        rhat, bulk, tail, divergences = (
            rows[name].cast(pa.float64()).to_numpy() for name in COLUMNS[1:]
        )
        failed = {
            "diagnostics undefined": np.isnan(rhat + bulk + tail + divergences),
            "high R-hat": ~(rhat < self.max_rhat),
            "low ESS": ~((bulk > self.min_ess) & (tail > self.min_ess)),
            "divergences": ~(divergences <= self.max_divergences),
        }
        if "engine" in rows.column_names:  # the user's estimator has no chains
            has_chains = pc.not_equal(rows["engine"], PYTHON).fill_null(True).to_numpy()
            failed = {reason: is_so & has_chains for reason, is_so in failed.items()}
        first = np.select(list(failed.values()), range(len(failed)), len(failed))
        return pc.coalesce(rows["failure"], pa.array([*failed, None], pa.string()).take(first))
