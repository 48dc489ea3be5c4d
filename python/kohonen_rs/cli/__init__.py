"""The `kohonen` command.

Each subcommand is the function of the same name in a module of this package. Those modules import
nothing heavier than click at the top, which keeps `--help` quick.
"""

from importlib import import_module
from typing import Any

import click

_COMMANDS = "demo", "train", "predict", "segment", "compress", "decompress", "compare"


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
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ValueError, OSError, MemoryError) as error:
            raise click.ClickException(str(error) or type(error).__name__) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kohonen_rs")
def main() -> None:
    """Map tables, segment depth images and compress pictures with competitive learning."""
