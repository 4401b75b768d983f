"""Printing text, tables, JSON and progress. Results go to stdout, and all else to stderr."""

import json
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from gridstride.kernels.errors import replace_unprintable

if TYPE_CHECKING:
    from gridstride.explore.execution.jobs import Progress


MAX_ROWS = 200  # Longer tables are truncated, except in JSON.
_QUIET_SECONDS = 1
_PIPED_WIDTH = 200  # A table may be this many characters wide when stdout is not a terminal.


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(result))


def print_text(text: str, err: bool = False) -> None:
    """Print text without control characters, which a quoted file or file name may contain."""
    click.echo("\n".join(map(replace_unprintable, text.split("\n"))), err=err)


def print_status(text: str) -> None:
    """Print to stderr. A closed pipe or terminal is ignored, so that the work is still saved."""
    with suppress(OSError):
        print_text(text, err=True)


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Print rows that map column headings to text. Print nothing if there are no rows."""
    if rows:
        print_cells(list(rows[0]), [list(row.values()) for row in rows])


def print_cells(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table, with its first column aligned left and the others aligned right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(
            replace_unprintable(heading), justify="right" if number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(replace_unprintable, row))
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    console.print(table)


def print_truncated_table(
    rows: Sequence[Mapping[str, str]], total: int, noun: str = "rows"
) -> None:
    """Print the first rows of a table that has `total` rows, and say if any were left out."""
    print_table(rows)
    print_truncation_note(len(rows), total, noun)


def print_truncation_note(shown: int, total: int, noun: str = "rows") -> None:
    if total > shown:
        print_text(f"Showing the first {shown:,} of {total:,} {noun}. Use --json to list them all.")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that shows a label and the blocks done out of a total, on a terminal.

    The bar appears only once a launch has taken a second, and disappears when the launch ends.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    bars = Bars(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bars.add_task("")
    started = time.monotonic()

    def show(label: str, done: int, total: int) -> None:
        nonlocal started
        description = f"Simulating {escape(replace_unprintable(label))}"
        bars.update(task, description=description, completed=done, total=total)
        if done >= total:
            bars.live.stop()
            started = time.monotonic()
        elif console.is_terminal and time.monotonic() - started > _QUIET_SECONDS:
            bars.live.start()

    try:
        yield show
    finally:
        bars.live.stop()


@contextmanager
def show_progress() -> Iterator["Progress"]:
    """Show a progress line on stderr while a job runs, and yield the job's Progress.

    Ctrl-C, a batch system's SIGTERM or a closed terminal cancels the job, which lets it save its
    results before the command exits.
    """
    from rich.console import Console

    from gridstride.explore.execution.jobs import Progress
    from gridstride.explore.execution.worker.process import CancelledError, WorkerLostError

    status = Console(stderr=True).status("Starting")
    progress = Progress(listener=lambda fraction, step: status.update(f"{fraction:.0%} {step}"))
    with ExitStack() as cleanup:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            # Windows has no SIGHUP, and under nohup it must stay ignored.
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                previous_handler = signal.signal(number, lambda *_: progress.cancelled.set())
                cleanup.callback(signal.signal, number, previous_handler)
        status.start()
        try:
            yield progress
        except CancelledError:
            if progress.partial_result:
                print_status(
                    "The results so far were saved as a run. To find it, use `gridstride runs`."
                )
            raise click.Abort from None
        except WorkerLostError as error:
            raise click.ClickException(str(error)) from None
        finally:
            with suppress(OSError):
                status.stop()
