"""One parameter's design matrix, for the rows of a table and for new ones."""

import ast
import math
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from glmsim.distributions.priors import label
from glmsim.errors import InputError
from glmsim.formula.arithmetic import CONTEXT, evaluable, evaluate, is_stateless
from glmsim.formula.formula import INTERCEPT, Formula, SmoothTerm, placeholder
from glmsim.formula.smooths import Smooth
from glmsim.numerics.elementary import Array, quiet

Table = dict[str, Array]
Levels = dict[str, list[str]]  # for columns of text, their categories with the baseline first

MAX_COLUMNS, _MAX_CURVES = 2000, 30


def alphabetical(labels: Iterable[str]) -> list[str]:
    """As R sorts them in most locales: case and accents only break ties."""

    def key(label: str) -> tuple[str, str]:
        letters = unicodedata.normalize("NFKD", label.casefold())
        return "".join(c for c in letters if not unicodedata.combining(c)), label.swapcase()

    return sorted(set(labels), key=key)


def row_count(table: Table) -> int:
    return len(next(iter(table.values())))


@quiet
def values_of(formula: Formula, code: str, table: Table) -> Array:
    """Each row's value of a piece of arithmetic."""
    columns = {placeholder(formula.columns.index(c)): table[c] for c in formula.columns_in((code,))}
    try:
        return np.broadcast_to(evaluate(code, columns), row_count(table))
    except (ValueError, TypeError) as error:
        raise InputError(f"{formula.readable(code)} cannot be evaluated: {error}") from None


class Predictors:
    """The columns of the parametric terms come first, then each smooth's."""

    _spec: Any = None  # formulaic's, once it has seen the first table

    def __init__(
        self, formula: Formula, table: Table, levels: Levels | None = None, limit: int = MAX_COLUMNS
    ) -> None:
        self.formula, self._levels = formula, levels or {}
        # formulaic takes as long as a whole fast fit, so arithmetic on numbers goes round it.
        self._is_plain = all(is_stateless(f) for term in formula.terms for f in term) and all(
            table[name].dtype.kind == "f" for name in formula.own_predictors
        )
        self._require_at_most(limit, table)
        self._curves = [
            (term, level) for term in formula.smooths for level in self._levels_of(term, table)
        ]
        self.smooths = [self._smooth(term, level, table) for term, level in self._curves]
        self.x = self.matrix(table)
        if self._is_plain:
            labels = [INTERCEPT] * formula.intercept + [":".join(term) for term in formula.terms]
        else:
            labels = [self._as_written(name) for name in self._spec.column_names]
        self.parametric = [formula.readable(name) for name in labels]
        self.names = self.parametric + [name for smooth in self.smooths for name in smooth.names]

    def _levels_of(self, term: SmoothTerm, table: Table) -> list[Any]:
        if not term.by:
            return [None]
        present = np.unique(table[term.by]).tolist()
        if len(present) > _MAX_CURVES:
            raise InputError(
                f"s({term.column}, by={term.by}) needs {_MAX_CURVES} categories or fewer"
            )
        return (
            sorted(present, key=self._levels[term.by].index) if term.by in self._levels else present
        )

    def _smoothed(self, term: SmoothTerm, table: Table) -> Array:
        return values_of(self.formula, term.code, table) if term.code else table[term.column]

    def _smooth(self, term: SmoothTerm, level: Any, table: Table) -> Smooth:
        x, name = self._smoothed(term, table), self.formula.readable(term.code) or term.column
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            raise InputError(f"{name} is undefined in some rows; change the term, or drop them")
        if not term.by:
            return Smooth(name, x, term.size)
        return Smooth(name, x[table[term.by] == level], term.size, f":{term.by}[{label(level)}]")

    def _require_at_most(self, limit: int, table: Table) -> None:
        """Count the columns before making them."""
        formula = self.formula
        factors = {factor for term in formula.terms for factor in term}
        widths = {f: 1 if self._is_plain else self._width(f, table) for f in factors}
        count = sum(math.prod(widths[factor] for factor in term) for term in formula.terms)
        if (
            count := count
            + sum((s.size - 1) * len(self._levels_of(s, table)) for s in formula.smooths)
        ) > limit:
            wide = [formula.readable(factor) for factor in sorted(factors) if widths[factor] > 50]
            raise InputError(
                f"{formula.text[:200]!r} gives {count:,} coefficients or more; the limit is "
                f"{limit:,}" + f". {', '.join(wide)} has a category for each value" * bool(wide)
            )

    def _width(self, factor: str, table: Table) -> int:
        """The fewest columns that a factor can give."""
        width, tree = 1, ast.parse(factor, mode="eval").body
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args):
            if (name := ast.unparse(call.func)) in ("poly", "bs", "ns"):
                sizes = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
                width = max(width, *(ast.literal_eval(size) for size in sizes), 1)
            elif name == "C":
                width = max(width, self._count_values(ast.unparse(call.args[0]), table) - 1)
        inner = factor.removeprefix("I(").removesuffix(")")
        columns = self.formula.columns_in((factor,))
        if self.formula.is_column(inner) and table[columns[0]].dtype.kind not in "fiu":
            return max(self._count_values(inner, table) - 1, 1)
        return width

    def _count_values(self, code: str, table: Table) -> int:
        if self.formula.is_column(code):
            return len(set(table[self.formula.readable(code)].tolist()))
        if "C(" in code:
            raise InputError(f"formula {self.formula.text!r} has C() within C()")
        return len(np.unique(self._evaluate(f"0 + I({evaluable(code)})", table), axis=0))

    def _as_written(self, label: str) -> str:
        for factor, code in self._rewritten.items():
            label = label.replace(code, factor)
        return label

    @cached_property
    def _rewritten(self) -> dict[str, str]:
        factors = sorted({f for term in self.formula.terms for f in term}, key=len, reverse=True)
        return {factor: evaluable(factor) for factor in factors if evaluable(factor) != factor}

    def block(self, smooth: Smooth) -> slice:
        first = self.names.index(smooth.names[0])
        return slice(first, first + len(smooth.names))

    @property
    def unpenalised(self) -> list[int]:
        lines = [self.block(smooth).start for smooth in self.smooths]
        return [*range(len(self.parametric)), *lines]

    def effect_indices(self, treatment: str, contrasts: int = 1) -> list[int]:
        """The columns that hold the treatment's main effect, one for each contrast."""
        prefixes = (f"{treatment}[", f"C({treatment})[", f"C({treatment}, ")
        found = [
            index
            for index, name in enumerate(self.parametric)
            if name == treatment
            or (name.startswith(prefixes) and name.endswith("]") and "]:" not in name)
        ]
        if len(found) != contrasts:
            raise InputError(
                f"{self.formula.text!r} must hold the treatment {treatment!r} as a term of its "
                f"own, with a column for each arm but the baseline; it gives {len(found)} for "
                f"{contrasts}. For any other formula, ask for estimands: [difference]"
            )
        return found

    @quiet
    def matrix(self, table: Table) -> Array:
        formula = self.formula
        columns: list[Any]
        if self._is_plain:
            columns = [np.ones(row_count(table))] * formula.intercept
            columns += [math.prod(values_of(formula, f, table) for f in t) for t in formula.terms]
        else:
            terms = (":".join(map(evaluable, term)) for term in formula.terms)
            code = " + ".join([str(int(formula.intercept)), *terms])
            matrix = self._evaluate(self._spec or code, table)
            self._spec, columns = matrix.model_spec, [np.asarray(matrix, dtype=float)]
        for (term, level), smooth in zip(self._curves, self.smooths, strict=True):
            basis = smooth.basis(self._smoothed(term, table))
            columns.append(basis * (table[term.by] == level)[:, None] if term.by else basis)
        return np.column_stack(columns)

    @quiet
    def _evaluate(self, spec: Any, table: Table) -> Any:
        import formulaic
        import pandas

        from glmsim.formula.splines import natural_spline

        formula = self.formula
        frame = pandas.DataFrame(
            {
                placeholder(index): self._as_series(name, table[name])
                for index, name in enumerate(formula.columns)
                if name in formula.own_predictors
            },
            index=range(row_count(table)),
        )
        if isinstance(spec, str):
            spec = formulaic.ModelSpec(formula=spec, output="numpy", na_action="ignore")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                return spec.get_model_matrix(frame, context=CONTEXT | {"ns": natural_spline})
        except (formulaic.errors.FormulaicError, ValueError, TypeError, Warning) as error:
            cause = formula.readable(self._as_written(str(error)))
            raise InputError(f"formula {formula.text!r} cannot be evaluated: {cause}") from None

    def _as_series(self, name: str, values: Array) -> Any:
        import pandas

        if values.dtype.kind not in "fiu":
            present = set(values.tolist())
            stated = [level for level in self._levels.get(name, []) if level in present]
            return pandas.Categorical(values, stated + alphabetical(present - set(stated)))
        is_factor = name in self.formula.categorical
        is_whole = is_factor and (values == values.round()).all() and np.abs(values).max() < 2**53
        return values.astype(int) if is_whole else values  # a level reads 2, not 2.0
