"""Data from the user's own Python function."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glmsim.fitting.code import Code
from glmsim.formula.predictors import Levels, Table
from glmsim.generators.base import DrawResponse, Generator, Truth

# As a condition's family.
OWN = "python"


@dataclass(frozen=True)
class Own(Generator):
    code: Code = field(compare=False)
    treatment: str
    response_name: str
    # From the rows that `plan` tried.
    levels: Levels = field(default_factory=dict, compare=False)
    # The result column for each key of `data`.
    keys: dict[str, str] = field(default_factory=dict, compare=False)
    group: str = ""

    @property
    def clusters(self) -> list[str]:
        return [self.group] * bool(self.group)

    @property
    def response(self) -> str:
        return self.response_name

    @property
    def columns(self) -> list[str]:
        return [self.response, self.treatment, *self.clusters]

    @property
    def own_code(self) -> Code:
        return self.code

    @property
    def contrasts(self) -> list[str]:
        return [""]

    def column_for(self, name: str) -> str | None:
        return self.keys.get(name)

    def draw(
        self,
        rng: np.random.Generator,
        count: int,
        truth: Truth,
        draw_response: DrawResponse,
        kept: Table,
    ) -> Table:
        return self.tried(rng, count, truth)[0]

    def tried(self, rng: np.random.Generator, count: int, truth: Truth) -> tuple[Table, Levels]:
        """Also the order of any categories that declare one."""
        whole = {
            k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in truth.items()
        }
        made = self.code.call(rng, n=count, **whole)
        if not (isinstance(made, Mapping) or hasattr(made, "columns")):
            raise self.code.error(
                f"it must return a frame or a dict of columns, not {repr(made)[:80]}"
            )
        names = list(made if isinstance(made, Mapping) else made.columns)
        table = {str(name): self._column(str(name), made[name]) for name in names}
        for name in (name for name in self.columns if name not in table):
            raise self.code.error(f"it gave no column {name!r}, only {', '.join(table)}")
        if len(sizes := {len(values) for values in table.values()}) > 1 or 0 in sizes:
            raise self.code.error(f"its columns must have one length, not {sorted(sizes)}")
        kinds = {str(name): getattr(made[name], "dtype", None) for name in names}
        declared = {name: getattr(kind, "categories", ()) for name, kind in kinds.items()}
        return table, {
            name: list(map(str, order))
            for name, order in declared.items()
            if hasattr(order, "to_list") and table[name].dtype.kind != "f"
        }

    def _column(self, name: str, given: Any) -> Any:
        values = np.asarray(given)
        if values.ndim != 1:
            raise self.code.error(
                f"column {name!r} must be one value a row, not of shape {values.shape}"
            )
        is_text = values.dtype.kind not in "fiub"
        if (
            any(not isinstance(v, str) for v in values.tolist())
            if is_text
            else not np.isfinite(values).all()
        ):
            raise self.code.error(f"column {name!r} has missing or infinite values, or mixes types")
        return values.astype(object if is_text else float)
