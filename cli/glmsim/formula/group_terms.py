"""Find the terms such as (1 + x | g) in a formula's text."""

import re

from glmsim.errors import InputError

_QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")
_NAME = re.compile(r"`[^`]+`|[^\W\d][\w.]*")
_EXAMPLES = "(1 | g), (1 + x | g), (1 | a / b) or (1 | a:b)"


def split_groups(text: str) -> tuple[str, list[tuple[str, tuple[str, ...]]]]:
    """The formula without them; and for each, its effects and the columns that make its groups."""
    bare = _QUOTED.sub(lambda found: "_" * len(found[0]), text)
    rest, found, depth, opened, copied = "", [], 0, 0, 0
    for at in range(bare.find("~") + 1, len(bare)):
        opened = at if (bare[at], depth) == ("(", 0) else opened
        depth += {"(": 1, ")": -1}.get(bare[at], 0)
        if (bare[at], depth) != (")", 0) or not (bars := re.search(r"\|+", bare[opened:at])):
            continue
        before, after = bare[:opened].rstrip(), bare[at + 1 :].lstrip()
        if before[-1:] not in ("+", "~") or after[:1] not in ("", "+", "-"):
            raise InputError(f"group effects are added to the other terms, as in x + {_EXAMPLES}")
        if len(bars[0]) > 1:
            raise InputError("for effects without a correlation, write (1 | g) + (0 + x | g)")
        effects, grouping = text[opened + 1 : opened + bars.start()], text[opened + bars.end() : at]
        found += [(effects, columns) for columns in _groupings(grouping)]
        rest += text[copied : len(before) - 1] + "~ 1" * (before[-1] == "~")
        copied = at + 1
    return rest + text[copied:], found


def _groupings(text: str) -> list[tuple[str, ...]]:
    """a / b is a, and then b within a."""
    signs = re.sub(r"\s", "", _NAME.sub("n", text))
    if not re.fullmatch(r"n([:/]n)*", signs):
        raise InputError(f"after a | come the columns that name the groups, as in {_EXAMPLES}")
    names = [name.strip("`") for name in _NAME.findall(text)]
    ends = [at + 1 for at, sign in enumerate(signs[1::2] + "/") if sign == "/"]
    return [tuple(names[:end]) for end in ends]
