"""`gridstride export`: write a run as data, a report or code."""

import sys
from contextlib import suppress
from pathlib import Path

import click

from gridstride.explore.commands.terminal.options import NEW_FILE
from gridstride.explore.report.exports import CODE_EXPORTS, EXPORTS
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.store import Store
from gridstride.kernels.errors import InputError
from gridstride.kernels.files import format_for_path, write_new_file

_FORMATS = EXPORTS | CODE_EXPORTS
_FORMAT_BY_SUFFIX = {export.suffix: name for name, export in _FORMATS.items()}
_FORMAT_BY_SUFFIX |= dict.fromkeys([".hpp", ".cpp", ".cuh", ".cu"], "cpp")


@click.command(short_help="Write a run as JSON, CSV, T4, HTML or code.")
@click.argument("run")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(sorted(_FORMATS), case_sensitive=False),
    help="The output format. By default, the extension of the --output file sets the format. If "
    "no extension sets it, the format is json.",
)
@click.option("--output", "-o", type=NEW_FILE, help="Write to this new file instead of stdout.")
def command(run: str, format_name: str | None, output: Path | None) -> None:
    """Write a run as JSON, CSV, T4 tuning results, an HTML report or code.

    RUN is a run's id, a run's name or a file. The python and cpp formats write a dispatch rule as
    a function, or a search's recommended configuration as launch code.
    """
    export = _FORMATS[format_name or _default_format(output)]
    content = export.content(Catalogue(Store.of_owner()).open_reference(run))
    if output:
        write_new_file(output, content)
    else:
        sys.stdout.buffer.write(content)


def _default_format(output: Path | None) -> str:
    """Return the format that the output file's extension implies, or "json" if it implies none."""
    if output:
        with suppress(InputError):
            return format_for_path(output, _FORMAT_BY_SUFFIX)
    return "json"
