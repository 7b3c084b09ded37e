"""The finding on the sample size for 80% power."""

from typing import Any

import polars as pl

from glmsim.report.page import Exhibit, Section
from glmsim.report.wording import model_label, model_labels, place
from glmsim.summary import verdicts as judge
from glmsim.summary.fits import Fits
from glmsim.tables.text import BLANK, cells


def add_sample_sizes(section: Section, fits: Fits, ranked: pl.DataFrame) -> None:
    """`ranked` has the model to recommend first."""
    table = judge.sample_sizes(fits)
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
        under = f" under the least favourable truth ({place(worst, factors)})" if factors else ""
        if worst["n_needed"] is None:
            text = (
                f"{model_label(best)} has almost no power at any n tried{under}; add larger ones."
            )
        elif worst["n_lower"] is None:
            text = (
                f"For 80% power, {model_label(best)} needs less than the smallest n tried, "
                f"{worst['n_needed']:,}, where it hardly ever misses; add smaller ones."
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
    columns = {"model": model_labels(table)} | {
        name: cells(table[name], exact=True) for name in factors
    }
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
        return BLANK if entry["n_upper"] is None else f"up to {entry['n_upper']:,}"
    return f"{entry['n_lower']:,} " + (
        "or more" if entry["n_upper"] is None else f"to {entry['n_upper']:,}"
    )
