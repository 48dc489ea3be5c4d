"""The `kohonen` command.

Each subcommand is the function of the same name in a module of this package. Those modules import
nothing heavier than click at the top, which keeps `--help` quick.
"""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from kohonen_rs.support.atomic import remove_drafts

_COMMANDS = "demo", "train", "predict", "segment", "compress", "decompress", "info", "compare"
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


def _stop(number: int, _: object) -> None:
    """Remove the drafts, and then die of the signal, as whoever sent it expects."""
    remove_drafts()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)  # The first process of a container does not die of its own signals.


@contextmanager
def _leaving_no_drafts() -> Iterator[None]:
    """A signal that is already handled or ignored, as under nohup, stays so."""
    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [s for s in _STOP_SIGNALS if may_handle and signal.getsignal(s) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Report bad input as a one-line error with exit status 1."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the console cannot show must not cost the user the result.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _leaving_no_drafts():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ValueError, OSError, MemoryError) as error:
            if isinstance(error, OSError) and error.filename and error.strerror:
                raise click.ClickException(f"{error.filename}: {error.strerror}") from error
            raise click.ClickException(str(error) or type(error).__name__) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kohonen_rs")
def main() -> None:
    """Map tables, segment depth images and compress pictures with competitive learning."""
