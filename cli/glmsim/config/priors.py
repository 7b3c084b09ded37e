"""Explicit priors as users write them, in a config or on the command line."""

from typing import Annotated, Any

from pydantic import ConfigDict

from glmsim.config.document import MisplacedError, Section
from glmsim.config.fields import distribution, one_of
from glmsim.config.names import canonical
from glmsim.errors import InputError, unknown
from glmsim.model.priors import INTERCEPT, PriorSpec, ShapePrior


class PriorSection(Section):
    """Any further key is a term, `coefficients` or `phi`, with its distribution."""

    model_config = ConfigDict(extra="allow")

    base: Annotated[str, one_of("base prior", ("flat", "weak"))] = "flat"


def explicit_prior(name: str, base: str, stated: dict[str, Any], terms: list[str]) -> PriorSpec:
    normal, shape = {}, None
    for key, text in sorted(stated.items()):
        special = {"intercept": INTERCEPT, "coefficients": "coefficients", "phi": "phi"}
        term = key if key in terms else special.get(canonical(key))
        try:
            if term is None:
                raise InputError(unknown("term", key, [*terms, "coefficients", "phi"]))
            if term == "phi":
                kind, first, second = distribution(text, ("gamma", "lognormal"))
                build = ShapePrior if kind == "gamma" else ShapePrior.lognormal
                shape = build(first, second)
            else:
                normal[term] = distribution(text, ("normal",))[1:]
        except InputError as error:
            raise MisplacedError((key,), str(error)) from None
    return PriorSpec(name, base, normal, shape)
