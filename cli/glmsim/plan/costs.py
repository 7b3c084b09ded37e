"""What fits are expected to cost."""

import numpy as np
from pyroaring import BitMap

from glmsim.design.design import Design
from glmsim.design.slots import chunks
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.fitting.metrics import METRICS
from glmsim.numerics.elementary import Array

# CPU seconds for 4,000 draws: fixed, and for each observation at a family cost of 1.
# Fitted to `make bench`; docs/performance.md has the hardware.
_COST = {"cmdstan": (0.045, 6e-4), "fast": (0.003, 3.5e-5)}
# The user's own code could cost anything. These are a plain Stan program, and a quick estimator.
_COST |= {"stan": (0.1, 3e-3), "python": (0.003, 1e-5)}
# Over n²: under flat priors, small samples send some fits to a full run of CmdStan.
_RUNAWAY_COST = 12.0
_KFOLD_FITS = 10
# How many times dearer group effects make a fit.
_INTEGRATED_COST, _GROUPED_COST, _HANDED_OVER_COST = 4.0, 3.0, 100.0


class Costs:
    """In CPU seconds."""

    def __init__(self, design: Design) -> None:
        self._slots = slots = design.slots
        sizes, self._size_of = np.unique([c.n for c in design.conditions], return_inverse=True)
        self._by_size = _fit_seconds(design, sizes[:, None])
        self.by_condition = (self._by_size @ slots.patterns.T)[self._size_of, slots.pattern_of]
        self.total = float(self.by_condition.sum()) * design.replicates

    def of(self, fits: BitMap) -> float:
        if len(fits) > self._slots.count / 2:
            return self.total - self.of(self._slots.everything() - fits)
        places = map(self._slots.places, chunks(fits))
        return float(sum(self._by_size[self._size_of[p.condition], p.model].sum() for p in places))


def _fit_seconds(design: Design, rows: Array) -> Array:
    """Sample sizes × models."""
    length = design.settings.chains * (design.settings.draws + (design.settings.warmup or 0)) / 4000
    known = dict(zip(design.glms, _glm_seconds(design, rows).T if design.glms else (), strict=True))
    for key, method in design.methods.items():
        fixed, per_row = _COST["stan" if method.is_stan else "python"]
        known[key] = (fixed + per_row * rows[:, 0]) * (length if method.is_stan else 1)
    return np.column_stack([known[key] for key in design.models])


def _glm_seconds(design: Design, rows: Array) -> Array:
    settings = design.settings
    fixed, per_row = _COST[settings.engine]
    families = [FAMILIES[model.family] for model in design.glms.values()]
    links = [LINKS[model.link] for model in design.glms.values()]
    is_linear = np.array([f.is_linear(link) for f, link in zip(families, links, strict=True)])
    is_varying = np.array([bool(model.formula.parts) for model in design.glms.values()])
    is_linear &= ~is_varying
    weights = np.where(is_linear, 0.02, [family.cost for family in families]) * (1 + is_varying)
    is_grouped = np.array([bool(model.formula.groups) for model in design.glms.values()])
    if settings.engine == "fast":  # which hands all but one plain term to CmdStan
        is_simple = [
            len(m.formula.groups) == 1 and not m.formula.groups[0].effects.terms
            for m in design.glms.values()
        ]
        slower = np.where(is_linear | is_simple, _INTEGRATED_COST, _HANDED_OVER_COST)
    else:
        slower = np.array(_GROUPED_COST)
        weights = np.where(is_grouped, weights.clip(0.5), weights)
    is_prone = ~is_linear & [model.prior.base == "flat" for model in design.glms.values()]
    sampling = fixed + per_row * rows * weights + is_prone * _RUNAWAY_COST / rows.clip(12) ** 2
    sampling *= np.where(is_grouped, slower, 1)
    sampling *= 1 + _KFOLD_FITS * ("kfold" in design.metrics)
    extras = rows * sum(METRICS[name].cost for name in design.metrics)
    extras = extras + rows * 2e-5 * (design.aims.estimands != (COEFFICIENT,))
    length = settings.chains * (settings.draws + (settings.warmup or 0)) / 4000
    return (sampling + extras) * (0.1 + 0.9 * length)
