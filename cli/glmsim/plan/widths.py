"""How wide a study's tables and design matrices will be, for the estimates of time and memory."""

import contextlib
from typing import NamedTuple

from glmsim.design.design import Design
from glmsim.errors import InputError
from glmsim.formula.formula import Formula
from glmsim.formula.frame import Frame
from glmsim.generators.dataset import Dataset
from glmsim.numerics.streams import stream


class Widths(NamedTuple):
    variables: int
    frames: dict[Formula, Frame]  # on a few trial rows, for the formulas that can be built on them

    @classmethod
    def of(cls, design: Design) -> "Widths":
        generator, frames = design.generator, {}
        if generator.own_code:  # which must not be run here
            return cls(0, {})
        dataset = Dataset(generator, max(design.conditions, key=lambda condition: condition.n), 1)
        table = generator.own_rows or dataset.candidates(stream("memory"), 500)[0]
        for formula in {model.formula for model in design.glms.values()}:
            with contextlib.suppress(InputError, KeyError):
                frames[formula] = Frame(formula, table, generator.levels)
        return cls(len(table), frames)

    def coefficients(self, formula: Formula) -> int:
        """Without a frame, each term is taken for one column."""
        if frame := self.frames.get(formula):
            return len(frame.names)
        return sum(
            1 + len(part.terms) + 9 * len(part.smooths) for part in (formula, *formula.parts)
        )
