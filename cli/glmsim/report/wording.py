"""A study's findings in words."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from glmsim.report.names import (
    factor_title,
    listing,
    model_label,
    model_labels,
    named_models,
    place,
)
from glmsim.summary import verdicts as judge
from glmsim.summary.findings import Findings, Ranking
from glmsim.summary.fits import Fits
from glmsim.summary.targets import AVERAGE, DIRECT, MARGINAL, TOTAL

_TARGETS = {
    TOTAL: "the total effect, which includes a path through a mediator",
    MARGINAL: "the marginal effect, which this link shrinks when a cause of y is left out",
    DIRECT: "a direct effect, as the formula adjusts for a mediator",
    AVERAGE: "an average over an interaction or curve that the formula leaves out",
    "mean": "the effect on the mean, which differs from that on the truth's mu",
    "median": "the effect on the median, which differs from that on the truth's mu",
    "latent": "the effect on a latent scale that the truth does not have",
}
_FAULTS = {
    judge.WRONG_SIGN: ("Too many rejections have the wrong sign", "{:.1%} of fits reject that way"),
    judge.LOW_COVERAGE: ("The 95% intervals cover the true effect too seldom", "{:.1%} coverage"),
    judge.BIAS: ("The estimates are biased", "a bias of {:.3g}"),
}
_MOST_EFFECTS = 6


def question_name(fits: Fits) -> str:
    return f"the {fits.question.estimand}" + f" for {fits.question.contrast}" * bool(
        fits.question.contrast
    )


def sentences(found: Findings, is_one_of_several: bool = False, is_first: bool = True) -> list[str]:
    """Of one question. What holds for the whole study is said with the first."""
    fits = found.fits
    own = [
        *_calibration(found),
        *_false_positives(found),
        *_other_faults(found),
        *_power(found),
        *_sample_sizes(found),
        *_decisions(found),
        *_selection(found),
        *_other_targets(found),
    ]
    own = [f"For {question_name(fits)}: {text}" for text in own] if is_one_of_several else own
    if not is_first:
        return own
    missing = fits.study.design.fits - len(fits.rows)
    return [
        *[f"The study is incomplete: {missing:,} planned fits are not in these results."]
        * bool(missing),
        *fits.collection.outdated,
        *truncation(found.truncated, fits),
        *own,
        *_cautions(found),
    ]


def _calibration(found: Findings) -> Iterator[str]:
    table = found.calibration
    if table.is_empty():
        return
    failing = table.filter(~pl.col("passes")).sort("p_value")
    keys = found.fits.model_factors
    tested = found.models.join(table, on=keys, how="semi", maintain_order="left")
    if len(sound := tested.join(failing, on=keys, how="anti", maintain_order="left")):
        yield (
            f"Calibration passes for {_count(sound, found.models)}. The ranks of truths drawn from "
            f"the prior are uniform, over up to {table['ranks'].to_numpy().max():,} datasets a "
            "parameter."
        )
    for worst in failing.head(1).to_dicts():
        some = tested.join(failing, on=keys, how="semi", maintain_order="left")
        yield (
            f"Calibration fails for {_count(some, found.models)}. The clearest case is "
            f"{worst['parameter']} in {model_label(worst)} (p = {worst['p_value']:.1g}): the "
            "model, its prior or its sampler is not that of the data."
        )


def decisions_of(found: Findings) -> list[str]:
    """A contrast's decisions are told once, with the first estimand."""
    is_first = found.fits.question.estimand == found.fits.study.design.aims.estimands[0]
    return [name for name, table in found.decisions.items() if is_first and len(table)]


def _decisions(found: Findings) -> Iterator[str]:
    fits, keys = found.fits, found.fits.model_factors
    for name in decisions_of(found):
        table, decision = found.decisions[name], fits.study.design.aims.decisions[name]
        best = {key: found.ranking.best[key] for key in keys} if found.ranking else {}
        if not best or table.filter(**best).is_empty():
            best = table.select(keys).row(0, named=True)
        effects = table.filter(**best).head(_MOST_EFFECTS).to_dicts()
        rates = ", ".join(
            f"{_rate(e, f'decision_{name}')} at effect {e['effect_label']}" for e in effects
        )
        over = f", averaged over {listing([*map(factor_title, fits.data_factors)])}" * bool(
            fits.data_factors
        )
        rule = f"the decision {name} ({decision.rule})"
        yield f"With {model_label(best)}, {rule} is met in {rates}{over}."
        if found.decision_sizes is None:
            continue
        sizes, parts = found.decision_sizes.filter(decision=name, **best), []
        nulls = fits.selected.filter("_is_null")["effect_label"]
        for part in sizes.partition_by("effect_label")[:_MOST_EFFECTS]:
            worst = part.sort("n_needed", descending=True).row(0, named=True)
            if worst["effect_label"] in nulls and not worst["n_needed"]:
                continue  # as it should be, for a rule of success
            size = f"from n of about {worst['n_needed'] or 0:,}"
            size += f" (Monte Carlo error allows {size_range(worst)})"
            size = "at every n tried" if worst["n_lower"] is None else size
            parts.append(
                f"{size if worst['n_needed'] else 'at no n tried'} for effect "
                f"{worst['effect_label']}"
            )
        under = ", under the least favourable truth" * (len(fits.data_factors) > 1)
        target = f"its target of {decision.target:.0%}"
        yield f"The decision {name} reaches {target} {'; '.join(parts) or 'at no n tried'}{under}."


def truncation(conditions: pl.DataFrame, fits: Fits) -> list[str]:
    if conditions.is_empty():
        return []
    worst, total = conditions.row(0, named=True), fits.selected["_condition"].n_unique()
    most = (
        f"; the most is {worst['redrawn_share']:.1%}, under {place(worst, fits.condition_factors)}"
    )
    return [
        f"The truth is truncated in {len(conditions):,} of {total:,} conditions, where over 1% of "
        f"rows were redrawn at the boundary{most}. Even the true family is misspecified there."
    ]


def _count(some: pl.DataFrame, models: pl.DataFrame) -> str:
    names = named_models(some, models)
    return f"{len(some)} of {len(models)} models: {names}" if len(models) > 1 else names


def _under(entry: dict[str, Any], fits: Fits) -> str:
    return f" under {place(entry, fits.condition_factors)}" if fits.condition_factors else ""


def _false_positives(found: Findings) -> Iterator[str]:
    fits, models = found.fits, found.models
    if not fits.selected["_is_null"].any():
        yield "No condition has a zero effect, so false positive rates are unknown."
        return

    def with_verdict(verdict: str) -> pl.DataFrame:
        return models.filter(verdict=verdict).sort("fpr95", descending=verdict != judge.HOLDS)

    if len(some := with_verdict(judge.HOLDS)):
        yield _holding(found, some)
    if len(some := with_verdict(judge.FAILS)):
        yield (
            f"The false positive rate is too high overall (up to {some['fpr95'][0]:.1%}, against "
            f"the nominal 5%) for {_count(some, models)}."
        )
    if len(some := with_verdict(judge.FAILS_LOCALLY)):
        yield f"The false positive rate is too high under some truths for {_count(some, models)}."
    failing = found.failures.filter(fault=judge.FALSE_POSITIVES)
    for worst in failing.head(bool(fits.data_factors)).to_dicts():
        yield (
            f"The clearest failure is {model_label(worst)} under "
            f"{place(worst, fits.data_factors)}: "
            f"{worst['value']:.1%} false positives in {worst['used']:,} fits."
        )
    if len(some := with_verdict(judge.UNDECIDED)):
        yield (
            "There are too few replicates to tell whether the false positive rate holds for "
            f"{_count(some, models)}. That would take about "
            f"{some['replicates_needed'].to_numpy().max():,.0f} replicates, where the study has "
            f"{fits.study.design.replicates:,}; more if a true rate is near the "
            f"{judge.TOLERATED:.1%} limit."
        )
    if len(some := with_verdict(judge.NO_FITS)):
        yield f"No usable fit under a zero effect is left for {named_models(some, models)}."


def _holding(found: Findings, some: pl.DataFrame) -> str:
    fits, named = found.fits, _count(some, found.models)
    if fits.selected.filter("_is_null")["_condition"].n_unique() == 1:
        return f"The false positive rate holds for {named}."
    worst = some.sort("worst_rate", "worst_upper", descending=True).row(0, named=True)
    where = place(found.cells.row(worst["worst_cell"], named=True), fits.data_factors)
    is_sure = (some["worst_upper"] <= judge.TOLERATED).all()
    return (
        f"The false positive rate holds {'in every condition' if is_sure else 'on average'} for "
        f"{named}. The worst cell is {f'{model_label(worst)} ' * (len(some) > 1)}under {where}, "
        f"with {worst['worst_rate']:.1%} (95% limits {worst['worst_lower']:.1%} to "
        f"{worst['worst_upper']:.1%})"
        + ("." if is_sure else ", so it is not shown to hold in every condition.")
    )


def _other_faults(found: Findings) -> Iterator[str]:
    for fault, (claim, figure) in _FAULTS.items():
        some = found.models.filter(pl.col("faults").str.contains(fault))
        if some.is_empty():
            continue
        text = f"{claim} for {_count(some, found.models)}."
        for worst in found.failures.filter(fault=fault).head(1).to_dicts():
            text += (
                f" The clearest case is {model_label(worst)}{_under(worst, found.fits)}: "
                f"{figure.format(worst['value'])}."
            )
        yield text


def _rate(entry: dict[str, Any], name: str) -> str:
    value, mcse = entry[name], entry[f"{name}_mcse"]
    if mcse:
        return f"{value:.1%} (Monte Carlo SE {mcse:.1%})"
    return f"{value:.0%} (95% limits {entry[f'{name}_lower']:.1%} to {entry[f'{name}_upper']:.1%})"


def _power(found: Findings) -> Iterator[str]:
    fits, ranking = found.fits, found.ranking
    if fits.selected["_is_null"].all():
        yield "Every condition has a zero effect, so power is unknown."
    elif found.models["tpr_used"].sum() == 0:
        yield "No fit that could be judged under a non-zero effect is left, so power is unknown."
    elif ranking is None:
        yield "No model is recommended, as each has a fault."
    else:
        yield _lead(found, ranking)
        yield from _rivals(found, ranking)


def _lead(found: Findings, ranking: Ranking) -> str:
    fits, best, effects = found.fits, model_label(ranking.best), ranking.by_effect.to_dicts()
    if len(effects) > _MOST_EFFECTS:
        power = f"{_rate(ranking.best, 'power95')}, pooled over {len(effects)} effects"
    else:
        at = " at effect {}" * (len(effects) > 1)
        power = ", ".join(_rate(e, "power95") + at.format(e["effect_label"]) for e in effects)
    if fits.data_factors:
        power += f", averaged over {listing([*map(factor_title, fits.data_factors)])}"
        power += " where all of them were fitted" * (not ranking.has_every_condition)
    if len(found.models) == 1:
        return f"{best} has a power of {power}."
    if len(ranking.models) == 1:
        return f"{best} is the only model with no fault seen. Its power is {power}."
    count = len(ranking.models)
    return f"Of the {count} models with no fault seen, {best} has the most power: {power}."


def _rivals(found: Findings, ranking: Ranking) -> Iterator[str]:
    best, others = model_label(ranking.best), ranking.models[1:].drop_nulls("gap_mcse")
    is_behind = -pl.col("gap") > 2 * pl.col("gap_mcse")
    parts = []
    if len(close := others.filter(~is_behind)):
        parts.append(f"it is not clearly ahead of {listing(model_labels(close))}")
    for entry in others.filter(is_behind).head(1).to_dicts():
        further = others.filter(is_behind).height - 1
        parts.append(
            f"it leads {model_label(entry)} by {-100 * entry['gap']:.1f} points (SE "
            f"{100 * entry['gap_mcse']:.1f})"
            + f", and {further} more by as much or more"
            * bool(further)
        )
    if parts:
        yield f"On the same datasets, {', but '.join(parts)}."
    for entry in ranking.reversals.head(1).to_dicts():
        places = ranking.reversals.n_unique(found.fits.condition_factors or None)
        yield (
            f"The ranking reverses in {places} of the conditions. Under "
            f"{place(entry, found.fits.condition_factors)}, {best} has a power of "
            f"{entry['theirs']:.0%}, against {entry['theirs'] + entry['gap']:.0%} for "
            f"{model_label(entry)}."
        )
    holding = ranking.models.filter(verdict=judge.HOLDS)
    if ranking.best["verdict"] == judge.UNDECIDED and len(holding):
        yield (
            f"The false positive rate of {best} is not yet shown to hold. Among the models whose "
            f"rate is, {model_labels(holding)[0]} has the most power."
        )


def size_range(entry: dict[str, Any]) -> str | None:
    least, most = entry["n_lower"], entry["n_upper"]
    if least is None:
        return most and f"up to {most:,}"
    return f"{least:,} " + ("or more" if most is None else f"to {most:,}")


def _sample_sizes(found: Findings) -> Iterator[str]:
    if found.ranking is None or found.sample_sizes is None:
        return
    best, fits = found.ranking.best, found.fits
    own = found.sample_sizes.filter(**{key: best[key] for key in fits.model_factors})
    factors = [name for name in fits.data_factors if name != "n"]
    parts = own.partition_by("effect_label")
    for part in parts if len(parts) <= _MOST_EFFECTS else [own]:
        worst = part.sort("n_needed", descending=True).row(0, named=True)
        shown = factors + ["effect_label"] * (part["effect_label"].n_unique() > 1)
        under = f" under the least favourable truth ({place(worst, shown)})" * bool(shown)
        start = "For 80% power" + f" at effect {worst['effect_label']}" * (
            1 < len(parts) <= _MOST_EFFECTS
        )
        start += f", {model_label(best)}"
        if worst["n_needed"] is None and worst["n_lower"]:
            yield (
                f"{start} needs n of {size_range(worst)}{under}. With drawn truths it cannot be "
                "extrapolated; add larger n."
            )
        elif worst["n_needed"] is None:
            yield f"{start} needs far more: it has almost no power at any n tried{under}."
        elif worst["n_lower"] is None:
            yield (
                f"{start} needs less than the smallest n tried, {worst['n_needed']:,}, where it "
                "hardly ever misses; add smaller ones."
            )
        else:
            yield (
                f"{start} needs n of about {worst['n_needed']:,}{under}; Monte Carlo error allows "
                f"{size_range(worst)}."
                + " That is outside the n simulated; add it to the config to confirm."
                * worst["extrapolated"]
            )


def _selection(found: Findings) -> Iterator[str]:
    if found.selection is None:
        return
    keys = found.fits.model_factors[2:]
    # An analyst has no second dataset, so the held-out scores are only yardsticks.
    usable = found.selection.filter(~pl.col("criterion").str.starts_with("test_"))
    ordered = usable.drop_nulls("true_family").sort(
        "true_family", descending=True, maintain_order=True
    )
    for best in ordered.head(1).to_dicts():
        named = {"false positive rate": best["fpr95"], "power": best["power95"]}
        rates = [f"a {word} of {rate:.1%}" for word, rate in named.items() if rate is not None]
        within = f" (with {place(best, keys)})" if keys else ""
        yield (
            f"Of the criteria, {best['criterion']} picks the true family most often: in "
            f"{best['true_family']:.0%} of datasets{within}. Over all conditions and effects, an "
            f"analyst who follows it gets {' and '.join(rates)}."
        )


def _other_targets(found: Findings) -> Iterator[str]:
    keys = found.fits.model_factors
    for target, meaning in _TARGETS.items():
        cells = found.fits.selected.filter(_other_target=target)
        if cells.is_empty():
            continue
        some = found.models.join(cells, on=keys, how="semi", maintain_order="left")
        verdict = (
            "any verdict" if cells["_has_other_null"].all() else "a verdict on bias or coverage"
        )
        yield (
            f"Under {cells['_condition'].n_unique():,} of the conditions, "
            f"{named_models(some, found.models)} {'aims' if len(some) == 1 else 'aim'} at another "
            f"target: {meaning}. Those fits do not count towards {verdict}."
        )


def _cautions(found: Findings) -> Iterator[str]:
    fits, models, heavy = found.fits, found.models, found.heavy_losses
    if len(fits.selected) < fits.selected["_condition"].n_unique() * len(models):
        yield (
            "Not every model was fitted under every condition, so their averages in the table "
            "are not strictly comparable. The heat maps show the gaps, and --where narrows the "
            "report."
        )
    for worst in heavy.head(1).to_dicts():
        yield (
            f"Over {judge.HEAVY_LOSS:.0%} of the fits were lost in some conditions for "
            f"{named_models(heavy, models)}; the most is "
            f"{worst['share']:.0%}{_under(worst, fits)}. "
            "Those figures describe the survivors, and a model that loses that share overall is "
            "not recommended."
        )
