"""What the figures share: which levels get a panel, and what a caption owns up to."""

from typing import Any, TypeVar

import polars as pl

from glmsim.report import style
from glmsim.report.names import factor_title
from glmsim.summary.fits import Fits

Item = TypeVar("Item")

TITLES = {"fpr95": "False positive rate", "power95": "Power", "lost": "Share of fits lost"}
_MAX_FACETS = 6


def levels(table: pl.DataFrame, column: str) -> list[Any]:
    return table[column].unique(maintain_order=True).to_list()


def pooled_over(fits: Fits, shown: list[str]) -> str:
    factors = fits.data_factors + effect_factor(fits) + fits.model_factors
    hidden = [name for name in factors if name not in shown]
    rest = [name for name in hidden if fits.selected[name].n_unique() > 1]
    return f" Pooled over {', '.join(map(factor_title, rest))}." if rest else ""


def first_of(items: list[Item], most: int, plural: str) -> tuple[list[Item], str]:
    """As many as a figure has room for, and what its caption must then say."""
    rest = f" Only the first {most} of {len(items):,} {plural} are drawn; --where picks others."
    return items[:most], rest * (len(items) > most)


def point_range(
    ax: Any, position: float, middle: float, low: float, high: float, **look: Any
) -> None:
    ax.plot([low, high], [position, position], color=look["color"])
    ax.plot(middle, position, markersize=6, **look)


def model_facets(fits: Fits) -> list[str]:
    """A formula or a prior can be biased where its family is sound, so each gets a panel."""
    facets = fits.model_factors[2:]
    return facets if facets and fits.selected.n_unique(facets) <= _MAX_FACETS else []


def effect_factor(fits: Fits) -> list[str]:
    """The effect is a factor of its own only where there are several non-zero ones."""
    sizes = fits.selected.filter(~pl.col("_is_null"))["effect_label"].n_unique()
    return ["effect_label"] if sizes > 1 else []


def facet_title(entry: dict[str, Any], facets: list[str], width: int) -> str:
    return style.wrap(
        ", ".join(entry[name] + " prior" * (name == "prior") for name in facets if entry[name]),
        width,
    )
