"""Commands for a study on Slurm."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from glmsim.commands import options, terminal
from glmsim.errors import GlmsimError

if TYPE_CHECKING:
    from glmsim.cluster.progress import Status
    from glmsim.cluster.submit import Batch

_SHOWN_LOST = 15


@click.command()
@options.study
@click.option(
    "--profile", type=options.PATH, metavar="FILE", help="A site profile; see glmsim init generic."
)
@click.option("--dry-run", is_flag=True, help="Print the jobs and scripts, and change nothing.")
@click.option("--wait", is_flag=True, help="Show progress until the results are collected.")
@options.redo_outdated
@options.allow_code
def submit(
    folder: Path, profile: Path | None, dry_run: bool, wait: bool, redo_outdated: bool
) -> None:
    """Send to Slurm what is neither done nor queued.

    It is always safe to repeat, and repeating it is how to recover from any failure.

    \b
    Example:
      glmsim submit studies/unit --profile site.yaml --wait
    """
    from glmsim.cluster import submit as submitting
    from glmsim.cluster.profile import load_profile
    from glmsim.store.record import Study

    site = load_profile(profile)
    if dry_run:
        _describe_batch(submitting.prepare(Study.open(folder), site, redo_outdated))
        return
    for line in submitting.submit(folder, site, redo_outdated):
        terminal.echo(line, err=True)
    if wait:
        _wait(folder)


def _describe_batch(batch: "Batch") -> None:
    from glmsim.commands import display

    shards, profile = sum(map(len, batch.arrays)), batch.profile
    if not shards:
        only = " Would send a job to collect." * batch.needs_collector
        terminal.echo(f"Nothing to send: every fit is done or queued.{only}")
        return
    assert profile.time
    terminal.echo(
        f"Would send {len(batch.fits):,} fits as {shards:,} shards in {len(batch.arrays)} arrays, "
        f"and a job to collect.\nAbout {display.core_hours(batch.seconds)} core-hours; a task has "
        f"{profile.cpus_per_task} CPUs and needs about "
        f"{display.duration(batch.seconds / shards / profile.cpus_per_task)} of its "
        f"{display.duration(60 * profile.time)}."
    )
    for number, members in enumerate([*batch.arrays, []]):
        title = f"Array {number + 1}: {len(members):,} shards" if members else "Collect"
        earlier = [f"ARRAY{before + 1}" for before in range(number)]
        terminal.echo(f"\n# --- {title} ---\n{batch.request(members, earlier).script()}")


def _wait(folder: Path) -> None:
    from glmsim.cluster import progress
    from glmsim.commands import display
    from glmsim.store.collect import collect
    from glmsim.store.collection import is_collected
    from glmsim.store.record import Study

    updates = progress.watch(folder)
    found = next(updates)
    with display.fit_progress(found.done, found.planned) as advance:
        for update in updates:
            advance(count=update.done - found.done)
            found = update
    _describe_status(found, err=True)
    if found.missing:
        raise GlmsimError(f"{found.missing:,} fits are missing; submit again to do them")
    study = Study.open(folder)
    if not is_collected(study, found.outdated):
        display.collected(study, collect(study, study.record.limits))


@click.command()
@options.study
@click.option("--json", "as_json", is_flag=True, help="For scripts.")
def status(folder: Path, as_json: bool) -> None:
    """Show what is done, running, waiting and lost.

    \b
    Example:
      glmsim status studies/unit
    """
    import json
    from dataclasses import asdict

    from glmsim.cluster import progress
    from glmsim.store.record import Study

    found = progress.status(Study.open(folder))
    if as_json:
        terminal.echo(json.dumps(asdict(found), indent=2))
    else:
        _describe_status(found)


def _describe_status(found: "Status", err: bool = False) -> None:
    from glmsim.commands import display

    lines = [
        ("done", f"{found.done:,} of {found.planned:,} fits ({found.done / found.planned:.1%})")
    ]
    if found.done:
        share = f"{found.converged / found.done:.1%}"
        lines.append(("converged", f"{found.converged:,} ({share}), by the config's limits"))
    if found.outdated:
        lines.append(("outdated", f"{found.outdated:,} fits; --redo-outdated replaces them"))
    if found.missing:
        left = (
            f"{found.missing:,} fits, about {display.core_hours(3600 * found.core_hours_left)} "
            "core-hours"
        )
        if found.seconds_left is not None:
            left += f"; {display.duration(found.seconds_left)} on the CPUs now running"
        lines.append(("left", left))
    if found.running_tasks:
        lines.append(("running", f"{found.running_tasks:,} tasks"))
    lines += [("pending", f"{n:,} tasks ({reason})") for reason, n in found.pending_tasks.items()]
    for lost in found.lost_shards[:_SHOWN_LOST]:
        lines.append(("lost", f"shard {lost.shard}, {lost.missing:,} fits: {lost.cause}"))
        lines += [("", f"log: {lost.log}")] if lost.log else []
    if len(found.lost_shards) > _SHOWN_LOST:
        lines.append(
            ("lost", f"{len(found.lost_shards) - _SHOWN_LOST:,} more shards; --json lists all")
        )
    lines += [("damaged", path) for path in found.damaged_files]
    if found.queue_problem:
        lines.append(("queue", f"unknown: {found.queue_problem}"))
    elif found.missing > found.queued:
        lines.append(
            ("not queued", f"{found.missing - found.queued:,} fits; use glmsim run or submit")
        )
    terminal.echo("\n".join(f"{name:<11}{text}" for name, text in lines), err=err)


@click.command()
@options.study
def cancel(folder: Path) -> None:
    """Cancel this study's jobs, and no others. Finished fits are kept.

    \b
    Example:
      glmsim cancel studies/unit
    """
    from glmsim.cluster import submit as submitting

    terminal.echo(f"Cancelled {submitting.cancel(folder):,} tasks.", err=True)
