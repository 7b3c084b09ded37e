"""The report's first section: the findings, and the tables that they rest on."""

import polars as pl

from glmsim.report import wording
from glmsim.report.names import model_labels
from glmsim.report.page import Exhibit, Section
from glmsim.summary import verdicts as judge
from glmsim.summary.findings import Findings
from glmsim.summary.fits import Fits
from glmsim.tables.text import BLANK, cells, measure_cells, with_errors

_SHOWN_FAILURES = 8  # of each kind


def findings(fits: Fits) -> Section:
    found = Findings.of(fits)
    tables = (make(found) for make in (_models, _failures, _sample_sizes, _selection))
    return Section("Findings", wording.sentences(found), list(filter(None, tables)))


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
    columns |= {name: cells(shown[name], exact=True) for name in found.fits.condition_factors}
    left = len(columns)
    columns["rate or bias"] = with_errors(shown["value"], shown["mcse"])
    columns |= {name: cells(shown[name]) for name in ("used", "lost")}
    caption = (
        f"The clearest {len(shown)} of the {len(failing):,} faults found in single conditions, "
        "after "
        "a Bonferroni correction for their number."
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
    columns = {"model": model_labels(table)} | {f: cells(table[f], exact=True) for f in varying}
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
