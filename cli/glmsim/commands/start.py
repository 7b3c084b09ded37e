"""Commands that get a user started."""

from pathlib import Path
from typing import Any

import click

from glmsim import files
from glmsim.commands import options, terminal
from glmsim.errors import InputError, unknown


@click.command()
def setup() -> None:
    """Find or install CmdStan, and compile the Stan program for every family and glmsim's loops.

    Other commands do this when they need it, for just their own families. Files go to GLMSIM_HOME
    (default ~/.glmsim), which on a cluster must be visible from the compute nodes.

    \b
    Example:
      GLMSIM_HOME=/shared/me/glmsim glmsim setup
    """
    from glmsim.engines.stan import program, source
    from glmsim.numerics.kernels import compile_kernels
    from glmsim.run import worker  # noqa: F401  (it imports every kernel)

    ready = program.holding(source.every_variant())
    compile_kernels()
    terminal.echo(f"Ready: CmdStan {ready.cmdstan_version}, {ready.executable}", err=True)


@click.command()
@click.argument("template", required=False)
@click.option(
    "-o", "output", metavar="FILE", type=options.PATH, help="Default: TEMPLATE.yaml; - prints it."
)
@click.option(
    "--from", "data", metavar="DATA", type=options.PATH, help="Base the study on this table."
)
@click.option("--formula", help="With --from: the model, such as 'y ~ x + C(group)'.")
@click.option("--treatment", metavar="COLUMN", help="With --from: whose effect is studied.")
@options.models
@options.bounds
@options.lower
@options.levels
@options.decimal
@options.encoding
@options.sheet
@options.missing
def init(
    template: str | None,
    output: Path | None,
    data: Path | None,
    formula: str | None,
    treatment: str | None,
    models: tuple[str, ...],
    bounds: tuple[float, float] | None,
    lower: float | None,
    levels: list[str],
    **reading: Any,
) -> None:
    """Write an annotated config, or a site profile, to start from.

    Configs: demo (the default), custom, counts, binary, ordinal, unbounded, unequal_spread,
    cluster_trial, calibration, paper_unit, paper_positive.
    Site profiles: generic, preemptible, local.

    With --from, candidate models are fitted to your table, and the best become the truths of a
    study of data like yours.

    \b
    Examples:
      glmsim init paper_unit
      glmsim init --from trial.csv --formula "cost ~ arm + age" --treatment arm
    """
    stated = (formula, treatment, models, bounds, levels, lower is not None, *reading.values())
    if data is None and any(stated):
        raise InputError("every option but -o and --from is about a table, and must go with --from")
    if data and (template or not formula or not treatment):
        raise InputError("--from needs --formula and --treatment, and no template")
    name = data.stem if data else (template or "demo").removesuffix(".yaml").replace("-", "_")
    output = output or Path(f"{name}.yaml")
    from glmsim.store import layout

    layout.require_not_own(output)
    if output.exists():
        raise InputError(f"{output} exists; choose another name with -o")

    if data and formula and treatment:
        from glmsim.check.as_study import config_from_data
        from glmsim.check.problem import Options, Scale
        from glmsim.commands import display
        from glmsim.tables.files import Reading

        chosen = Options(models, (), Scale.of(bounds, lower), Reading(**reading), levels)
        text, notes = config_from_data(data, formula, treatment, chosen, output.parent)
        display.notes(notes)
    else:
        shipped = {path.stem: path for path in sorted(files.RESOURCES.glob("*/*.yaml"))}
        del shipped["defaults"]
        if name not in shipped:
            raise InputError(unknown("template", name, shipped))
        text = shipped[name].read_text(encoding="utf-8")
    if str(output) == "-":
        terminal.echo(text, nl=False)
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        files.write_text(output, text)
        terminal.echo(f"Wrote {output}", err=True)
