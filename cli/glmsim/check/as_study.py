"""Write the config of a study whose truths are fits to a user's own table."""

import json
import math
import os
from pathlib import Path

import numpy as np

from glmsim.check import compare
from glmsim.check.compare import Fitted
from glmsim.check.problem import Problem, Scale, pose
from glmsim.dataset.resample import Resampled
from glmsim.engines.draws import Settings
from glmsim.errors import GlmsimError
from glmsim.model.families import FAMILIES
from glmsim.model.formula import parse_formula
from glmsim.model.links import LINKS
from glmsim.model.priors import INTERCEPT
from glmsim.plan.process import check_treatment

_TRUTHS = 3
_LARGEST_N = 2000
_Z_FOR_POWER = 2.8  # 1.96 + 0.84: 80% power with a 95% interval

_TEMPLATE = """\
# A study of data like yours. Predictors are resampled from the real rows, and responses are drawn
# from each truth in turn. The truths are the models that predicted your data best.
{rescaled}name: {name}
seed: 1
replicates: 200

table:
  file: {file}  # from this config's folder; the study keeps a copy of the columns in use
  formula: {formula}
  treatment: {treatment}
  truths:  # posterior means; location is mu at the average row
{truths}
data:
  effect: [zero, estimated]  # or numbers, on each truth's link scale
  n: {sizes}  # your table has {rows} rows; these bracket 80% power, if that needs 30 to 2,000

fit:
  family: [{families}]
  link: [{links}]
  formula: {formula}
{exclude}
sampler:
  engine: fast
"""


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=not value.isprintable())  # JSON strings are YAML


def config_from_data(
    data: Path, formula: str, treatment: str, model_names: list[str], scale: Scale, folder: Path
) -> tuple[str, list[str]]:
    """The config's text, for a file in `folder`, and notes for the user."""
    formula = parse_formula(formula).text  # terms must be named as `plan` will name them
    problem = pose(data, formula, model_names, [], scale)
    rows = {name: values.tolist() for name, values in problem.data.table.items()}
    check_treatment(Resampled(problem.predictors.formula, treatment, rows, problem.data.levels))
    fits = [compare.fit(problem, model, Settings("fast"), seed=0) for model in problem.models]
    truths = compare.ranked(fits)
    if not model_names:  # a normal truth would leave the range that the other models need
        truths = ([f for f in truths if f.model.family != "normal"] or truths)[:_TRUTHS]
    notes = [
        *problem.notes,
        *(f"{f.model.label} is no truth ({f.problem})." for f in fits if f.problem),
    ]
    if not truths:
        raise GlmsimError("\n".join(["no candidate model converged", *notes]))
    notes.append(f"The truths, best first: {', '.join(f.model.label for f in truths)}.")

    pairs = list(
        dict.fromkeys([*((f.model.family, f.model.link) for f in truths), ("normal", "identity")])
    )
    families, links = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
    unwanted = [
        f"  - {{fit_family: {family}, fit_link: {link}}}\n"
        for family in families
        for link in links
        if (family, link) not in pairs and link != "identity" and link in FAMILIES[family].links()
    ]
    return _TEMPLATE.format(
        rescaled=_rescaled(scale),
        name=_text(data.stem),
        file=_text(os.path.relpath(data.resolve(), folder.resolve())),
        formula=_text(formula),
        treatment=_text(treatment),
        truths="".join(_truth(problem, fitted, truths[0]) for fitted in truths),
        sizes=_sample_sizes(problem, truths, treatment),
        rows=len(problem.y),
        families=", ".join(families),
        links=", ".join(links),
        exclude="\nexclude:  # leaves each truth's own model, and linear regression\n"
        * bool(unwanted)
        + "".join(unwanted),
    ), notes


def _rescaled(scale: Scale) -> str:
    if scale.support is None:
        return ""
    return (
        f"# Truths, effects and results are for (response - {scale.offset:.12g}) / "
        f"{scale.width:.12g}.\n"
    )


def _truth(problem: Problem, fitted: Fitted, best: Fitted) -> str:
    assert fitted.phi is not None
    means = {name: chains.mean() for name, chains in fitted.draws.items()}
    centre = problem.predictors.x.mean(axis=0) @ np.array(list(means.values()))
    behind = best.measures["elpd_loo"] - fitted.measures["elpd_loo"]
    lines = [
        f"- family: {fitted.model.family}  # "
        + (f"{behind:.1f} behind in elpd_loo" if behind else "the best"),
        f"  link: {fitted.model.link}",
        f"  location: {LINKS[fitted.model.link].mu(centre):.8g}",
        f"  phi: {fitted.phi.mean():.6g}",
        "  coefficients:",
        *(f"    {_text(name)}: {mean:.6g}" for name, mean in means.items() if name != INTERCEPT),
    ]
    return "".join(f"    {line}\n" for line in lines)


def _sample_sizes(problem: Problem, truths: list[Fitted], treatment: str) -> list[int]:
    predictors = problem.predictors
    term = predictors.names[predictors.effect_index(treatment)]
    z = np.median([abs(f.draws[term].mean()) / f.draws[term].std() for f in truths])
    smallest = max(30, 6 * len(predictors.names))
    middle = np.clip(
        len(problem.y) * (_Z_FOR_POWER / z) ** 2, 2 * smallest, max(_LARGEST_N / 2, 2 * smallest)
    )
    return [10 * math.ceil(middle * factor / 10) for factor in (0.5, 1, 2)]
