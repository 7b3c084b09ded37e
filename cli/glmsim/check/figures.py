"""Residual plots and fitted smooths."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy import special

from glmsim.check.compare import Checked
from glmsim.check.problem import Problem
from glmsim.formula.formula import qualified
from glmsim.metrics.scores import normal_positions
from glmsim.numerics.elementary import Array
from glmsim.report import style

_DRAWN_POINTS = 3000


def _colour(fitted: Checked) -> str:
    return style.look(style.analyst_family(fitted.model.family, fitted.model.link))["color"]


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def residual_plots(fitted: Checked, worm_reach: float) -> Figure:
    ordered = np.sort(fitted.pointwise["residual"]).clip(-40, 40)
    count, colour = len(ordered), _colour(fitted)
    expected = normal_positions(count)
    figure, (histogram, qq, worm) = style.panels(3, (3.1, 2.1))

    low, high = max(min(ordered[0], -4), -8), min(max(ordered[-1], 4), 8)
    bins = np.linspace(low, high, int(np.clip(1.5 * count**0.45, 12, 70)))
    histogram.hist(ordered.clip(low, high), bins.tolist(), density=True, color=colour, alpha=0.55)
    z = np.linspace(low, high, 200)
    histogram.plot(z, _normal_density(z), color="#222222")
    histogram.set(title="Histogram", xlabel="quantile residual", ylabel="density")

    # Points evenly spaced along the axis, which keeps all of those in the tails.
    evenly = np.searchsorted(expected, np.linspace(expected[0], expected[-1], _DRAWN_POINTS))
    shown = np.unique(evenly.clip(max=count - 1)) if count > _DRAWN_POINTS else np.arange(count)
    x, y = expected[shown], ordered[shown]
    qq.axline((0, 0), slope=1, **style.GUIDE)
    qq.plot(x, y, ".", color=colour, markersize=3)
    qq.set(title="Q-Q plot", xlabel="normal quantile", ylabel="residual")

    z = np.linspace(x[0], x[-1], 200)
    band = 1.96 * np.sqrt(special.ndtr(z) * special.ndtr(-z) / count) / _normal_density(z)
    worm.fill_between(z, -band, band, color="#dddddd")
    worm.axhline(0, **style.GUIDE)
    is_beyond = np.abs(y - x) > worm_reach
    worm.plot(x[~is_beyond], (y - x)[~is_beyond], ".", color=colour, markersize=3)
    worm.plot(x[is_beyond], worm_reach * np.sign(y - x)[is_beyond], "x", color=colour, markersize=4)
    worm.set(
        title="Worm plot",
        xlabel="normal quantile",
        ylabel="deviation",
        ylim=(-1.05 * worm_reach, 1.05 * worm_reach),
    )
    return figure


def smooth_plots(problem: Problem, fitted: Checked) -> tuple[Figure, pl.DataFrame]:
    smooths = [(p, s) for p, own in problem.frame.predictors.items() for s in own.smooths]
    figure, axes = style.panels(len(smooths), (3.3, 2.1))
    tables = []
    for ax, (parameter, smooth) in zip(axes, smooths, strict=True):
        values = problem.data.table[smooth.column]
        x = np.linspace(values.min(), values.max(), 100)
        draws = [fitted.marginals[qualified(parameter, n)].chains.ravel() for n in smooth.names]
        curves = smooth.basis(x) @ np.array(draws)
        lower, upper = np.quantile(curves, [0.025, 0.975], axis=1)
        ax.fill_between(x, lower, upper, color=_colour(fitted), alpha=0.2, linewidth=0)
        ax.plot(x, curves.mean(axis=1), color=_colour(fitted))
        rug = np.unique(np.quantile(values, np.linspace(0, 1, 300), method="nearest"))
        ax.plot(
            rug, np.full(len(rug), 0.015), "|", color="#777777", transform=ax.get_xaxis_transform()
        )
        ax.set(xlabel=smooth.column, ylabel=qualified(parameter, f"s({smooth.column})"))
        columns = {
            "column": smooth.column,
            "x": x,
            "mean": curves.mean(axis=1),
            "q025": lower,
            "q975": upper,
            "parameter": parameter,
        }
        tables.append(pl.DataFrame(columns))
    return figure, pl.concat(tables)
