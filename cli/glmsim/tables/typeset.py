"""A table of text as LaTeX or Markdown. Users' text stays text in both."""

import re

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--", "[": "{[}"},
    **{"*": "{*}", "\n": " "},
}


def latex(columns: dict[str, list[str]], left: int, caption: str) -> str:
    """Needs the booktabs package."""

    def line(cells: tuple[str, ...]) -> str:
        return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{caption.translate(str.maketrans(_LATEX))}}}",
            rf"\begin{{tabular}}{{{'l' * left}{'r' * (len(columns) - left)}}}",
            *(r"\toprule", line(tuple(columns)), r"\midrule"),
            *map(line, zip(*columns.values(), strict=True)),
            *(r"\bottomrule", r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def markdown(columns: dict[str, list[str]], left: int, caption: str) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>|~$&#!]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))

    def line(cells: tuple[str, ...]) -> str:
        return f"| {' | '.join(map(plain, cells))} |"

    rule = "|" + ":--|" * left + "--:|" * (len(columns) - left)
    rows = map(line, zip(*columns.values(), strict=True))
    return "\n".join([line(tuple(columns)), rule, *rows, "", plain(caption), ""])
