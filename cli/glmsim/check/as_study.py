"""Write the config of a study whose truths are fits to a user's own table."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from glmsim.check.candidates import LINEAR_REGRESSION
from glmsim.check.compare import Checked
from glmsim.check.problem import Options, Problem, Scale, full_formula, pose
from glmsim.check.truths import Chosen, choose_truths
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MU
from glmsim.distributions.support import POSITIVE, REAL, UNIT
from glmsim.formula.formula import INTERCEPT, qualified
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula
from glmsim.generators.resample import Resampled
from glmsim.plan.table import check_treatment

_LARGEST_N = 2000
_Z_FOR_POWER = 2.8  # 1.96 + 0.84: 80% power with a 95% interval
_SIZES = (0.5, 1, 2)  # times the n that should give that power
# For each model under a zero effect. A true rate of 5% is then shown to hold 99 times in 100.
_NULL_FITS = 1800

_TEMPLATE = """\
# A study of data like yours. Predictors are resampled from the real rows, and responses are drawn
# from each truth in turn. The truths are the models that predicted your data best.
{rescaled}name: {name}
seed: 1
replicates: {replicates}  # enough to tell whether a false positive rate holds

table:
  file: {file}  # from this config's folder; the study keeps a copy of the columns in use
  formula: {formula}
  treatment: {treatment}
{extras}  truths:  # posterior means, at the average row
{truths}
data:
  effect: [zero, estimated]  # or numbers, {effects}
  n: {sizes}  # your table has {rows} rows; these bracket 80% power, if that needs 30 to 2,000

fit:
  family: [{families}]
  link: [{links}]
  formula: [{formulas}]
{exclude}{estimands}
sampler:
  engine: fast
"""


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=not value.isprintable())  # JSON strings are YAML


def config_from_data(
    data: Path, formula: str, treatment: str, options: Options, folder: Path
) -> tuple[str, list[str]]:
    """The config's text, for a file in `folder`, and notes for the user."""
    # Terms must be named as `plan` will name them.
    formula = parse_formula(full_formula(formula, data, options.reading).text).text
    problem = pose(data, formula, options)
    rows = {name: values.tolist() for name, values in problem.data.table.items()}
    generator = Resampled(problem.frame.formula, treatment, rows, problem.data.levels)
    check_treatment(generator)
    chosen = choose_truths(problem, treatment, bool(options.models))

    pairs = [(fit.model.family, fit.model.link) for fit in (*chosen.truths, *chosen.rivals)]
    pairs += [LINEAR_REGRESSION] * (not problem.frame.formula.trials and _suits_linear(problem))
    families, links = (list(dict.fromkeys(names)) for names in zip(*pairs, strict=True))
    unwanted = [
        f"  - {{fit_family: {family}, fit_link: {link}}}\n"
        for family in families
        for link in links
        if (family, link) not in pairs and link in FAMILIES[family].links()
    ]
    per_replicate = len(chosen.truths) * len(_SIZES)
    return _TEMPLATE.format(
        rescaled=_rescaled(options.scale),
        name=_text(data.stem),
        replicates=max(200, 100 * math.ceil(_NULL_FITS / per_replicate / 100)),
        file=_text(os.path.relpath(data.resolve(), folder.resolve())),
        formula=_text(chosen.frame.formula.text),
        treatment=_text(treatment),
        extras=_extras(problem, chosen),
        truths="".join(_truth(chosen.frame, fit, chosen.truths[0]) for fit in chosen.truths),
        effects="on each truth's link scale"
        if generator.has_one_coefficient
        else "times the estimates",
        estimands="" if generator.has_main_effects_only else "\nestimands: [difference]\n",
        sizes=_sample_sizes(chosen, generator),
        rows=len(problem.frame.rows),
        families=", ".join(families),
        links=", ".join(links),
        formulas=", ".join(map(_text, dict.fromkeys([formula, chosen.frame.formula.text]))),
        exclude="\nexclude:  # leaves the best fits, and linear regression\n" * bool(unwanted)
        + "".join(unwanted),
    ), [*problem.notes, *chosen.notes]


def _suits_linear(problem: Problem) -> bool:
    """An offset is on the link's scale, and only phi is one of its parameters."""
    formula = problem.frame.formula
    return not formula.offsets and set(formula.by_parameter) <= {MU, "phi"}


def _rescaled(scale: Scale) -> str:
    if scale.support is None:
        return ""
    return (
        f"# Truths, effects and results are for (response - {scale.offset:.12g}) / "
        f"{scale.width:.12g}.\n"
    )


def _extras(problem: Problem, chosen: Chosen) -> str:
    reading = problem.reading
    stated = {"decimal": reading.decimal, "encoding": reading.encoding, "sheet": reading.sheet}
    lines = [f"{key}: {_text(value)}" for key, value in stated.items() if value]
    lines += [f"na: [{', '.join(map(_text, reading.missing))}]"] * bool(reading.missing)
    if labels := problem.data.labels:
        lines.append(f"levels: [{', '.join(map(_text, labels))}]")
    y, models = problem.frame.rows.y, [fit.model for fit in chosen.truths]
    if any(FAMILIES[model.family].support(LINKS[model.link]) == REAL for model in models):
        is_unit = problem.scale.support != POSITIVE and UNIT.contains(y).all()
        if is_unit or POSITIVE.contains(y).all():
            name = "unit" if is_unit else "positive"
            lines.append(f"range: {name}  # as yours is; a row drawn outside it is redrawn")
    return "".join(f"  {line}\n" for line in lines)


def _truth(frame: Frame, fit: Checked, best: Checked) -> str:
    family, link = FAMILIES[fit.model.family], LINKS[fit.model.link]
    means: dict[str, Any] = {name: marginal.moments[0] for name, marginal in fit.marginals.items()}
    parameters = {parameter.name: parameter for parameter in family.parameters}
    coefficients: dict[str, float] = {}
    centres = {}
    for name in fit.model.formula.by_parameter:
        own = frame.predictors[name]
        terms = {qualified(name, term): means.pop(qualified(name, term), 0.0) for term in own.names}
        centres[name] = own.x.mean(axis=0) @ np.array(list(terms.values()))
        centres[name] += np.mean(frame.rows.offsets.get(name, 0.0))
        coefficients |= {t: mean for t, mean in terms.items() if t != qualified(name, INTERCEPT)}
    coefficients |= {name: means.pop(name) for name in frame.spreads}
    means = {name.strip("()"): mean for name, mean in means.items()}
    means |= {name: parameters[name].value(u) for name, u in centres.items() if name != MU}
    means["location"] = link.mu(centres[MU])

    behind = best.measures["elpd_loo"] - fit.measures["elpd_loo"]
    remark = f"{behind:.1f} behind in elpd_loo" if fit is not best else "the best"
    lines = [f"- family: {family.name}" + f"  # {remark}" * (fit.densities == best.densities)]
    lines.append(f"  link: {link.name}")
    for name in (name for name in family.true_values() if name != "trials"):
        shift = centres[MU] if name == "thresholds" else 0.0
        entries = [
            f"{mean - shift:.6g}" for key, mean in means.items() if key.startswith(f"{name}[")
        ]
        lines.append(
            f"  {name}: " + (f"[{', '.join(entries)}]" if entries else f"{means[name]:.8g}")
        )
    lines += [
        "  coefficients:",
        *(f"    {_text(t)}: {mean:.6g}" for t, mean in coefficients.items()),
    ]
    return "".join(f"    {line}\n" for line in lines)


def _sample_sizes(chosen: Chosen, generator: Resampled) -> list[int]:
    frame, scores = chosen.frame, []
    for fit in chosen.truths:  # by how far the first contrast moves the average predictor
        changes = zip(frame.mu.names, generator.changes[0].mean(axis=0), strict=True)
        moves = np.sum(
            [change * fit.marginals[n].chains for n, change in changes if change], axis=0
        )
        scores.append(abs(moves.mean()) / moves.std())
    z = np.median(scores)
    smallest = max(30, 6 * len(frame.names))
    middle = np.clip(
        len(frame.rows) * (_Z_FOR_POWER / z) ** 2, 2 * smallest, max(_LARGEST_N / 2, 2 * smallest)
    )
    return [10 * math.ceil(middle * factor / 10) for factor in _SIZES]
