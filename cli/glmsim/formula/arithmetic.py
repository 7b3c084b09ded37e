"""R's arithmetic for the pieces of a formula, where NumPy's differs.

In R, TRUE counts as 1, so comparisons add up; whole numbers take negative powers; a comparison of
something undefined is undefined; and a spline goes on beyond the data that placed its knots.
"""

import ast
import operator
from collections.abc import Callable
from functools import cache, partial
from types import CodeType
from typing import Any

import numpy as np

from glmsim.numerics.elementary import Array

ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_COMPARISONS = {"Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge"}


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


class _AsInR(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = map(self.visit, (node.left, *node.comparators))
        return _call(f"_{type(node.ops[0]).__name__}", *sides)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = (_call("_number", self.visit(side)) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.operand, ast.Constant):
            return node
        return ast.UnaryOp(node.op, _call("_number", self.visit(node.operand)))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name, is_test = ast.unparse(node.func), is_comparison(node.args[0]) if node.args else False
        self.generic_visit(node)
        if name == "bs":
            node.keywords.append(ast.keyword("extrapolation", ast.Constant("extend")))
        if name == "C" and is_test:
            node.args[0] = _call("_logical", node.args[0])
        return node


def is_comparison(node: ast.expr) -> bool:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "I" and node.args:
        return is_comparison(node.args[0])
    return isinstance(node, ast.Compare)


@cache
def evaluable(factor: str) -> str:
    """The code that gives R's values, with the functions of CONTEXT."""
    return ast.unparse(_AsInR().visit(ast.parse(factor, mode="eval")))


@cache
def is_stateless(factor: str) -> bool:
    """Whether each row's value depends on that row alone."""
    calls = (n for n in ast.walk(ast.parse(factor, mode="eval")) if isinstance(n, ast.Call))
    return all(ast.unparse(call.func) in (*ELEMENTWISE, "I") for call in calls)


@cache
def _compiled(factor: str) -> CodeType:
    return compile(evaluable(factor), "<formula>", "eval")


def evaluate(factor: str, columns: dict[str, Array]) -> Array:
    """The values of a stateless factor, which the parser has held to arithmetic."""
    return _number(eval(_compiled(factor), {"__builtins__": {}, "I": _number} | CONTEXT, columns))


def _is_text(values: Any) -> bool:
    return np.asarray(values).dtype.kind not in "fiub"


def _number(values: Any) -> Array:
    if not _is_text(values):
        return np.asarray(values, dtype=float)[()]
    labels = np.char.lower(np.asarray(values, dtype=str))
    if not np.isin(labels, ("true", "false")).all():
        raise ValueError(f"text such as {str(np.ravel(values)[0])!r} is used as a number")
    return (labels == "true").astype(float)


def _compare(test: Callable[[Any, Any], Array], left: Any, right: Any) -> Array:
    if _is_text(left) and _is_text(right) and test in (operator.eq, operator.ne):
        return test(np.asarray(left, dtype=str), np.asarray(right, dtype=str)).astype(float)
    # As in R, a number may be compared with its own spelling: k == '2'.
    left, right = (float(s) if isinstance(s, str) else _number(s) for s in (left, right))
    return np.where(np.isnan(left) | np.isnan(right), np.nan, test(left, right))


def _logical(values: Array) -> Array:
    if np.isnan(values).any():
        raise ValueError("a comparison is undefined in some rows")
    return values.astype(bool)


CONTEXT: dict[str, Any] = {
    **{name: getattr(np, name) for name in ELEMENTWISE},
    **{f"_{node}": partial(_compare, getattr(operator, f)) for node, f in _COMPARISONS.items()},
    "_number": _number,
    "_logical": _logical,
}
