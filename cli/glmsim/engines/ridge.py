"""The ridge of a posterior along a line: its mode and spread at each of a run of places.

A line is one combination of the parameters. With that held, the rest stay close to normal, so the
ridge's height (a Laplace marginal) shows a skew, a long tail or a way to run off, and its points
make a good proposal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel
from glmsim.numerics.newton import Mode, find_mode

# In log density. Plain NUTS on the paper's data crossed no valley this deep.
DEPTH = 12.0
_MAX_NODES = 40
# Steps lengthen while the height changes by less than the first, and faster under the second.
_GENTLE, _LEVEL = 1.5, 0.3

# Given a node, its distance from the mode in sds, and how far it lies below the peak.
IsEnd = Callable[[Mode, float, float], bool]


@dataclass(frozen=True)
class Line:
    """A place on it is `row @ theta`. Moves along the columns of `free` keep the place."""

    row: Array
    sd: float
    along: Array  # a move of one unit
    free: Array

    @classmethod
    def through(cls, mode: Mode, row: Array) -> "Line":
        whitened = row @ mode.scale
        variance = float(whitened @ whitened)
        others = np.linalg.qr(whitened[:, None], mode="complete").Q[:, 1:]
        return cls(row, variance**0.5, mode.scale @ whitened / variance, mode.scale @ others)

    def tangent(self, node: Mode) -> Array:
        spread = self.free @ node.scale
        return self.along - spread @ (spread.T @ (node.precision @ self.along))


@dataclass(frozen=True)
class Ridge:
    line: Line
    nodes: list[Mode]  # by ascending place
    middle: int  # the one at the mode
    # The sides, -1 or 1, on which the ridge was lost or went on without an end.
    open_sides: tuple[int, ...] = ()

    @cached_property
    def places(self) -> Array:
        return np.array([node.theta for node in self.nodes]) @ self.line.row

    @cached_property
    def heights(self) -> Array:
        return np.array([node.log_mass for node in self.nodes])

    def valley(self, side: int) -> tuple[int, float]:
        """The node on that side that lies deepest below the near peak, and how deep."""
        outward = self.heights[::side]
        depths = np.maximum.accumulate(outward) - outward
        index = int(depths.argmax())
        return index if side > 0 else len(depths) - 1 - index, float(depths[index])

    def distances(self, side: int) -> Array:
        """Outward from the mode, in sds."""
        return np.abs(self.places[self.middle :: side] - self.places[self.middle]) / self.line.sd

    def up_to(self, index: int, side: int) -> "Ridge":
        """Without the nodes beyond that one."""
        if side > 0:
            return Ridge(self.line, self.nodes[: index + 1], min(self.middle, index))
        return Ridge(self.line, self.nodes[index:], max(self.middle - index, 0))

    def sds(self, rows: Array, reach: float = np.inf) -> Array:
        """Of each of `rows @ theta`, from the part of the ridge within `reach` sds of the mode."""
        count = len(self.nodes)
        fine = np.interp(np.arange(0, count - 1, 0.125), range(count), self.places)
        mass = np.exp(np.interp(fine, self.places, self.heights - self.heights.max()))
        mass *= np.gradient(fine) * (np.abs(fine - self.places[self.middle]) < reach * self.line.sd)
        mass /= mass.sum()
        means = np.array([rows @ node.theta for node in self.nodes])
        within = np.array(
            [np.sum((rows @ self.line.free @ n.scale) ** 2, axis=1) for n in self.nodes]
        )
        means, within = (
            np.array([np.interp(fine, self.places, c) for c in v.T]) for v in (means, within)
        )
        return np.sqrt(((means - (means @ mass)[:, None]) ** 2 + within) @ mass)


def trace_ridge(
    posterior: Posterior, mode: Mode, row: Array, is_end: IsEnd, longest_step: float = np.inf
) -> Ridge | None:
    line = Line.through(mode, row)
    middle = find_mode(posterior, mode.theta, line.free)
    if middle is None:
        return None
    sides: dict[int, list[Mode]] = {1: [], -1: []}
    peak, open_sides = middle.log_mass, []
    for side, nodes in sides.items():
        node, step = middle, side * min(1.2 * line.sd, longest_step / 2)
        for _ in range(_MAX_NODES):
            found = find_mode(posterior, node.theta + step * line.tangent(node), line.free, 0.1)
            if found is None:
                step /= 3
                continue
            if (change := abs(found.log_mass - node.log_mass)) < _GENTLE:
                step = side * min((2.2 if change < _LEVEL else 1.4) * abs(step), longest_step)
            node, peak = found, max(peak, found.log_mass)
            nodes.append(node)
            distance = abs((node.theta - middle.theta) @ row) / line.sd
            if is_end(node, distance, peak - node.log_mass):
                break
        else:
            open_sides.append(side)
    below = sides[-1][::-1]
    if len(below) + len(sides[1]) < 3:
        return None
    return Ridge(line, [*below, middle, *sides[1]], len(below), tuple(open_sides))


def trace_constant(
    posterior: Posterior, mode: Mode, row: Array, floor: float = -np.inf
) -> Ridge | None:
    """Along a constant parameter's u, no lower than `floor`."""

    def is_end(node: Mode, _: float, depth: float) -> bool:
        return depth > DEPTH or float(node.theta @ row) < floor

    return trace_ridge(posterior, mode, row, is_end, longest_step=1.5)


class RidgeMap:
    """Takes a standard normal z to theta: its last entry along the line, and the rest across."""

    def __init__(self, ridge: Ridge) -> None:
        self._line, self._nodes = ridge.line, ridge.places
        self._centres = np.array([node.theta for node in ridge.nodes])
        self._scales = np.ascontiguousarray([node.scale for node in ridge.nodes])
        fine = np.linspace(self._nodes[0], self._nodes[-1], 120)
        mass = np.exp(_smooth(self._nodes, ridge.heights - ridge.heights.max(), fine))
        below, above = np.cumsum(mass) - mass / 2, np.cumsum(mass[::-1])[::-1] - mass / 2
        scores = np.sign(below - above) * -special.ndtri(np.minimum(below, above) / mass.sum())
        # The ends feel the cut-off of the grid; beyond the knots the map goes on in a line.
        inner = np.abs(scores) < 4
        self._scores, self._places = scores[inner], fine[inner]

    @property
    def is_usable(self) -> bool:
        return len(self._nodes) > 3 and len(self._scores) > 2

    def __call__(self, z: Array) -> tuple[Array, Array]:
        theta, volumes = np.empty(z.shape[::-1]), np.empty(len(z))
        knots, nodes = (self._scores, self._places), (self._nodes, self._centres, self._scales)
        _follow(
            z.astype(np.float64), *knots, *nodes, self._line.free, self._line.along, theta, volumes
        )
        return theta.T, np.log(volumes)


@kernel(
    "void(f8[:, :], f8[::1], f8[::1], f8[::1], f8[:, ::1], f8[:, :, ::1], f8[:, :], f8[::1],"
    " f8[:, ::1], f8[::1])"
)
def _follow(
    z: Array,
    scores: Array,
    places: Array,
    nodes: Array,
    centres: Array,
    scales: Array,
    free: Array,
    along: Array,
    theta: Array,
    volumes: Array,
) -> None:
    """Fills in theta and the Jacobian, by straight lines between knots and between nodes."""
    across = np.empty(len(along) - 1)
    for point in range(len(z)):
        score, knot, node, span = z[point, -1], 0, 0, len(scores) - 1
        while span > 1:
            knot, span = knot + (scores[knot + span // 2] < score) * (span // 2), span - span // 2
        volume = (places[knot + 1] - places[knot]) / (scores[knot + 1] - scores[knot])
        place = places[knot] + (score - scores[knot]) * volume
        within = min(max(place, nodes[0]), nodes[-1])
        for at in range(1, len(nodes) - 1):
            node += nodes[at] < place
        share = (within - nodes[node]) / (nodes[node + 1] - nodes[node])
        for j in range(len(across)):
            total = 0.0
            for k in range(len(across) - 1, j - 1, -1):
                scale = (1 - share) * scales[node, j, k] + share * scales[node + 1, j, k]
                total += scale * z[point, k]
            across[j], volume = total, volume * scale
        for j in range(len(along)):
            total = centres[node, j] + share * (centres[node + 1, j] - centres[node, j])
            for k in range(len(across)):
                total += free[j, k] * across[k]
            theta[j, point] = total + (place - within) * along[j]
        volumes[point] = volume


def _smooth(x: Array, y: Array, at: Array) -> Array:
    """Linear interpolation plus the local curvature, which makes it exact for a normal marginal."""
    slopes = np.diff(y) / np.diff(x)
    bends = np.diff(slopes) / (x[2:] - x[:-2])
    piece = np.clip(np.searchsorted(x, at) - 1, 0, len(x) - 2)
    return np.interp(at, x, y) + np.interp(at, x[1:-1], bends) * (at - x[piece]) * (
        at - x[piece + 1]
    )
