"""Explicit priors as users write them, in a config or on the command line."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import ConfigDict

from glmsim.config.document import MisplacedError, Section
from glmsim.config.fields import distribution, one_of
from glmsim.config.names import canonical
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.parameters import MODELLED
from glmsim.distributions.priors import KINDS, Distribution
from glmsim.errors import InputError, unknown
from glmsim.formula.formula import INTERCEPT, qualified
from glmsim.formula.groups import CORRELATION, SD
from glmsim.model.prior_spec import COEFFICIENTS, PriorSpec

_PRIORS = [name for name, kind in KINDS.items() if kind.kernel]


class PriorSection(Section):
    """Any further key is a term, `coefficients` or a parameter, with its distribution."""

    model_config = ConfigDict(extra="allow")

    base: Annotated[str, one_of("base prior", ("flat", "weak"))] | None = None


def explicit_prior(
    name: str, base: str, stated: dict[str, Any], terms: list[str], families: Iterable[str]
) -> PriorSpec:
    parameters = {"phi"} | {p.group for family in families for p in FAMILIES[family].parameters}
    parameters |= {"gaps" for family in families if "thresholds" in FAMILIES[family].true_values()}
    parameters |= {
        name for name in (SD, CORRELATION) if any(t.startswith(f"{name}[") for t in terms)
    }
    terms = [term for term in terms if not term.startswith(f"{CORRELATION}[")]
    varying = [p for p in MODELLED if any(term.startswith(qualified(p, "")) for term in terms)]
    groups = [COEFFICIENTS, *(qualified(parameter, COEFFICIENTS) for parameter in varying)]
    special = [*groups, *sorted(parameters), INTERCEPT, *(qualified(p, INTERCEPT) for p in varying)]
    spellings = {canonical(term): term for term in special}
    found = {}
    for key, text in sorted(stated.items()):
        spaced = re.sub(r"\s*~\s*", " ~ ", key)
        term = spaced if spaced in terms else spellings.get(canonical(spaced))
        try:
            if term is None:
                raise InputError(unknown("term", key, dict.fromkeys([*terms, *special])))
            found[term] = _suitable(
                distribution(text, ["lkj"] if term == CORRELATION else _PRIORS), term
            )
        except InputError as error:
            raise MisplacedError((key,), str(error)) from None
    return PriorSpec(name, base, found)


def _suitable(given: Distribution, term: str) -> Distribution:
    if given.name == "beta" and term != "zi":
        raise InputError(f"{given} lies in (0, 1), and so suits only zi")
    if term == "cutpoints" and given.bounds[0] == 0:
        raise InputError(f"{given} is for positive values, and cutpoints have either sign")
    return given
