"""Priors: flat, weak (scaled to the data), or stated term by term."""

import math
from dataclasses import dataclass, field

import numpy as np

from glmsim.model.numerics import Array

_WEAK_SCALE = 2.5
INTERCEPT = "Intercept"


@dataclass(frozen=True)
class ShapePrior:
    """A prior on u = log(phi - its limit): flat in phi by default, or gamma, or log-normal.

    Its log density is power·u - rate·exp(u) - precision·(u - centre)² / 2.
    """

    power: float = 1.0
    rate: float = 0.0
    precision: float = 0.0
    centre: float = 0.0

    @classmethod
    def lognormal(cls, centre: float, sd: float) -> "ShapePrior":
        return cls(power=0.0, precision=sd**-2, centre=centre)

    def log_density(self, u: Array) -> Array:
        value = self.power * u
        if self.rate or self.precision:
            value = value - self.rate * np.exp(u) - self.precision * (u - self.centre) ** 2 / 2
        return value

    def slopes(self, u: float) -> tuple[float, float]:
        decay = self.rate * math.exp(min(u, 700))
        return self.power - decay - self.precision * (u - self.centre), -decay - self.precision


@dataclass(frozen=True)
class Prior:
    """`rows @ coefficients - means` is standard normal; with no rows the coefficients are flat."""

    rows: Array
    means: Array
    shape: ShapePrior = ShapePrior()

    @classmethod
    def flat(cls, coefficients: int) -> "Prior":
        return cls(np.zeros((0, coefficients)), np.zeros(0))

    def with_rows(self, rows: Array, means: Array | None = None) -> "Prior":
        means = np.zeros(len(rows)) if means is None else means
        return Prior(np.vstack([self.rows, rows]), np.concatenate([self.means, means]), self.shape)


@dataclass(frozen=True)
class PriorSpec:
    """A prior as a user names it. Whatever `normal` and `shape` leave unsaid follows `base`."""

    name: str = "flat"
    base: str = "flat"
    # Mean and sd by coefficient; "coefficients" stands for all but the intercept.
    normal: dict[str, tuple[float, float]] = field(default_factory=dict)
    shape: ShapePrior | None = None

    def build(
        self, columns: dict[str, int], x: Array, working: Array, has_units: bool, rough_u: float
    ) -> Prior:
        """The prior for the named `columns` of `x`.

        `working` is the response on the link's scale, and `rough_u` a crude estimate of u.
        """
        weak = self.base == "weak"
        spread = _WEAK_SCALE * (working.std() if has_units else max(working.std(), 1.0))
        if INTERCEPT not in columns:  # then the others must also carry the level of the response
            spread += abs(working.mean())
        # The spread of each column given the rest. Its plain sd would make a harsh prior for an
        # uncentred year in an interaction or a square, whose coefficients are large and cancel.
        inverse = np.linalg.inv(np.linalg.qr(x[:, list(columns.values())], mode="r"))
        own_sd = dict(
            zip(columns, 1 / np.linalg.norm(inverse, axis=1) / len(x) ** 0.5, strict=True)
        )
        rows, means = [], []
        for name, index in columns.items():
            row = np.eye(x.shape[1])[index]
            default = None if name == INTERCEPT else self.normal.get("coefficients")
            if stated := self.normal.get(name, default):
                mean, sd = stated
            elif not weak:
                continue
            elif name == INTERCEPT:  # on the predictor at the average row
                row, mean, sd = x.mean(axis=0), working.mean(), spread
            else:
                mean, sd = 0.0, spread / own_sd[name]
            rows.append(row / sd)
            means.append(mean / sd)
        shape = self.shape or (ShapePrior.lognormal(rough_u, _WEAK_SCALE) if weak else ShapePrior())
        return Prior(np.reshape(rows, (-1, x.shape[1])), np.array(means), shape)


FLAT = PriorSpec()
WEAK = PriorSpec("weak", "weak")
