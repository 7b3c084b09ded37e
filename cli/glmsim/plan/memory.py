"""How much memory to ask Slurm for. `make bench-scale` sets these figures against real peaks."""

import math

from glmsim.design.design import Design
from glmsim.plan.widths import Widths

# In MB: the process that saves, and a worker before its first fit.
_PARENT, _WORKER = 600, 400
# Bytes for each entry of the design matrix, and of the data; and for each kept draw's entries,
# of which the diagnostics add the equal of _DIAGNOSTIC_ENTRIES.
_MATRIX_BYTES, _DATA_BYTES, _DRAW_BYTES, _DIAGNOSTIC_ENTRIES = 200, 40, 70, 4
_ROW_BYTES, _EFFECT_BYTES = 3000, 60  # the second for each draw of each group effect
_UNKNOWN_COLUMNS = 30


def task_megabytes(design: Design, workers: int) -> int:
    n, widths = max(condition.n for condition in design.conditions), Widths.of(design)
    frames = widths.frames.values()
    columns = max((len(frame.names) for frame in frames), default=1)
    shares = (sum(len(g.terms) * g.count for g in f.rows.groups) / len(f.rows) for f in frames)
    effects = n * max(shares, default=0.0)
    if design.generator.own_code:
        columns = _UNKNOWN_COLUMNS
        effects = n / 2 * any(model.formula.groups for model in design.glms.values())
    draws = design.settings.chains * (design.settings.draws + (design.settings.warmup or 0))
    fit = n * (_ROW_BYTES + _MATRIX_BYTES * columns + _DATA_BYTES * widths.variables)
    fit += draws * _DRAW_BYTES * (columns + _DIAGNOSTIC_ENTRIES)
    fit += math.ceil(draws * effects * _EFFECT_BYTES)
    return _PARENT + workers * (_WORKER + math.ceil(fit / 2**20))
