"""Commands that turn results, or a user's own data, into findings."""

import os
from pathlib import Path
from typing import Any

import click

from glmsim.commands import options, terminal
from glmsim.errors import GlmsimError, InputError

_by_rule = click.option(
    "--exclude",
    "rule",
    type=click.Choice(["fit", "replicate", "none"], case_sensitive=False),
    default="fit",
    show_default=True,
    help="Drop each fit that did not converge, its whole dataset, or nothing that has draws.",
)
_where = click.option(
    "--where",
    metavar="COL=LEVEL[,LEVEL]",
    multiple=True,
    help="Keep only these levels; repeatable.",
)


def _columns(by: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for name in ",".join(by).split(",") if name.strip()] if by else None


def _filters(where: tuple[str, ...]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for text in where:
        name, equals, levels = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--where {text!r} should look like fit_family=beta,normal")
        filters.setdefault(name, []).extend([levels] if "(" in levels else levels.split(","))
    return filters


@click.command()
@options.study
@click.option(
    "--by",
    metavar="COL,COL",
    multiple=True,
    help=("Design columns to group by. Default: all that vary."),
)
@click.option(
    "-o",
    "output",
    metavar="FILE",
    type=options.PATH,
    help="Every column, as .csv, .tsv or .parquet.",
)
@_where
@_by_rule
@click.option(
    "--selection", is_flag=True, help="Instead, what picking the model by a criterion gives."
)
def summarize(
    folder: Path,
    by: tuple[str, ...],
    output: Path | None,
    where: tuple[str, ...],
    rule: str,
    selection: bool,
) -> None:
    """Tabulate performance measures, each with its Monte Carlo error.

    \b
    Examples:
      glmsim summarize studies/unit --by fit_family,fit_link
      glmsim summarize studies/unit --where data_link=logit -o logit.csv
    """
    from glmsim import api
    from glmsim.commands import display, measures
    from glmsim.store import layout
    from glmsim.store.convergence import Limits
    from glmsim.tables.write import write_table

    study = api.open_study(folder)
    if output:
        layout.require_not_own(output)
    method = study.selection if selection else study.summarize
    table = method(_columns(by), exclude=rule, where=_filters(where))
    if missing := study.missing:
        terminal.echo(
            f"Note: the study is incomplete; {missing:,} fits have not been collected.", err=True
        )
    display.notes([*study.outdated, *study.truncated(_filters(where))])
    if study.limits != Limits():
        terminal.echo(f"Note: the fits were collected with {study.limits}.", err=True)
    if output:
        write_table(table, output)
        terminal.echo(f"Wrote {len(table):,} rows to {output}", err=True)
    else:
        measures.show_summary(table)
        if study.criteria and not selection:
            terminal.echo(
                "--selection shows what picking the model by each criterion gives.", err=True
            )


@click.command()
@options.study
@click.option(
    "--by",
    metavar="COL,COL",
    multiple=True,
    help="What the performance table and nested-loop plot keep apart. Default: all that varies.",
)
@_where
@_by_rule
@click.option(
    "-o", "output", metavar="DIR", type=options.PATH, help="Another folder, or a name in .html."
)
def report(
    folder: Path, by: tuple[str, ...], output: Path | None, where: tuple[str, ...], rule: str
) -> None:
    """Write STUDY/report.html, with its figures and tables as files in STUDY/report/.

    \b
    Example:
      glmsim report studies/unit
    """
    from glmsim import api

    study = api.open_study(folder)
    if output is None and not os.access(folder, os.W_OK):
        raise GlmsimError(f"{folder} is read-only; name another folder with glmsim report -o")
    path, findings = study.report(output, exclude=rule, where=_filters(where), by=_columns(by))
    terminal.echo("\n".join(f"- {finding}" for finding in findings))
    terminal.echo(f"Wrote {path}", err=True)


@click.command()
@click.argument("data", type=options.PATH)
@click.option(
    "--formula",
    "formulas",
    required=True,
    multiple=True,
    help="Such as 'y ~ s(x) + C(group)'; repeatable.",
)
@options.models
@click.option(
    "-o", "output", metavar="DIR", type=options.FOLDER, help="Default: DATA's name with -check."
)
@click.option("--engine", type=options.ENGINE, default="cmdstan", show_default=True)
@click.option(
    "--prior",
    "priors",
    metavar="flat|weak|TERM=DIST",
    multiple=True,
    help="weak (the default), flat, or such as 'x=normal(0, 1)'; repeatable.",
)
@options.bounds
@options.lower
@options.levels
@click.option(
    "--kfold", type=click.IntRange(2, 100), metavar="K", help="Also cross-validate, by refitting."
)
@click.option(
    "--draws",
    type=click.IntRange(50, 100_000),
    default=2000,
    show_default=True,
    help="In each of 2 chains.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--newdata", type=options.PATH, metavar="FILE", help="Rows to predict.")
@options.decimal
@options.encoding
@options.sheet
@options.missing
def check(
    data: Path,
    formulas: tuple[str, ...],
    models: tuple[str, ...],
    output: Path | None,
    engine: str,
    priors: tuple[str, ...],
    bounds: tuple[float, float] | None,
    lower: float | None,
    levels: list[str],
    kfold: int | None,
    draws: int,
    seed: int,
    newdata: Path | None,
    **reading: Any,
) -> None:
    """Fit several models to a table, compare them, and look for misfit.

    DATA is text (CSV, TSV; compressed or not), Excel, Parquet, Stata or SPSS. Writes report.html,
    comparison.csv, coefficients.csv, residuals.csv, fitted.csv, and for --newdata predictions.csv.

    \b
    Example:
      glmsim check rent.csv --formula "R ~ s(Fl) + C(loc)" --model gamma:log \\
        --model normal:identity -o rent-check
    """
    from glmsim.check import compare, page, problem, wording
    from glmsim.check.coefficients import coefficient_table
    from glmsim.check.newdata import new_rows
    from glmsim.commands import display, measures
    from glmsim.engines.draws import Settings
    from glmsim.tables.files import Reading

    output = output or Path(f"{data.stem}-check")
    page.require_usable(output, data, newdata)
    chosen = problem.Options(
        models, priors, problem.Scale.of(bounds, lower), Reading(**reading), levels
    )
    posed = problem.pose(data, formulas, chosen)
    new = new_rows(posed, newdata) if newdata else None
    display.notes([*posed.notes, *(new.notes if new else ())])
    fits = compare.check_all(
        posed,
        Settings(engine, draws=draws),
        seed,
        kfold,
        lambda name: terminal.echo(f"Fitting {name}", err=True),
    )
    findings, order = page.write_check(posed, fits, output, new), compare.ranked(fits)
    measures.show_comparison(compare.rank(fits), len(posed.frames) > 1)
    for best in order[:1]:
        columns = page.coefficient_cells(coefficient_table([best]))
        terminal.echo(f"\n{best.label}. {wording.definition(best.model.family)}")
        terminal.echo(display.table(list(columns), zip(*columns.values(), strict=True), left=2))
    terminal.echo("".join(f"\n- {finding}" for finding in findings), err=True)
    terminal.echo(f"Wrote {output / 'report.html'}", err=True)
    if not order:
        raise GlmsimError("no model converged, so none is ranked")
