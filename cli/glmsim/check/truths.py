"""Choose, among fits to a user's table, the truths of a study of data like theirs."""

from dataclasses import dataclass, replace

import numpy as np

from glmsim.check import compare
from glmsim.check.compare import Checked
from glmsim.check.problem import Problem
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.engines.draws import Settings
from glmsim.errors import GlmsimError
from glmsim.formula.formula import INTERCEPT, quoted
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula

_TRUTHS = 3
# In posterior sds. A weaker sign of unequal spread would add only noise to a truth.
_SPREAD_EVIDENCE = 2.0


@dataclass(frozen=True)
class Chosen:
    truths: list[Checked]  # best first
    rivals: list[Checked]  # the next best, which an analyst might fit too
    frame: Frame  # of the widest formula among the truths
    notes: list[str]


def choose_truths(problem: Problem, treatment: str, are_named: bool) -> Chosen:
    wider = _with_spread(problem, treatment)
    fits = [_fit(problem, wider, index) for index in range(len(problem.models))]
    notes = [f"{fit.model.label} is no truth ({fit.problem})." for fit in fits if fit.problem]
    order = compare.ranked(fits)
    if not order:
        raise GlmsimError("\n".join(["no candidate model converged", *notes]))
    truths = order
    if not are_named:
        # A truth must give whole numbers, or exact zeros, if the response has them.
        own = min(fit.densities for fit in order)
        order = [fit for fit in order if fit.densities == own]
        close = [fit for fit in order if not _is_clearly_worse(fit, order[0])]
        truths = sorted(_varied(close)[:_TRUTHS], key=order.index)
        if worse := [fit.model.label for fit in order if fit not in close]:
            notes.append(f"These predict clearly worse, and are no truths: {', '.join(worse)}.")
    notes.append(f"The truths, best first: {', '.join(fit.model.label for fit in truths)}.")
    unequal = [fit.model.label for fit in truths if fit.model.formula != problem.frame.formula]
    if unequal:
        notes.append(f"The spread differs by {treatment} in {', '.join(unequal)}, at any effect.")
    rivals = [fit for fit in _varied(order) if fit not in truths][: max(_TRUTHS - len(truths), 0)]
    return Chosen(truths, rivals, wider.frame if wider and unequal else problem.frame, notes)


def _with_spread(problem: Problem, treatment: str) -> Problem | None:
    formula = problem.frame.formula
    if "phi" in formula.by_parameter:
        return None
    is_factor = treatment in formula.categorical
    wider = parse_formula(f"{formula.text}; phi ~ {'C' * is_factor}({quoted(treatment)})")
    frame = Frame(wider, problem.data.table, problem.data.levels)
    frame.rows = replace(frame.rows, y=problem.frame.rows.y)
    return replace(
        problem,
        frames={wider.text: frame},
        models=[replace(m, formula=wider) for m in problem.models],
    )


def _fit(problem: Problem, wider: Problem | None, index: int) -> Checked:
    if wider and not wider.models[index].mismatch:
        usable = replace(wider, models=[model for model in wider.models if not model.mismatch])
        fit = compare.check(usable, wider.models[index], Settings("fast"), seed=0)
        terms = [n for n in wider.frame.names if n.startswith("phi ~ ") and INTERCEPT not in n]
        if (
            not fit.problem
            and max(abs(np.divide(*fit.marginals[t].moments)) for t in terms) > _SPREAD_EVIDENCE
        ):
            return fit
    return compare.check(problem, problem.models[index], Settings("fast"), seed=0)


def _is_clearly_worse(fit: Checked, best: Checked) -> bool:
    gaps = compare.differences(fit, best)
    return compare.is_clearly_behind(gaps["elpd_diff"], gaps["elpd_diff_se"])


def _varied(order: list[Checked]) -> list[Checked]:
    """Each family's best comes before any family's second."""

    def kind(fit: Checked) -> tuple[str, bool]:
        return fit.model.family, FAMILIES[fit.model.family].is_linear(LINKS[fit.model.link])

    kinds = list(map(kind, order))
    places = sorted(range(len(order)), key=lambda index: kinds[:index].count(kinds[index]))
    return [order[index] for index in places]
