"""The registry of families. docs/adding-a-family.md says how to extend it."""

from importlib import import_module

from glmsim.distributions.families.base import Family

# Each has a module and a Stan file of its name.
_NAMES = (
    "beta",
    "kumaraswamy",
    "simplex",
    "gamma",
    "weibull",
    "frechet",
    "beta_prime",
    "gompertz",
    "transformed_normal",
    "normal",
    "inverse_gaussian",
    "student",
    "bernoulli",
    "binomial",
    "beta_binomial",
    "poisson",
    "negative_binomial",
    "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
    "hurdle_gamma",
    "hurdle_lognormal",
    "ordered_beta",
    "cumulative",
)
FAMILIES: dict[str, type[Family]] = {
    name: getattr(import_module(f"{__name__}.{name}"), name.title().replace("_", ""))
    for name in _NAMES
}
