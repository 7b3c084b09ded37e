"""How much memory to ask Slurm for. `make bench-scale` sets these figures against real peaks."""

import contextlib
import math

from glmsim.design.design import Design
from glmsim.errors import InputError
from glmsim.formula.frame import Frame
from glmsim.generators.dataset import Dataset
from glmsim.numerics.streams import stream

# In MB: the process that saves, and a worker before its first fit.
_PARENT, _WORKER = 600, 400
# Bytes for each entry of the design matrix, and of the data; and for each kept draw's entries,
# of which the diagnostics add the equal of _DIAGNOSTIC_ENTRIES.
_MATRIX_BYTES, _DATA_BYTES, _DRAW_BYTES, _DIAGNOSTIC_ENTRIES = 200, 40, 70, 4
_ROW_BYTES, _EFFECT_BYTES = 3000, 60  # the second for each draw of each group effect
_UNKNOWN_COLUMNS = 30


def task_megabytes(design: Design, workers: int) -> int:
    condition = max(design.conditions, key=lambda condition: condition.n)
    generator, columns, table = design.generator, _UNKNOWN_COLUMNS, {}
    effects = (
        condition.n
        / 2
        * bool(generator.own_code and any(m.formula.groups for m in design.glms.values()))
    )
    if not generator.own_code:  # which must not be run here
        table = (
            generator.own_rows
            or Dataset(generator, condition, 1).candidates(stream("memory"), 500)[0]
        )
        columns = 1
        for formula in {model.formula for model in design.glms.values()}:
            with contextlib.suppress(InputError, KeyError):
                frame = Frame(formula, table, generator.levels)
                columns = max(columns, len(frame.names))
                shares = (len(g.terms) * g.count / len(frame.rows) for g in frame.rows.groups)
                effects = max(effects, condition.n * sum(shares))
    draws = design.settings.chains * (design.settings.draws + (design.settings.warmup or 0))
    fit = condition.n * (_ROW_BYTES + _MATRIX_BYTES * columns + _DATA_BYTES * len(table))
    fit += draws * _DRAW_BYTES * (columns + _DIAGNOSTIC_ENTRIES)
    fit += math.ceil(draws * effects * _EFFECT_BYTES)
    return _PARENT + workers * (_WORKER + math.ceil(fit / 2**20))
