"""Decide whether a column of text is numbers, and under which decimal mark."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from glmsim.errors import InputError
from glmsim.numerics.elementary import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>"}
_MISSING_NUMBER = MISSING | {".", "-"}
_FEW_NUMBERS = 5  # labels such as 1, 2 and "3 or more" have no more than this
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


def _is_doubtful(cell: str) -> bool:
    return ("," in cell or "." in cell) and _fits(cell, ",") and _fits(cell, ".")


def _decimal_mark(given: set[str], separator: str, context: list[str]) -> str | None:
    """None if a cell such as 1,200 could be read either way."""
    written = {mark for cell in given if _is_doubtful(cell) for mark in ".," if mark in cell}
    if _marks_shown(given) or not written:
        return max(".,", key=lambda mark: sum(_fits(cell, mark) for cell in given))
    usual, elsewhere = "," if separator == ";" else ".", _marks_shown(context)
    if written == {"."} and (separator == "," or (usual == "." and "," not in elsewhere)):
        return "."
    # Other columns may hold codes such as 1,2, so they make thousands only where that is usual.
    if elsewhere == {usual} or (len(written) == 1 and elsewhere == written):
        return elsewhere.pop()
    return None


def parse_column(
    cells: list[str],
    place: Callable[[int], str],
    separator: str,
    context: list[str],
    decimal: str | None,
    is_response: bool,
) -> Array | None:
    """Numbers with NaN for missing, or None for a column of labels."""
    given = {cell for cell in cells if cell.lower() not in _MISSING_NUMBER}
    mark = decimal or _decimal_mark(given, separator, context)
    if mark is None:
        first = next(index for index, cell in enumerate(cells) if _is_doubtful(cell))
        raise InputError(
            f"{place(first)}: {cells[first]!r} could be a decimal or thousands; save the table "
            "with commas between values and decimal points, or give check --decimal"
        )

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
    is_text = len(given - unread) <= _FEW_NUMBERS and 2 * numeric < sum(c in given for c in cells)
    if is_text and not (is_response and given - unread):
        return None
    first = next(index for index, cell in enumerate(cells) if cell in unread)
    raise InputError(
        f"{place(first)}: {cells[first]!r} is not a plain number. Write digits only, or NA for a "
        "missing value"
        + "; if the column holds categories, use C() in the formula"
        * (not is_response)
    )
