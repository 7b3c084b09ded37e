"""True parameter values: fixed, or drawn afresh for each dataset."""

import math
from dataclasses import dataclass

import numpy as np

DISTRIBUTIONS = ("uniform", "loguniform", "normal", "lognormal")


@dataclass(frozen=True)
class Drawn:
    distribution: str
    first: float
    second: float

    def __str__(self) -> str:
        return f"{self.distribution}({label(self.first)}, {label(self.second)})"

    def draw(self, rng: np.random.Generator) -> float:
        if self.distribution == "loguniform":
            return math.exp(rng.uniform(math.log(self.first), math.log(self.second)))
        return float(getattr(rng, self.distribution)(self.first, self.second))

    @property
    def bounds(self) -> tuple[float, float]:
        unbounded = {"normal": (-math.inf, math.inf), "lognormal": (0.0, math.inf)}
        return unbounded.get(self.distribution, (self.first, self.second))


Value = float | Drawn


def label(value: object) -> str:
    return str(value).removesuffix(".0")


def realise(values: dict[str, Value], rng: np.random.Generator) -> dict[str, float]:
    return {
        name: value.draw(rng) if isinstance(value, Drawn) else value
        for name, value in sorted(values.items())
    }
