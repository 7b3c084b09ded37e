"""The covariance of group effects.

Each effect has the log of its sd, and then a partial correlation with each earlier effect of its
term, on the logit scale. Those are free of limits, and independent under the LKJ prior.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from glmsim.distributions.links import LOG, LOGIT
from glmsim.distributions.parameters import Parameter
from glmsim.formula.groups import SD, Grouped
from glmsim.numerics.elementary import Array


def parameters(groups: Sequence[Grouped]) -> list[Parameter]:
    names = (name for group in groups for name in group.spread_names)
    return [Parameter(name, LOG if name.startswith(SD) else LOGIT) for name in names]


def roots(groups: Sequence[Grouped], u: Array) -> Array:
    """For u's last axis, the lower triangular root of the covariance of all terms' effects."""
    size = sum(len(group.terms) for group in groups)
    found, entries, first = np.zeros((*u.shape[:-1], size, size)), iter(np.moveaxis(u, -1, 0)), 0
    for group in groups:
        for row in range(first, first + len(group.terms)):
            rest = np.exp(next(entries))
            for column in range(first, row):
                half = next(entries) / 2
                found[..., row, column], rest = rest * np.tanh(half), rest / np.cosh(half)
            found[..., row, row] = rest
        first += len(group.terms)
    return found


def correlations(groups: Sequence[Grouped], u: Array) -> dict[str, Array]:
    root, found, first = roots(groups, u), {}, 0
    root /= np.linalg.norm(root, axis=-1, keepdims=True)
    for group in groups:
        for column, row in combinations(range(len(group.terms)), 2):
            product = root[..., first + row, :] * root[..., first + column, :]
            found[group.correlation_name(column, row)] = product.sum(axis=-1)
        first += len(group.terms)
    return found


def row_sds(groups: Sequence[Grouped], root: Array) -> Array:
    """Of what a new group adds to each row's eta: rows, or for several roots rows × roots."""
    z = np.hstack([group.z for group in groups])
    products = (z[:, :, None] * z[:, None, :]).reshape(len(z), -1)
    return np.sqrt((products @ (root @ root.mT).reshape(*root.shape[:-2], -1).T).clip(0))
