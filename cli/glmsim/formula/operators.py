"""Check a formula's operators before formulaic multiplies them out."""

from typing import Any

from glmsim.errors import InputError

MAX_TERMS = 5000


def count_terms(node: Any) -> int:
    """At most how many terms this part of formulaic's syntax tree gives, or passes through.

    Raises where a term would silently vanish, or the count would be too large to work with.
    """
    if not hasattr(node, "operator"):
        return 1
    symbol, counts = node.operator.symbol, list(map(count_terms, node.args))
    first, last = counts[0], counts[-1]
    is_square = symbol in ("*", ":") and first == 1 and str(node.args[0]) == str(node.args[1])
    if is_square or (symbol == "**" and first == 1):
        raise InputError(
            "outside I(), ^ and * cross terms, so a term times itself is just that term; "
            "for a square write I(x^2)"
        )
    if symbol == "**":
        if not str(node.args[1]).isdigit() or len(str(node.args[1])) > 2:
            raise InputError("outside I(), ^ takes a whole number, as in (a + b + c)^2")
        count = first ** int(str(node.args[1]))
    else:
        count = {"*": first + last + first * last, ":": first * last}.get(symbol, sum(counts))
    if count > 10 * MAX_TERMS:
        raise too_many()
    return int(count)


def too_many() -> InputError:
    return InputError(f"it crosses too many terms; the limit is {MAX_TERMS:,}")


def require_margins(terms: list[tuple[str, ...]], intercept: bool, tests: set[str]) -> None:
    """`tests` are the factors that are comparisons: one column here, but two categories in R.

    The two agree wherever the rest of the term is in the formula as well.
    """
    present = {frozenset(term) for term in [*terms, *[()] * intercept]}
    for term in terms:
        if any(factor in tests and frozenset(term) - {factor} not in present for factor in term):
            raise InputError(
                "a comparison stands without the rest of its term (or the intercept), where R "
                "would give it two columns. For one column write I(z * (x > 0)) or I(1 * (x > 0)); "
                "for two, C(x > 0)"
            )
