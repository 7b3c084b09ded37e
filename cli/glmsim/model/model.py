"""A model: what a user names, before there are data."""

from dataclasses import dataclass

from glmsim.distributions.families import FAMILIES
from glmsim.formula.formula import Formula
from glmsim.model.prior_spec import PriorSpec


@dataclass(frozen=True)
class Model:
    family: str
    link: str
    formula: Formula
    prior: PriorSpec

    @property
    def label(self) -> str:
        return f"{self.family}:{self.link}"

    @property
    def scale(self) -> str:
        return scale_of(self.link, self.formula)

    @property
    def mismatch(self) -> str | None:
        """Why the family cannot go with the formula."""
        family = FAMILIES[self.family]
        for part in self.formula.parts:
            if part.response not in (parameter.name for parameter in family.parameters):
                return f"{self.family} has no {part.response}"
        if self.formula.trials and not family.has_trials:
            return f"{self.family} has no trials"
        if "thresholds" in family.true_values() and not self.formula.intercept:
            return (
                f"the thresholds of {self.family} take the intercept's place, so - 1 has no meaning"
            )
        return None


def scale_of(link: str, formula: Formula) -> str:
    """Coefficients are comparable where this is the same. For a plain response it is the link."""
    if not formula.is_transformed:
        return link
    is_logged = (link, formula.left) == ("identity", f"log({formula.response})")
    return "log" if is_logged else f"{link} of {formula.left}"
