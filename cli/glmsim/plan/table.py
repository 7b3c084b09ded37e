"""Turn a config's `table` into a generator of data."""

from pathlib import Path

import numpy as np

from glmsim.config.document import MisplacedError
from glmsim.config.schema import TableSection
from glmsim.errors import InputError, unknown
from glmsim.formula.formula import Formula
from glmsim.generators.resample import Resampled, by_code_point


def build_resampled(section: TableSection, folder: Path, fitted: list[Formula]) -> Resampled:
    from glmsim.tables.files import Reading
    from glmsim.tables.responses import load_for

    formula, reading = (
        section.formula,
        Reading(section.decimal, section.encoding, section.sheet, section.na),
    )
    try:
        loaded = load_for([formula, *fitted], folder / section.file, reading, section.levels)
        table, own = loaded.table, formula.needed
        known_gaps = {at for name in own for at in loaded.dropped.get(name, [])}
        for name, gaps in loaded.dropped.items():
            if further := sorted(set(gaps) - known_gaps):
                raise InputError(
                    f"{name!r} is missing on {loaded.describe(np.array(further))}, which the "
                    "truths were fitted to; delete those rows and run glmsim init --from again"
                )
    except InputError as error:
        raise MisplacedError(("table", "file"), str(error)) from None
    rows = {name: table[name].tolist() for name in sorted(table)}
    try:
        # The truths name their coefficients, and so say which level is each one's baseline.
        orders = (loaded.levels, by_code_point(rows))
        candidates = [Resampled(formula, section.treatment, rows, levels) for levels in orders]
        named = set(section.truths[0].coefficients)
        fitting = [c for c in candidates if named <= {*c.frame.names, *c.frame.spreads}]
        generator = (fitting[::-1] or candidates)[0]
        check_treatment(generator)
    except InputError as error:
        raise MisplacedError(("table", "treatment"), str(error)) from None
    return generator


def check_treatment(generator: Resampled) -> None:
    formula, treatment = generator.formula, generator.treatment
    if treatment not in formula.own_predictors:
        raise InputError(unknown("treatment", treatment, formula.own_predictors))
    if not all(part.intercept for part in formula.by_parameter.values()):
        raise InputError("the formula of a study from real data needs an intercept")
