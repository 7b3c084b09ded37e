"""A self-contained HTML page, with each figure and table also saved as a file."""

import base64
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import polars as pl
from matplotlib.figure import Figure

from glmsim import __version__, files
from glmsim.store import layout
from glmsim.tables.typeset import latex, markdown
from glmsim.tables.write import write_csv

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("glmsim.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_MAX_ROWS = 60
_TYPESET = {".tex": latex, ".md": markdown}


@dataclass(frozen=True)
class Exhibit:
    """A figure, a table of text, or both, with the numbers behind them."""

    name: str  # of its files
    title: str
    caption: str
    data: pl.DataFrame | None = None
    figure: Figure | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    left: int = 1  # how many of the columns hold text
    for_papers: bool = False  # whether to write the columns as LaTeX and Markdown too
    has_pdf: bool = True  # which takes as long as all the rest of a figure


@dataclass(frozen=True)
class Section:
    title: str
    points: list[str] = field(default_factory=list)
    exhibits: list[Exhibit] = field(default_factory=list)


def write_page(
    path: Path, assets: Path, title: str, subtitle: str, sections: list[Section]
) -> None:
    assets.mkdir(parents=True, exist_ok=True)
    images, written = {}, []
    for exhibit in (exhibit for section in sections for exhibit in section.exhibits):
        stem = assets / exhibit.name
        if exhibit.data is not None:
            write_csv(exhibit.data, stem.with_suffix(".csv"))
            written.append(f"{exhibit.name}.csv")
        for suffix, typeset in _TYPESET.items() if exhibit.for_papers else ():
            files.write_text(
                stem.with_suffix(suffix), typeset(exhibit.columns, exhibit.left, exhibit.caption)
            )
            written.append(exhibit.name + suffix)
        if exhibit.figure:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the label too
                exhibit.figure.savefig(stem.with_suffix(".png"), dpi=140)
                exhibit.figure.set_layout_engine(None)  # already laid out, which is the slow part
                if exhibit.has_pdf:
                    exhibit.figure.savefig(
                        stem.with_suffix(".pdf"), metadata={"CreationDate": None}
                    )
            images[exhibit.name] = base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
            written += [f"{exhibit.name}.png", *[f"{exhibit.name}.pdf"] * exhibit.has_pdf]
    _forget_stale(assets, written)
    html = _TEMPLATES.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=[section for section in sections if section.points or section.exhibits],
        images=images,
        assets=assets.relative_to(path.parent).as_posix(),
        version=__version__,
        max_rows=_MAX_ROWS,
        zip=zip,
    )
    files.write_text(path, html)


def _forget_stale(assets: Path, written: list[str]) -> None:
    """Remove what an earlier page wrote and this one did not, and nothing of the user's."""
    stale = set(layout.written_assets(assets)) - set(written)
    for path in layout.listing(assets):
        if path.name in stale:
            path.unlink()
    files.write_text(assets / layout.ASSET_INDEX, "\n".join(written))
