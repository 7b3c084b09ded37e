"""What fits are expected to cost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pyroaring import BitMap

from glmsim.design.design import Design
from glmsim.design.slots import chunks
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.engines.fast.surrogate import MAX_DIMENSION
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.fitting.metrics import METRICS
from glmsim.formula.formula import GroupTerm
from glmsim.model.model import Model
from glmsim.numerics.elementary import Array
from glmsim.plan.widths import Widths

# All are CPU seconds for 4,000 draws, fitted to `make bench`; docs/performance.md has the hardware.
# The user's own code could cost anything. These are a plain Stan program and a quick estimator:
# fixed, and for each row.
_STAN_COST, _PYTHON_COST = (0.1, 3e-3), (0.003, 1e-5)
_KFOLD_FITS = 10
# The figures below are of true models. One of the wrong family costs up to half as much again.
_MISFIT = 1.1


class Costs:
    """In CPU seconds."""

    def __init__(self, design: Design) -> None:
        self._slots = slots = design.slots
        sizes, self._size_of = np.unique([c.n for c in design.conditions], return_inverse=True)
        self._by_size = _fit_seconds(design, sizes)
        self.by_condition = (self._by_size @ slots.patterns.T)[self._size_of, slots.pattern_of]
        self.total = float(self.by_condition.sum()) * design.replicates

    def of(self, fits: BitMap) -> float:
        if len(fits) > self._slots.count / 2:
            return self.total - self.of(self._slots.everything() - fits)
        places = map(self._slots.places, chunks(fits))
        return float(sum(self._by_size[self._size_of[p.condition], p.model].sum() for p in places))


def _fit_seconds(design: Design, rows: Array) -> Array:
    """Sample sizes × models."""
    settings, widths = design.settings, Widths.of(design)
    length = settings.chains * (settings.draws + (settings.warmup or 0)) / 4000
    sampling = _fast_seconds if settings.engine == "fast" else _cmdstan_seconds
    fits = 1 + _KFOLD_FITS * ("kfold" in design.metrics)
    extras = rows * sum(METRICS[name].cost for name in design.metrics)
    extras = extras + rows * 2e-5 * (design.aims.estimands != (COEFFICIENT,))
    known = {
        key: (_MISFIT * fits * sampling(_Work.of(model, widths), rows) + extras)
        * (0.1 + 0.9 * length)
        for key, model in design.glms.items()
    }
    for key, method in design.methods.items():
        fixed, per_row = _STAN_COST if method.is_stan else _PYTHON_COST
        known[key] = (fixed + per_row * rows) * (length if method.is_stan else 1)
    return np.column_stack([known[key] for key in design.models])


class _Work(NamedTuple):
    """What a model's cost turns on."""

    density: float  # of a row, relative to the gamma's; 0 where sufficient statistics will do
    coefficients: int
    parameters: int  # other than mu
    has_atoms: bool
    is_flat: bool
    groups: Sequence[GroupTerm]

    @classmethod
    def of(cls, model: Model, widths: Widths) -> "_Work":
        family, link, formula = FAMILIES[model.family], LINKS[model.link], model.formula
        is_linear = family.is_linear(link) and not formula.parts
        return cls(
            0.0 if is_linear else family.cost * (1 + 0.7 * len(formula.parts)),
            widths.coefficients(formula),
            len(family.parameters) + 2 * ("thresholds" in family.true_values()),
            bool(family.support(link).atoms),
            model.prior.base == "flat",
            formula.groups,
        )


def _cmdstan_seconds(work: _Work, rows: Array) -> Array:
    # Stan's special functions are not vectorised, and it skips most of the work at an atom.
    per_row = 1.4e-4 * work.density**1.35 * (0.55 if work.has_atoms else 1)
    if work.groups:
        return 0.12 + 3 * max(per_row, 1.5e-4) * rows
    shapes = 0.005 * work.parameters**2 if per_row else 0.0
    return (0.036 + per_row * rows) * (0.86 + work.coefficients / 24) + shapes


def _fast_seconds(work: _Work, rows: Array) -> Array:
    fixed = 0.0013 + 1.4e-4 * work.coefficients
    if not work.density:
        return (fixed + 4e-7 * rows) * (2 if work.groups else 1)
    if len(work.groups) > 1 or any(term.effects.terms for term in work.groups):
        return _cmdstan_seconds(work, rows)  # to which it hands all but one plain term
    has_surrogate = work.coefficients + work.parameters <= MAX_DIMENSION
    per_row = work.density * (2.2e-6 if has_surrogate else 2e-5) * (10 if work.groups else 1)
    # Further parameters, few rows and flat priors all call for dearer proposals.
    skew = (0.3 + work.parameters**1.5) * (1 + (1 + work.is_flat) * (30 / rows.clip(12)) ** 2)
    return fixed + 9e-4 * skew + per_row * rows
