"""`gridstride runs`: list, show, rename, delete, restore and repeat saved runs."""

import click

from gridstride.explore.commands.terminal.launching import print_run_and_exit
from gridstride.explore.commands.terminal.options import json_flag
from gridstride.explore.commands.terminal.output import (
    print_json,
    print_status,
    print_text,
    show_progress,
)
from gridstride.explore.commands.terminal.printing import print_run
from gridstride.explore.commands.terminal.report import print_report_table
from gridstride.explore.report.run_tables import about_table, run_list_table
from gridstride.explore.request.request import MAX_TIME_LIMIT
from gridstride.explore.runs.autosave import run_again
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.run import request_of
from gridstride.explore.runs.store import TRASH_RETENTION_DAYS, Store
from gridstride.explore.runs.summary import filter_summaries
from gridstride.kernels.errors import InputError, quoted

_run_argument = click.argument("run")


@click.group(invoke_without_command=True, short_help="List and manage saved runs.")
@click.option(
    "--filter",
    "search_text",
    default="",
    metavar="WORDS",
    help="List only the runs whose row contains all these words.",
)
@click.option(
    "--recordings",
    is_flag=True,
    help="List recorded runs from other machines instead of your own runs.",
)
@json_flag
@click.pass_context
def command(context: click.Context, search_text: str, recordings: bool, as_json: bool) -> None:
    """List the saved runs, or manage one with a subcommand.

    In the subcommands, RUN is a run's id, the first characters of its id, or its name.
    """
    if context.invoked_subcommand:
        return
    store = Store.of_owner()
    catalogue = Catalogue(store)
    if recordings:
        summaries = catalogue.recorded_summaries()
        problems = catalogue.library.problems
    else:
        listing = store.listing()
        summaries = listing.summaries
        problems = listing.problems
    matches = filter_summaries(summaries, search_text)
    for problem in problems.values():
        print_status(problem)
    if as_json:
        runs = [summary.model_dump(mode="json") for summary in matches]
        print_json({"runs": runs, "skipped": list(problems.values())})
    elif matches:
        print_report_table(run_list_table(matches))
    elif summaries:
        print_text(f"No run matches the filter (runs searched: {len(summaries):,}).")
    else:
        print_text(f"There are no runs in {store.folder} yet.")


@command.command()
@_run_argument
@json_flag
def show(run: str, as_json: bool) -> None:
    """Print a run's results. RUN may also be a file."""
    record = Catalogue(Store.of_owner()).open_reference(run)
    timelines = record.timelines if isinstance(record, LaunchRun) else {}
    print_run(record, timelines, as_json, {})
    if not as_json:
        print_report_table(about_table(record))


@command.command("name")
@_run_argument
@click.argument("name")
def rename(run: str, name: str) -> None:
    """Give a run a name."""
    store = Store.of_owner()
    store.rename(Catalogue(store).resolve_id(run), name)


@command.command()
@_run_argument
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def delete(run: str, yes: bool) -> None:
    """Delete a run, a damaged run file or an imported recording.

    To undo this, use `gridstride runs restore`.
    """
    store = Store.of_owner()
    catalogue = Catalogue(store)
    stored_file = catalogue.file_to_delete(catalogue.resolve_id(run))
    if not stored_file:
        raise InputError(f"There is no run or imported recording {quoted(run)} on this machine.")
    file_id, label = stored_file
    warning = (
        " This run is still in progress, and deleting it will stop it."
        if store.is_running(file_id)
        else ""
    )
    if not yes:
        click.confirm(f"Delete {label}?{warning}", abort=True, err=True)
    store.delete(file_id)
    print_status(
        f"Deleted. To undo this within {TRASH_RETENTION_DAYS} days, run "
        f"`gridstride runs restore {file_id}`."
    )


@command.command()
@click.argument("file_id", metavar="[ID]", required=False)
def restore(file_id: str | None) -> None:
    """Restore a deleted run or recording.

    With no ID, restore the one that was deleted most recently.
    """
    store = Store.of_owner()
    file_id = file_id or next(iter(store.deleted()), None)
    if not file_id:
        raise InputError(f"Nothing was deleted in the last {TRASH_RETENTION_DAYS} days.")
    restored_id = store.restore(file_id)
    if restored_id == file_id:
        print_status(f"Restored {file_id}.")
    else:
        print_status(
            f"The run was restored with the new id {restored_id}, because a newer run now has the "
            f"id {file_id}."
        )


@command.command()
@_run_argument
@click.option(
    "--yes", is_flag=True, help="Do not ask before compiling and running code stored in the run."
)
@json_flag
def again(run: str, yes: bool, as_json: bool) -> None:
    """Repeat a run on this machine. RUN may also be a file."""
    store = Store.of_owner()
    record = Catalogue(store).open_reference(run)
    request = request_of(record)
    if request and request.mix.code_to_review and not yes:
        for code in request.mix.code_to_review:
            print_status(code)
        click.confirm(
            "This saved run contains the kernel shown above. Compile and launch that kernel?",
            abort=True,
            err=True,
        )
    with show_progress() as progress:
        saved = run_again(record, store, MAX_TIME_LIMIT, progress)
    print_run_and_exit(saved, {}, as_json)
