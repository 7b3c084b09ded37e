"""Try a design's conditions and formulas on some rows, and refuse those that could not be run."""

import numpy as np

from glmsim.config.document import MisplacedError
from glmsim.config.schema import Config
from glmsim.design.design import describe_condition
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.errors import FitError, InputError, unknown
from glmsim.fitting.estimands import COEFFICIENT
from glmsim.formula.formula import Formula
from glmsim.formula.frame import TRIALS, Frame, outcome
from glmsim.formula.predictors import Table
from glmsim.generators.base import Generator
from glmsim.generators.condition import Condition
from glmsim.generators.dataset import MIN_KEPT_SHARE, Dataset
from glmsim.model.model import Model
from glmsim.numerics.basis import SPARE_ROWS, Basis
from glmsim.numerics.elementary import quiet
from glmsim.numerics.streams import stream

# Without a stated boundary, at most this share of rows may be lost to rounding.
MAX_UNSTATED_LOSS = 0.001
# The larger trial measures a share of 0.1% to a tenth of itself.
_ROWS, _MORE_ROWS = 2000, 100_000


def try_conditions(
    generator: Generator, conditions: list[Condition], notes: list[str], may_lose: bool
) -> Table:
    """Returns some rows to try formulas on. `may_lose` lets any condition be truncated."""
    losses: dict[str, float] = {}
    rows: Table = {}
    for condition in conditions:
        table, shares = _losses(generator, condition, _ROWS)
        rows, name = rows | table, describe_condition(condition)
        if max(shares) > 1 - MIN_KEPT_SHARE:
            raise MisplacedError(
                ("data",),
                f"{name} puts {max(shares):.1%} of its responses on the boundary, where rows are "
                "dropped; change its location or phi",
            )
        is_stated = condition.within or (condition.boundary and not condition.support.is_discrete)
        if not (is_stated or may_lose):
            _require_whole(generator, condition, table, float(np.mean(shares)))
        losses[name] = float(np.mean(shares))
    if heavy := [name for name, loss in losses.items() if loss > 0.01]:
        worst = max(heavy, key=losses.__getitem__)
        notes.append(
            f"data: {len(heavy)} of the conditions redraw over 1% of their rows at the boundary, "
            f"so their truths are truncated; the most is {losses[worst]:.0%}, for {worst}"
        )
    return generator.own_rows or rows


def _losses(generator: Generator, condition: Condition, count: int) -> tuple[Table, list[float]]:
    shares = []
    for replicate in range(1, (10 if condition.is_drawn else 1) + 1):
        dataset = Dataset(generator, condition, replicate)
        rows = max(count, condition.n * bool(generator.clusters))
        table, inside = dataset.candidates(stream(dataset.id, "trial"), rows)
        shares.append(1 - float(inside.mean()))
    kept = np.flatnonzero(inside)[:: max(len(inside) // _ROWS, 1)]  # from all of the groups
    return {name: np.resize(values[kept], _ROWS) for name, values in table.items()}, shares


def _require_whole(generator: Generator, condition: Condition, table: Table, lost: float) -> None:
    y, support = table[generator.response], condition.support
    gaps = np.minimum((y - support.lower) ** 0.1, support.upper - y)[~support.has_mass_at(y)]
    is_near = lost or condition.link == "inverse" or (gaps < 1e-10).any()
    if is_near and lost < 10 * MAX_UNSTATED_LOSS:
        lost = float(np.mean(_losses(generator, condition, _MORE_ROWS)[1]))
    if lost <= MAX_UNSTATED_LOSS:
        return
    if condition.link == "inverse":
        cause = "have a linear predictor below 0, which the inverse link cannot take"
    elif support.is_discrete:
        cause = "are counts too large for double precision"
    else:
        cause = "lie so near the boundary that double precision cannot tell them from it"
    remedy = ", or state one, such as boundary: 1e-6, to study the truncated distribution"
    raise MisplacedError(
        ("data",),
        f"{describe_condition(condition)}: {lost:.2%} of its responses {cause}, and redrawing "
        f"them would change the truth. Change its values{remedy * (not support.is_discrete)}",
    )


def try_formulas(config: Config, generator: Generator, table: Table) -> list[str]:
    """Refuse a formula that no dataset could be fitted with. Returns the terms of them all."""
    terms: list[str] = []
    for index, formula in enumerate(config.fit.formula if config.fit else []):
        try:
            terms += _try_formula(formula, generator, table, config)
        except FitError as error:
            raise MisplacedError(("fit", "formula", index), f"{formula.text!r}: {error}") from None
        except InputError as error:
            raise MisplacedError(("fit", "formula", index), str(error)) from None
    return list(dict.fromkeys(terms))


def _try_formula(formula: Formula, generator: Generator, table: Table, config: Config) -> list[str]:
    if generator.response not in (formula.left, *formula.outcome_columns):
        raise InputError(f"{formula.text!r} must have the response {generator.response!r}")
    drawn = formula.outcome_columns if formula.left == generator.response else []
    for name in formula.needed:
        if name not in (*table, *drawn):
            raise InputError(unknown("variable", name, sorted(table)))
    if generator.response in formula.predictors:
        raise InputError(f"{formula.text!r} has the response among its predictors")
    frame = Frame(formula, table, generator.levels)
    if generator.treatment not in formula.predictors:
        raise InputError(f"{formula.text!r} must hold the treatment {generator.treatment!r}")
    if COEFFICIENT in config.estimands:
        columns = frame.mu.effect_indices(generator.treatment, len(generator.contrasts))
        arms = generator.arms(table)[: len(columns) + 1]
        first, *others = (
            frame.mu.matrix(table | {generator.treatment: x})[:, columns] for x in arms
        )
        if not np.allclose(np.array(others) - first, np.eye(len(columns))[:, None]):
            raise InputError(f"{formula.text!r} codes the treatment otherwise than the truth does")
    if not generator.own_code and min(config.data.n) < (needed := len(frame.names) + SPARE_ROWS):
        raise InputError(f"{formula.text!r} needs n of {needed} or more")
    for predictors in frame.predictors.values():
        Basis(predictors.x[:, predictors.unpenalised])
    if not all(np.isfinite(offset).all() for offset in frame.rows.offsets.values()):
        raise InputError(f"{formula.text!r}: an offset is undefined in some rows")
    for group in frame.rows.groups:
        if not 1 < group.count < len(frame.rows) + bool(generator.clusters):
            raise InputError(f"{formula.text!r}: {group.name} must name groups of rows")
    return frame.parametric + frame.spreads


@quiet
def takes(model: Model, generator: Generator, condition: Condition, table: Table) -> bool:
    """Whether the model can be fitted to any response that the condition may give."""
    if generator.own_code:
        return bool(
            FAMILIES[model.family].takes(LINKS[model.link], *outcome(model.formula, table)).all()
        )
    y = condition.support.examples()
    rows = {name: np.resize(values, len(y)) for name, values in table.items()}
    if generator.own_rows and FAMILIES[condition.family].has_trials:
        y = np.minimum(y, np.resize(generator.own_trials, len(y)))
    elif isinstance(trials := condition.values.get(TRIALS), float):
        rows[TRIALS] = np.full(len(y), trials)
    elif TRIALS in rows and TRIALS not in generator.columns:  # it is another condition's
        del rows[TRIALS]
        if TRIALS in model.formula.needed:
            return False
    left = outcome(model.formula, rows | {generator.response: y})
    return bool(FAMILIES[model.family].takes(LINKS[model.link], *left).all())
