"""How models and conditions are named in sentences."""

from typing import Any

import polars as pl

from glmsim.distributions.priors import label

_LISTED = 6
_TITLES = {"data_family": "true family", "data_link": "true link", "effect_label": "effect"}
_TITLES |= {"fit_family": "fitted family", "fit_link": "fitted link"}


def factor_title(name: str) -> str:
    return _TITLES.get(name, name)


def model_label(entry: dict[str, Any]) -> str:
    if not entry["fit_link"]:  # one of the user's own methods
        return entry["fit_family"]
    extras = [entry["formula"]] if "formula" in entry else []
    extras += [f"{entry['prior']} prior"] if "prior" in entry else []
    return f"{entry['fit_family']}:{entry['fit_link']}" + (
        f" ({', '.join(extras)})" if extras else ""
    )


def model_labels(table: pl.DataFrame) -> list[str]:
    return [model_label(entry) for entry in table.iter_rows(named=True)]


def listing(items: list[str]) -> str:
    rest = f", and {len(items) - _LISTED} more" if len(items) > _LISTED + 1 else ""
    return ", ".join(items[:_LISTED] if rest else items) + rest


def named_models(some: pl.DataFrame, models: pl.DataFrame) -> str:
    """A family and link is named once if all its formulas and priors are among `some`."""
    names = []
    for (family, link), part in some.group_by("fit_family", "fit_link", maintain_order=True):
        is_whole = len(part) == len(models.filter(fit_family=family, fit_link=link))
        names += [f"{family}:{link}"] if is_whole and link else model_labels(part)
    return listing(names)


def place(entry: dict[str, Any], factors: list[str]) -> str:
    levels = (f"{factor_title(f)} {label(entry[f])}" for f in factors if entry[f] is not None)
    return ", ".join(levels) or "the one condition"
