"""Commands that plan, run and collect a study on this machine."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from glmsim.commands import options, terminal
from glmsim.errors import GlmsimError, InputError

if TYPE_CHECKING:
    from glmsim.plan.expand import Expanded


@click.command()
@click.argument("config", type=options.PATH)
@click.option(
    "-o", "folder", metavar="STUDY", type=options.PATH, required=True, help="The study's folder."
)
@options.replicates
@options.engine
@click.option("--shards", type=options.COUNT, help="Default: sized to the time limit by submit.")
@options.allow_code
def plan(
    config: Path, folder: Path, replicates: int | None, engine: str | None, shards: int | None
) -> None:
    """Check a config, and say what it would take to run.

    Planning into an existing study extends it, and keeps the work done.

    \b
    Example:
      glmsim plan paper_unit.yaml -o studies/unit
    """
    from glmsim.store.planning import expand_into

    _save_plan(expand_into(config, folder, replicates, engine), folder, shards, to_stderr=False)


def _save_plan(expanded: "Expanded", folder: Path, shards: int | None, to_stderr: bool) -> None:
    from glmsim.commands import display
    from glmsim.store import planning

    shrunk = planning.shrinkage(planning.existing(folder), expanded.design)
    study = planning.write_plan(expanded, folder, shards)
    display.notes([*expanded.notes, *shrunk])
    terminal.echo(display.plan_summary(study), err=to_stderr)


@click.command()
@click.argument("source", metavar="CONFIG|STUDY", type=options.PATH)
@click.option("-o", "folder", metavar="STUDY", type=options.PATH, help="The folder, for a config.")
@options.replicates
@options.engine
@click.option(
    "-j", "workers", type=options.COUNT, help="Workers. Default: one for each CPU allowed."
)
@options.redo_outdated
@options.allow_code
def run(
    source: Path,
    folder: Path | None,
    replicates: int | None,
    engine: str | None,
    workers: int | None,
    redo_outdated: bool,
) -> None:
    """Plan, fit what is missing on this machine, and collect.

    It is safe to interrupt: run it again to finish.

    \b
    Examples:
      glmsim run paper_unit.yaml -o studies/unit --replicates 2 --engine fast
      glmsim run studies/unit
    """
    from glmsim.commands import display
    from glmsim.run.local import Run
    from glmsim.store import collect as collecting
    from glmsim.store import planning
    from glmsim.store.record import Study
    from glmsim.store.scan import Scan

    if source.is_dir():
        if folder or replicates or engine:
            raise InputError(f"{source} is a study; -o, --replicates and --engine go with a config")
        folder, expanded, study = source, None, Study.open(source)
    elif folder is None:
        raise InputError(
            f"say where the study goes: glmsim run {source} -o STUDY"
            if source.exists()
            else f"{source}: there is no such config or study"
        )
    else:
        expanded = planning.expand_into(source, folder, replicates, engine)
        study = planning.draft(expanded, folder)

    scan = Scan.of(study)
    prepared = Run.prepare(scan, redo_outdated)  # it may refuse, so nothing is saved before
    if expanded:
        _save_plan(expanded, folder, None, to_stderr=True)
    display.notes(scan.set_aside_damaged())
    if prepared and not prepared.finish(workers, display.fit_progress):
        raise GlmsimError(
            f"interrupted. The finished fits are saved; go on with: glmsim run {folder}"
        )
    study = Study.open(folder)
    display.collected(study, collecting.collect(study, study.record.limits))


@click.command()
@options.study
@click.option(
    "--max-rhat", type=click.FloatRange(min=1, min_open=True), help="Keep R-hat below this. [1.01]"
)
@click.option(
    "--min-ess", type=click.FloatRange(min=0), help="Keep bulk and tail ESS above this. [400]"
)
@click.option("--max-divergences", type=click.IntRange(min=0), help="Keep at most this many. [9]")
@click.option("--allow-incomplete", is_flag=True, help="Collect what there is.")
def collect(folder: Path, allow_incomplete: bool, **stated: float | None) -> None:
    """Merge the shards, and filter them on convergence.

    Writes results.parquet (converged fits) and excluded.parquet (the others, with a reason).
    Nothing is refitted, so other limits can be tried freely.

    \b
    Example:
      glmsim collect studies/unit --max-rhat 1.05 --min-ess 100
    """
    from dataclasses import replace

    from glmsim.commands import display
    from glmsim.store import collect as collecting
    from glmsim.store.record import Study

    study = Study.open(folder)
    changes = {name: value for name, value in stated.items() if value is not None}
    limits = replace(study.record.limits, **changes)  # type: ignore[arg-type]
    display.collected(study, collecting.collect(study, limits, allow_incomplete))


@click.command()
@options.study
@click.argument("fit_id")
@click.option(
    "-o", "output", metavar="DIR", type=options.FOLDER, required=True, help="Where to write."
)
@options.allow_code
def replay(folder: Path, fit_id: str, output: Path) -> None:
    """Redo one fit, and write its data.csv and draws.parquet.

    \b
    Example:
      glmsim replay studies/unit 3f9c2a71be04-17-a41c09d2e7 -o one-fit
    """
    from glmsim.commands import display
    from glmsim.run import replay as replaying
    from glmsim.store.record import Study

    study = Study.open(folder)
    display.notes(replaying.replay(study, fit_id, output))
    written = output / "data.csv", output / "draws.parquet"
    terminal.echo(f"Wrote {' and '.join(map(str, filter(Path.exists, written)))}", err=True)
