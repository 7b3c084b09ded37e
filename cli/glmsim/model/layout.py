"""Where each parameter lies in a point `w`. Nothing else knows that order.

A parameter with a predictor holds the coefficients of its orthogonal basis. A constant holds its
value on its link's scale. Every predictor is linear in w.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmsim.distributions.families import Family
from glmsim.distributions.parameters import MU, Parameter
from glmsim.numerics.basis import Basis
from glmsim.numerics.elementary import Array


@dataclass(frozen=True)
class Block:
    at: slice
    basis: Basis | None  # None for a constant


class Layout:
    def __init__(
        self, family: type[Family], bases: dict[str, Basis], spreads: Sequence[Parameter] = ()
    ) -> None:
        """`spreads` are those of any group effects, and come last."""
        self.parameters: dict[str, Parameter] = {p.name: p for p in (*family.parameters, *spreads)}
        self.blocks: dict[str, Block] = {}
        self.dimension = 0
        for name in (MU, *self.parameters):
            basis = bases.get(name)
            size = len(basis.to_coefficients) if basis else 1
            self.blocks[name] = Block(slice(self.dimension, self.dimension + size), basis)
            self.dimension += size
        # From w to the coefficients as the formula has them, and each constant's u.
        self.to_coefficients = np.eye(self.dimension)
        for block in self.blocks.values():
            if block.basis:
                self.to_coefficients[block.at, block.at] = block.basis.to_coefficients
        self.mu = self.blocks[MU].at
        self.spreads = slice(self.dimension - len(spreads), self.dimension)
        # The blocks that a row's own density depends on.
        self.per_row = {n: b for n, b in self.blocks.items() if b.at.start < self.spreads.start}
        self.others = slice(self.mu.stop, self.dimension)
        self.constants = {name: b.at.start for name, b in self.blocks.items() if not b.basis}
        self.is_coefficient = np.ones(self.dimension, bool)
        self.is_coefficient[list(self.constants.values())] = False

    @cached_property
    def from_coefficients(self) -> Array:
        found = np.eye(self.dimension)
        for block in self.blocks.values():
            if block.basis:
                found[block.at, block.at] = block.basis.from_coefficients
        return found

    def along(self, name: str, values: Array | float) -> Array:
        """A vector that is 0 outside this parameter's block."""
        vector = np.zeros(self.dimension)
        vector[self.blocks[name].at] = values
        return vector

    def level(self, name: str) -> Array:
        """The w that comes nearest to making this parameter's predictor 1 in every row."""
        basis = self.blocks[name].basis
        return self.along(name, basis.level if basis else 1.0)
