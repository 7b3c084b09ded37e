"""Named distributions of one number, as users write them for priors and for drawn truths."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmsim.numerics.elementary import Array


class Kind(NamedTuple):
    arguments: tuple[str, ...]
    # The one of KERNELS that has its density, and that one's arguments.
    kernel: Callable[..., tuple[str, tuple[float, ...]]] | None
    lower: float = 0.0


def _kernel(name: str) -> Callable[..., tuple[str, tuple[float, ...]]]:
    return lambda *arguments: (name, arguments)


KINDS = {
    "uniform": Kind(("lower", "upper"), None),
    "loguniform": Kind(("lower", "upper"), None),
    "normal": Kind(("mean", "sd"), _kernel("normal"), -math.inf),
    "lognormal": Kind(("meanlog", "sdlog"), _kernel("lognormal")),
    "gamma": Kind(("shape", "rate"), _kernel("gamma")),
    "beta": Kind(("a", "b"), _kernel("beta")),
    "student_t": Kind(("df", "location", "scale"), _kernel("student_t"), -math.inf),
    "cauchy": Kind(("location", "scale"), lambda m, s: ("student_t", (1, m, s)), -math.inf),
    "half_normal": Kind(("sd",), lambda s: ("normal", (0, s))),
    "half_student_t": Kind(("df", "scale"), lambda df, s: ("student_t", (df, 0, s))),
    "half_cauchy": Kind(("scale",), lambda s: ("student_t", (1, 0, s))),
    "lkj": Kind(("shape",), None),  # for the correlations of group effects alone
    "exponential": Kind(("rate",), lambda rate: ("gamma", (1, rate))),
}
SIGNED_ARGUMENTS = ("lower", "upper", "mean", "meanlog", "location")

# Log densities up to a constant. stan_models/priors.stan has the same.
KERNELS: dict[str, Callable[..., Array]] = {
    "normal": lambda x, mean, sd: -0.5 * ((x - mean) / sd) ** 2,
    "lognormal": lambda x, mean, sd: -0.5 * ((np.log(x) - mean) / sd) ** 2 - np.log(x),
    "student_t": lambda x, df, m, s: -(df + 1) / 2 * np.log1p(((x - m) / s) ** 2 / df),
    "gamma": lambda x, shape, rate: (shape - 1) * np.log(x) - rate * x,
    "beta": lambda x, a, b: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x),
}


@dataclass(frozen=True)
class Distribution:
    name: str
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(label, self.arguments))})"

    @property
    def bounds(self) -> tuple[float, float]:
        if "uniform" in self.name:
            return self.arguments[0], self.arguments[1]
        return KINDS[self.name].lower, 1.0 if self.name == "beta" else math.inf

    @property
    def kernel(self) -> tuple[str, tuple[float, ...]]:
        reduce = KINDS[self.name].kernel
        assert reduce
        return reduce(*self.arguments)

    def log_density(self, x: Array) -> Array:
        """Up to a constant, for x within the bounds."""
        name, arguments = self.kernel
        return KERNELS[name](x, *arguments)

    def draw(self, rng: np.random.Generator) -> float:
        if self.name == "loguniform":
            return math.exp(rng.uniform(math.log(self.bounds[0]), math.log(self.bounds[1])))
        name, arguments = (self.name, self.arguments) if self.name == "uniform" else self.kernel
        if name == "student_t":
            value = arguments[1] + arguments[2] * rng.standard_t(arguments[0])
        elif name == "gamma":
            value = rng.gamma(arguments[0]) / arguments[1]
        else:
            value = getattr(rng, name)(*arguments)
        return float(abs(value) if self.name.startswith("half_") else value)


def label(value: object) -> str:
    return str(value).removesuffix(".0")
