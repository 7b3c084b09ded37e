"""A study's findings in words, and the tables that they rest on."""

from typing import Any

import polars as pl

from glmsim.dataset.values import label
from glmsim.report.page import Exhibit, Section
from glmsim.summary import verdicts as judge
from glmsim.summary.fits import Fits
from glmsim.summary.measures import summarize
from glmsim.summary.selection import criteria, selection
from glmsim.tables.text import BLANK, cells, with_errors

_LISTED = 6
_HEAVY_LOSS = 0.1


def model_label(entry: dict[str, Any]) -> str:
    extras = [entry["formula"]] if "formula" in entry else []
    extras += [f"{entry['prior']} prior"] if "prior" in entry else []
    return f"{entry['fit_family']}:{entry['fit_link']}" + (
        f" ({', '.join(extras)})" if extras else ""
    )


def _labels(table: pl.DataFrame) -> list[str]:
    return [model_label(entry) for entry in table.iter_rows(named=True)]


def listing(items: list[str]) -> str:
    rest = f", and {len(items) - _LISTED} more" if len(items) > _LISTED + 1 else ""
    return ", ".join(items[:_LISTED] if rest else items) + rest


def _named(some: pl.DataFrame, models: pl.DataFrame) -> str:
    """A family and link is named once if all its formulas and priors are among `some`."""
    names = []
    for (family, link), part in some.group_by("fit_family", "fit_link", maintain_order=True):
        is_whole = len(part) == len(models.filter(fit_family=family, fit_link=link))
        names += [f"{family}:{link}"] if is_whole else _labels(part)
    return listing(names)


def _place(entry: dict[str, Any], factors: list[str]) -> str:
    return ", ".join(f"{f} {label(entry[f])}" for f in factors) or "the one condition"


def findings(fits: Fits) -> Section:
    failing = judge.failures(fits)
    models = judge.verdicts(fits, failing)
    section = Section("Findings")
    if missing := fits.study.design.fits - len(fits.rows):
        section.points.append(
            f"The study is incomplete: {missing:,} planned fits are not in these results."
        )
    if fits.selected["_is_null"].any():
        section.points.extend(_error_rates(fits, models, failing))
    else:
        section.points.append(
            "No condition has a zero effect, so false positive rates are unknown."
        )
    section.points.extend(_power(fits, models))
    section.exhibits.append(_model_table(fits, models))
    if len(failing):
        section.exhibits.append(_failure_table(fits, failing))
    if "n" in fits.data_factors and not fits.selected["_is_null"].all():
        _add_sample_sizes(section, fits, models)
    if criteria(fits) and fits.selected.n_unique(["fit_family", "fit_link"]) > 1:
        _add_selection(section, fits)
    section.points.extend(_cautions(fits, models))
    return section


def _cautions(fits: Fits, models: pl.DataFrame) -> list[str]:
    points = []
    if len(fits.selected) < fits.selected["_condition"].n_unique() * len(models):
        points.append(
            "Not every model was fitted under every condition, so their averages are not strictly "
            "comparable. The heat maps show the gaps, and --where narrows the report."
        )
    share = (pl.col("fits_lost") / (pl.col("fits_used") + pl.col("fits_lost"))).fill_nan(0)
    cells = summarize(fits, [*fits.model_factors, *fits.data_factors], ())
    worst = cells.group_by(fits.model_factors, maintain_order=True).agg(share=share.max())
    if len(heavy := worst.filter(pl.col("share") > _HEAVY_LOSS).sort("share", descending=True)):
        points.append(
            f"Under some conditions over {_HEAVY_LOSS:.0%} of the fits were lost (up to "
            f"{heavy['share'][0]:.0%}) for {_named(heavy, models)}. Those figures describe the "
            "survivors, which may not be typical."
        )
    return points


def _error_rates(fits: Fits, models: pl.DataFrame, failing: pl.DataFrame) -> list[str]:
    def with_verdict(verdict: str) -> pl.DataFrame:
        return models.filter(verdict=verdict).sort("fpr95", descending=verdict != judge.HOLDS)

    def count(some: pl.DataFrame) -> str:
        return f"{len(some)} of {len(models)} models" if len(models) > 1 else "the one model"

    points = []
    if len(some := with_verdict(judge.HOLDS)):
        points.append(f"The false positive rate holds for {count(some)}: {_named(some, models)}.")
    if len(some := with_verdict(judge.FAILS)):
        points.append(
            f"It is too high overall (up to {some['fpr95'][0]:.1%}, against the nominal 5%) for "
            f"{count(some)}: {_named(some, models)}."
        )
    if len(some := with_verdict(judge.FAILS_LOCALLY)):
        points.append(
            f"It is too high under some truths for {count(some)}: {_named(some, models)}."
        )
    if len(failing) and fits.data_factors:
        worst = failing.row(0, named=True)
        points.append(
            f"The clearest failure is {model_label(worst)} under "
            f"{_place(worst, fits.data_factors)}: {worst['fpr95']:.1%} false positives in "
            f"{worst['fpr_used']:,} fits."
        )
    if len(some := with_verdict(judge.UNDECIDED)):
        points.append(
            f"There are too few replicates to tell whether it holds for {count(some)}: "
            f"{_named(some, models)}. That would take about "
            f"{some['replicates_needed'].to_numpy().max():,.0f} replicates, where the study has "
            f"{fits.study.design.replicates:,}; more if a true rate is near the "
            f"{judge.TOLERATED:.1%} limit."
        )
    if len(some := with_verdict(judge.NO_FITS)):
        points.append(f"No usable fit under a zero effect is left for {_named(some, models)}.")
    if points:
        points[0] = points[0].replace("It is", "The false positive rate is", 1)
        points[0] = points[0].replace(
            "whether it holds", "whether the false positive rate holds", 1
        )
    return points


def _trusted(models: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The models whose power is worth having, best first, and how to describe them."""
    ranked = models.drop_nulls("tpr95").sort("tpr95", descending=True, maintain_order=True)
    for verdict, words in (
        (judge.HOLDS, "Among the models that hold their rate"),
        (judge.UNDECIDED, "Among the models not seen to fail"),
    ):
        if len(some := ranked.filter(verdict=verdict)):
            return some, words
    return ranked, "Of all the models, none of which is shown to hold its rate"


def _power(fits: Fits, models: pl.DataFrame) -> list[str]:
    if fits.selected["_is_null"].all():
        return ["Every condition has a zero effect, so power is unknown."]
    ranked, words = _trusted(models)
    if ranked.is_empty():
        return ["No usable fit under a non-zero effect is left, so power is unknown."]
    best, error = ranked.row(0, named=True), ranked["tpr95_mcse"][0]
    text = f"{words}, {model_label(best)} has the most power: {best['tpr95']:.1%}"
    text += f" (Monte Carlo SE {error:.1%})" if error else ""
    text += ", averaged over the conditions." if fits.data_factors else "."
    if len(ranked) > 1:
        text += f" The least is {ranked['tpr95'][-1]:.1%}, for {_labels(ranked)[-1]}."
        close = ranked[1:].filter(best["tpr95"] - pl.col("tpr95") < 2 * (error or 1))
        text += f" Within two SEs of the best: {listing(_labels(close))}." if len(close) else ""
    return [text]


def _model_table(fits: Fits, models: pl.DataFrame) -> Exhibit:
    table = models.sort("tpr95", descending=True, nulls_last=True, maintain_order=True)
    columns = {"model": _labels(table)}
    if fits.selected["_is_null"].any():
        columns["error rate"] = table["verdict"].to_list()
    left = len(columns)
    for title, name in (("FPR", "fpr95"), ("power", "tpr95"), ("AUC", "auc")):
        if table[name].is_not_null().any():
            columns[title] = with_errors(table[name], table[f"{name}_mcse"])
    columns |= {"used": cells(table["fits_used"]), "lost": cells(table["fits_lost"])}
    caption = (
        "For 95% intervals, over all conditions, with Monte Carlo SEs in brackets. A rate holds "
        f"when its 95% confidence interval lies below {judge.TOLERATED:.1%} and no single "
        f"condition fails. It is too high when it is above {judge.TOLERATED:.1%} and its interval "
        "lies above 5%."
    )
    return Exhibit("models", "Every model", caption, table, columns=columns, left=left)


def _failure_table(fits: Fits, failing: pl.DataFrame) -> Exhibit:
    shown = failing.head(15)
    columns = {"model": _labels(shown)} | {
        f: cells(shown[f], exact=True) for f in fits.data_factors
    }
    left = len(columns)
    columns["FPR"] = with_errors(shown["fpr95"], shown["fpr95_mcse"])
    columns |= {"used": cells(shown["fpr_used"]), "lost": cells(shown["fpr_lost"])}
    caption = (
        f"The clearest {len(shown)} of the {len(failing):,} cells whose rate is too high, after a "
        "Bonferroni correction for the number of cells."
    )
    return Exhibit("failures", "Where models fail", caption, failing, columns=columns, left=left)


def _add_sample_sizes(section: Section, fits: Fits, models: pl.DataFrame) -> None:
    table = judge.sample_sizes(fits)
    ranked, _ = _trusted(models)
    if table.is_empty() or ranked.is_empty():
        return
    factors = [
        name
        for name in table.columns[:-4]
        if name not in fits.model_factors and table[name].n_unique() > 1
    ]
    best = ranked.row(0, named=True)
    own = table.filter(**{key: best[key] for key in fits.model_factors})
    if len(own):
        worst = own.sort("n_needed", descending=True).row(0, named=True)
        under = f" under the least favourable truth ({_place(worst, factors)})" if factors else ""
        if worst["n_needed"] is None:
            text = (
                f"{model_label(best)} has almost no power at any n tried{under}; add larger ones."
            )
        else:
            text = (
                f"For 80% power, {model_label(best)} needs n of about "
                f"{worst['n_needed']:,}{under}; Monte Carlo error allows {_range(worst)}."
            )
            text += (
                " That is outside the n simulated; add it to the config to confirm."
                * worst["extrapolated"]
            )
        section.points.append(text)
    columns = {"model": _labels(table)} | {name: cells(table[name], exact=True) for name in factors}
    left = len(columns)
    entries = table.to_dicts()
    columns["n"] = [
        n + "*" * e["extrapolated"] for n, e in zip(cells(table["n_needed"]), entries, strict=True)
    ]
    columns["Monte Carlo range"] = [_range(entry) for entry in entries]
    caption = (
        "Interpolated on the probit of power against √n. A star marks an n outside those simulated."
    )
    title = "Sample size for 80% power"
    section.exhibits.append(
        Exhibit("sample_size", title, caption, table, columns=columns, left=left)
    )


def _range(entry: dict[str, Any]) -> str:
    if entry["n_lower"] is None:
        return BLANK if entry["n_upper"] is None else f"anything up to {entry['n_upper']:,}"
    return f"{entry['n_lower']:,} " + (
        "or more" if entry["n_upper"] is None else f"to {entry['n_upper']:,}"
    )


def _add_selection(section: Section, fits: Fits) -> None:
    keys = fits.model_factors[2:]
    table = selection(fits, keys).filter(pl.col("choices_used") > 0)
    if table.is_empty():
        return
    # An analyst has no second dataset, so the held-out scores are only yardsticks.
    usable = table.filter(~pl.col("criterion").str.starts_with("test_")).drop_nulls("true_family")
    for best in usable.sort("true_family", descending=True, maintain_order=True).head(1).to_dicts():
        named = {"false positive rate": best["fpr95"], "power": best["tpr95"]}
        rates = [f"a {word} of {rate:.1%}" for word, rate in named.items() if rate is not None]
        within = f" (with {_place(best, keys)})" if keys else ""
        section.points.append(
            f"Of the criteria, {best['criterion']} picks the true family most often: in "
            f"{best['true_family']:.0%} of datasets{within}. An analyst who follows it gets "
            f"{' and '.join(rates)}."
        )
    columns = {name: cells(table[name], exact=True) for name in ("criterion", *keys)}
    titles = {
        "true_family": "true family",
        "true_model": "and link",
        "fpr95": "FPR",
        "tpr95": "power",
    }
    columns |= {
        title: with_errors(table[name], table[f"{name}_mcse"]) for name, title in titles.items()
    }
    columns |= {"used": cells(table["choices_used"]), "lost": cells(table["choices_lost"])}
    caption = (
        "For each dataset, the family and link with the best score among the usable fits. The "
        "test scores need a second dataset."
    )
    title = "Picking the model by a criterion"
    section.exhibits.append(
        Exhibit("selection", title, caption, table, columns=columns, left=1 + len(keys))
    )
