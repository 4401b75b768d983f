"""The `gridstride` command group.

Each command's module is imported only when that command is used, so that short commands start
quickly.
"""

import importlib
import keyword
from typing import Any

import click

from gridstride.explore.commands.terminal.options import EXIT_BAD_INPUT
from gridstride.explore.commands.terminal.output import print_text
from gridstride.kernels.errors import DeviceError, InputError

# These are in the order in which --help lists them.
_COMMAND_NAMES = (
    *("app", "plan", "estimate", "run", "tune", "check", "simulate", "audit", "compile", "init"),
    *("verify", "runs", "compare", "export", "import", "record", "recorder", "doctor"),
)
_HELP_FLAGS = ["-h", "--help"]


def _module_name(command_name: str) -> str:
    """Return the name of the module that defines a command."""
    if command_name == "app":
        return "gridstride.pages.widgets.serving"
    suffix = "_" if keyword.iskeyword(command_name) else ""
    return f"gridstride.explore.commands.{command_name}{suffix}"


class _LazyGroup(click.Group):
    """A group that imports its commands on demand, and whose default command is `app`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_NAMES:
            return None
        command: click.Command = importlib.import_module(_module_name(cmd_name)).command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the command line, inserting `app` if it names no command."""
        if not args or (args[0].startswith("-") and args[0] not in (*_HELP_FLAGS, "--version")):
            args = ["app", *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and report an expected error as a message instead of a traceback."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, DeviceError, OSError) as error:
            print_text(f"Error: {error}", err=True)
            ctx.exit(EXIT_BAD_INPUT)


@click.group("gridstride", cls=_LazyGroup, context_settings={"help_option_names": _HELP_FLAGS})
@click.version_option(package_name="gridstride")
def main() -> None:
    """Explore, check and tune GPU kernel launches. With no command, open the app.

    \b
    Exit status:
      0  success
      1  a check failed: an illegal launch, incorrect output or a regression
      2  bad input, a missing device or an inconclusive comparison
    """


if __name__ == "__main__":
    main()
