"""Cut a plan into shards of equal cost."""

import math

import numpy as np
from pyroaring import BitMap

from glmsim.design.design import Design
from glmsim.numerics.elementary import Array
from glmsim.plan.costs import Costs

_SHARD_SECONDS = 3600


def shard_count(design: Design, seconds: float = _SHARD_SECONDS) -> int:
    """How many shards make each about this long."""
    return min(math.ceil(Costs(design).total / seconds), design.datasets)


def shard_edges(design: Design, shards: int) -> Array:
    """Shard k, from 1, has the fits numbered from edge k - 1 up to edge k: whole datasets.

    Every replicate costs the same, so no table of datasets is needed.
    """
    spent = np.append(0, Costs(design).by_condition.cumsum())
    conditions, order = len(design.conditions), np.arange(shards + 1)
    replicate, share = np.divmod(order * design.replicates, shards)
    within = np.interp(share / shards * spent[-1], spent, np.arange(conditions + 1)).round()
    datasets = replicate * conditions + within.astype(int)
    # Next to a dear dataset, some edges would coincide and leave a shard empty.
    datasets = np.maximum.accumulate(datasets - order).clip(max=design.datasets - shards) + order
    replicate, condition = np.divmod(datasets, conditions)
    return replicate * design.slots.cells + design.slots.starts[condition]


def of_shard(edges: Array, shard: int) -> BitMap:
    return BitMap(range(edges[shard - 1], edges[shard]))


def count_by_shard(fits: BitMap, edges: Array) -> dict[int, int]:
    """For the shards that hold any of these fits."""
    counts = map(fits.range_cardinality, edges[:-1].tolist(), edges[1:].tolist())
    return {shard: count for shard, count in enumerate(counts, 1) if count}
