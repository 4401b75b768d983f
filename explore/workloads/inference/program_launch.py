"""Running a program up to a kernel's launch, to copy that launch's sizes and arguments."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.source_file import run_program_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.names import function_name, qualified_kernel_name
from gridstride.kernels.planning.limits import find_violations
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.program import PendingLaunch, ProgramOptions, ProgramResult
from gridstride.kernels.targets.source.packing import POINTER_BYTES
from gridstride.kernels.targets.source.source_unit import SourceUnit

PROGRAM_SECONDS = 30
_MAX_QUOTED_CHARS = 200


def observe_program(
    path: Path,
    source: SourceUnit,
    gpu: GpuSpec,
    arguments: Sequence[str],
    kernel: str,
    substitutes: Collection[str],
    report: Callable[[str], None],
) -> tuple[str, ObservedLaunch]:
    """Run a program's native code, and return the name and the first launch of `kernel`.

    If that is never launched, return the first launch of any kernel in `substitutes`. The program
    runs in a temporary folder. If it fails there, it runs again in the current folder, where it may
    find its input files. Raises InputError, with the reason, if there is no such launch.
    """
    wanted: list[tuple[str, ObservedLaunch]] = []
    others: list[tuple[str, ObservedLaunch]] = []

    def before_launch(launch: PendingLaunch) -> bool:
        """Copy the launch if it is the first usable one. Return whether the program goes on."""
        name = qualified_kernel_name(launch.symbol)
        is_wanted = _is_instance(name, kernel)
        is_candidate = is_wanted or any(_is_instance(name, other) for other in substitutes)
        launches = wanted if is_wanted else others
        if is_candidate and not launches and not find_violations(gpu, launch.geometry):
            observed = _copy_launch(launch)
            has_variables = is_wanted and any(map(str.isidentifier, observed.variables))
            # A kernel that is given no array, such as a warm-up, is described only on request.
            if observed.arrays or not substitutes or has_variables:
                launches.append((name, observed))
        return not wanted

    def run_in(folder: Path | None) -> ProgramResult:
        options = ProgramOptions(
            arguments, folder, seconds=PROGRAM_SECONDS, before_launch=before_launch
        )
        return run_program_file(path, source, gpu, options)

    with tempfile.TemporaryDirectory() as folder:
        result = run_in(Path(folder))
    if not (result.stopped or wanted or others) and (result.exit_status or not result.launches):
        report(
            "The program did not launch the kernel when run in a temporary folder. Running the "
            "program again in the current folder."
        )
        result = run_in(None)
    if not (wanted or others):
        raise InputError(result.stopped or _explain_early_exit(result, kernel))
    return (wanted or others)[0]


def _is_instance(launched: str, kernel: str) -> bool:
    """Return whether a launched kernel is `kernel`, or is an instance of that template."""
    return kernel.replace(" ", "") in (launched.replace(" ", ""), function_name(launched))


def _explain_early_exit(result: ProgramResult, kernel: str) -> str:
    reason = (
        f"The program exited with status {result.exit_status} without launching the kernel "
        f"{kernel}."
    )
    if result.exit_status and (lines := (result.stderr or result.stdout).strip().splitlines()):
        reason += f" The last line that it printed was: {lines[-1][:_MAX_QUOTED_CHARS]!r}."
    return (
        f"{reason} If the program needs command-line arguments, put them after `--` in the "
        "gridstride command."
    )


def _copy_launch(launch: PendingLaunch) -> ObservedLaunch:
    arrays = {}
    prefixes = {}
    for content in launch.arguments:
        words = np.frombuffer(content, np.uint64, len(content) // POINTER_BYTES)
        for address in words.tolist():
            allocation = launch.memory.find(address)
            if allocation and 0 <= (offset := address - allocation.address) < allocation.size:
                content_bytes = allocation.read(0, allocation.size).copy()
                prefixes[address], arrays[address] = np.split(content_bytes, [offset])
    variables = {
        variable.name: variable.read(0, variable.size).copy()
        for variable in launch.module.variables.values()
    }
    geometry = launch.geometry
    shared = geometry.resources.dynamic_shared
    return ObservedLaunch(
        "program",
        geometry.grid,
        geometry.block,
        shared,
        launch.arguments,
        arrays,
        variables,
        prefixes,
    )
