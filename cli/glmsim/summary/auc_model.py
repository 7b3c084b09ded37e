"""The paper's beta regression of each cell's AUC on the design, fitted with our own engine."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import linalg, special

from glmsim.dataset.generate import stream
from glmsim.engines import fast
from glmsim.engines.draws import Settings
from glmsim.engines.survey import survey
from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.model.numerics import Array
from glmsim.model.posterior import Basis, Posterior
from glmsim.summary.grouping import codes

LINEAR = "normal_identity"
_INTERACTIONS = (["fit_link", "data_link"], ["fit_family", "data_family"])
_MAX_CELLS, _MAX_COLUMNS = 20_000, 200


@dataclass(frozen=True)
class AucModel:
    cells: pl.DataFrame
    x: Array  # a row for each cell whose AUC the model determines
    draws: Array  # of the coefficients

    def effects(self, by: list[str], **held: str) -> pl.DataFrame:
        """AUC at each level of `by`, averaged on the logit scale over all that is not `held`."""
        cells = self.cells.with_row_index("_row")
        cells = cells.filter(**held) if held else cells
        group, levels = codes(cells, by)
        rows = self.x[cells["_row"].to_numpy()]
        averages = np.array([rows[group == code].mean(axis=0) for code in range(len(levels))])
        auc = special.expit(averages @ self.draws.T)
        lower, estimate, upper = np.quantile(auc, [0.025, 0.5, 0.975], axis=1)
        return levels.with_columns(estimate=estimate, lower=lower, upper=upper)


def fit_auc_model(cells: pl.DataFrame, factors: list[str], replicates: int) -> AucModel | None:
    """`cells` has the factors and `auc`. None if the design is too small or too large for it."""
    cells = _with_linear_under_each_link(cells)
    if len(cells) > _MAX_CELLS:
        return None
    paired = {name for pair in _INTERACTIONS for name in pair}
    terms = [*_INTERACTIONS, *([name] for name in factors if name not in paired)]
    indicators = [codes(cells, term)[0] for term in terms]
    if sum(code.max() + 1 for code in indicators) > _MAX_COLUMNS:
        return None
    full = np.hstack([np.eye(code.max() + 1)[code] for code in indicators])
    is_known = cells["auc"].is_not_null().to_numpy()
    if not is_known.any():
        return None
    # Indicators overlap; their row space gives a design of full rank with the same fitted values.
    space = linalg.orth(full[is_known].T @ full[is_known])
    if is_known.sum() < space.shape[1] + 10:
        return None
    x = full @ space
    is_estimable = np.abs(x @ space.T - full).max(axis=1) < 1e-6

    # A perfect AUC is outside the beta's range; it counts as half a replicate short of perfect.
    edge = 0.25 / replicates
    auc = cells["auc"].to_numpy()[is_known]
    auc = np.where(auc >= 1, 1 - edge, np.where(auc <= 0, edge, auc))
    posterior = Posterior(FAMILIES["beta"], LINKS["logit"], Basis(x[is_known]), auc)
    watched = range(posterior.dimension)
    draws = fast.sample(posterior, survey(posterior), Settings(), watched, stream("auc"))
    if draws is None:
        return None
    coefficients = posterior.coefficients(draws.theta.reshape(-1, posterior.dimension))
    return AucModel(cells.filter(is_estimable), x[is_estimable], coefficients)


def _with_linear_under_each_link(cells: pl.DataFrame) -> pl.DataFrame:
    """As in the paper, linear regression is a family of its own that appears under every link."""
    is_linear = pl.col("fit_link") == "identity"
    others = cells.filter(~is_linear)
    linear = cells.filter(is_linear).with_columns(fit_family=pl.lit(LINEAR))
    links = others["fit_link"].unique(maintain_order=True).to_list() or ["identity"]
    return pl.concat([others, *(linear.with_columns(fit_link=pl.lit(link)) for link in links)])
