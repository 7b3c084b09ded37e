"""Deliberate changes to results, which redoing a few stored fits might not reveal.

Shards record the latest revision of the software that wrote them. A later one makes their rows
outdated for the models that it touches. The golden rows in tests/ fail on a change without one.
"""

from collections.abc import Callable
from typing import NamedTuple

from glmsim.design.design import Design
from glmsim.model.assemble import Model


class Revision(NamedTuple):
    change: str  # completes "outdated, as ..."
    touches: Callable[[Model, Design], bool]


# Numbered from 1. Add at the end, and never remove one.
REVISIONS: list[Revision] = []


def changes_since(revision: int, model: Model, design: Design) -> list[str]:
    return [later.change for later in REVISIONS[revision:] if later.touches(model, design)]
