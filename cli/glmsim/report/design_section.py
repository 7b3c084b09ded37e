"""The design in full, under the headings of Morris, White & Crowther (2019)."""

from dataclasses import asdict

import numpy as np
import polars as pl

from glmsim.distributions.priors import Distribution, label
from glmsim.fitting.estimands import COEFFICIENT, DIFFERENCE, RATIO
from glmsim.generators.graph import Graph
from glmsim.generators.groups import Group
from glmsim.generators.resample import Resampled
from glmsim.generators.variables import SETTINGS, Variable
from glmsim.model.prior_spec import PriorSpec
from glmsim.report.names import factor_title, listing
from glmsim.report.page import Exhibit, Section
from glmsim.summary.fits import Fits
from glmsim.tables.text import BLANK, cells

_ESTIMANDS = {
    COEFFICIENT: "the coefficient of {}, on the true link's scale",
    DIFFERENCE: "the difference that {} makes to the expected response, averaged over the rows",
    RATIO: "the ratio of the expected responses with and without {}, each averaged over the rows",
}
_BASES = {
    "flat": "flat on every coefficient and parameter",
    "weak": "normal on each link's scale, with an sd of 2.5 for standardised data",
}


def design_section(fits: Fits, figures: list[Exhibit]) -> Section:
    points = [
        _aims(fits),
        _data(fits),
        _estimands(fits),
        *_methods(fits),
        _measures(fits),
        _software(fits),
    ]
    return Section("What was run", points, [_true_values(fits), *figures])


def _count(number: int, word: str) -> str:
    return f"{number:,} {word}{'s' * (number != 1)}"


def _levels(fits: Fits, factors: list[str], among: pl.DataFrame) -> str:
    levels = {name: cells(among[name].unique(maintain_order=True), exact=True) for name in factors}
    return "; ".join(f"{factor_title(name)} {listing(values)}" for name, values in levels.items())


def _aims(fits: Fits) -> str:
    design, chosen = fits.study.design, fits.selected
    return (
        f"Aims. To compare {_count(chosen['_model'].n_unique(), 'model')} for the effect of "
        f"{design.generator.treatment} on {design.generator.response}, under "
        f"{_count(chosen['_condition'].n_unique(), 'condition')}."
    )


def _data(fits: Fits) -> str:
    design, generator = fits.study.design, fits.study.design.generator
    factors = ["data_family", "data_link"] * (not generator.own_code) + [
        "effect_label",
        "n",
        *fits.data_factors,
    ]
    if code := generator.own_code:
        source = f"The function {code.function} in {code.file} (digest {code.digest}) draws them."
    elif isinstance(generator, Resampled):
        source = (
            f"Predictors are resampled from {len(generator.frame.rows):,} real rows, and the "
            f"truths are fits of {generator.formula.text}."
        )
    else:
        assert isinstance(generator, Graph)
        drawn = (v for v in generator.variables if v.distribution in SETTINGS)
        crossed = set(design.truth_columns)
        variables = "; ".join(_variable(variable, crossed) for variable in drawn)
        variables += "".join(map(_group, generator.groups))
        source = f"Before their parents' terms are added: {variables}."
    return (
        f"Data. {_count(design.replicates, 'replicate')} of each condition, from seed "
        f"{design.seed}: {_levels(fits, list(dict.fromkeys(factors)), fits.selected)}. {source}"
    )


def _group(group: Group) -> str:
    sizes = f", of sizes drawn from {group.sizes}" * bool(group.sizes)
    within = f" within {group.within}" * bool(group.within)
    return f"; rows fall into groups by {group.name}{within}{sizes}"


def _variable(variable: Variable, crossed: set[str]) -> str:
    settings = [
        name if name in crossed else label(value) for name, value in variable.settings.items()
    ]
    settings += [
        f"{level} {label(w)}"
        for level, w in zip(variable.levels, variable.parameters, strict=False)
    ]
    return (
        f"{variable.name} is {variable.distribution}({', '.join(settings)})"
        + f" for each {variable.per}" * bool(variable.per)
        + f" within each {variable.within}" * bool(variable.within)
    )


def _estimands(fits: Fits) -> str:
    design, treatment = fits.study.design, fits.study.design.generator.treatment
    text = "; ".join(_ESTIMANDS[name].format(treatment) for name in design.aims.estimands)
    if len(arms := design.generator.contrasts) > 1:
        text += f". Each of {', '.join(arms)} is set against the baseline"
    return f"Estimands. {text[0].upper()}{text[1:]}."


def _prior(prior: PriorSpec) -> str:
    stated = ", ".join(f"{term} ~ {distribution}" for term, distribution in prior.stated.items())
    return f"{prior.name} is " + f"{stated}, and otherwise " * bool(stated) + _BASES[prior.base]


def _methods(fits: Fits) -> list[str]:
    design, points = fits.study.design, []
    keys = [
        list(design.models)[index] for index in fits.selected["_model"].unique(maintain_order=True)
    ]
    if glms := [design.glms[key] for key in keys if key in design.glms]:
        named = ", ".join(dict.fromkeys(model.label for model in glms))
        formulas = " | ".join(dict.fromkeys(model.formula.text for model in glms))
        priors = "; ".join(dict.fromkeys(_prior(model.prior) for model in glms))
        points.append(f"Methods. Bayesian GLMs: {named}. Formulas: {formulas}. The prior {priors}.")
    for method in (design.methods[key] for key in keys if key in design.methods):
        what = (
            f"{method.effect} in the Stan program"
            if method.is_stan
            else f"the function {method.code.function} in"
        )
        points.append(
            f"Method {method.label}: {what} {method.code.file} (digest {method.code.digest}), "
            f"which estimates the {method.estimand}."
        )
    return points


def _measures(fits: Fits) -> str:
    rules = "".join(
        f" Decision {name}: {d.rule}." for name, d in fits.study.design.aims.decisions.items()
    )
    return (
        "Measures. The bias and empirical SE of the posterior mean; the model SE; and the "
        f"coverage, width, false positive rate and power of central 95% intervals.{rules}"
    )


def _software(fits: Fits) -> str:
    design = fits.study.design
    counts = fits.series("engine").filter(fits.present).value_counts(sort=True).rows()
    engines = ", ".join(f"{count:,} by {name}" for name, count in counts)
    settings = ", ".join(f"{k} {v}" for k, v in asdict(design.settings).items() if v is not None)
    software = "; ".join(
        ", ".join(f"{k} {v}" for k, v in s.items()) for s in fits.collection.software
    )
    hours = np.sum(fits.column("cpu_seconds"), where=fits.present) / 3600
    return (
        f"Computation. Sampler: {settings}. Fits: {engines or 'none'}, in {hours:.3g} core-hours. "
        f"Software: {software or 'not recorded'}."
    )


def _true_values(fits: Fits) -> Exhibit:
    """One row for all the sample sizes of a truth."""
    rows: dict[str, dict[str, str]] = {}
    for index in fits.selected["_condition"].unique(maintain_order=True):
        c = fits.study.design.conditions[index]
        row = {"truth": f"{c.family}:{c.link}", "shape": c.shape}
        row |= {
            n: str(v) if isinstance(v, Distribution | str) else f"{v:.6g}"
            for n, v in c.values.items()
        }
        if c.boundary and np.isfinite(c.support.lower) and not c.support.is_discrete:
            row["boundary"] = f"{c.boundary:g}"
        rows.setdefault(repr(row), row)
    table = pl.DataFrame(list(rows.values()), infer_schema_length=None)
    columns = {
        name.removeprefix("coefficient "): table[name].fill_null(BLANK).to_list()
        for name in table.columns
    }
    caption = "A coefficient p_v is that of p in v. A distribution is drawn from for each dataset."
    return Exhibit("true_values", "True values", caption, table, None, columns, 2, for_papers=True)
