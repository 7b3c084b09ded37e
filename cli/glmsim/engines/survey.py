"""A first look at a posterior, which both engines start from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmsim.engines.probe import NEGLIGIBLE, RADII, Lead, probe, relevant_depth
from glmsim.engines.ridge import DEPTH, Ridge, trace_constant, trace_ridge
from glmsim.errors import FitError
from glmsim.model.posterior import Posterior, Wall
from glmsim.numerics.elementary import Array, quiet
from glmsim.numerics.newton import Mode, find_mode

RUNAWAY = "runaway posterior"
RUNAWAY_DETAIL = "some parameters grow without bound at no cost in likelihood"
SEVERAL_MODES, LONG_TAIL = "several modes", "long tail"
# In log density, the valley that plain NUTS crosses in about half of its runs on the paper's data.
_BARRIER = 5.5
# A posterior ends where a valley is this deep, or else at its floor.
_WALL_DEPTH = 7.0
# A limit that is no lower than this below the peak holds as much mass as it likes.
_NO_BARRIER = 2.5
# Below this log(phi - its limit), a family's `runaway_links` are in their limit.
_RUNAWAY_U = -5.0
# A move of a constant's u that takes any likelihood to its limit.
_FAR_U = 15.0
# Under a flat prior, a peak with a log volume this much larger is a bump on an endless plateau.
_LEDGE_VOLUME = 6.0
# Beyond this many sds samplers seldom go. What lies there counts if it widens a posterior by more
# than the Monte Carlo error of 4,000 draws.
_BULK_SDS, _WIDENING = 5.0, 1.01


@dataclass(frozen=True)
class Survey:
    mode: Mode | None
    # A ridge along a constant parameter, if one was traced.
    ridge: Ridge | None = None
    # What lies far from the mode, and counts.
    other_modes: tuple[Mode, ...] = ()
    long_ridges: tuple[Ridge, ...] = ()
    # The survey lost its way, so that only a run of NUTS can tell whether chains run away.
    is_doubtful: bool = False
    escape: Wall | None = None
    # Valleys that a chain would seldom cross, but might. The posterior ends at them.
    walls: tuple[Wall, ...] = ()

    @property
    def is_scattered(self) -> bool:
        return bool(self.other_modes or self.long_ridges or self.walls)

    @property
    def has_rival_mode(self) -> bool:
        """Whether another mode holds about 1% of the mass, or more."""
        return any(self.mode and m.log_mass > self.mode.log_mass - 5 for m in self.other_modes)


@quiet
def survey(posterior: Posterior, watched: Sequence[int]) -> Survey:
    """Raises FitError for a posterior that is certain to run away, or cannot be covered.

    `watched` indexes the entries of `posterior.coefficients` whose tails matter.
    """
    mode = find_mode(posterior)
    if mode is None:
        rough = posterior.log_density(posterior.start[None])
        for index in posterior.layout.constants.values():
            # Newton's method met no peak on its way up to a limit that lies above the start.
            if (
                posterior.prior.is_flat[index]
                and (_at_limits(posterior, posterior.start, index) > rough).any()
            ):
                raise FitError(RUNAWAY, RUNAWAY_DETAIL)
        return Survey(None, is_doubtful=True)
    found = _along_constants(posterior, mode)
    if found.is_doubtful:
        return found
    (best, *others), leads = _modes(posterior, mode)
    if best is not mode:
        found = _along_constants(posterior, best)
    found = replace(found, other_modes=tuple(others))
    for lead in leads:
        if not found.is_doubtful:
            found = _follow(posterior, found, lead, posterior.gradients(best.theta, watched))
    if found.is_doubtful and found.has_rival_mode:
        raise FitError(SEVERAL_MODES, "the posterior has several peaks, and is improper too")
    return found


def _modes(posterior: Posterior, first: Mode) -> tuple[list[Mode], list[Lead]]:
    """Those that count, the heaviest first, and the leads from that one."""
    modes = [first]
    for _ in range(3):
        best, leads = modes[0], probe(posterior, modes[0])
        for lead in leads:
            other = find_mode(posterior, lead.theta)
            is_new = other and all(_apart(mode, other) > 1 for mode in modes)
            if other and is_new and _is_peak(posterior, best, other):
                modes.append(other)
        modes.sort(key=lambda mode: -mode.log_mass)
        if modes[0] is best:
            break
    best = modes[0]

    def counts(mode: Mode) -> bool:
        return best.log_mass - mode.log_mass < NEGLIGIBLE + 2 * np.log(_apart(best, mode))

    return [best, *filter(counts, modes[1:])], leads


def _apart(mode: Mode, other: Mode) -> float:
    move = other.theta - mode.theta
    return float(np.sqrt(move @ mode.precision @ move))


def _is_peak(posterior: Posterior, known: Mode, other: Mode) -> bool:
    """Newton's method also comes to rest on a plateau, where nothing falls away on one side."""
    below = known.log_density - other.log_density
    if posterior.has_flat_coefficients and (
        below > DEPTH or other.log_mass - known.log_mass + below > _LEDGE_VOLUME
    ):
        return False
    relative = np.linalg.solve(known.scale, other.scale)
    widest = other.scale @ np.linalg.svd(relative).Vh[0]
    values = posterior.log_density(other.theta + np.outer([-4, 4], widest))
    return not (values > other.log_density - 1).any()


def _follow(posterior: Posterior, found: Survey, lead: Lead, watched: Array) -> Survey:
    assert found.mode
    may_run_away = posterior.has_flat_coefficients
    # Under a flat prior every plateau has infinite mass. As in any sampler, the posterior is then
    # the part on this side of the first stretch that is too low to count or to cross.
    least = 0.0 if may_run_away else lead.distance

    def is_end(_: Mode, distance: float, depth: float) -> bool:
        return bool(depth > relevant_depth(max(distance, least)) or distance > RADII[-1])

    ridge = trace_ridge(posterior, found.mode, lead.row, is_end)
    if ridge is None:
        return replace(found, is_doubtful=True)
    if may_run_away:
        endless = [
            s for s in (-1, 1) if s in ridge.open_sides or ridge.distances(s)[-1] > RADII[-1]
        ]
        if endless:
            return _before_plateau(found, ridge, endless)
    if (ridge.sds(watched) < _WIDENING * ridge.sds(watched, _BULK_SDS)).all():
        return found
    return replace(found, long_ridges=(*found.long_ridges, ridge))


def _before_plateau(found: Survey, ridge: Ridge, sides: list[int]) -> Survey:
    """Raises FitError if nothing keeps a chain from the plateau."""
    walls = []
    for side in sides:
        outward = ridge.heights[ridge.middle :: side]
        # A chain's steps lengthen as it goes, so what stops it is the mass per log distance.
        depths = np.maximum.accumulate(outward) - outward - np.log(ridge.distances(side).clip(1))
        if depths.max() >= DEPTH:
            continue
        if side in ridge.open_sides:
            return replace(found, is_doubtful=True)
        if depths.max() < _BARRIER:
            raise FitError(RUNAWAY, RUNAWAY_DETAIL)
        last = int(np.argmax(depths >= min(_WALL_DEPTH, depths.max())))
        ridge = ridge.up_to(ridge.middle + side * last, side)
        walls.append(Wall(side * ridge.line.row, side * ridge.places[::side][-1]))
    if not walls:
        return found
    return replace(found, walls=(*found.walls, *walls), long_ridges=(*found.long_ridges, ridge))


def _at_limits(posterior: Posterior, theta: Array, index: int) -> Array:
    """The log density far out along one constant. Towards 0 a flat prior itself falls away."""
    move = posterior.inverse_chart[:, index]
    sides = [_FAR_U] if posterior.tilt[index] else [-_FAR_U, _FAR_U]
    return posterior.log_density(theta + np.outer(sides, move))


def _along_constants(posterior: Posterior, mode: Mode) -> Survey:
    """Under a flat prior, the likelihood may level off as one of them goes to a limit."""
    likelihood, is_flat = posterior.likelihood, posterior.prior.is_flat
    found = Survey(mode)
    for name, index in posterior.layout.constants.items():
        if not is_flat[index] or likelihood.is_linear:
            continue
        row = posterior.chart[index]
        is_prone = name == "phi" and likelihood.link.name in likelihood.family.runaway_links
        is_prone &= bool(is_flat[posterior.layout.mu].any())
        if not (
            is_prone or (_at_limits(posterior, mode.theta, index) > mode.log_density - DEPTH).any()
        ):
            continue
        floor = _RUNAWAY_U if is_prone else -np.inf
        if mode.theta @ row < floor:
            raise FitError(RUNAWAY, RUNAWAY_DETAIL)
        ridge = trace_constant(posterior, mode, row, floor)
        if ridge is None:
            return Survey(mode, is_doubtful=True, escape=Wall(-row, -floor) if is_prone else None)
        escapes = {*ridge.open_sides, *[-1] * bool(ridge.places[0] < floor)}
        for side in escapes:
            valley, depth = ridge.valley(side)
            outward = ridge.heights[valley::side]
            # Once the marginal has risen above the peak again, there is no way back.
            beyond = np.append(outward[:-1] > ridge.heights[valley] + depth + 2, True).argmax()
            escape = Wall(side * row, side * ridge.places[valley::side][beyond])
            if depth < _BARRIER:
                is_rising = outward[-1] > ridge.heights.max() - _NO_BARRIER
                if is_rising or side not in ridge.open_sides:
                    raise FitError(RUNAWAY, RUNAWAY_DETAIL)
                return Survey(mode, is_doubtful=True, escape=escape)
            if depth < DEPTH:
                wall = Wall(side * row, side * ridge.places[valley])
                found = replace(found, walls=(*found.walls, wall))
            found, ridge = replace(found, escape=escape), ridge.up_to(valley, side)
        found = replace(found, ridge=ridge)
    return found
