"""`gridstride check`: test a launch against a GPU's limits.

The launch comes from flags, from pasted text (code, ptxas output or an error message), or both. The
result is a prediction of what the driver would do. With --try, a trial launch on the installed GPU
tests that prediction.
"""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from gridstride.explore.commands.terminal.options import (
    EXIT_FAILURE,
    EXIT_UNDECIDED,
    FILE,
    gpu_flag,
    json_flag,
    resolve_gpu,
)
from gridstride.explore.commands.terminal.output import print_json, print_text
from gridstride.explore.formatting import as_sentence
from gridstride.explore.limits.known_launch import KnownLaunch, finding_with_error, predict
from gridstride.explore.limits.prediction import Prediction, error_texts
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import LaunchGeometry

if TYPE_CHECKING:
    from gridstride.explore.limits.pasted import PastedText
    from gridstride.explore.limits.trial import LaunchTrial

_ALIGNMENTS = click.Choice([1, 2, 4, 8, 16, 32, 64, 128, 256])
_MAX_BYTES_PER_CHARACTER = 4


@click.command(short_help="Check a launch against a GPU's limits, or find where a kernel breaks.")
@click.argument("file", type=FILE, required=False)
@gpu_flag
@click.option(
    "--sizes",
    multiple=True,
    metavar="NAME=FIRST..LAST",
    help=(
        "Check the kernel in FILE only for this range of one problem size, such as n=1..100000. "
        "The command fails if the kernel breaks within that range. Repeatable."
    ),
)
@click.option(
    "--text",
    "texts",
    multiple=True,
    help="Read the launch from text: launch code, ptxas output or a CUDA error message. Repeat "
    "this flag to combine several texts, or use - to read stdin.",
)
@click.option("--grid", metavar="X[,Y[,Z]]", help="The grid size, in blocks.")
@click.option("--block", metavar="X[,Y[,Z]]", help="The block size, in threads.")
@click.option("--registers", metavar="N", help="Registers per thread, if known.")
@click.option(
    "--static-shared",
    metavar="BYTES",
    help="Static shared memory per block (__shared__ arrays), such as 49152, 48KB or 0xc000.",
)
@click.option("--dynamic-shared", metavar="BYTES", help="Dynamic shared memory per block.")
@click.option(
    "--opt-in",
    is_flag=True,
    help="Declare that the kernel has opted in to use more shared memory than the default limit.",
)
@click.option(
    "--max-dynamic-shared",
    metavar="BYTES",
    help="The kernel's dynamic shared memory limit, as set with cudaFuncSetAttribute. Omit this "
    "flag if you do not know the limit.",
)
@click.option(
    "--launch-bounds",
    metavar="N",
    help="The maximum threads per block, as declared in the kernel's __launch_bounds__.",
)
@click.option("--cluster", metavar="X[,Y[,Z]]", help="The cluster size, in blocks.")
@click.option(
    "--non-portable",
    is_flag=True,
    help="Declare that the kernel has opted in to clusters of over 8 blocks.",
)
@click.option("--cooperative", is_flag=True, help="Declare that the launch is cooperative.")
@click.option(
    "--elements",
    metavar="N",
    help="Warn if 32-bit indices would overflow when the kernel indexes this many elements.",
)
@click.option(
    "--load-bytes",
    type=click.Choice([1, 2, 4, 8, 16]),
    help=(
        "The size of the kernel's widest load, in bytes. If you also give --alignment, gridstride "
        "checks whether that load is misaligned."
    ),
)
@click.option(
    "--alignment",
    type=_ALIGNMENTS,
    help="The alignment, in bytes, of the address that the widest load reads.",
)
@click.option("--try", "try_it", is_flag=True, help="Also try the launch on the installed GPU.")
@json_flag
def command(
    file: Path | None,
    sizes: tuple[str, ...],
    gpu: str | None,
    texts: tuple[str, ...],
    try_it: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Check whether a launch is legal, which limits it breaks, and how to fix it.

    Give --grid and --block, or paste code or an error message with --text. Flags override the
    values read from the text. No GPU is needed, except for --try.

    Or give FILE, a TOML description of your kernel, to find the GPUs and the sizes on which it
    breaks.

    \b
    Examples:
      gridstride check --grid 4,128000 --block 256 --gpu a100
      gridstride check kernel.toml --sizes batch=1..100000
    """
    if file:
        _check_file(file, gpu, sizes, as_json, ["texts", "try_it", *flags])
    if sizes:
        raise InputError("--sizes needs a kernel. Give its TOML description as FILE.")
    given_flags = {
        name: value for name, value in flags.items() if value is not None and value is not False
    }
    if not texts and not {"grid", "block"} <= given_flags.keys():
        raise InputError(
            "The grid or the block is missing. Give --grid and --block, or paste code or an "
            "error message with --text."
        )
    launch, notes, implied_gpu = _combine_texts(texts, gpu)
    pasted_error = launch.error
    launch = launch.with_flags(given_flags)
    text_json = {
        "read": notes,
        "causes": pasted_error.limits if pasted_error else (),
        "next": pasted_error.next_step if pasted_error else None,
    }

    if not launch.has_values:
        if not pasted_error:
            raise InputError(
                " ".join(
                    [
                        *notes,
                        "The grid or the block is unknown. Give --grid and --block as numbers.",
                    ]
                )
            )
        if as_json:
            result = {"ok": False, "complete": False, "finding": pasted_error.finding, **text_json}
            print_json(result | {"violations": [], "fixes": []})
        else:
            print_text("\n".join([pasted_error.finding, *notes, pasted_error.next_step]))
        sys.exit(EXIT_FAILURE)

    prediction = predict(resolve_gpu(gpu or implied_gpu), launch.values)
    trial = _try_on_gpu(prediction) if try_it else None
    # The pasted text may report that the launch failed, even though it breaks no known limit.
    is_ok = prediction.ok and not launch.error
    finding = finding_with_error(prediction, launch.error)
    if as_json:
        is_complete = prediction.complete and not launch.error
        verdict_json = {"ok": is_ok, "complete": is_complete, "finding": finding}
        print_json(check_json(prediction, trial) | text_json | verdict_json)
    elif launch.error and prediction.ok:
        next_steps = [*prediction.unchecked.values(), launch.error.next_step]
        indented_steps = [f"  {step}" for step in next_steps]
        print_text("\n".join([*notes, finding, *indented_steps, *_trial_lines(trial)]))
    else:
        print_text("\n".join([*notes, repr(prediction), *_trial_lines(trial)]))
    sys.exit(0 if is_ok else EXIT_FAILURE)


def _check_file(
    file: Path, gpu: str | None, sizes: tuple[str, ...], as_json: bool, launch_flags: list[str]
) -> NoReturn:
    """Report where a described kernel breaks."""
    # These are imported here, so that a check that uses only flags starts quickly.
    from gridstride.explore.commands.terminal.report import print_report
    from gridstride.explore.commands.terminal.user_kernels import is_description, was_given
    from gridstride.explore.limits.breaking_sizes import parse_size_range
    from gridstride.explore.report.breaking_report import (
        breaking_json,
        breaking_report,
        find_where_it_breaks,
    )
    from gridstride.explore.workloads.kernel_file import read_description_file

    if not is_description(file):
        raise InputError(
            f"{file.name} is not a TOML description. To check launch code or an error message from "
            "that file, pass the file's contents with --text."
        )
    if any(map(was_given, launch_flags)):
        raise InputError(
            "FILE is a TOML description, which already specifies the launch. FILE can therefore be "
            "combined only with --gpu, --sms, --sizes and --json. Remove the other flags."
        )
    description = read_description_file(file)
    ranges = dict(parse_size_range(text, description) for text in sizes)
    result = find_where_it_breaks(description, resolve_gpu(gpu), ranges)
    if as_json:
        print_json(breaking_json(result))
    else:
        print_report(breaking_report(result))
    if not result.ok:
        sys.exit(EXIT_FAILURE)
    sys.exit(0 if result.is_complete else EXIT_UNDECIDED)


def _combine_texts(
    texts: tuple[str, ...], named_gpu: str | None
) -> tuple[KnownLaunch, list[str], str]:
    """Parse every --text. Return the launch, notes on what was read, and the GPU implied if any."""
    launch = KnownLaunch()
    notes: list[str] = []
    implied_gpu = ""
    for pasted in map(_parse_text, texts):
        launch = launch.with_pasted(pasted)
        notes += pasted.notes()
        if pasted.gpu:
            implied_gpu = pasted.gpu
            notes.append(pasted.gpu_note(named=named_gpu))
    return launch, notes, implied_gpu


def _parse_text(text: str) -> "PastedText":
    """Parse the value of one --text flag, or stdin if the value is "-"."""
    # The parsers are imported here, so that a check that uses only flags starts quickly.
    from gridstride.explore.limits.pasted import MAX_PASTED_LENGTH, read_pasted

    if text == "-":
        from gridstride.explore.reading.documents import decode_text

        text = decode_text(sys.stdin.buffer.read(_MAX_BYTES_PER_CHARACTER * MAX_PASTED_LENGTH))
    return read_pasted(text)


def _try_on_gpu(prediction: Prediction) -> "LaunchTrial":
    """Make the launch on the installed GPU, to see whether the driver agrees with a prediction."""
    from gridstride.explore.limits.trial import try_launch

    if not prediction.knows("grid", "block"):
        raise InputError(
            "--try needs every dimension of the grid and the block. Give --grid and --block."
        )
    return try_launch(prediction.probe)


def check_json(prediction: Prediction, trial: "LaunchTrial | None") -> dict[str, Any]:
    """Return the --json fields that describe the prediction and the trial launch, if any."""
    return {
        "ok": prediction.ok,
        "gpu": prediction.gpu.name,
        "violations": [
            {"limit": violation.limit, "message": violation.message}
            for violation in prediction.violations
        ],
        "unchecked": [
            {"limit": limit, "message": reason} for limit, reason in prediction.unchecked.items()
        ],
        "unknown": sorted(prediction.unknown),
        "fixes": [
            {
                "text": as_sentence(fix.instructions),
                "launches": [_launch_json(launch, prediction) for launch in fix.launches],
            }
            for fix in prediction.fixes
        ],
        "blocks_per_sm": prediction.occupancy.blocks_per_sm,
        "max_block_threads": prediction.max_block_threads,
        "occupancy": prediction.occupancy.fraction,
        "limited_by": prediction.occupancy.limited_by,
        "status": prediction.status,
        "errors": error_texts(prediction),
        "fault": prediction.fault,
        "index_warning": prediction.index_warning,
        "driver": {**asdict(trial.answer), "agrees": trial.agrees} if trial else None,
    }


def _launch_json(launch: LaunchGeometry, prediction: Prediction) -> dict[str, Any]:
    """Return a suggested launch as JSON. Rarely used features are included only if they are set.

    A resource that the user did not give is null, unless the suggestion sets it.
    """
    resources = asdict(launch.resources)
    for name in ("registers", "static_shared", "dynamic_shared"):
        if not prediction.knows(name) and not resources[name]:
            resources[name] = None
    optional = {name: getattr(launch, name) for name in ("cluster", "non_portable", "cooperative")}
    optional["launch_bounds"] = resources.pop("launch_bounds")
    optional["max_dynamic_shared"] = resources.pop("max_dynamic_shared")
    in_use = {name: value for name, value in optional.items() if value}
    return {"grid": launch.grid, "block": launch.block, **resources, **in_use}


def _trial_lines(trial: "LaunchTrial | None") -> list[str]:
    """Return lines of text that compare a trial launch's results with the predicted ones."""
    if not trial:
        return []
    lines = []
    for row in trial.rows:
        name, predicted, actual = row.values()
        lines.append(f"Trial launch, {name}: {actual} (predicted {predicted})")
    return [*lines, *trial.remarks]
