"""Figures of what a model says each predictor does."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from glmsim.check.compare import Checked
from glmsim.check.figures import category_axis, colour_of
from glmsim.check.predict import Forecaster
from glmsim.check.problem import Problem
from glmsim.formula.formula import qualified
from glmsim.numerics.elementary import Array
from glmsim.report import style

_MAX_PANELS, _POINTS = 12, 60


def _is_factor(fit: Checked, name: str, values: Array) -> bool:
    is_named = name in fit.model.formula.categorical
    return values.dtype.kind != "f" or is_named or len(np.unique(values)) <= 2


def effect_plots(
    problem: Problem, fit: Checked, forecaster: Forecaster
) -> tuple[Figure, pl.DataFrame]:
    formula, table, typical = fit.model.formula, problem.data.table, {}
    for name in formula.needed:
        distinct, counts = np.unique(table[name], return_counts=True)
        is_factor = _is_factor(fit, name, table[name])
        middle = counts.argmax() if is_factor else counts.cumsum().searchsorted(fit.n / 2)
        typical[name] = distinct[middle : middle + 1]
    names, tables = formula.predictors[:_MAX_PANELS], []
    figure, axes = style.panels(len(names), (3.1, 2.1))
    for ax, name in zip(axes, names, strict=True):
        values, is_factor = table[name], _is_factor(fit, name, table[name])
        x = np.unique(values) if is_factor else np.linspace(values.min(), values.max(), _POINTS)
        x = np.array(problem.data.levels[name], object) if name in problem.data.levels else x
        rows = problem.frame_of(fit.model).rows_of(
            {k: v.repeat(len(x)) for k, v in typical.items()} | {name: x}
        )
        found = forecaster.expected(rows.in_typical_groups)
        mean, lower, upper = (found[key] for key in ("mean", "q025", "q975"))
        labels = [str(v).removesuffix(".0") if is_factor else f"{v:.6g}" for v in x.tolist()]
        if is_factor:
            ax.vlines(range(len(x)), lower, upper, color=colour_of(fit))
            ax.plot(mean, "o", color=colour_of(fit))
            category_axis(ax, labels)
        else:
            ax.fill_between(x, lower, upper, color=colour_of(fit), alpha=0.2, linewidth=0)
            ax.plot(x, mean, color=colour_of(fit))
        ax.set_xlabel(name)
        tables.append(
            pl.DataFrame(
                {"predictor": name, "at": labels, "mean": mean, "q025": lower, "q975": upper}
            )
        )
    figure.supylabel(f"expected {formula.left}", size=9)
    return figure, pl.concat(tables)


def smooth_plots(problem: Problem, fit: Checked) -> tuple[Figure, pl.DataFrame]:
    smooths = [
        (p, s) for p, own in problem.frame_of(fit.model).predictors.items() for s in own.smooths
    ]
    figure, axes = style.panels(len(smooths), (3.3, 2.1))
    tables = []
    for ax, (parameter, smooth) in zip(axes, smooths, strict=True):
        values, name = smooth.seen, qualified(parameter, smooth.name)
        x = np.linspace(values.min(), values.max(), 100)
        draws = [fit.marginals[qualified(parameter, n)].chains.ravel() for n in smooth.names]
        curves = smooth.basis(x) @ np.array(draws)
        lower, upper = np.quantile(curves, [0.025, 0.975], axis=1)
        ax.fill_between(x, lower, upper, color=colour_of(fit), alpha=0.2, linewidth=0)
        ax.plot(x, curves.mean(axis=1), color=colour_of(fit))
        rug = np.unique(np.quantile(values, np.linspace(0, 1, 300), method="nearest"))
        ax.plot(
            rug, np.full(len(rug), 0.015), "|", color="#777777", transform=ax.get_xaxis_transform()
        )
        ax.set(xlabel=smooth.column, title=f"{name}, {fit.edf[name]:.1f} edf")
        columns = {
            "column": smooth.column,
            "x": x,
            "mean": curves.mean(axis=1),
            "q025": lower,
            "q975": upper,
        }
        tables.append(
            pl.DataFrame(
                columns | {"parameter": parameter, "smooth": smooth.name, "edf": fit.edf[name]}
            )
        )
    return figure, pl.concat(tables)
