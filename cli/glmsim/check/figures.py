"""The residual plots that every model gets, and what the other figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage, special

from glmsim.check.compare import Checked
from glmsim.metrics.scores import normal_positions
from glmsim.numerics.elementary import Array
from glmsim.report import style

_DRAWN_POINTS, _LABELLED = 300, 20


def colour_of(fit: Checked) -> str:
    return style.look(style.analyst_family(fit.model.family, fit.model.link))["color"]


def category_axis(ax: Axes, labels: list[str]) -> None:
    step, is_crowded = -(-len(labels) // _LABELLED), sum(map(len, labels)) > 30
    ax.set_xticks(
        range(0, len(labels), step),
        [text[:14] for text in labels[::step]],
        rotation=90 * is_crowded,
    )
    ax.set_xlim(-0.6, len(labels) - 0.4)


def smoothed(values: Array, grid: Array, like: Array) -> Array:
    """A kernel density on an even grid, with the bandwidth that Silverman's rule gives `like`."""
    step, spread = (
        grid[1] - grid[0],
        min(like.std(), np.ptp(np.quantile(like, [0.25, 0.75])) / 1.34),
    )
    counts = np.histogram(values, len(grid), (grid[0] - step / 2, grid[-1] + step / 2))[0]
    width = 0.9 * (spread or like.std()) * len(like) ** -0.2 / step
    return ndimage.gaussian_filter1d(counts / len(values) / step, max(width, 0.5), mode="constant")


def _normal_density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _quantiles(residuals: Array) -> tuple[Array, Array]:
    """Expected and seen, at points evenly spaced along the axis, which keeps all in the tails."""
    expected, count = normal_positions(len(residuals)), len(residuals)
    evenly = np.searchsorted(expected, np.linspace(expected[0], expected[-1], _DRAWN_POINTS))
    shown = np.unique(evenly.clip(max=count - 1)) if count > _DRAWN_POINTS else np.arange(count)
    return expected[shown], np.sort(residuals).clip(-40, 40)[shown]


def draw_worm(ax: Axes, residuals: Array, colour: str, reach: float) -> None:
    x, y = _quantiles(residuals)
    z = np.linspace(x[0], x[-1], 100)
    band = 1.96 * np.sqrt(special.ndtr(z) * special.ndtr(-z) / len(residuals)) / _normal_density(z)
    ax.fill_between(z, -band, band, color="#dddddd")
    ax.axhline(0, **style.GUIDE)
    is_beyond = np.abs(y - x) > reach
    ax.plot(x[~is_beyond], (y - x)[~is_beyond], ".", color=colour, markersize=3)
    ax.plot(x[is_beyond], reach * np.sign(y - x)[is_beyond], "x", color=colour, markersize=4)
    ax.set(xlabel="normal quantile", ylabel="deviation", ylim=(-1.05 * reach, 1.05 * reach))


def residual_plots(fit: Checked) -> Figure:
    residuals, colour = fit.pointwise["residual"], colour_of(fit)
    figure, (histogram, qq, worm) = style.panels(3, (3.1, 2.1))
    # Their labels are always short, and finding a layout takes as long as drawing.
    figure.set_layout_engine(None)
    figure.subplots_adjust(0.055, 0.17, 0.99, 0.9, wspace=0.28)
    low, high = max(min(residuals.min(), -4), -8), min(max(residuals.max(), 4), 8)
    bins, z = (
        np.linspace(low, high, int(np.clip(1.5 * fit.n**0.45, 12, 70))),
        np.linspace(low, high, 200),
    )
    inside = residuals.clip(low, high)
    histogram.stairs(
        np.histogram(inside, bins, density=True)[0], bins, fill=True, color=colour, alpha=0.35
    )
    histogram.plot(z, _normal_density(z), **style.GUIDE | {"color": "#222222"})
    histogram.plot(z, smoothed(inside, z, inside), color=colour)
    histogram.set(title="Histogram", xlabel="quantile residual", ylabel="density")
    qq.axline((0, 0), slope=1, **style.GUIDE)
    qq.plot(*_quantiles(residuals), ".", color=colour, markersize=3)
    qq.set(title="Q-Q plot", xlabel="normal quantile", ylabel="residual")
    draw_worm(worm, residuals, colour, max(0.8, 12 / fit.n**0.5))
    worm.set_title("Worm plot")
    return figure
