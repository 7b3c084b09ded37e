"""Redo one fit of a study, keeping its data and draws."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.compute as pc

from glmsim.design.columns import FINGERPRINT
from glmsim.errors import FitError, GlmsimError
from glmsim.metrics.effect import Marginal
from glmsim.numerics.elementary import Array
from glmsim.run import programs
from glmsim.run.agreement import agree, require_same_data
from glmsim.run.rows import DatasetFitter
from glmsim.store import layout
from glmsim.store.convergence import Limits
from glmsim.store.record import Study
from glmsim.store.scan import Scan
from glmsim.store.software import software
from glmsim.tables.write import write_csv, write_parquet


def replay(study: Study, fit_id: str, folder: Path) -> list[str]:
    """Returns notes."""
    condition, replicate, model_id = study.design.locate(fit_id)
    program = programs.prepare(
        replace(study.design, models={model_id: study.design.models[model_id]})
    )
    fitter = DatasetFitter(study.design, condition, replicate, program.executable, program.own)
    layout.require_not_own(folder, folder / "data.csv")
    notes = _compare(study, fitter, model_id)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        table = fitter.dataset.table
        generator = study.design.generator
        order = dict.fromkeys([generator.response, generator.treatment, *sorted(table)])
        write_csv(pl.DataFrame({name: table[name] for name in order}), folder / "data.csv")
        (folder / "draws.parquet").unlink(missing_ok=True)  # it would belong to other data
        named = _draws(fitter, model_id)
    except FitError as error:
        raise GlmsimError(f"this fit has no draws: {error.reason} ({error})") from None
    if not named:
        return [*notes, "this estimator gives no draws, so there is only the data."]
    chains, length = next(iter(named.values())).shape
    columns = {
        "chain": np.repeat(np.arange(1, chains + 1), length),
        "draw": np.tile(np.arange(1, length + 1), chains),
    }
    columns |= {
        f"`{name}`" if name in columns else name: draws.ravel() for name, draws in named.items()
    }
    write_parquet(pl.DataFrame(columns), folder / "draws.parquet")
    return notes


def _draws(fitter: DatasetFitter, model_id: str) -> dict[str, Array]:
    """Each as chains × draws, the constants first."""
    if model_id in fitter.design.methods:
        belief = fitter.apply(model_id)[0]
        return {"effect": np.atleast_2d(belief.chains)} if isinstance(belief, Marginal) else {}
    fit = fitter.fit(model_id)
    order = [
        *(name for name in fit.posterior.layout.constants if name in fit.marginals),
        *fit.marginals,
    ]
    return {name: fit.marginals[name].chains for name in order}


def _compare(study: Study, fitter: DatasetFitter, model_id: str) -> list[str]:
    """Raises if the data are not those of the stored row, and notes if the estimates are not."""
    design, fit_id = study.design, f"{fitter.dataset.id}-{model_id}"
    for origin, rows in Scan(study).batches([*design.schema.names, FINGERPRINT]):
        rows = rows.filter(pc.equal(rows["fit_id"], fit_id))
        for stored in rows.append_column("reason", Limits().reasons(rows)).to_pylist():
            if not origin.changed_code(study, ""):
                require_same_data(study, stored, fitter)
            causes = origin.outdated(study).get(model_id, [])
            is_own = origin.software.get("source") == software("")["source"]
            if not (causes or is_own or stored["reason"] or stored["mean"] is None) and not agree(
                [(stored, fitter.row(model_id))]
            ):
                causes = ["this software does not reproduce it"]
            return [f"the stored row is outdated, as {cause}." for cause in causes]
    return []
