"""Figures of what was simulated: the true shapes, and the graph."""

import numpy as np
import polars as pl
from matplotlib.patches import FancyArrowPatch

from glmsim.dataset.generate import Condition, Dataset
from glmsim.dataset.graph import Graph
from glmsim.dataset.values import Drawn, label
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.report import style
from glmsim.report.page import Exhibit
from glmsim.summary.fits import Fits

_MAX_PANELS = 12


def _conditions(fits: Fits) -> list[Condition]:
    indices = fits.selected["_condition"].unique(maintain_order=True)
    return [fits.study.design.conditions[index] for index in indices]


def shapes(fits: Fits) -> list[Exhibit]:
    by_shape: dict[str, dict[tuple[object, ...], Condition]] = {}
    for c in _conditions(fits):
        # At the centre, only the transformed normal's density depends on the link.
        own_link = c.link if FAMILIES[c.family].fixed_support is None else None
        key = (c.family, own_link, c.values["location"], c.values["phi"])
        by_shape.setdefault(c.shape, {}).setdefault(key, c)
    by_shape = dict(list(by_shape.items())[:_MAX_PANELS])
    shown = [c for conditions in by_shape.values() for c in conditions.values()]
    links = [c.link for c in shown]

    figure, axes = style.panels(len(by_shape), (3.1, 2.3))
    curves = []
    for ax, (shape, conditions) in zip(axes, by_shape.items(), strict=True):
        members = []
        for c in conditions.values():
            truth, link = Dataset(fits.study.design.process, c, 1).truth, LINKS[c.link]
            eta = link.eta(np.array(truth["location"]))
            members.append((c, FAMILIES[c.family](link, eta, truth["phi"])))
        ends = np.array([member.quantile([0.002, 0.97]) for _, member in members])
        is_unit = all(member.support(member.link).upper == 1 for _, member in members)
        low, high = (0, 1) if is_unit else (ends.min(), ends.max() + 0.1 * np.ptp(ends))
        y = np.linspace(low, high, 302)[1:-1]
        tops = []
        for c, member in members:
            density = np.where(
                member.support(member.link).contains(y), np.exp(member.log_density(y)), 0
            )
            colour = style.look(c.family)["color"]
            ax.plot(y, density, linestyle=style.dashes(c.link, links), color=colour)
            tops.append(density[8:-8].max())
            known = {"shape": shape, "family": c.family, "link": c.link, "phi": float(member.phi)}
            curves.append(pl.DataFrame(known | {"y": y, "density": density}))
        ax.set(title=style.name(shape), xlabel="y", ylim=(0, 1.1 * max(tops) or None))
    axes[0].set_ylabel("density")
    style.family_legend(figure, (c.family for c in shown), links, markers=False)
    caption = (
        "The density of the response where the linear predictor is at the location. Where a "
        "family has several curves, they are its links or its values of phi; a drawn value is "
        "that of replicate 1."
    )
    return [Exhibit("shapes", "The true shapes", caption, pl.concat(curves), figure)]


def graph(fits: Fits) -> list[Exhibit]:
    process, conditions = fits.study.design.process, _conditions(fits)
    if not isinstance(process, Graph):
        return []
    edges = [(p, v.name, f"{p}_{v.name}") for v in process.variables for p in v.parents]
    edges.append((process.treatment, process.response, "effect"))
    places = _layout(process, edges)
    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    figure, axes = style.grid(1, 1, (min(1.7 * width + 1, 11), min(1.4 * height + 1.2, 11)))
    ax = axes[0, 0]
    ax.set(xlim=(-0.4, width + 0.4), ylim=(-0.5, height + 0.5))
    ax.axis("off")
    nodes = {}
    for name, place in places.items():
        is_key = name in (process.treatment, process.response)
        box = {"boxstyle": "round,pad=0.55", "facecolor": "#dcd8f0" if is_key else "white"}
        nodes[name] = ax.text(
            *place, name, ha="center", va="center", size=11, bbox=box
        ).get_bbox_patch()
    rows = []
    for parent, child, key in edges:
        values = list(dict.fromkeys(c.values[key] for c in conditions))
        numbers = [value for value in values if not isinstance(value, Drawn)]
        text = " or ".join(f"{v:.3g}" if v in numbers else label(v) for v in values)
        if len(values) > 3:
            text = f"{min(numbers):.3g} to {max(numbers):.3g}" if numbers == values else "varies"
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
        middle = (start + end) / 2 - [0, 0.55 * bend * (end[0] - start[0])]
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(*middle, text, ha="center", va="center", size=8, color=colour, bbox=backing)
        rows.append((parent, child, key, "; ".join(map(label, values))))
    table = pl.DataFrame(rows, schema=["parent", "child", "name", "values"], orient="row")
    caption = f"Arrows carry their coefficients. The study is of the effect of {process.treatment}."
    return [Exhibit("graph", "The data-generating graph", caption, table, figure)]


def _layout(process: Graph, edges: list[tuple[str, str, str]]) -> dict[str, tuple[float, float]]:
    """Causes to the left of their effects, with the treatment and the response on one line."""
    depth: dict[str, int] = {}
    for variable in process.variables:
        depth[variable.name] = max(
            (depth[p] + 1 for p, c, _ in edges if c == variable.name), default=0
        )
    for name in reversed(depth):  # then each as close to its children as it can be
        depth[name] = min((depth[c] - 1 for p, c, _ in edges if p == name), default=depth[name])
    places: dict[str, tuple[float, float]] = {}
    for name in sorted(depth, key=lambda name: name not in (process.treatment, process.response)):
        reach = max((abs(depth[p] - depth[c]) for p, c, _ in edges if name in (p, c)), default=0)
        is_key = name in (process.treatment, process.response)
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
