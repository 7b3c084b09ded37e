"""R's ns(). Importing this loads formulaic."""

from typing import Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform
from scipy.interpolate import CubicSpline

from glmsim.numerics.elementary import Array


@stateful_transform  # type: ignore[untyped-decorator]
def natural_spline(x: Any, df: int = 1, _state: Any = None) -> dict[int, Array]:
    """It has R's knots, and so R's fit.

    Each coefficient is the rise from the first knot to another.
    """
    x = np.asarray(x, dtype=float)
    knots = _state.setdefault("knots", np.quantile(x, np.linspace(0, 1, df + 1)))
    if df < 1 or not (np.diff(knots) > 0).all():
        raise ValueError("ns() needs a df from 1, and more distinct values than this")
    spline, inside = (
        CubicSpline(knots, np.eye(df + 1), bc_type="natural"),
        x.clip(knots[0], knots[-1]),
    )
    columns = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    return dict(enumerate(columns.T[1:], 1))
