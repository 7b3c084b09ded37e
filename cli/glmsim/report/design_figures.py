"""Figures of what was simulated: the true shapes, and the graph."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.patches import FancyArrowPatch

from glmsim.distributions.families import FAMILIES, Family
from glmsim.distributions.priors import Distribution, label
from glmsim.generators.condition import Condition
from glmsim.generators.graph import Graph
from glmsim.generators.variables import factors
from glmsim.numerics.elementary import Array
from glmsim.report import style
from glmsim.report.page import Exhibit
from glmsim.report.panels import first_of
from glmsim.summary.fits import Fits

_MAX_PANELS = 12


def _conditions(fits: Fits) -> list[Condition]:
    indices = fits.selected["_condition"].unique(maintain_order=True)
    return [fits.study.design.conditions[index] for index in indices]


def shapes(fits: Fits) -> list[Exhibit]:
    if fits.study.design.generator.own_code:
        return []
    by_shape: dict[str, dict[tuple[object, ...], Condition]] = {}
    for c in _conditions(fits):
        family = FAMILIES[c.family]
        # At the centre, few densities depend on the link.
        own_link = c.link if family.fixed_support is None or "location" not in c.values else None
        values = [
            v for name, v in c.values.items() if name.partition("[")[0] in family.true_values()
        ]
        by_shape.setdefault(c.shape, {}).setdefault((c.family, own_link, *values), c)
    drawn, omitted = first_of(list(by_shape.items()), _MAX_PANELS, "shapes")
    shown = [c for _, conditions in drawn for c in conditions.values()]
    links, curves = [c.link for c in shown], []
    trials = {"trials": float(np.median(fits.study.design.generator.own_trials).round())}

    figure, axes = style.panels(len(drawn), (3.1, 2.3))
    for ax, (shape, conditions) in zip(axes, drawn, strict=True):
        members = [(c, c.member(trials | c.truth(1))) for c in conditions.values()]
        ends = np.array([member.quantile([0.002, 0.97]) for _, member in members])
        is_unit = all(member.support(member.link).upper == 1 for _, member in members)
        low, high = (0, 1) if is_unit else (ends.min(), ends.max() + 0.1 * np.ptp(ends))
        tops = []
        for c, member in members:
            y, density, is_mass = _curve(member, low, high)
            look: dict[str, Any] = {
                "linestyle": style.dashes(c.link, links),
                "color": style.look(c.family)["color"],
            }
            ax.plot(y[~is_mass], density[~is_mass], **look)
            ax.plot(
                y[is_mass],
                density[is_mass],
                marker="o",
                markersize=3,
                linewidth=0.7 * is_mass.all(),
                **look,
            )
            tops += [*density[is_mass], *density[~is_mass][8:-8]]
            known = {"shape": shape, "family": c.family, "link": c.link}
            phi = pl.lit(c.truth(1).get("phi"), pl.Float64)
            curves.append(
                pl.DataFrame(known | {"y": y, "density": density}).insert_column(
                    3, phi.alias("phi")
                )
            )
        ax.set(title=label(shape), xlabel="y", ylim=(0, 1.1 * max(tops) or None))
    axes[0].set_ylabel("density")
    style.family_legend(figure, (c.family for c in shown), links, markers=False)
    caption = (
        "The density of the response where the linear predictor is at the location; dots are "
        "probabilities. Where a family has several curves, they are its links or its values of "
        "phi; a drawn value is that of replicate 1."
    )
    return [Exhibit("shapes", "The true shapes", caption + omitted, pl.concat(curves), figure)]


def _curve(member: Family, low: float, high: float) -> tuple[Array, Array, Array]:
    """Values of y, their densities, and which of those are probabilities."""
    support, y = member.support(member.link), np.linspace(low, high, 302)[1:-1]
    y = np.unique([*support.atoms, *(y.round() if support.is_discrete else y)])
    is_possible = (
        member.takes(member.link, y, member.trials) if member.has_trials else support.contains(y)
    )
    y = y[is_possible]
    return y, np.exp(member.log_density(y)), support.has_mass_at(y)


def graph(fits: Fits) -> list[Exhibit]:
    generator, conditions = fits.study.design.generator, _conditions(fits)
    if not isinstance(generator, Graph):
        return []
    edges = [
        (name, v.name, f"{term}_{v.name}")
        for v in generator.variables
        for term in v.parents
        for name in dict.fromkeys(factor.name for factor in factors(term))
    ]
    edges.append((generator.treatment, generator.response, "effect"))
    edges += [(v.name, generator.response, "") for v in generator.variables if v.is_parameter]
    places = _layout(generator, edges)
    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    figure, axes = style.grid(1, 1, (min(1.7 * width + 1, 11), min(1.4 * height + 1.2, 11)))
    ax = axes[0, 0]
    ax.set(xlim=(-0.4, width + 0.4), ylim=(-0.5, height + 0.5))
    ax.axis("off")
    nodes = {}
    for name, place in places.items():
        is_key = name in (generator.treatment, generator.response)
        box = {"boxstyle": "round,pad=0.55", "facecolor": "#dcd8f0" if is_key else "white"}
        nodes[name] = ax.text(
            *place, name, ha="center", va="center", size=11, bbox=box
        ).get_bbox_patch()
    rows = []
    for index, (parent, child, key) in enumerate(edges):
        values = list(dict.fromkeys(c.values[key] for c in conditions if key in c.values))
        numbers = [value for value in values if not isinstance(value, Distribution)]
        text = " or ".join(f"{v:.3g}" if v in numbers else label(v) for v in values)
        if len(values) > 3:
            text = f"{min(numbers):.3g} to {max(numbers):.3g}" if numbers == values else "varies"
        if (term := key.removesuffix(f"_{child}")) not in (parent, "effect", ""):
            text = f"{term}: {text}"
        earlier = sum(edge[:2] == (parent, child) for edge in edges[:index])
        start, end = np.array(places[parent]), np.array(places[child])
        bend = 0.3 if end[0] - start[0] > 1 and end[1] == start[1] else 0.0
        colour = "#332288" if key == "effect" else "#555555"
        ax.add_patch(
            FancyArrowPatch(
                places[parent],
                places[child],
                patchA=nodes[parent],
                patchB=nodes[child],
                color=colour,
                arrowstyle="-|>",
                mutation_scale=14,
                connectionstyle=f"arc3,rad={bend}",
                linewidth=2 if key == "effect" else 1,
            )
        )
        middle = (start + end) / 2 - [0, 0.55 * bend * (end[0] - start[0]) + 0.14 * earlier]
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(*middle, text, ha="center", va="center", size=8, color=colour, bbox=backing)
        rows += [(parent, child, key, "; ".join(map(label, values)))] * bool(key)
    table = pl.DataFrame(rows, schema=["parent", "child", "name", "values"], orient="row")
    caption = (
        f"Arrows carry their coefficients. The study is of the effect of {generator.treatment}."
    )
    return [Exhibit("graph", "The data-generating graph", caption, table, figure)]


def _layout(generator: Graph, edges: list[tuple[str, str, str]]) -> dict[str, tuple[float, float]]:
    """Causes to the left of their effects, with the treatment and the response on one line."""
    depth: dict[str, int] = {}
    for variable in generator.variables:
        depth[variable.name] = max(
            (depth[p] + 1 for p, c, _ in edges if c == variable.name), default=0
        )
    for name in reversed(depth):  # then each as close to its children as it can be
        depth[name] = min((depth[c] - 1 for p, c, _ in edges if p == name), default=depth[name])
    places: dict[str, tuple[float, float]] = {}
    for name in sorted(
        depth, key=lambda name: name not in (generator.treatment, generator.response)
    ):
        reach = max((abs(depth[p] - depth[c]) for p, c, _ in edges if name in (p, c)), default=0)
        is_key = name in (generator.treatment, generator.response)
        side = 1 if reach > 1 and any(p == name for p, _, _ in edges) else -1
        rows = (
            [0]
            if is_key
            else [sign * step for step in range(1, len(depth)) for sign in (side, -side)]
        )
        places[name] = next(
            spot for row in rows if (spot := (depth[name], row)) not in places.values()
        )
    bottom = min(row for _, row in places.values())
    return {name: (column, row - bottom) for name, (column, row) in places.items()}
