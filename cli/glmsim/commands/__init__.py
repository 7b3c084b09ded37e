"""The command line. Commands import what they need when they run, so that --help is instant."""

import io
import os
import sys
from typing import Any

import click

from glmsim import __version__
from glmsim.commands import analysis, cluster, start, study, terminal
from glmsim.errors import GlmsimError
from glmsim.threads import ONE_THREAD


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except (GlmsimError, OSError) as error:
            terminal.echo(f"Error: {error}", err=True)
            sys.exit(getattr(error, "exit_status", 1))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Simulation studies of Bayesian GLMs: which likelihood and link can you trust?

    \b
    Example:
      glmsim init
      glmsim run demo.yaml -o studies/demo
      glmsim report studies/demo
    """
    os.environ.update(ONE_THREAD)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a batch job's locale may be plain ASCII
        sys.stdout.reconfigure(errors="replace")


for command in (
    *(start.setup, start.init, study.plan, study.run),
    *(cluster.submit, cluster.status, cluster.cancel),
    *(study.collect, study.replay, analysis.summarize, analysis.report, analysis.check),
):
    main.add_command(command)
