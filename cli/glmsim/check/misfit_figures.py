"""Figures that show where a model misfits."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from glmsim.check.compare import Checked
from glmsim.check.figures import category_axis, colour_of, draw_worm, smoothed
from glmsim.check.misfit import FITTED, is_categorical, slices
from glmsim.check.predict import Forecaster
from glmsim.formula.predictors import Table
from glmsim.report import style

_MAX_PANELS, _DRAWN_POINTS = 12, 2000
_LEVELS = (0.1, 0.5, 0.9)
_EXPECTED = (-1.2816, 0.0, 1.2816)
_SIMULATIONS, _MOST_BARS = 40, 60


def by_suspicion(fit: Checked, against: Table) -> list[str]:
    named = [test.against for test in sorted(fit.tests, key=lambda t: t.p_value) if test.against]
    return list(dict.fromkeys([*named, *against]))


def against_predictors(fit: Checked, against: Table) -> tuple[Figure, pl.DataFrame]:
    shown = by_suspicion(fit, against)[:_MAX_PANELS]
    names, residuals, curves = (
        [n for n in against if n in shown],
        fit.pointwise["residual"].clip(-8, 8),
        [],
    )
    figure, axes = style.panels(len(names), (3.1, 2.2), sharey=True)
    some = np.linspace(0, fit.n - 1, min(fit.n, _DRAWN_POINTS)).astype(int)
    for ax, name in zip(axes, names, strict=True):
        values = against[name]
        places = slices(values, int(np.clip(fit.n**0.4, 3, 15)))
        if is_text := values.dtype.kind != "f":
            category_axis(ax, np.unique(values).tolist())
        x = places + 0.3 * np.sin(np.arange(fit.n) * 12.9898) * 0.7 if is_text else values
        ax.plot(x[some], residuals[some], ".", color="#999999", markersize=2, rasterized=True)
        parts = [places == at for at in range(places.max() + 1)]
        middles = [at if is_text else np.median(values[own]) for at, own in enumerate(parts)]
        found = np.array([np.quantile(residuals[own], _LEVELS) for own in parts])
        ax.plot(middles, found, "o" if is_text else "o-", color=colour_of(fit), markersize=3)
        for level in _EXPECTED:
            ax.axhline(level, **style.GUIDE)
        ax.set_xlabel(name.removeprefix("the "))
        labels = np.unique(values).tolist() if is_text else [f"{v:.6g}" for v in middles]
        curves += [(name, at, *row) for at, row in zip(labels, found, strict=True)]
    figure.supylabel("quantile residual", size=9)
    return figure, pl.DataFrame(curves, ["against", "at", "q10", "q50", "q90"], orient="row")


def sliced_worms(fit: Checked, against: Table) -> Figure:
    name = next((n for n in by_suspicion(fit, against) if n != FITTED), FITTED)
    values, residuals = against[name], fit.pointwise["residual"]
    places = slices(values, 4 if fit.n < 600 else 6)
    largest = [
        at for at in sorted(np.argsort(-np.bincount(places))[:6]) if np.sum(places == at) > 1
    ]
    figure, axes = style.panels(max(len(largest), 1), (3.1, 1.9), sharey=True)
    for ax, at in zip(axes, largest, strict=False):
        own = values[places == at]
        draw_worm(
            ax,
            residuals[places == at],
            colour_of(fit),
            max(1.0, 14 * (len(largest) / fit.n) ** 0.5),
        )
        span = (
            str(own[0]).removesuffix(".0")
            if is_categorical(values)
            else f"{own.min():.4g} to {own.max():.4g}"
        )
        ax.set_title(style.wrap(f"{name}: {span}", 40))
    return figure


def predictive_check(fit: Checked, forecaster: Forecaster) -> tuple[Figure, pl.DataFrame, bool]:
    """Also whether it is a rootogram."""
    likelihood, scale = forecaster.assessment.likelihood, forecaster.scale
    rows = likelihood.rows[:: -(-fit.n // 20_000)]
    y, simulated = scale.offset + scale.width * rows.y, forecaster.simulate(rows, _SIMULATIONS, 0)
    figure, (ax,) = style.panels(1, (5.0, 2.4))
    if (
        likelihood.family.support(likelihood.link).is_discrete
        and np.ptp(np.quantile(y, [0, 0.97])) < _MOST_BARS
    ):
        values = np.arange(
            y.min() if y.min() < 0 else min(y.min(), np.nanmin(simulated)),
            min(y.max(), y.min() + _MOST_BARS) + 1,
        )
        seen = np.equal.outer(values, y).sum(axis=1)
        expected = np.array([np.sum(simulated == value) / _SIMULATIONS for value in values])
        ax.bar(values, np.sqrt(seen), bottom=np.sqrt(expected) - np.sqrt(seen), color="#bbbbbb")
        ax.plot(values, np.sqrt(expected), "o-", color=colour_of(fit))
        ax.axhline(0, color="#222222", linewidth=0.8)
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        ax.set(xlabel=fit.model.formula.left, ylabel="√ frequency")
        return figure, pl.DataFrame({"y": values, "observed": seen, "expected": expected}), True
    low, high = np.quantile(y, [0.002, 0.998])
    grid = np.linspace(low - 0.25 * (high - low), high + 0.25 * (high - low), 150)
    curves = np.array([smoothed(sample, grid, y) for sample in (y, *simulated)])
    ax.plot(grid, curves[1:].T, color=colour_of(fit), alpha=0.18, linewidth=0.7)
    ax.plot(grid, curves[0], color="#111111", linewidth=2)
    ax.set(xlabel=fit.model.formula.left, ylabel="density")
    columns = {"y": grid, "observed": curves[0]} | {
        f"simulated_{at}": c for at, c in enumerate(curves[1:], 1)
    }
    return figure, pl.DataFrame(columns), False
