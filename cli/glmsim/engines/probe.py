"""Look far from a mode, for what a sampler that starts there would miss.

About a hundred evaluations of the density, along rays: one for each coefficient, and for the rows
that the fit leans on most or explains worst. It uses no random numbers and knows no family.
"""

from dataclasses import dataclass

import numpy as np

from glmsim.distributions.parameters import MU
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array
from glmsim.numerics.newton import Mode

# In posterior sds. Samplers reach the first by themselves; a chain at the last has run away.
RADII = np.array([7.0, 16, 45, 150, 2000])
_SIGNED_RADII = np.concatenate([RADII, -RADII])
# A stretch of tail that lies this far down in log density adds about 1e-4 to the variance.
NEGLIGIBLE = 9.0
# A row's own point may miss the peak that it stands for by this much.
_ROW_ALLOWANCE = 30.0
# Under a flat prior, even this deep a plateau of the mean predictor can have ledges that lead to
# it.
_REMOTE_PLATEAU = 60.0
# Far from the mode phi would take up the slack, so these moves of its log are tried as well.
_SLACK = np.array([-3.5, -2.2, -1.3, -0.7, -0.25, 0.25, 0.7, 1.3, 2.2])
_MAX_LEADS = 4


@dataclass(frozen=True)
class Lead:
    """A far point that is not negligible, and the combination of parameters that leads there."""

    theta: Array
    row: Array
    distance: float


def relevant_depth(distance: Array | float) -> Array:
    """How far below the peak a tail can lie and count. Its length and its square both add to it."""
    return NEGLIGIBLE + 3 * np.log(np.maximum(distance, 1))


def probe(posterior: Posterior, mode: Mode) -> list[Lead]:
    """The most telling first."""
    if posterior.likelihood.is_linear and not (posterior.prior.terms or posterior.logged):
        return []
    rows, moves, points = _rays(posterior, mode)
    rays, steps = len(moves), len(_SIGNED_RADII)
    moves /= np.sqrt(np.einsum("ij,ij->i", moves @ mode.precision, moves))[:, None]
    moves = np.concatenate(
        [(moves[:, None] * _SIGNED_RADII[:, None]).reshape(-1, len(mode.theta)), points]
    )
    distances = np.sqrt(np.einsum("ij,ij->i", moves @ mode.precision, moves))
    theta = mode.theta + moves
    drops = mode.log_density - posterior.log_density(theta, np.float32)

    allowed = relevant_depth(distances)
    allowed[rays * steps :] += _ROW_ALLOWANCE
    count = posterior.likelihood.count
    # A normal model's drop, once phi has grown to suit, is the second of these.
    is_promising = (drops < distances**2 / 8) & (
        count / 2 * np.log1p(2 * np.maximum(drops, 0) / count) < allowed + NEGLIGIBLE
    )
    is_promising[rays * steps :] &= distances[rays * steps :] > 3
    if posterior.prior.is_flat[posterior.layout.mu].any():
        remote = [RADII.size - 2, steps - 2]  # of the first ray, which is the mean predictor's
        is_promising[remote], allowed[remote] = True, _REMOTE_PLATEAU
    if not (chosen := np.flatnonzero(is_promising)).size:
        return []
    theta, drops = _with_slack(posterior, mode, theta[chosen], drops[chosen])
    if not (is_near := drops < allowed[chosen]).any():
        return []
    # Single precision may have made it seem so.
    drops[is_near] = mode.log_density - posterior.log_density(theta[is_near])
    margins = allowed[chosen] - drops
    owners = np.where(chosen < rays * steps, chosen // steps, chosen - rays * steps + rays)
    leads: list[Lead] = []
    for index in np.argsort(drops - relevant_depth(distances[chosen])):
        row = rows[owners[index]]
        if margins[index] > 0 and not any(_are_alike(mode, row, lead.row) for lead in leads):
            farthest = distances[chosen][(owners == owners[index]) & (margins > 0)].max()
            leads.append(Lead(theta[index], row, float(farthest)))
    return leads[:_MAX_LEADS]


def _rays(posterior: Posterior, mode: Mode) -> tuple[Array, Array, Array]:
    """The combination behind each ray and point; the rays' directions; the moves to the points."""
    likelihood, layout = posterior.likelihood, posterior.layout
    w, q, mu = posterior.linear(mode.theta), likelihood.basis.q, layout.mu
    to_w = posterior.jacobian(mode.theta)
    spread = to_w @ mode.scale
    is_coefficient = layout.is_coefficient
    # Far out, a constant's slight correlation would take it to values that mean nothing.
    covariance = spread @ spread.T * is_coefficient

    leverages = likelihood.basis.leverages
    looseness = np.einsum("ij,ij->i", q @ covariance[mu, mu], q)
    misfit = -likelihood.pointwise(w[None])[0]
    picked = list({int(values.argmax()) for values in (leverages, looseness, misfit)})
    etas = np.zeros((len(picked), len(w)))
    etas[:, mu] = q[picked]

    coefficients, level = layout.to_coefficients[is_coefficient], layout.level(MU)
    # Each coefficient moves once alone, and once with the others in step.
    rows = [level[None], level[None], coefficients, coefficients, etas, etas, etas]
    alone = layout.from_coefficients.T[is_coefficient]
    outward = layout.along(MU, w[mu]) + 1e-9 * level
    moves = [level[None], outward[None], alone, coefficients @ covariance, etas @ covariance]

    # For each picked row: the fit without it, and the fit that goes through it.
    fit, targets = likelihood.least_squares[0], likelihood.working_response[picked]
    pulls = (targets - q[picked] @ fit) / np.maximum(1 - leverages[picked], 1e-3) / len(q)
    without = layout.along(MU, fit - w[mu]) - etas * pulls[:, None]
    through = moves[-1] * ((targets - etas @ w) / looseness[picked])[:, None]
    found = np.concatenate(rows), np.concatenate(moves), np.concatenate([without, through])
    if not posterior.logged:
        return found
    to_theta = np.linalg.pinv(to_w).T
    return found[0] @ to_w, found[1] @ to_theta, found[2] @ to_theta


def _with_slack(
    posterior: Posterior, mode: Mode, theta: Array, drops: Array
) -> tuple[Array, Array]:
    drops = np.fmin(drops, np.inf)
    if "phi" not in posterior.layout.blocks:
        return theta, drops
    move = posterior.inverse_chart @ posterior.layout.level("phi")
    tried = theta[:, None] + _SLACK[:, None] * move
    values = posterior.log_density(tried.reshape(-1, len(move)), np.float32).reshape(len(theta), -1)
    others = np.fmin(mode.log_density - values, np.inf)
    best = np.arange(len(theta)), others.argmin(axis=1)
    is_better = others[best] < drops
    return np.where(is_better[:, None], tried[best], theta), np.minimum(others[best], drops)


def _are_alike(mode: Mode, first: Array, second: Array) -> bool:
    a, b = first @ mode.scale, second @ mode.scale
    return bool((a @ b) ** 2 > 0.8 * (a @ a) * (b @ b))
