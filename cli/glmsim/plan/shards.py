"""Estimate what fits cost, and deal the datasets into shards of equal cost."""

import math
from collections.abc import Iterator

import numpy as np

from glmsim.model.families import FAMILIES
from glmsim.model.links import LINKS
from glmsim.model.numerics import Array
from glmsim.plan.design import Design

# CPU seconds for 4,000 draws: fixed, and for each observation at a family cost of 1.
# Fitted to `make bench`; docs/performance.md has the hardware.
_COST = {"cmdstan": (0.045, 6e-4), "fast": (0.003, 3.5e-5)}
# Over n²: small samples send the models that can run away to a full run of CmdStan.
_RUNAWAY_COST = 35.0
_METRIC_COST = {"loo": 1.2e-4, "waic": 4e-5, "dic": 2e-5, "log_score": 5e-5, "crps": 4e-5}
_KFOLD_FITS = 10
_SHARD_SECONDS = 3600


def fit_seconds(design: Design) -> Array:
    """Conditions × models: the expected CPU time of one fit."""
    settings = design.settings
    fixed, per_row = _COST[settings.engine]
    families = [FAMILIES[model.family] for model in design.models.values()]
    links = [LINKS[model.link] for model in design.models.values()]
    is_linear = np.array([f.is_linear(link) for f, link in zip(families, links, strict=True)])
    weights = np.where(is_linear, 0.02, [family.cost for family in families])
    is_prone = ~is_linear & [bool(f.runaway_links or "plateau" in vars(f)) for f in families]
    rows = np.array([condition.n for condition in design.conditions])[:, None]
    sampling = fixed + per_row * rows * weights + is_prone * _RUNAWAY_COST / rows.clip(12) ** 2
    sampling *= 1 + _KFOLD_FITS * ("kfold" in design.metrics)
    extras = rows * sum(_METRIC_COST.get(name, 2e-5) for name in design.metrics)
    length = settings.chains * (settings.draws + (settings.warmup or 0)) / 4000
    return (sampling + extras) * (0.1 + 0.9 * length) * design.wanted


def total_seconds(design: Design) -> float:
    return float(fit_seconds(design).sum()) * design.replicates


def shard_count(design: Design, seconds: float = _SHARD_SECONDS) -> int:
    """How many shards make each about this long."""
    return min(math.ceil(total_seconds(design) / seconds), design.datasets)


def assignment(design: Design, shards: int) -> Array:
    """Conditions × replicates: the shard, from 1, that each dataset belongs to."""
    costs = fit_seconds(design).sum(axis=1)
    dealt = np.arange(design.datasets).reshape(len(costs), design.replicates)
    # Dearest first, there and back, as when picking teams.
    turn = dealt % (2 * shards)
    result = np.empty(dealt.shape, dtype=np.int32)
    result[np.argsort(-costs, kind="stable")] = 1 + np.minimum(turn, 2 * shards - 1 - turn)
    return result


def datasets_of(members: Array) -> Iterator[tuple[int, int]]:
    """Condition and replicate positions, by replicate so that unfinished work stays balanced."""
    for replicate, condition in np.argwhere(members.T):
        yield int(condition), int(replicate)
