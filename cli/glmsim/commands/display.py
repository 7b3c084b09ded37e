"""How plans, progress and tables look in a terminal."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich import progress
from rich.console import Console

from glmsim.commands import terminal
from glmsim.plan.costs import Costs
from glmsim.store.collect import Collected
from glmsim.store.layout import EXCLUDED, RESULTS
from glmsim.store.record import Study

_LOG_SECONDS = 60


def notes(lines: Iterable[str]) -> None:
    for line in lines:
        terminal.echo(f"Note: {line}", err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> str:
    """Aligned columns, never wrapped or cut: the first `left` hold text, the rest numbers."""
    lines = [[terminal.plain(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def core_hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}" if hours >= 0.001 else "under 0.001"


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def plan_summary(study: Study) -> str:
    design = study.design
    counts = {
        "conditions": f"{len(design.conditions):,}",
        "replicates": f"{design.replicates:,}",
        "models": f"{len(design.models):,}",
        "fits": f"{design.fits:,}",
        "shards": f"{study.record.shards:,}",
        "core-hours": (
            f"{core_hours(Costs(design).total)} (estimated, {design.settings.engine} engine)"
        ),
    }
    lines = [f"  {name:<11} {value}" for name, value in counts.items()]
    return "\n".join([f"Planned {study.record.name} in {study.folder}", *lines])


@contextmanager
def fit_progress(done: int, total: int) -> Iterator[Callable[..., None]]:
    """A bar on a terminal; in a log, a line a minute."""
    console = Console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), "fits,")
    with progress.Progress(
        *columns,
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        first, started = done, time.monotonic()
        shown = logged = started

        def advance(_: Any = None, count: int = 1) -> None:
            nonlocal done, shown, logged
            done += count
            now = time.monotonic()
            if now - shown > 0.5 or done == total:
                bar.update(task, completed=done)
                shown = now
            if bar.disable and now - logged > _LOG_SECONDS and done > first:
                left = (total - done) * (now - started) / (done - first)
                terminal.echo(f"{done:,} of {total:,} fits, {duration(left)} left", err=True)
                logged = now

        yield advance


def collected(study: Study, outcome: Collected) -> None:
    design, lost = study.design, outcome.lost.total()
    notes(outcome.notes)
    terminal.echo(
        f"Kept {outcome.kept:,} of {design.fits:,} fits ({outcome.limits}); lost {lost:,}."
    )
    if outcome.missing:
        terminal.echo(f"Incomplete: {outcome.missing:,} fits have not been run.")
    by_model: dict[str, Counter[str]] = defaultdict(Counter)
    by_reason: Counter[str] = Counter()
    for (model_id, reason), count in outcome.lost.items():
        by_model[design.models[model_id].label][reason] += count
        by_reason[reason] += count
    if lost:
        reasons = [reason for reason, _ in by_reason.most_common()]
        ordered = [*sorted(by_model.items(), key=lambda item: -item[1].total()), ("all", by_reason)]
        rows = [[name, f"{c.total():,}", *(f"{c[r]:,}" for r in reasons)] for name, c in ordered]
        terminal.echo(table(["model", "lost", *reasons], rows))
    terminal.echo(f"Wrote {study.folder / RESULTS} and {study.folder / EXCLUDED}", err=True)
