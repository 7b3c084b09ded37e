"""The look of every figure."""

import math
import textwrap
import zlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from glmsim.distributions.families import FAMILIES
from glmsim.summary.auc_model import LINEAR

RC: Any = {
    **{"font.size": 9, "axes.titlesize": 9.5, "legend.frameon": False, "lines.markersize": 4.5},
    **{"axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True},
    **{"axes.grid": True, "grid.color": "#ececec", "lines.linewidth": 1.4},
    "text.parse_math": False,  # a $ in a user's label is a dollar
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
GUIDE: Any = {"color": "#777777", "linewidth": 0.8, "linestyle": "--", "zorder": 1}

# Paul Tol's "muted" scheme and more of his, for colour-blind readers. Markers differ too.
COLOURS = (
    *("#332288", "#CC6677", "#117733", "#0077BB", "#999933", "#882255", "#44AA99", "#AA4499"),
    *("#EE7733", "#88CCEE", "#DDCC77", "#CC3311", "#4477AA", "#228833", "#AA3377", "#009988"),
    *("#997700", "#6699CC", "#994455", "#004488", "#EE3377", "#666633", "#663333"),
)
_DASHES = {
    "cauchit": "--",
    "cloglog": ":",
    "softplus": "-.",
    "probit": (0, (5, 1)),
    "loglog": (0, (1, 3)),
    "inverse": (0, (3, 4)),
}
_MARKERS = "os^Dv<>PXph"


def look(family: str) -> dict[str, Any]:
    if family == LINEAR:
        return {"color": "#222222", "marker": "*"}
    index = list(FAMILIES).index(family) if family in FAMILIES else zlib.crc32(family.encode())
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def dashes(link: str, shown: Collection[str]) -> Any:
    """Each range's usual link is solid, unless a figure shows both."""
    return (
        (0, (7, 1.5, 1, 1.5, 1, 1.5))
        if link == "log" and "logit" in shown
        else _DASHES.get(link, "-")
    )


def analyst_family(family: str, link: str) -> str:
    """Linear regression is shown apart from the normal family under other links."""
    return LINEAR if (family, link) == ("normal", "identity") else family


def model_name(family: str, link: str) -> str:
    return f"{family}:{link}" if link else family


def wrap(text: str, width: int = 30) -> str:
    return textwrap.fill(text, width)


def grid(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, Any]:
    figure = Figure((max(size[0] * columns + 1, 5.5), size[1] * rows + 0.8), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def panels(
    count: int, size: tuple[float, float], across: int = 3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / across)
    figure, axes = grid(rows, math.ceil(count / rows), size, **shared)
    for index, unused in enumerate(np.ravel(axes)[count:], count):
        unused.remove()
        axes.flat[index - axes.shape[1]].xaxis.set_tick_params(labelbottom=True)
    return figure, list(np.ravel(axes)[:count])


def family_legend(
    figure: Figure, families: Iterable[str], links: Iterable[str] = (), markers: bool = True
) -> None:
    bare: dict[str, Any] = {} if markers else {"marker": ""}
    handles = [Line2D([], [], label=f, **look(f) | bare) for f in dict.fromkeys(families)]
    named = [link for link in dict.fromkeys(links) if link not in ("identity", "")]
    if len(named) > 1:
        handles += [
            Line2D([], [], color="#777777", linestyle=dashes(n, named), label=n) for n in named
        ]
    across = max(2, int(figure.get_figwidth() / 1.6))
    figure.legend(handles=handles, loc="outside upper center", ncols=min(len(handles), across))
