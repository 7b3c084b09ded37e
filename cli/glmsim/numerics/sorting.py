"""Sort draws in linear time. NumPy can take a tenth of a fast fit over it."""

import numpy as np

from glmsim.numerics.elementary import Array
from glmsim.numerics.kernels import kernel


def ascending(values: Array) -> Array:
    """The order of the flattened values."""
    flat = np.ascontiguousarray(values, np.float64).ravel()
    order = _by_buckets(flat)
    return order if len(order) else flat.argsort()


@kernel("i8[::1](f8[::1])")
def _by_buckets(values: Array) -> Array:
    """Empty where the values are too bunched for equal buckets to part them."""
    count, centre, spread = len(values), values.sum() / len(values), 0.0
    for at in range(count):
        spread += abs(values[at] - centre) / count
    order, buckets = np.empty(count, np.int64), np.empty(count, np.int32)
    if not 1e-290 < spread < 1e290:
        return order[:0]
    for at in range(count):  # a bounded, rising function of the value
        distance = values[at] - centre
        buckets[at] = int(2 * count * (1 + distance / (abs(distance) + 2 * spread)))
    starts = np.zeros(4 * count + 2, np.int32)
    for bucket in buckets:
        starts[bucket + 1] += 1
    for at in range(1, len(starts)):
        starts[at] += starts[at - 1]
    for at, bucket in enumerate(buckets):
        order[starts[bucket]] = at
        starts[bucket] += 1
    moves = 0
    for at in range(1, count):
        own, place = order[at], at
        while place and values[order[place - 1]] > values[own]:
            order[place], place = order[place - 1], place - 1
        order[place], moves = own, moves + at - place
        if moves > 8 * count:
            return order[:0]
    return order
