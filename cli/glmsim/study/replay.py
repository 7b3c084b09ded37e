"""Redo one fit of a study, keeping its data and draws."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from glmsim.errors import FitError, GlmsimError, InputError
from glmsim.files import replacing
from glmsim.rows.fit import DatasetFitter
from glmsim.study.record import Study
from glmsim.tables.write import write_csv


def locate(study: Study, fit_id: str) -> tuple[int, int, str]:
    """The position of a fit's condition, its replicate, and its model's id."""
    design = study.design
    found = re.fullmatch(r"(\w+)-([1-9]\d*)-(\w+)", fit_id.strip())
    positions = {condition.id: index for index, condition in enumerate(design.conditions)}
    if (
        not found
        or found[1] not in positions
        or int(found[2]) > design.replicates
        or found[3] not in design.models
    ):
        raise InputError(f"{study.folder} has no fit {fit_id!r}; copy one from the fit_id column")
    return positions[found[1]], int(found[2]), found[3]


def replay(study: Study, fit_id: str, folder: Path, executable: Path) -> None:
    condition, replicate, model_id = locate(study, fit_id)
    fitter = DatasetFitter(study.design, condition, replicate, executable)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        table = fitter.dataset.table
        process = study.design.process
        order = dict.fromkeys([process.response, process.treatment, *sorted(table)])
        write_csv(pl.DataFrame({name: table[name] for name in order}), folder / "data.csv")
        (folder / "draws.parquet").unlink(missing_ok=True)  # it would belong to other data
        predictors, assembled, _, draws = fitter.fit(model_id)
    except FitError as error:
        raise GlmsimError(f"this fit has no draws: {error.reason} ({error})") from None
    chains, length, _ = draws.theta.shape
    theta = draws.theta.reshape(chains * length, -1)
    terms = dict(zip(predictors.names, assembled.posterior.coefficients(theta).T, strict=True))
    own = {
        "chain": np.repeat(np.arange(1, chains + 1), length),
        "draw": np.tile(np.arange(1, length + 1), chains),
        "phi": assembled.posterior.phi(theta),
    }
    columns = own | {f"`{name}`" if name in own else name: v for name, v in terms.items()}
    with replacing(folder / "draws.parquet") as partial:
        pl.DataFrame(columns).write_parquet(partial)
