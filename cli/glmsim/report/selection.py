"""The finding on picking a model by a criterion."""

import polars as pl

from glmsim.report.page import Exhibit, Section
from glmsim.report.wording import place
from glmsim.summary.fits import Fits
from glmsim.summary.selection import selection
from glmsim.tables.text import cells, with_errors


def add_selection(section: Section, fits: Fits) -> None:
    keys = fits.model_factors[2:]
    table = selection(fits, keys).filter(pl.col("choices_used") > 0)
    if table.is_empty():
        return
    # An analyst has no second dataset, so the held-out scores are only yardsticks.
    usable = table.filter(~pl.col("criterion").str.starts_with("test_")).drop_nulls("true_family")
    for best in usable.sort("true_family", descending=True, maintain_order=True).head(1).to_dicts():
        named = {"false positive rate": best["fpr95"], "power": best["tpr95"]}
        rates = [f"a {word} of {rate:.1%}" for word, rate in named.items() if rate is not None]
        within = f" (with {place(best, keys)})" if keys else ""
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
