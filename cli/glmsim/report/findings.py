"""The report's first section: the findings, and the tables that they rest on."""

from dataclasses import replace

import polars as pl

from glmsim.report import wording
from glmsim.report.names import factor_title, model_labels
from glmsim.report.page import Exhibit, Section
from glmsim.summary import verdicts as judge
from glmsim.summary.findings import Findings
from glmsim.summary.fits import Fits
from glmsim.summary.measures import summarize
from glmsim.tables.text import BLANK, cells, measure_cells, with_errors

_SHOWN_FAILURES = 8  # of each kind


def findings(views: list[Fits]) -> Section:
    section = Section("Findings")
    for fits in views:
        found = Findings.of(fits)
        section.points.extend(wording.sentences(found, len(views) > 1, fits is views[0]))
        makers = (
            _models,
            _failures,
            _sample_sizes,
            _decisions,
            _decision_sizes,
            _calibration,
            _selection,
        )
        tables = filter(None, (make(found) for make in makers))
        section.exhibits.extend(of_question(table, fits, views) for table in tables)
    return section


def of_question(exhibit: Exhibit, fits: Fits, views: list[Fits]) -> Exhibit:
    """Named apart from the other questions', where there are several."""
    if len(views) == 1:
        return exhibit
    estimand, contrast, arm, _ = fits.question
    suffix = "" if fits is views[0] else f"_{estimand}" + f"_{arm + 1}" * bool(contrast)
    return replace(
        exhibit, name=exhibit.name + suffix, title=f"{exhibit.title}: {wording.question_name(fits)}"
    )


def _decisions(found: Findings) -> Exhibit | None:
    fits, names = found.fits, wording.decisions_of(found)
    if not names:
        return None
    table = summarize(fits, [*fits.condition_factors, *fits.model_factors], ("decisions",))
    columns = {
        factor_title(name): cells(table[name], exact=True) for name in fits.condition_factors
    }
    columns["model"] = model_labels(table)
    left = len(columns)
    columns |= {f"{name} ": measure_cells(table, f"decision_{name}") for name in names}
    columns |= {word: cells(table[f"fits_{word}"]) for word in ("used", "lost")}
    caption = "The share of datasets that meet each rule, with Monte Carlo SEs in brackets."
    return Exhibit("decisions", "Decisions", caption, table, None, columns, left, for_papers=True)


def _decision_sizes(found: Findings) -> Exhibit | None:
    if (table := found.decision_sizes) is None or not wording.decisions_of(found):
        return None
    varying = [name for name in found.fits.condition_factors if name != "n"]
    columns = {"decision": table["decision"].to_list(), "model": model_labels(table)}
    columns |= {factor_title(name): cells(table[name], exact=True) for name in varying}
    left = len(columns)
    columns |= {"target": cells(table["target"], exact=True), "n": cells(table["n_needed"])}
    columns["Monte Carlo range"] = [
        wording.size_range(entry) or BLANK for entry in table.to_dicts()
    ]
    caption = "Interpolated on the probit of the rate against √n. A dash: no n tried is enough."
    return Exhibit(
        "decision_sizes", "Sample size for each decision", caption, table, None, columns, left
    )


def _calibration(found: Findings) -> Exhibit | None:
    if (table := found.calibration).is_empty():
        return None
    table = table.drop("_cell").sort("p_value")
    columns = {"model": model_labels(table), "parameter": table["parameter"].to_list()}
    columns |= {
        factor_title(name): cells(table[name], exact=True) for name in found.fits.data_factors
    }
    columns["verdict"] = ["passes" if passes else "fails" for passes in table["passes"]]
    left = len(columns)
    columns |= {"ranks": cells(table["ranks"]), "p-value": [f"{p:.2g}" for p in table["p_value"]]}
    caption = "Tests that the truths' ranks are uniform, the worst first; at 1% over all of them."
    return Exhibit("calibration_tests", "Calibration", caption, table, None, columns, left)


def _models(found: Findings) -> Exhibit:
    table = found.models.sort("power95", descending=True, nulls_last=True, maintain_order=True)
    columns = {"model": model_labels(table)}
    if found.fits.selected["_is_null"].any():
        columns["error rate"] = table["verdict"].to_list()
    columns["faults"] = [faults or "none seen" for faults in table["faults"]]
    left = len(columns)
    titles = {"fpr95": "FPR", "power95": "power", "wrong_sign95": "wrong sign"}
    for name, title in (titles | {"coverage": "coverage", "auc": "AUC"}).items():
        if table[name].is_not_null().any():
            columns[title] = measure_cells(table, name)
    columns |= {"used": cells(table["fits_used"]), "lost": cells(table["fits_lost"])}
    caption = (
        "For 95% intervals, pooled over all conditions and effects under which a model is judged, "
        "with Monte Carlo SEs in brackets, or a 95% limit for a rate of 0 or 1. Power counts "
        "rejections on the true effect's side. Coverage is of non-zero effects, for models on the "
        f"truth's scale. A rate holds when its 95% limits lie below {judge.TOLERATED:.1%} and no "
        f"single condition fails. It is too high when it is above {judge.TOLERATED:.1%} and its "
        "limits lie above 5%."
    )
    return Exhibit(
        "models", "Every model", caption, table.drop("worst_cell"), columns=columns, left=left
    )


def _failures(found: Findings) -> Exhibit | None:
    failing = found.failures
    if failing.is_empty():
        return None
    shown = failing.filter(pl.int_range(pl.len()).over("fault") < _SHOWN_FAILURES)
    columns = {"model": model_labels(shown), "fault": shown["fault"].to_list()}
    columns |= {
        factor_title(name): cells(shown[name], exact=True) for name in found.fits.condition_factors
    }
    left = len(columns)
    columns["rate or bias"] = with_errors(shown["value"], shown["mcse"])
    columns |= {name: cells(shown[name]) for name in ("used", "lost")}
    caption = (
        f"The clearest {len(shown)} of the {len(failing):,} faults found in single conditions, "
        "after a Bonferroni correction for their number."
    )
    return Exhibit("failures", "Where models fail", caption, failing, columns=columns, left=left)


def _sample_sizes(found: Findings) -> Exhibit | None:
    if found.sample_sizes is None or found.sample_sizes.is_empty():
        return None
    keys = found.fits.model_factors
    table = found.sample_sizes.join(
        found.models.select(*keys, "faults"), on=keys, maintain_order="left"
    )
    varying = [f for f in found.fits.condition_factors if f != "n" and table[f].n_unique() > 1]
    columns = {"model": model_labels(table)} | {
        factor_title(f): cells(table[f], exact=True) for f in varying
    }
    if (table["faults"] != "").any():
        columns["faults"] = table["faults"].to_list()
    left, entries = len(columns), table.to_dicts()
    columns["n"] = [
        BLANK if e["n_needed"] is None else f"{e['n_needed']:,}" + "*" * e["extrapolated"]
        for e in entries
    ]
    columns["Monte Carlo range"] = [wording.size_range(entry) or BLANK for entry in entries]
    caption = (
        "Interpolated on the probit of power against √n. A star marks an n outside those simulated."
    )
    title = "Sample size for 80% power"
    return Exhibit("sample_size", title, caption, table, columns=columns, left=left)


def _selection(found: Findings) -> Exhibit | None:
    if found.selection is None or not len(
        table := found.selection.filter(pl.col("choices_used") > 0)
    ):
        return None
    keys = ["criterion", *found.fits.model_factors[2:]]
    columns = {name: cells(table[name], exact=True) for name in keys}
    titles = {"true_family": "true family", "true_model": "and link", "fpr95": "FPR"}
    for name, title in (titles | {"power95": "power"}).items():
        columns[title] = measure_cells(table, name)
    columns |= {"used": cells(table["choices_used"]), "lost": cells(table["choices_lost"])}
    caption = (
        "For each dataset, the family and link with the best score among the usable fits, pooled "
        "over all conditions and effects. The test scores need a second dataset."
    )
    title = "Picking the model by a criterion"
    return Exhibit("selection", title, caption, table, columns=columns, left=len(keys))
