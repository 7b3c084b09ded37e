"""Arguments and options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)
ENGINE = click.Choice(["cmdstan", "fast"], case_sensitive=False)

study = click.argument("folder", metavar="STUDY", type=PATH)
replicates = click.option(
    "--replicates", type=COUNT, help="Datasets a condition, in place of the config's."
)
engine = click.option("--engine", type=ENGINE, help="The sampler, in place of the config's.")
redo_outdated = click.option(
    "--redo-outdated",
    is_flag=True,
    help="Also replace the stored rows that this version of glmsim would make otherwise.",
)
models = click.option(
    "--model",
    "models",
    metavar="FAMILY:LINK",
    multiple=True,
    help="A model to fit; repeat it for more. Default: those that suit the response's range.",
)
bounds = click.option(
    "--bounds", nargs=2, type=float, metavar="A B", help="The response lies between A and B."
)
lower = click.option("--lower", type=float, metavar="A", help="The response lies above A.")
levels = click.option(
    "--levels",
    metavar="LOW,...,HIGH",
    default="",
    callback=lambda _context, _option, text: text.split(",") if text else [],
    help="The order of a response's labels.",
)


decimal = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="The decimal mark, where the file leaves doubt.",
)
encoding = click.option(
    "--encoding", metavar="NAME", help="Default: UTF-8, UTF-16 or Windows-1252, as found."
)
sheet = click.option("--sheet", metavar="NAME", help="Default: the one that has the columns.")
missing = click.option(
    "--na",
    "missing",
    metavar="CODE",
    multiple=True,
    help="Another code for a missing value; repeatable.",
)


def _allow_code(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        from glmsim.fitting import code

        context.with_resource(code.allowed())


allow_code = click.option(
    "--allow-code",
    is_flag=True,
    expose_value=False,
    callback=_allow_code,
    help="Run the study's own Python generator and estimators.",
)
