"""Assemble the Stan program from the files of the families that it must hold."""

import hashlib
import re
import zlib
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import jinja2

from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.links import LINKS, Link
from glmsim.distributions.parameters import MODELLED, Parameter
from glmsim.distributions.priors import KERNELS
from glmsim.files import RESOURCES
from glmsim.model.model import Model

FOLDER = RESOURCES / "stan_models"
LINK_CODES = {name: code for code, name in enumerate(LINKS)}
KERNEL_CODES = {name: code for code, name in enumerate([*KERNELS, "flat"])}
_LINEAR = "linear"
# A likelihood has levelled off long before this cap. Beyond it, the rounding in lgamma would make
# peaks that trap a chain.
_CAPPED = "inv(exp(-{}) + 2e-12)"
_INVERSES = {"log": "exp({})", "logit": "inv_logit({})", "identity": "{}"}


class Variant(NamedTuple):
    """A family's density, with its other parameters constant or varying by row."""

    family: str
    is_varying: bool

    @classmethod
    def of(
        cls, family: type[Family], link: Link, is_varying: bool, has_groups: bool = False
    ) -> "Variant":
        if family.is_linear(link):
            return cls("normal" if is_varying or has_groups else _LINEAR, is_varying)
        return cls(family.name, is_varying)

    @classmethod
    def for_model(cls, model: Model) -> "Variant":
        family, link, formula = FAMILIES[model.family], LINKS[model.link], model.formula
        return cls.of(family, link, bool(formula.parts), bool(formula.groups))

    def __str__(self) -> str:
        return f"{self.family}_{'varying' if self.is_varying else 'constant'}"

    @property
    def code(self) -> int:
        """From its name, so that it is the same in every program."""
        return zlib.crc32(str(self).encode()) >> 1

    def statements(self) -> str:
        """Values get names first, as stanc evaluates an inlined function's argument at each use."""
        family = FAMILIES["normal" if self.family == _LINEAR else self.family]
        kind = "vector[N]" if self.is_varying else "real"
        values = {f"value{at}": self._value(at, p) for at, p in enumerate(family.parameters)}
        if is_ordinal := "thresholds" in family.true_values():
            kind, values = "vector[U]", {"gaps": "exp(u)"}
        lines = ["vector[U] u = u_centre + u_matrix * v;"] * (self.is_varying or is_ordinal)
        lines += [f"{kind} {name} = {value};" for name, value in values.items()]
        extras = ["count"] * (self.family == _LINEAR)
        extras += ["inside"] * bool(family.fixed_support and family.fixed_support.atoms)
        arguments = ", ".join(["terms", "eta", *values, "link", *extras])
        return " ".join([*lines, f"log_likelihood = {self}({arguments});"])

    def _value(self, index: int, parameter: Parameter) -> str:
        u = f"(u_centre[{index + 1}] + dot_product(u_matrix[{index + 1}]', v))"
        u = f"u[{index} * N + 1 : {index + 1} * N]" if self.is_varying else u
        value = (_CAPPED if parameter.levels_off else _INVERSES[parameter.link.name]).format(u)
        return f"{parameter.lower} + {value}" if parameter.lower else value


def every_variant() -> set[Variant]:
    return {
        Variant.of(family, LINKS[link], is_varying)
        for family in FAMILIES.values()
        for link in family.links()
        for is_varying in {False, any(p.name in MODELLED for p in family.parameters)}
    }


@cache
def _text(name: str) -> str:
    return (FOLDER / name).read_text()


def _family_text(family: str) -> str:
    return re.sub(r" *//.*", "", _text(f"families/{family}.stan"))


def _needs(family: str) -> list[str]:
    """It and the families whose functions it calls, those first."""
    called = dict.fromkeys(re.findall(r"\b(\w+?)_(?:terms|log_likelihood)\(", _family_text(family)))
    return [*(name for other in called if other != family for name in _needs(other)), family]


def _specialised(variant: Variant) -> str:
    """A family's file is written once, for a type `Shape` that is a real or else a vector."""
    kind, suffix = ("vector", "varying") if variant.is_varying else ("real", "constant")
    text = _family_text(variant.family)
    text = re.sub(
        r"\bShape(\[.*?\](?= ))?", lambda m: kind + (m[1] or "") * variant.is_varying, text
    )
    text = re.sub(r"\bshape_(\w+)\(", rf"{kind}_\1(", text)
    text = re.sub(r"_terms\(", rf"_{suffix}_terms(", text)
    return re.sub(r"_log_likelihood\(", rf"_{suffix}(", text)


def assemble(variants: Collection[Variant]) -> str:
    ordered = sorted(variants)
    needed = dict.fromkeys(Variant(f, v.is_varying) for v in ordered for f in _needs(v.family))
    functions = [
        *map(_text, ("links.stan", "shapes.stan", "priors.stan", "groups.stan")),
        *map(_specialised, needed),
    ]
    text = _text("glm.stan").replace("{{ functions }}", "\n".join(functions))
    return jinja2.Template(text, undefined=jinja2.StrictUndefined).render(
        variants=ordered, links=LINK_CODES, kernels=KERNEL_CODES
    )


def digest(text: str) -> str:
    """Blind to comments and layout."""
    return hashlib.sha256(" ".join(re.sub(r"//.*", "", text).split()).encode()).hexdigest()[:16]
