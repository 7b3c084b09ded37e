"""The ridge of a posterior: the coefficients' mode and spread at each of a run of values of u.

A posterior that is far from normal is nearly always so through phi: skewed in it, and bending or
widening as it moves. Given phi the coefficients stay close to normal. The ridge therefore makes a
good proposal, and its height, the Laplace marginal of u, shows whether chains will run away.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glmsim.model.mode import Mode, find_mode
from glmsim.model.numerics import Array
from glmsim.model.posterior import Posterior

# How far below its peak the marginal is followed; no chain crosses a valley this deep.
DEPTH = 12.0
# Below this u the runaway is in its limit, where the marginal only rises.
RUNAWAY_U = -5.0
_MAX_NODES = 40
_GIVEN_U, _GIVEN_LEVEL = slice(None, -1), slice(1, None)


@dataclass(frozen=True)
class Ridge:
    u: Array  # ascending
    centres: Array
    scales: Array
    log_marginal: Array

    def barrier(self) -> tuple[float, float]:
        """How deep the valley is between the peak and the runaway, and the u of no return."""
        heights, valley = self.log_marginal, self._valley()
        peak = heights[valley:].max()
        beyond = np.flatnonzero(heights[: valley + 1] > peak + 2)
        escape = self.u[beyond[-1]] if beyond.size else RUNAWAY_U
        return float(peak - heights[valley]), float(escape)

    def _valley(self) -> int:
        return int(
            np.argmax(np.maximum.accumulate(self.log_marginal[::-1])[::-1] - self.log_marginal)
        )

    def up_to_valley(self) -> "Ridge":
        """The part on the near side of the valley, if the marginal rises again beyond one."""
        near = slice(self._valley(), None)
        return Ridge(self.u[near], self.centres[near], self.scales[near], self.log_marginal[near])


class RidgeMap:
    """Takes a standard normal z to theta: its last entry to u, the rest to the coefficients."""

    def __init__(self, ridge: Ridge) -> None:
        self._ridge = ridge
        fine = np.linspace(ridge.u[0], ridge.u[-1], 120)
        mass = np.exp(_smooth(ridge.u, ridge.log_marginal - ridge.log_marginal.max(), fine))
        below, above = np.cumsum(mass) - mass / 2, np.cumsum(mass[::-1])[::-1] - mass / 2
        scores = np.sign(below - above) * -special.ndtri(np.minimum(below, above) / mass.sum())
        # The ends feel the cut-off of the grid; beyond the knots the map goes on in a line.
        inner = np.abs(scores) < 4
        self._scores, self._u = scores[inner], fine[inner]
        self._slopes = np.diff(self._u) / np.diff(self._scores)

    def __call__(self, z: Array) -> tuple[Array, Array]:
        ridge = self._ridge
        knot = np.clip(np.searchsorted(self._scores, z[:, -1]) - 1, 0, len(self._slopes) - 1)
        u = self._u[knot] + (z[:, -1] - self._scores[knot]) * self._slopes[knot]

        node = np.clip(np.searchsorted(ridge.u, u) - 1, 0, len(ridge.u) - 2)
        share = np.clip((u - ridge.u[node]) / np.diff(ridge.u)[node], 0, 1)[:, None]
        centres = ridge.centres[node] + share * np.diff(ridge.centres, axis=0)[node]
        scales = ridge.scales[node] + share[..., None] * np.diff(ridge.scales, axis=0)[node]
        theta = np.column_stack([centres + np.einsum("sij,sj->si", scales, z[:, :-1]), u])
        return theta, np.log(self._slopes[knot]) + np.log(np.einsum("sii->si", scales)).sum(axis=1)


def _smooth(x: Array, y: Array, at: Array) -> Array:
    """Linear interpolation plus the local curvature, which makes it exact for a normal marginal."""
    slopes = np.diff(y) / np.diff(x)
    bends = np.diff(slopes) / (x[2:] - x[:-2])
    piece = np.clip(np.searchsorted(x, at) - 1, 0, len(x) - 2)
    return np.interp(at, x, y) + np.interp(at, x[1:-1], bends) * (at - x[piece]) * (
        at - x[piece + 1]
    )


def trace_ridge(posterior: Posterior, mode: Mode) -> Ridge | None:
    middle = find_mode(posterior, mode.theta, free=_GIVEN_U)
    if middle is None:
        return None
    first_step = min(1.2 * float(mode.scale[-1, -1]), 0.7)
    above = _march(posterior, middle, first_step, _height(middle))
    peak = max(map(_height, [middle, *above]))
    nodes = [*_march(posterior, middle, -first_step, peak)[::-1], middle, *above]
    if len(nodes) < 4:
        return None
    thetas = np.array([node.theta for node in nodes])
    scales, heights = np.array([node.scale for node in nodes]), np.array([*map(_height, nodes)])
    return Ridge(thetas[:, -1], thetas[:, :-1], scales, heights)


def _height(node: Mode) -> float:
    return node.log_density + float(np.log(np.diag(node.scale)).sum())


def _march(posterior: Posterior, node: Mode, step: float, peak: float) -> list[Mode]:
    nodes: list[Mode] = []
    height = _height(node)
    for _ in range(_MAX_NODES):
        tangent = np.append(-node.scale @ (node.scale.T @ node.precision[:-1, -1]), 1.0)
        found = find_mode(posterior, node.theta + step * tangent, free=_GIVEN_U, tolerance=0.1)
        if found is None:
            step /= 3
            continue
        change = abs(_height(found) - height)
        node, height = found, _height(found)
        nodes.append(node)
        peak = max(peak, height)
        if height < peak - DEPTH or (posterior.can_run_away and node.theta[-1] < RUNAWAY_U):
            break
        if change < 1.5:
            step = float(np.clip(1.4 * step, -1.5, 1.5))
    return nodes


def is_walled_in(posterior: Posterior, mode: Mode) -> bool:
    """Whether the marginal of the mean predictor falls by DEPTH on both sides of the mode.

    If not, a chain can slide away along it, fitting a few outlying rows and giving up the rest.
    """
    sd = float(np.linalg.norm(mode.scale[0]))
    middle = find_mode(posterior, mode.theta, free=_GIVEN_LEVEL)
    return middle is not None and all(_falls(posterior, middle, sign * sd) for sign in (-1, 1))


def _falls(posterior: Posterior, node: Mode, sd: float) -> bool:
    origin, floor = node.theta[0], _height(node) - DEPTH
    for distance in 2 * 1.4 ** np.arange(20):
        tangent = np.append(1.0, -node.scale @ (node.scale.T @ node.precision[1:, 0]))
        start = node.theta + (origin + distance * sd - node.theta[0]) * tangent
        found = find_mode(posterior, start, free=_GIVEN_LEVEL, tolerance=0.1)
        if found is None:
            return False
        node = found
        # A chain's steps lengthen as it goes, so what counts is the mass per unit of log distance.
        if _height(node) + np.log(distance) < floor:
            return True
    return False
