"""One spelling for each name, however it was typed."""

import re
import unicodedata
from collections.abc import Iterable

from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.errors import InputError, unknown


def canonical(text: object) -> str:
    """Lower case, without accents, with underscores for spaces and hyphens."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", str(text)))
    return re.sub(r"[\s_-]+", "_", plain.strip().lower())


def choose(kind: str, text: object, valid: Iterable[str]) -> str:
    names = list(valid)
    for name in names:
        if name.replace("_", "") == canonical(text).replace("_", ""):
            return name
    if re.search("[,;]", str(text)):
        raise InputError(f"unknown {kind} {text!r}; write a list as [first, second]")
    raise InputError(unknown(kind, text, names))


def family_name(text: object) -> str:
    for name, family in FAMILIES.items():
        if canonical(text) in family.aliases:
            return name
    if canonical(text).replace("_", "") == "lognormal":
        raise InputError(f"{text!r} is the family transformed_normal with the link log")
    return choose("family", text, FAMILIES)


def link_name(text: object) -> str:
    return choose("link", text, LINKS)
