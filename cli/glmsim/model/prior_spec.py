"""Priors as users name them: flat, weak (scaled to the data), or stated term by term."""

from dataclasses import dataclass, field

import numpy as np

from glmsim.distributions.links import IDENTITY, LOG, LOGIT, Link
from glmsim.distributions.parameters import MU
from glmsim.distributions.priors import Distribution
from glmsim.formula.formula import INTERCEPT, qualified
from glmsim.formula.frame import Frame
from glmsim.formula.groups import CORRELATION, SD
from glmsim.formula.predictors import Predictors
from glmsim.model.likelihood import Likelihood
from glmsim.model.prior import Prior, Term
from glmsim.numerics.elementary import Array

COEFFICIENTS = "coefficients"  # stands for all of a parameter's but the intercept
_WEAK_SCALE, _WEAK_LKJ = 2.5, 2.0
# Without units, a column's prior widens only once the others explain all but a ninth of its
# variance: the indicators of a factor stay short of that, and an uncentred square goes far past it.
_TOLERATED_INFLATION = 3.0


@dataclass(frozen=True)
class PriorSpec:
    """Whatever is not `stated` follows `base`."""

    name: str
    base: str
    # By coefficient, or by the name of a parameter.
    stated: dict[str, Distribution] = field(default_factory=dict)

    def build(self, likelihood: Likelihood, frame: Frame) -> Prior:
        layout, builder = likelihood.layout, _Builder(likelihood.layout.dimension)
        self._state_spreads(likelihood, builder)
        for name, block in layout.per_row.items():
            parameter = layout.parameters.get(name)
            whole = self.stated.get(parameter.group) if parameter else None
            if parameter and not block.basis:
                if whole or self.base == "flat":
                    builder.state(block.at.start, parameter.link, whole)
                else:
                    builder.normal(block.at, np.ones(1), *_weak_level(likelihood, name))
                continue
            predictors = frame.predictors[name]
            weak = _weak(likelihood, name, predictors) if self.base == "weak" else {}
            for index in predictors.unpenalised:
                term, entry = predictors.names[index], block.at.start + index
                rest = None if term == INTERCEPT else self.stated.get(qualified(name, COEFFICIENTS))
                key = qualified(name, term)
                # A column called phi does not take the parameter's prior.
                if stated := rest if key == "phi" else self.stated.get(key, rest):
                    builder.state(entry, IDENTITY, stated)
                elif term == INTERCEPT and parameter and whole:
                    builder.state(entry, parameter.link, whole)
                elif weak:
                    builder.normal(block.at, *weak[index], entry=entry)
        return builder.prior()

    def _state_spreads(self, likelihood: Likelihood, builder: "_Builder") -> None:
        entries, is_weak = likelihood.layout.constants, self.base == "weak"
        for group in likelihood.rows.groups:
            stated = self.stated.get(CORRELATION)
            shape = stated.arguments[0] if stated else _WEAK_LKJ if is_weak else 1.0
            for at, z in enumerate(group.z.T):
                scale = (
                    _weak_level(likelihood, MU)[1]
                    / 2
                    / (_unit(z, z.std() or abs(z[0])) if is_weak else 1)
                )
                weak = Distribution("half_student_t", (3.0, float(scale))) if is_weak else None
                name = group.sd_name(at)
                builder.state(entries[name], LOG, self.stated.get(name, self.stated.get(SD, weak)))
                for earlier in range(at):  # as in Lewandowski, Kurowicka & Joe (2009)
                    own = Distribution("beta", (shape + (len(group.terms) - 2 - earlier) / 2,) * 2)
                    builder.state(entries[group.correlation_name(earlier, at)], LOGIT, own)


FLAT = PriorSpec("flat", "flat")
WEAK = PriorSpec("weak", "weak")


class _Builder:
    def __init__(self, dimension: int) -> None:
        self._rows: list[Array] = []
        self._means: list[float] = []
        self._terms: list[Term] = []
        self._tilt, self._is_flat = np.zeros(dimension), np.ones(dimension, bool)

    def normal(
        self, at: slice, row: Array, mean: float, sd: float, entry: int | None = None
    ) -> None:
        self._rows.append(np.zeros_like(self._tilt))
        self._rows[-1][at] = row / sd
        self._means.append(mean / sd)
        self._is_flat[at if entry is None else entry] = False

    def state(self, entry: int, link: Link, distribution: Distribution | None) -> None:
        """Without a distribution, the value itself is flat."""
        if distribution is None and link in (LOG, IDENTITY):
            self._tilt[entry] = link is LOG
        elif distribution and (link, distribution.name) in (
            (IDENTITY, "normal"),
            (LOG, "lognormal"),
        ):
            self.normal(slice(entry, entry + 1), np.ones(1), *distribution.arguments[:2])  # type: ignore[arg-type]
        else:
            self._terms.append(Term(entry, link, distribution))
            self._is_flat[entry] = False

    def prior(self) -> Prior:
        rows = np.reshape(self._rows, (-1, len(self._tilt)))
        return Prior(rows, np.array(self._means), self._tilt, self._is_flat, tuple(self._terms))


def _weak_level(likelihood: Likelihood, name: str) -> tuple[float, float]:
    """The mean and sd of a parameter's predictor at the average row."""
    if name != MU:
        return likelihood.rough[1][name], likelihood.layout.parameters[name].weak_sd
    link, working = likelihood.link, likelihood.working_response
    if not likelihood.family.support(link).is_discrete:
        spread = working.std() if link.has_units else max(working.std(), 1.0)
        return working.mean(), _WEAK_SCALE * spread
    # Under the log link, this makes the expected total the observed one, whatever the offsets.
    centre, observed = working.mean(), likelihood.rough_mu.mean()
    expected = link.mu(centre + likelihood.rows.offsets.get(MU, np.zeros(1))).mean()
    unit = max(observed, 1.0) if link.has_units else 1.0
    return float(centre + link.eta(observed) - link.eta(expected)), _WEAK_SCALE * unit


def _weak(
    likelihood: Likelihood, name: str, predictors: Predictors
) -> dict[int, tuple[Array, float, float]]:
    """For each unpenalised column, a combination of coefficients with its mean and sd."""
    x, columns = predictors.x, predictors.unpenalised
    centre, spread = _weak_level(likelihood, name)
    if INTERCEPT not in predictors.names:  # then the others must also carry the level
        spread += abs(centre)
    # The spread of each column given the rest. Its plain sd would make a harsh prior for an
    # uncentred year in an interaction or a square, whose coefficients are large and cancel.
    inverse = np.linalg.inv(np.linalg.qr(x[:, columns], mode="r"))
    own_sds = 1 / np.linalg.norm(inverse, axis=1) / len(x) ** 0.5
    is_scaled_to_y = name == MU and not likelihood.family.support(likelihood.link).is_discrete
    found = {}
    for index, own_sd in zip(columns, own_sds, strict=True):
        if predictors.names[index] == INTERCEPT:
            found[index] = x.mean(axis=0), centre, spread
            continue
        unit = own_sd if is_scaled_to_y else _unit(x[:, index], own_sd)
        found[index] = np.eye(1, x.shape[1], index)[0], 0.0, spread / unit
    return found


def _unit(column: Array, own_sd: float) -> float:
    """A rare arm's sd is small, and a prior scaled by it too wide to steady a few events."""
    low, high, sd = column.min(), column.max(), column.std()
    if not sd:
        return own_sd
    unit = high - low if np.isin(column, (low, high)).all() else sd
    return float(unit * min(1, _TOLERATED_INFLATION * own_sd / sd))
