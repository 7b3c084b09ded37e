"""True values that are drawn from a named prior."""

from glmsim.config.document import MisplacedError
from glmsim.config.priors import explicit_prior
from glmsim.config.schema import Config
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.parameters import MU, listed
from glmsim.distributions.priors import Distribution
from glmsim.errors import unknown
from glmsim.formula.formula import INTERCEPT, qualified
from glmsim.formula.groups import SD
from glmsim.generators.base import Generator
from glmsim.generators.graph import Graph
from glmsim.model.prior_spec import COEFFICIENTS
from glmsim.plan.truths import Sourced

_PLACE = ("data", "from_prior")
_LEVELS = 5  # of an ordinal response, unless its thresholds say otherwise


def drawn_values(
    config: Config, generator: Generator, family_name: str, given: Sourced
) -> dict[str, Distribution]:
    """For every parameter of the true model, the prior that a fit gives it."""
    name, family = config.data.from_prior, FAMILIES[family_name]
    if not isinstance(generator, Graph):
        raise MisplacedError(_PLACE, "truths can be drawn from a prior only with a graph")
    if name not in config.priors:
        raise MisplacedError(_PLACE, unknown("prior under priors:", name, config.priors))
    wanted = generator.fitted_names(family.true_values()) | {"intercept": INTERCEPT}
    try:
        keys = config.priors[name].model_extra or {}
        stated = explicit_prior(
            name, "flat", keys, [*wanted.values(), *generator.columns], FAMILIES
        ).stated
    except MisplacedError as error:
        raise MisplacedError(("priors", name, *error.place), str(error)) from None

    wanted |= {parameter.name: parameter.group for parameter in family.parameters}
    if "thresholds" in family.true_values():
        cuts = given.get("thresholds", ([0.0] * (_LEVELS - 1), ()))[0]
        wanted |= {listed("gaps", at): "gaps" for at in range(len(cuts) - 1)}  # type: ignore[arg-type]
    values = {}
    for value, term in wanted.items():
        parameter = term.partition(" ~ ")[0] if " ~ " in term else MU
        is_slope = value in generator.coefficients or value.startswith("effect")
        rest = SD if term.startswith(f"{SD}[") else qualified(parameter, COEFFICIENTS) * is_slope
        found = stated.get(term) or stated.get(rest)
        if found and rest == SD and found.bounds[0] < 0:
            raise MisplacedError(("priors", name), "draw an sd from a prior such as half_normal(1)")
        if found is None:
            raise MisplacedError(
                ("priors", name),
                "to draw truths from, it needs a distribution for "
                f"{term.replace(INTERCEPT, 'intercept')}: "
                "the weak prior depends on the data, and a flat one has no draws",
            )
        values[value] = found
    return values
