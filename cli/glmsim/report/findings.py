"""A study's findings in words, and the tables that they rest on."""

import polars as pl

from glmsim.report.page import Exhibit, Section
from glmsim.report.panels import HEAVY_LOSS, LOST_SHARE
from glmsim.report.sample_size import add_sample_sizes
from glmsim.report.selection import add_selection
from glmsim.report.wording import listing, model_label, model_labels, named_models, place
from glmsim.summary import verdicts as judge
from glmsim.summary.fits import Fits
from glmsim.summary.measures import RATES, summarize
from glmsim.summary.selection import criteria
from glmsim.tables.text import cells, with_errors


def findings(fits: Fits) -> Section:
    failing = judge.failures(fits)
    models = judge.verdicts(fits, failing)
    section = Section("Findings")
    if missing := fits.study.design.fits - len(fits.rows):
        section.points.append(
            f"The study is incomplete: {missing:,} planned fits are not in these results."
        )
    section.points.extend(fits.collection.outdated)
    if fits.selected["_is_null"].any():
        section.points.extend(_error_rates(fits, models, failing))
    else:
        section.points.append(
            "No condition has a zero effect, so false positive rates are unknown."
        )
    comparable, over = _on_equal_terms(fits, models)
    section.points.extend(_power(fits, comparable, over))
    section.exhibits.append(_model_table(fits, models))
    if len(failing):
        section.exhibits.append(_failure_table(fits, failing))
    if "n" in fits.data_factors and not fits.selected["_is_null"].all():
        add_sample_sizes(section, fits, _trusted(comparable)[0])
    if criteria(fits) and fits.selected.n_unique(["fit_family", "fit_link"]) > 1:
        add_selection(section, fits)
    section.points.extend(_cautions(fits, models))
    return section


def _cautions(fits: Fits, models: pl.DataFrame) -> list[str]:
    points = []
    if len(fits.selected) < fits.selected["_condition"].n_unique() * len(models):
        points.append(
            "Not every model was fitted under every condition, so their averages in the table "
            "are not strictly comparable. The heat maps show the gaps, and --where narrows the "
            "report."
        )
    cells = summarize(fits, [*fits.model_factors, *fits.data_factors], ())
    worst = cells.group_by(fits.model_factors, maintain_order=True).agg(share=LOST_SHARE.max())
    if len(heavy := worst.filter(pl.col("share") > HEAVY_LOSS).sort("share", descending=True)):
        points.append(
            f"Under some conditions over {HEAVY_LOSS:.0%} of the fits were lost (up to "
            f"{heavy['share'][0]:.0%}) for {named_models(heavy, models)}. Those figures describe "
            "the survivors, which may not be typical."
        )
    return points


def _error_rates(fits: Fits, models: pl.DataFrame, failing: pl.DataFrame) -> list[str]:
    def with_verdict(verdict: str) -> pl.DataFrame:
        return models.filter(verdict=verdict).sort("fpr95", descending=verdict != judge.HOLDS)

    def count(some: pl.DataFrame) -> str:
        return f"{len(some)} of {len(models)} models" if len(models) > 1 else "the one model"

    points = []
    if len(some := with_verdict(judge.HOLDS)):
        points.append(
            f"The false positive rate holds for {count(some)}: {named_models(some, models)}."
        )
    if len(some := with_verdict(judge.FAILS)):
        points.append(
            f"It is too high overall (up to {some['fpr95'][0]:.1%}, against the nominal 5%) for "
            f"{count(some)}: {named_models(some, models)}."
        )
    if len(some := with_verdict(judge.FAILS_LOCALLY)):
        points.append(
            f"It is too high under some truths for {count(some)}: {named_models(some, models)}."
        )
    if len(failing) and fits.data_factors:
        worst = failing.row(0, named=True)
        points.append(
            f"The clearest failure is {model_label(worst)} under "
            f"{place(worst, fits.data_factors)}: {worst['fpr95']:.1%} false positives in "
            f"{worst['fpr_used']:,} fits."
        )
    if len(some := with_verdict(judge.UNDECIDED)):
        points.append(
            f"There are too few replicates to tell whether it holds for {count(some)}: "
            f"{named_models(some, models)}. That would take about "
            f"{some['replicates_needed'].to_numpy().max():,.0f} replicates, where the study has "
            f"{fits.study.design.replicates:,}; more if a true rate is near the "
            f"{judge.TOLERATED:.1%} limit."
        )
    if len(some := with_verdict(judge.NO_FITS)):
        points.append(
            f"No usable fit under a zero effect is left for {named_models(some, models)}."
        )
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


def _on_equal_terms(fits: Fits, models: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The models with their power under the same conditions, and the name of those."""
    is_shared = (pl.len().over("_condition") == len(models)) & ~pl.col("_is_null")
    shared = fits.selected.filter(is_shared)
    if len(shared) in (0, (~fits.selected["_is_null"]).sum()):
        return models, "the conditions"
    common = fits.among(pl.col("_cell").is_in(shared["_cell"].to_list()))
    power = summarize(common, fits.model_factors, RATES).select(
        *fits.model_factors, "tpr95", "tpr95_mcse"
    )
    joined = models.drop("tpr95", "tpr95_mcse").join(
        power, on=fits.model_factors, maintain_order="left"
    )
    return joined, "the conditions that every model was fitted under"


def _power(fits: Fits, models: pl.DataFrame, over: str) -> list[str]:
    if fits.selected["_is_null"].all():
        return ["Every condition has a zero effect, so power is unknown."]
    ranked, words = _trusted(models)
    if ranked.is_empty():
        return ["No usable fit under a non-zero effect is left, so power is unknown."]
    best, error = ranked.row(0, named=True), ranked["tpr95_mcse"][0]
    text = f"{words}, {model_label(best)} has the most power: {best['tpr95']:.1%}"
    text += f" (Monte Carlo SE {error:.1%})" if error else ""
    text += f", averaged over {over}." if fits.data_factors else "."
    if len(ranked) > 1 and ranked["tpr95"][-1] == best["tpr95"]:
        return [f"{words}, all have the same power: {best['tpr95']:.1%}."]
    if len(ranked) > 1:
        text += f" The least is {ranked['tpr95'][-1]:.1%}, for {model_labels(ranked)[-1]}."
        close = ranked[1:].filter(best["tpr95"] - pl.col("tpr95") < 2 * (error or 1))
        text += (
            (f" Within two SEs of the best: {listing(model_labels(close))}.") if len(close) else ""
        )
    return [text]


def _model_table(fits: Fits, models: pl.DataFrame) -> Exhibit:
    table = models.sort("tpr95", descending=True, nulls_last=True, maintain_order=True)
    columns = {"model": model_labels(table)}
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
    columns = {"model": model_labels(shown)} | {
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
