"""From a formula and a table to a design matrix, for these rows and for new ones."""

import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from glmsim.errors import InputError
from glmsim.model.formula import ELEMENTWISE, Formula, placeholder
from glmsim.model.numerics import Array, quiet
from glmsim.model.posterior import Basis
from glmsim.model.priors import INTERCEPT
from glmsim.model.smooths import Smooth

Table = dict[str, Array]


class Predictors:
    """The columns of the parametric terms come first, then each smooth's."""

    _spec: Any = None  # formulaic's, once it has seen the first table

    def __init__(self, formula: Formula, table: Table) -> None:
        self.formula = formula
        # formulaic takes as long as a whole fast fit, so products of numeric columns go round it.
        self._is_plain = all(formula.is_column(f) for term in formula.terms for f in term) and all(
            table[name].dtype.kind == "f" for name in formula.predictors
        )
        self.smooths = [Smooth(name, table[name], size) for name, size in formula.smooths]
        self.x = self.matrix(table)
        if self._is_plain:
            labels = [INTERCEPT] * formula.intercept + [":".join(term) for term in formula.terms]
        else:
            labels = list(self._spec.column_names)
        self.parametric = [formula.readable(label) for label in labels]
        self.names = self.parametric + [name for smooth in self.smooths for name in smooth.names]

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.x)

    def block(self, smooth: Smooth) -> slice:
        first = self.names.index(smooth.names[0])
        return slice(first, first + len(smooth.names))

    @property
    def unpenalised(self) -> list[int]:
        lines = [self.block(smooth).start for smooth in self.smooths]
        return [*range(len(self.parametric)), *lines]

    def effect_index(self, treatment: str) -> int:
        """The one column that holds the treatment's main effect."""
        prefixes = (f"{treatment}[", f"C({treatment})[", f"C({treatment}, ")
        found = [
            index
            for index, name in enumerate(self.parametric)
            if name == treatment
            or (name.startswith(prefixes) and name.endswith("]") and "]:" not in name)
        ]
        if len(found) != 1:
            raise InputError(
                f"{self.formula.text!r} must hold the treatment {treatment!r} as a term of its "
                f"own, numeric or with two levels; it gives {len(found)} columns for it"
            )
        return found[0]

    @quiet
    def matrix(self, table: Table) -> Array:
        formula = self.formula
        columns: list[Any]
        if self._is_plain:
            columns = [np.ones(len(table[formula.response]))] * formula.intercept
            columns += [math.prod(table[c] for c in formula.columns_in(t)) for t in formula.terms]
        else:
            columns = [self._through_formulaic(table)]
        return np.column_stack(columns + [s.basis(table[s.column]) for s in self.smooths])

    def _through_formulaic(self, table: Table) -> Array:
        import formulaic
        import pandas

        formula = self.formula
        frame = pandas.DataFrame(
            {
                placeholder(index): _as_series(table[name], name in formula.categorical)
                for index, name in enumerate(formula.columns)
                if name in table
            }
        )
        terms = " + ".join([str(int(formula.intercept)), *map(":".join, formula.terms)])
        spec = self._spec or formulaic.ModelSpec(formula=terms, output="numpy", na_action="ignore")
        functions = {name: getattr(np, name) for name in ELEMENTWISE}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                matrix = spec.get_model_matrix(frame, context=functions)
        except (formulaic.errors.FormulaicError, ValueError, TypeError, Warning) as error:
            cause = formula.readable(str(error))
            raise InputError(f"formula {formula.text!r} cannot be evaluated: {cause}") from None
        self._spec = matrix.model_spec
        return np.asarray(matrix, dtype=float)


def _as_series(values: Array, is_factor: bool) -> Any:
    import pandas

    if values.dtype.kind not in "fiu":
        return pandas.Categorical(values)
    is_whole = is_factor and (values == values.round()).all() and np.abs(values).max() < 2**53
    return values.astype(int) if is_whole else values  # a level reads 2, not 2.0
