"""The paper's beta regression of each cell's AUC on the design, fitted with our own engine."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import linalg, special

from glmsim.design.columns import QUANTILES
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.parameters import MU
from glmsim.engines.draws import Settings
from glmsim.engines.fast import sampler as fast
from glmsim.engines.survey import Survey
from glmsim.formula.frame import Rows
from glmsim.model.likelihood import Likelihood
from glmsim.model.posterior import Posterior
from glmsim.model.prior import Prior
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.newton import find_mode
from glmsim.numerics.streams import stream
from glmsim.summary.fits import Fits
from glmsim.summary.grouping import codes
from glmsim.summary.measures import RATES, summarize

LINEAR = "normal:identity"
_INTERACTIONS = (["fit_link", "data_link"], ["fit_family", "data_family"])
_MAX_CELLS, _MAX_COLUMNS = 20_000, 200
_JACKKNIFE_GROUPS = 20


@dataclass(frozen=True)
class AucModel:
    cells: pl.DataFrame  # those whose AUC the model determines
    x: Array  # a row for each of them
    draws: Array  # of the coefficients
    # Each cell's fitted logit, in a row for each group of replicates left out; NaN if unknown.
    refits: Array

    @quiet
    def effects(self, by: list[str], **held: str) -> pl.DataFrame:
        """AUC at each level of `by`, averaged on the logit scale over all that is not `held`.

        The regression takes cells as independent and equally precise. They are neither: models
        share their datasets, and some cells keep few fits. So `mcse` is from the jackknife, and
        the posterior's interval is widened to the jackknife's.
        """
        cells = self.cells.with_row_index("_row")
        cells = cells.filter(**held) if held else cells
        group, levels = codes(cells, by)
        members = [cells["_row"].to_numpy()[group == code] for code in range(len(levels))]
        logits = np.array([self.x[rows].mean(axis=0) for rows in members]) @ self.draws.T
        lower, middle, upper = np.quantile(logits, [0.025, 0.5, 0.975], axis=1)

        refitted = np.array([self.refits[:, rows].mean(axis=1) for rows in members])
        freedom = len(self.refits) - 1
        error = refitted.std(axis=1) * freedom**0.5
        reach = special.stdtrit(freedom, 0.975) * error
        # An effect that rests on one group of replicates could be anything.
        reach[np.isnan(reach)] = np.inf
        estimate = special.expit(middle)
        return levels.with_columns(
            estimate=estimate,
            mcse=pl.Series(error * estimate * (1 - estimate), nan_to_null=True),
            lower=special.expit(np.minimum(lower, middle - reach)),
            upper=special.expit(np.maximum(upper, middle + reach)),
        )


def fit_auc_model(fits: Fits, factors: list[str]) -> AucModel | None:
    """The `factors` tell cells apart. None if the design is too small or too large for it."""
    cells = _cell_aucs(fits, factors)
    paired = {name for pair in _INTERACTIONS for name in pair}
    terms = [*_INTERACTIONS, *([name] for name in factors if name not in paired)]
    columns = [codes(cells, term)[0] for term in terms]
    if not 0 < len(cells) <= _MAX_CELLS or sum(code.max() + 1 for code in columns) > _MAX_COLUMNS:
        return None
    indicators = np.hstack([np.eye(code.max() + 1)[code] for code in columns])
    replicates = fits.study.design.replicates

    posterior, x = _regression(indicators, cells["auc"], replicates)
    if posterior is None or (mode := find_mode(posterior)) is None:
        return None
    watched = range(posterior.dimension)
    draws = fast.sample(posterior, Survey(mode), Settings(), watched, stream("auc"))
    if draws is None:
        return None
    coefficients = posterior.coefficients(draws.theta.reshape(-1, posterior.dimension))
    coefficients = coefficients[:, posterior.layout.mu]

    wanted = map(fits.question.column, ("effect", "mean", *QUANTILES))
    held = fits.rows.with_columns(map(fits.series, wanted))

    def refit(group: int) -> Array:
        rest = held.filter(pl.col("replicate") % _JACKKNIFE_GROUPS != group)
        found = _cell_aucs(replace(fits, rows=rest), factors)
        auc = cells.select(factors).join(
            found, on=factors, how="left", nulls_equal=True, maintain_order="left"
        )
        partial, rows = _regression(indicators, auc["auc"], replicates)
        if partial is None or (mode := find_mode(partial, tolerance=1e-6)) is None:
            return np.full(len(cells), np.nan)
        return rows @ partial.coefficients(mode.theta)[partial.layout.mu]

    refits = np.array([refit(group) for group in range(_JACKKNIFE_GROUPS)])
    is_estimable = np.isfinite(x[:, 0])
    return AucModel(
        cells.filter(is_estimable), x[is_estimable], coefficients, refits[:, is_estimable]
    )


def _regression(
    indicators: Array, aucs: pl.Series, replicates: int
) -> tuple[Posterior | None, Array]:
    """The posterior, and each cell's row of predictors: NaN where known cells do not fix it."""
    is_known = aucs.is_not_null().to_numpy()
    # Indicators overlap; their row space gives a design of full rank with the same fitted values.
    space = linalg.orth(indicators[is_known].T @ indicators[is_known])
    x = indicators @ space
    x[np.abs(x @ space.T - indicators).max(axis=1) > 1e-6] = np.nan
    if is_known.sum() < space.shape[1] + 10:
        return None, x
    # A perfect AUC is outside the beta's range; it counts as half a replicate short of perfect.
    edge = 0.25 / replicates
    auc = aucs.to_numpy()[is_known]
    auc = np.where(auc >= 1, 1 - edge, np.where(auc <= 0, edge, auc))
    likelihood = Likelihood(FAMILIES["beta"], LINKS["logit"], Rows(auc, {MU: x[is_known]}))
    flat = replace(Prior.none(likelihood.layout.dimension), tilt=likelihood.layout.level("phi"))
    return Posterior(likelihood, flat), x


def _cell_aucs(fits: Fits, factors: list[str]) -> pl.DataFrame:
    """As in the paper, linear regression is a family of its own that appears under every link."""
    table = summarize(fits, factors, RATES)
    cells = table.filter(pl.col("tpr_used") + pl.col("tpr_lost") > 0).select(*factors, "auc")
    is_linear = (pl.col("fit_link") == "identity") & (pl.col("fit_family") == "normal")
    others = cells.filter(~is_linear)
    linear = cells.filter(is_linear).with_columns(fit_family=pl.lit(LINEAR))
    links = others["fit_link"].unique(maintain_order=True).to_list() or ["identity"]
    return pl.concat([others, *(linear.with_columns(fit_link=pl.lit(link)) for link in links)])
