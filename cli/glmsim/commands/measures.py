"""Summaries and model comparisons in a terminal."""

import re

import polars as pl

from glmsim.commands import display, terminal
from glmsim.tables.text import cells, measure_cells, with_errors

_HEADLINE = {
    **{
        "true_family": "true family",
        "fpr95": "FPR",
        "power95": "power",
        "wrong_sign95": "wrong sign",
        "auc": "AUC",
        "bias": "bias",
    },
    **{"coverage": "coverage", "rmse_median": "median RMSE"},
    **{
        f"{name}_diff": f"{name} vs true"
        for name in ("aic", "elpd_loo", "test_log_score", "test_crps")
    },
}


def show_summary(table: pl.DataFrame) -> None:
    counted = "fits" if "fits_used" in table.columns else "choices"
    first = "fits_planned" if counted == "fits" else "choices_used"
    keys = table.columns[: table.columns.index(first)]
    shown = [n for n in _HEADLINE if n in table.columns and table[n].is_not_null().any()]
    if "wrong_sign95" in shown and not table["wrong_sign95"].sum():
        shown.remove("wrong_sign95")
    rules = [
        c.removesuffix("_used") for c in table.columns if re.fullmatch(r"decision_\w+_used", c)
    ]
    columns = {key: cells(table[key], exact=True) for key in keys}
    columns |= {word: cells(table[f"{counted}_{word}"]) for word in ("used", "lost")}
    columns |= {_HEADLINE[name]: measure_cells(table, name) for name in shown}
    columns |= {rule: measure_cells(table, rule) for rule in rules}
    if "other_target" in table.columns and table["other_target"].is_not_null().any():
        columns["other target"] = cells(table["other_target"])
    terminal.echo(display.table(list(columns), zip(*columns.values(), strict=True), left=len(keys)))
    terminal.echo(
        "Rates are for 95% intervals, with Monte Carlo SEs in brackets. Bias, coverage and RMSE "
        "use the fits on the truth's scale;\nbias needs one true effect in the group, and both "
        "it and RMSE one link. -o FILE writes every measure."
        + "\nWhere a fit has another target, its gap to the true effect is no fault."
        * ("other target" in columns),
        err=True,
    )


def show_comparison(table: pl.DataFrame, with_formula: bool) -> None:
    measure, gap = (
        ("elpd_kfold", "elpd_kfold_diff")
        if "elpd_kfold" in table["ranked_by"]
        else ("elpd_loo", "elpd_diff")
    )
    columns = {
        "rank": cells(table["rank"]),
        "model": [f"{family}:{link}" for family, link in table.select("family", "link").rows()],
        **({"formula": cells(table["formula"])} if with_formula else {}),
        **{
            name: cells(table[name])
            for name in ("elpd_loo", "elpd_kfold")
            if name == "elpd_loo" or table[name].count()
        },
        f"{measure} difference (SE)": with_errors(table[gap], table[f"{gap}_se"]),
        **{name: cells(table[name]) for name in ("aic", "dic", "waic", "crps")},
    }
    terminal.echo(
        display.table(list(columns), zip(*columns.values(), strict=True), left=2 + with_formula)
    )
