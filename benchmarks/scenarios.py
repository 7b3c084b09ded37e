"""Studies unlike the paper's, each of one model."""

import sys
from typing import NamedTuple

from ruamel.yaml import YAML

from common import OUTPUT, ROOT, Case
from glmsim.distributions.families import FAMILIES
from glmsim.generators.dataset import Dataset
from glmsim.plan.expand import expand

sys.path.append(str(ROOT / "tests"))
from helpers import true_values


class Scenario(NamedTuple):
    family: str
    n: int = 100
    predictors: int = 3
    has_dispersion: bool = False
    prior: str = "weak"

    @property
    def link(self):
        return "identity" if self.family == "normal" else FAMILIES[self.family].links()[0]

    @property
    def name(self):
        extras = f", {self.predictors} predictors" * (self.predictors != 3)
        return f"{self.family}{extras}{', phi ~ x + z1' * self.has_dispersion}"

    @property
    def key(self):
        return "-".join(map(str, self))

    @property
    def fits(self):
        """For a tool that is slow."""
        return 12 if self.n <= 100 else 6 if self.n <= 1000 else 2

    def config(self, **more):
        others = [f"z{at}" for at in range(1, self.predictors)]
        variables = {"x": {"distribution": "allocation"}} | {name: {} for name in others}
        variables["y"] = {"parents": dict.fromkeys(others, 0.4 / len(others) ** 0.5)}
        formula = " + ".join(["y ~ x", *others]) + "; phi ~ x + z1" * self.has_dispersion
        model = {"family": self.family, "link": self.link}
        config = {
            "graph": {"variables": variables},
            "data": model | true_values(self.family, self.link) | {"effect": 0.3, "n": self.n},
            "fit": model | {"formula": formula, "prior": self.prior},
        }
        OUTPUT.mkdir(parents=True, exist_ok=True)
        YAML().dump(config | more, path := OUTPUT / f"{'-'.join([self.key, *more])}.yaml")
        return path

    def cases(self, count=None):
        design = expand(self.config()).design
        ((model_id, model),) = design.models.items()
        datasets = (
            Dataset(design.generator, design.conditions[0], at + 1)
            for at in range(count or self.fits)
        )
        return [Case(self.key, f"{d.id}-{model_id}", d, model) for d in datasets]


SIZES = (30, 100, 1000)
EVERY_FAMILY = [Scenario(family, n) for n in SIZES for family in FAMILIES]
OTHERS = [
    *(Scenario(family, has_dispersion=True) for family in ("gamma", "beta")),
    *(Scenario(family, 300, predictors=20) for family in ("normal", "gamma", "bernoulli")),
    *(Scenario(family, 10_000) for family in ("gamma", "bernoulli", "negative_binomial")),
]
