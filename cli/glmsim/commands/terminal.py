"""All output goes through here, so that no name or label can send codes to a terminal."""

import re

import click

# Control characters but tab and line feed, and the marks that reverse the direction of text.
_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _CODES.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def echo(text: str, err: bool = False, nl: bool = True) -> None:
    click.echo(plain(text), err=err, nl=nl)
