"""`gridstride verify`: check a kernel's output and latency against an earlier version of it."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from gridstride.explore.commands.compare import parse_fail_above
from gridstride.explore.commands.terminal.launching import name_flag, timing_flags
from gridstride.explore.commands.terminal.options import (
    EXIT_FAILURE,
    EXIT_UNDECIDED,
    FILE,
    json_flag,
)
from gridstride.explore.commands.terminal.output import (
    print_json,
    print_status,
    print_text,
    show_progress,
)
from gridstride.explore.commands.terminal.user_kernels import load_for_launch
from gridstride.explore.report.version_comparison import (
    DEFAULT_ALLOWED_SLOWDOWN,
    judge_versions,
    load_earlier_version,
    with_earlier_version,
)
from gridstride.explore.request.source_request import source_launch_request
from gridstride.explore.runs.autosave import measure_and_save
from gridstride.explore.runs.records.launch_run import as_launch
from gridstride.explore.runs.store import Store
from gridstride.kernels.runtime.sampling import SamplingOptions

_SAMPLING_SECONDS = 2
_COARSEST_PRECISION = 0.01


@click.command(short_help="Check a kernel against its earlier version.")
@click.argument("file", type=FILE)
@click.option(
    "--against",
    "earlier",
    required=True,
    metavar="EARLIER",
    help=(
        "The earlier version to compare with. Give a source file, a TOML description or a saved "
        "run. gridstride compiles and runs that version's code."
    ),
)
@click.option(
    "--fail-above",
    default=f"{DEFAULT_ALLOWED_SLOWDOWN:.0%}",
    show_default=True,
    metavar="N%",
    help="Fail if the kernel is slower than its earlier version by more than this percentage.",
)
@timing_flags
@name_flag
@json_flag
def command(file: Path, earlier: str, fail_above: str, as_json: bool, **flags: Any) -> None:
    """Check that a kernel is no slower than an earlier version, and gives the same output.

    FILE is the kernel's TOML description. The two versions are timed alternately on the GPU.

    The exit status is 1 if the kernel is slower or its output has changed, and 2 if the comparison
    is inconclusive.
    """
    allowed_slowdown = parse_fail_above(fail_above)
    store = Store.of_owner()
    description, gpu = load_for_launch(file, "gpu")
    both_versions = with_earlier_version(
        description, load_earlier_version(earlier, description, store)
    )
    # The timing must be several times more precise than the slowdown that it has to detect.
    precision = min(allowed_slowdown / 4, _COARSEST_PRECISION)
    sampling = SamplingOptions(
        cold=not flags["warm"], seconds=_SAMPLING_SECONDS, precision=precision
    )
    request = source_launch_request(
        both_versions, gpu, sampling=sampling, time_limit=flags["time_limit"]
    )
    with show_progress() as progress:
        saved = measure_and_save(request, store, flags["name"], progress)
    run = as_launch(saved.run)
    outcome = judge_versions(run, allowed_slowdown)
    if as_json:
        print_json({**asdict(outcome), "run": saved.stored_id})
    else:
        print_text("\n".join([outcome.finding, *run.notes]))
    print_status(saved.save_message)
    if outcome.ok is None:
        sys.exit(EXIT_UNDECIDED)
    sys.exit(0 if outcome.ok else EXIT_FAILURE)
