"""Decide whether a column of text is numbers, and under which decimal mark."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from glmsim.errors import InputError
from glmsim.model.numerics import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>"}
_MISSING_NUMBER = MISSING | {".", "-", "none"}
_GROUPING = " '’\u00a0\u202f"
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# Has digits and no words: 12%, $5, <0.1, (3), 2024-01-31, 5 kg.
_NUMBER_LIKE = re.compile(r"[^\w]*\d[\d\W]*( [^\W\d]{1,3})?|[+-]?inf(inity)?", re.IGNORECASE)


def _fits(cell: str, mark: str) -> bool:
    return bool(_NUMBERS[mark].fullmatch(cell.replace("\u2212", "-")))


def _marks_shown(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can be read with, and not with the other."""
    marked = [cell for cell in set(cells) if "," in cell or "." in cell]
    return {a for a, b in (".,", ",.") if any(_fits(c, a) and not _fits(c, b) for c in marked)}


def parse_column(
    cells: list[str],
    place: Callable[[int], str],
    separator: str,
    context: list[str],
    decimal: str | None,
    may_be_text: bool,
) -> Array | None:
    """Numbers with NaN for missing, or None for a column of labels."""
    given = {cell for cell in cells if cell.lower() not in _MISSING_NUMBER}
    marks = {decimal} if decimal else _marks_shown(given) or _marks_shown(context)
    if len(marks) != 1:
        # Under semicolons either mark is usual; elsewhere a lone point is a decimal point.
        doubtful = [
            c
            for c in given
            if ("," in c or ("." in c and separator == ";")) and _fits(c, ",") and _fits(c, ".")
        ]
        if doubtful and not _marks_shown(given):
            first = min(map(cells.index, doubtful))
            raise InputError(
                f"{place(first)}: {cells[first]!r} could be a decimal or thousands; save the "
                "table with commas between values and decimal points, or give check --decimal"
            )
        marks = {max(".,", key=lambda mark: sum(_fits(cell, mark) for cell in given))}
    mark = marks.pop()

    unread = {cell for cell in given if not _fits(cell, mark)}
    if not unread:
        plain = str.maketrans(
            {mark: ".", "\u2212": "-", ",."[mark == ","]: None} | dict.fromkeys(_GROUPING)
        )
        return np.array(
            [float(cell.translate(plain)) if cell in given else np.nan for cell in cells]
        )
    numeric = sum(
        cell in given and (cell not in unread or bool(_NUMBER_LIKE.fullmatch(cell)))
        for cell in cells
    )
    if may_be_text and 2 * numeric < sum(cell in given for cell in cells):
        return None
    first = next(index for index, cell in enumerate(cells) if cell in unread)
    raise InputError(
        f"{place(first)}: {cells[first]!r} is not a plain number. Write digits only, or NA for a "
        "missing value" + "; if the column holds categories, use C() in the formula" * may_be_text
    )
