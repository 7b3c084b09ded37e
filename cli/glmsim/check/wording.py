"""The findings of `check`, in words."""

from collections.abc import Iterator

from glmsim.check import compare
from glmsim.check.compare import Checked
from glmsim.check.misfit import FITTED, Test, is_categorical
from glmsim.check.problem import Problem
from glmsim.distributions.families import FAMILIES
from glmsim.formula.formula import quoted

_WIDER = {"poisson": "negative_binomial", "binomial": "beta_binomial"}


def verdict(fits: list[Checked]) -> list[str]:
    order = compare.ranked(fits)
    measure = compare.ranking_measure(fits)
    gaps = [compare.differences(fit, order[0]) for fit in order[1:]]
    rivals = [
        (fit.label, gap[f"{measure}_diff"], gap[f"{measure}_diff_se"])
        for fit, gap in zip(order[1:], gaps, strict=True)
        if f"{measure}_diff" in gap
    ]
    if not rivals:
        return []
    kind = "K-fold" if measure == "elpd_kfold" else "leave-one-out"
    (second, gap, error), close = (
        rivals[0],
        [r[0] for r in rivals if not compare.is_clearly_behind(*r[1:])],
    )
    text = f"{order[0].label} predicts best. It leads {second} by {-gap:,.1f} in {kind} "
    text += f"log predictive density, with an SE of {error:,.1f}."
    return [text, *[f"It is not clearly ahead of {', '.join(close)}."] * bool(close)]


def cautions(fits: list[Checked]) -> list[str]:
    lines = [f"{fit.label} is not ranked ({fit.problem})." for fit in fits if fit.problem]
    order = compare.ranked(fits)
    if apart := [fit.label for fit in order if fit.densities != order[0].densities]:
        lines.append(
            f"The likelihoods of {', '.join(apart)} do not compare with the best model's, as one "
            "gives probabilities where the other gives densities. They are ranked after it by "
            "CRPS."
        )
    if unreliable := [
        f"{f.label} ({f.measures['loo_high_k']:.0f})" for f in order if f.measures["loo_high_k"]
    ]:
        remedy = (
            "--kfold 10 gives a safer figure"
            if not order[0].folds
            else "It ranks them all the same"
        )
        remedy = (
            "So they are ranked by K-fold"
            if compare.ranking_measure(fits) == "elpd_kfold"
            else remedy
        )
        lines.append(
            "Some rows have a Pareto k above 0.7, so elpd_loo may be too kind to "
            f"{', '.join(unreliable)}. {remedy}."
        )
    gaps: dict[str, list[str]] = {}
    for fit in order:
        for gap in fit.gaps:
            gaps.setdefault(gap, []).append(fit.label)
    return lines + [f"For {', '.join(labels)}, {gap}." for gap, labels in gaps.items()]


def misfit(problem: Problem, fit: Checked) -> list[str]:
    found = [text for test in fit.tests if test.is_alarm for text in _alarm(problem, fit, test)]
    if fit.tests and not found:
        checks = ", ".join(test.check for test in fit.tests)
        return [f"The residuals of {fit.label} pass every check ({checks})."]
    return [f"In {fit.label}, {text}" for text in found]


def _alarm(problem: Problem, fit: Checked, test: Test) -> Iterator[str]:
    (first, second), family = test.sizes, FAMILIES[fit.model.family]
    is_column = test.against not in ("", FITTED)
    is_curve = is_column and not is_categorical(problem.data.table[test.against])
    term = f"{'s' if is_curve else 'C'}({quoted(test.against)})"
    p = f"(p = {test.p_value:.1g})" if test.p_value > 1e-9 else "(p < 1e-9)"
    if test.check == "trend":
        remedy = f"{term}, with a larger k if it is there already" if is_curve else term
        remedy = remedy if is_column else "another link, or an interaction"
        yield f"the residuals have a trend in {test.against} {p}. Try {remedy}."
    elif test.check == "spread":
        has_phi = any(parameter.name == "phi" for parameter in family.parameters)
        every = " + ".join(map(quoted, fit.model.formula.predictors))
        remedy = f"adding ; phi ~ {term if is_column else every}"
        remedy = (
            remedy
            if has_phi
            else f"{_WIDER.get(family.name, 'a family with phi')}, with a formula for phi"
        )
        remedy += ", or a family whose spread grows with its mean" * (
            not is_column and family.name == "normal"
        )
        seen = f"the residual sd goes from {first:.2f} to {second:.2f} with {test.against}"
        yield f"the spread is unequal: {seen} {p}. Try {remedy}."
    elif test.check == "dispersion":
        remedy = f"Try {_WIDER[family.name]}" if first > 1 else "The intervals are too wide"
        yield f"the residuals have {first:.2g} times the variance that they should {p}. {remedy}."
    elif test.check == "zeros":
        remedy = f" Try zero_inflated_{family.name}." * (
            first > second and f"zero_inflated_{family.name}" in FAMILIES
        )
        yield f"there are {first:,.0f} zeros where {second:,.1f} are expected {p}.{remedy}"
    else:
        is_skewed = abs(first) > abs(second) / 2
        remedy = (
            "student"
            if not is_skewed and second > 0 and family.name == "normal"
            else "another family"
        )
        shape = (
            f"skewed to the {'right' if first > 0 else 'left'}"
            if is_skewed
            else f"too {'heavy' if second > 0 else 'light'} in the tails"
        )
        yield f"the residuals are {shape} {p}. Try {remedy}, after mending any trend or spread."


def definition(family: str) -> str:
    """What mu, phi and the rest are."""
    return " ".join((FAMILIES[family].__doc__ or "").split("\n\n")[0].split())
