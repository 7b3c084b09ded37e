"""Numbers as text, for the terminal and for pages."""

import math

import polars as pl

from glmsim.distributions.priors import label

BLANK = "–"


def _decimals(values: pl.Series, digits: int) -> int:
    """Enough for the typical value of a column to show this many significant digits."""
    sizes = values.abs().filter(values.is_finite() & (values != 0))
    typical = float(sizes.median()) if len(sizes) else 0.5  # type: ignore[arg-type]
    return min(max(digits - 1 - math.floor(math.log10(typical)), 0), 12)


def cells(values: pl.Series, exact: bool = False) -> list[str]:
    """With `exact`, numbers are levels of a factor and are not rounded."""
    if exact or not values.dtype.is_numeric():
        return [BLANK if value is None else label(value) for value in values]
    decimals = max(_decimals(values, 4), 1) if values.dtype.is_float() else 0
    return [BLANK if value is None else f"{value:,.{decimals}f}" for value in values]


def with_errors(values: pl.Series, errors: pl.Series) -> list[str]:
    decimals = _decimals(errors if (errors > 0).any() else values, 2)
    return [
        BLANK
        if value is None
        else f"{value:z,.{decimals}f} ({BLANK if error is None else f'{error:,.{decimals}f}'})"
        for value, error in zip(values, errors, strict=True)
    ]


def measure_cells(table: pl.DataFrame, name: str) -> list[str]:
    """With its MCSE. That is 0 for a rate of 0 or 1, which gets its 95% limit instead."""
    texts = with_errors(table[name], table[f"{name}_mcse"])
    if f"{name}_lower" not in table.columns:
        return texts
    limits = table.select(name, f"{name}_lower", f"{name}_upper").rows()
    return [
        {0: f"0 (<{upper:.2g})", 1: f"1 (>{lower:.3g})"}[value] if value in (0, 1) else text
        for text, (value, lower, upper) in zip(texts, limits, strict=True)
    ]
