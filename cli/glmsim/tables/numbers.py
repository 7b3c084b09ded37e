"""Decide whether a column of text is numbers, and under which decimal mark."""

import re
import string
from collections.abc import Callable, Iterable

import numpy as np

from glmsim.errors import InputError
from glmsim.numerics.elementary import Array

# As R, Python, spreadsheets, SAS, SPSS and Stata write them.
MISSING = {
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "<na>",
    "nat",
    ".",
    "?",
    "#n/a",
    "#null!",
    "#div/0!",
    "#value!",
}
MISSING |= {f".{letter}" for letter in string.ascii_lowercase}
_MISSING_NUMBER = MISSING | {"-", "–", "—"}
_FEW_LABELS = 20  # and those such as 18-24 no more than this
_FEW_NUMBERS = 5  # labels such as 1, 2 and "3 or more" have no more than this
_GROUPING = " '’\u00a0\u202f"
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAYS = (
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}",
    r"\d{4}-[01]\d",
    rf"(?:\d\d?[-/ .]*)?{_MONTH}[-/ .]*(?:\d\d?,? )?\d\d(?:\d\d)?",
)
_DATE = re.compile(rf"(?:{'|'.join(_DAYS)})(?:[ T]\d\d?:.*)?|\d\d?:\d\d(?::.*)?", re.IGNORECASE)
_UNIT = r"%|[$€£¥]|USD|EUR|GBP|CHF"
_AFFIXED = re.compile(rf"([-+\u2212]?)(?:({_UNIT})\s*)?(.*?\d)(?:\s*({_UNIT}))?")
_MEASURED = re.compile(r"[\d.,]+\s*([^\W\d]+)")
# Has digits and no words: <0.1, (3), 5 kg.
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


def _without_unit(cells: list[str], given: set[str]) -> list[str]:
    """Where every value has the same currency or a percent sign."""
    found = {cell: _AFFIXED.fullmatch(cell) for cell in given}
    units = {parts and (parts[2] or parts[4]) for parts in found.values()}
    if len(units) != 1 or None in units:
        return cells
    bare = {cell: parts[1] + parts[3] for cell, parts in found.items() if parts}
    is_number = all(_fits(cell, ".") or _fits(cell, ",") for cell in bare.values())
    return [bare.get(cell, cell) for cell in cells] if is_number else cells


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
    if given and re.search(_UNIT, min(given)):
        cells = _without_unit(cells, given)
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
    first = next(index for index, cell in enumerate(cells) if cell in unread)
    where, plain_rows = (
        f"{place(first)}: {cells[first]!r}",
        sum(c in given and c not in unread for c in cells),
    )
    as_labels = "; for categories, use C() in the formula" * (not is_response)
    if all(map(_DATE.fullmatch, unread)) and not plain_rows:
        raise InputError(
            f"{where} is a date or time. Make it a number, such as days since the start{as_labels}"
        )
    units = {(found := _MEASURED.fullmatch(cell)) and found[1].lower() for cell in unread}
    if len(units) == 1 and None not in units and len(given) > _FEW_NUMBERS:
        raise InputError(f"{where} has a unit. Leave only the number in the cell{as_labels}")
    like_numbers = sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in unread)
    is_text = len(given - unread) <= _FEW_NUMBERS and 2 * plain_rows < sum(
        c in given for c in cells
    )
    if is_text and like_numbers <= _FEW_LABELS and not (is_response and plain_rows):
        return None
    raise InputError(
        f"{where} is not a plain number. Write digits only, or name it as missing with "
        f"--na{as_labels}"
    )
