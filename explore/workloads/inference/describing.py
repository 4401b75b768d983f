"""Turning the evidence about a kernel into a description, and simulating that description."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from gridstride.explore.reading.documents import MAX_BYTES
from gridstride.explore.workloads.inference.contents import (
    RANDOM,
    exact_contents,
)
from gridstride.explore.workloads.inference.evidence import Evidence, gather_evidence
from gridstride.explore.workloads.inference.first_launch import (
    assumed_scalars,
    assumed_shared_bytes,
    candidate_blocks,
    checks_bounds,
    is_plausible,
    run_with_workarounds,
    search_for_launch,
    unknown_integers,
)
from gridstride.explore.workloads.inference.inputs import KernelInput, list_inputs
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.trials import (
    TRIAL_SECONDS,
    Outcome,
    Trial,
    TrialRunner,
    global_accesses,
    has_new_errors,
)
from gridstride.explore.workloads.inference.unsimulated import assume_evidence
from gridstride.explore.workloads.inference.writing import (
    ERROR_PROBLEM,
    InferredDescription,
    KernelToDescribe,
    write_description,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import LaunchResult, TimeLimitError
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.units import format_bytes

_MAX_ERRORS_LISTED = 3
# A smaller block skips work if the launch then makes less than this share of its accesses.
_MIN_ACCESS_SHARE = 0.7
# Taking this from a size leaves the last block partly used, and keeps 16-byte vectors aligned.
_PARTIAL_BLOCK_MARGIN = 4
_TOO_SLOW = f"Simulating even a sample of the launch's blocks takes more than {TRIAL_SECONDS} s."


def infer_description(
    kernel: KernelToDescribe,
    launches: Sequence[ObservedLaunch] = (),
    name_file: Callable[[str], str] = "{}.npy".format,
) -> InferredDescription:
    """Describe a kernel, starting from the first of `launches` that can be made to work.

    This runs no native code. `name_file` gives the name of the .npy file for an array's name.
    Raises InputError if the kernel has a parameter that no description can express.
    """
    complete = [launch for launch in launches if launch.grid and launch.block]
    stated = next((launch for launch in launches if not launch.has_assumed_sizes), ObservedLaunch())
    for observed in complete:
        runner = _runner_for(kernel, observed)
        try:
            base = _run_observed(runner, observed)
            if base and (with_halos := _with_halos(kernel, runner, observed, base)):
                runner = with_halos
                base = _run_observed(runner, observed)
        except InputError as error:  # The simulator cannot run this kernel.
            return _without_simulation(kernel, runner, observed, str(error), name_file)
        if base and (is_plausible(base) or not observed.has_assumed_sizes):
            return _describe(kernel, runner, observed, base, name_file)
        if not base and not observed.has_assumed_sizes:
            return _without_simulation(kernel, runner, observed, _TOO_SLOW, name_file)

    observed = replace(stated, origin="default", has_assumed_sizes=True)
    runner = _runner_for(kernel, observed)
    try:
        base = search_for_launch(runner, observed)
        if base and (sized := _with_unused_pointers_as_sizes(kernel, runner, base)):
            runner = sized
            base = search_for_launch(runner, observed)
    except InputError as error:
        return _without_simulation(kernel, runner, observed, str(error), name_file)
    if not base:
        return _without_simulation(kernel, runner, observed, _TOO_SLOW, name_file)
    return _describe(kernel, runner, observed, base, name_file)


def _runner_for(
    kernel: KernelToDescribe, observed: ObservedLaunch, inputs: Sequence[KernelInput] = ()
) -> TrialRunner:
    source = kernel.specialized
    inputs = inputs or list_inputs(source, kernel.built, observed, kernel.gpu)
    runner = TrialRunner(source, kernel.built, inputs, kernel.gpu)
    runner.may_rename = kernel.may_rename or kernel.name != source.kernel
    for name, array in runner.arrays.items():
        runner.contents[name] = RANDOM if array.data is None else exact_contents(array)
    return runner


def _run_observed(runner: TrialRunner, observed: ObservedLaunch) -> Outcome | None:
    assert observed.grid
    assert observed.block
    # An unknown integer is most often the number of elements, which the grid was made to cover.
    size = observed.grid[0] * observed.block[0]
    if len(unknown_integers(runner)) > 1 and observed.grid[1] == 1:
        size = math.isqrt(size)
    shared = assumed_shared_bytes(runner, observed, observed.block)
    trial = Trial(observed.grid, observed.block, shared, assumed_scalars(runner, size))
    return run_with_workarounds(runner, trial)


def _with_halos(
    kernel: KernelToDescribe, runner: TrialRunner, observed: ObservedLaunch, base: Outcome
) -> TrialRunner | None:
    """Extend each array that the kernel reads at a negative index to its whole allocation.

    Return None if there is no such array.
    """
    names = {error.array for error in base.result.errors if (error.index or 0) < 0}
    inputs = [item.with_prefix() if item.name in names else item for item in runner.inputs]
    return _runner_for(kernel, observed, inputs) if any(item.offset for item in inputs) else None


def _with_unused_pointers_as_sizes(
    kernel: KernelToDescribe, runner: TrialRunner, base: Outcome
) -> TrialRunner | None:
    """Treat each pointer that a PTX kernel never accesses as a size. Return None if there is none.

    PTX declares a pointer and a 64-bit size in the same way.
    """
    unused = [
        name
        for name, array in runner.arrays.items()
        if name not in base.uses and not array.is_variable
    ]
    if kernel.source.is_cpp or not unused or not base.written:
        return None
    inputs = [
        KernelInput(item.name, ALL_DTYPES["int64"]) if item.name in unused else item
        for item in runner.inputs
    ]
    return _runner_for(kernel, ObservedLaunch(), inputs)


def _without_simulation(
    kernel: KernelToDescribe,
    runner: TrialRunner,
    observed: ObservedLaunch,
    reason: str,
    name_file: Callable[[str], str],
) -> InferredDescription:
    runner.give_up()
    block = observed.block or candidate_blocks(runner)[0]
    evidence = assume_evidence(runner, observed, block, kernel.constants)
    problem = (
        "gridstride could not simulate the kernel, so it guessed each array's role (input or "
        f"output) and length. Check those guesses in the kernel description. {reason}"
    )
    return replace(
        write_description(kernel, runner, observed, evidence, name_file), problems=(problem,)
    )


def _describe(
    kernel: KernelToDescribe,
    runner: TrialRunner,
    observed: ObservedLaunch,
    base: Outcome,
    name_file: Callable[[str], str],
) -> InferredDescription:
    """Describe a launch that has run. If the description fails, make it closer to that launch."""
    original = dict(runner.contents)
    for keeps_data in (False, True) if observed.origin == "program" else (False,):
        runner.contents = dict(original)
        evidence = gather_evidence(runner, base, kernel.constants, observed, keeps_data)
        errors_when_larger: list[str] = []
        for sized in evidence.at_useful_sizes():
            inferred = write_description(kernel, runner, observed, sized, name_file)
            inferred, matches_launch = _check_by_simulating(inferred, sized, base, kernel.gpu)
            if matches_launch:
                break
            errors_when_larger = inferred.errors or errors_when_larger
        if matches_launch and not evidence.problems:
            break
    if errors_when_larger and not inferred.errors:
        workaround = (
            "gridstride chose a small problem size, because the kernel fails in simulation at "
            f"larger sizes. {errors_when_larger[0]}"
        )
        inferred = replace(inferred, problems=(*inferred.problems, workaround))
    elif evidence.doublings and sized.sketch is evidence.sketch and not runner.reads("ctaid"):
        workaround = (
            "gridstride chose a problem size that fits in one block. The kernel never reads "
            "blockIdx, so it would skip the elements beyond the first block. To use more blocks, "
            "compute the index as `blockIdx.x * blockDim.x + threadIdx.x`."
        )
        inferred = replace(inferred, problems=(*inferred.problems, workaround))
    if (
        observed.has_assumed_sizes
        and not observed.rounds_down
        and (uneven := _with_partial_block(sized))
    ):
        other = write_description(kernel, runner, observed, uneven, name_file)
        inferred = _prefer_partial_block(inferred, other, runner, base.trial)
    return replace(inferred, first_result=base.result)


def _with_partial_block(evidence: Evidence) -> Evidence | None:
    """Shrink the size parameters so that the last block is partly used. None if there are none."""
    sketch = evidence.sketch
    names = {name for axis in sketch.axes if axis.step != "1" for name in axis.factors}
    values = {
        name: sketch.values[name] - _PARTIAL_BLOCK_MARGIN
        for name in names & evidence.sizes - sketch.invented
        if sketch.values[name] > 2 * _PARTIAL_BLOCK_MARGIN
    }
    return replace(evidence, sketch=sketch.with_values(values)) if values else None


def _prefer_partial_block(
    even: InferredDescription, uneven: InferredDescription, runner: TrialRunner, trial: Trial
) -> InferredDescription:
    """Return the description whose last block is partly used, if that shows a missing bounds check.

    A kernel that seems to be meant only for whole blocks keeps its sizes, and gets a warning.
    """
    try:
        result = _simulate(uneven.validate(), runner.gpu, {})
    except InputError:
        return even
    known = even.errors
    errors = [error for error in result.errors if error.kind in ("out_of_bounds", "misaligned")]
    if not errors or (known and len(result.errors) <= len(known)):
        return even
    if _needs_whole_blocks(runner, trial):
        workaround = (
            "gridstride chose problem sizes that are multiples of the block size, because the "
            "kernel seems to require whole blocks. Other sizes cause the following error, which "
            f"is a bug if the kernel is meant to accept any size. {errors[0].message}"
        )
        return replace(even, problems=(*even.problems, workaround))
    keys = {**even.keys, "values": uneven.keys["values"]}
    return replace(even, keys=keys, problems=(*even.warnings, *_error_problems(even, result)))


def _needs_whole_blocks(runner: TrialRunner, trial: Trial) -> bool:
    """Return whether a kernel shows a sign that its sizes must be multiples of the block's.

    The signs are a fixed tile, shared memory, vector accesses, and sizes used only as strides.
    """
    is_flexible = any(runner.reads(f"ntid.{axis}") for axis in "xyz")
    if not is_flexible or runner.has_instruction(r"(ld|st)\.(shared|global\S*\.v[248])"):
        return True
    ignores_size = any(runner.ignores(name) for name in unknown_integers(runner))
    return not ignores_size and not checks_bounds(runner, trial)


def _simulate(description: KernelDescription, gpu: GpuSpec, knobs: Knobs) -> LaunchResult:
    options = SimulationOptions(sample=True, seconds=2 * TRIAL_SECONDS)
    return simulate_description(description, gpu, options, knobs).result


def _error_problems(inferred: InferredDescription, result: LaunchResult) -> list[str]:
    cause = (
        "The launch came from your own program, so the error is a bug in the kernel or its launch"
        if inferred.origin == "program"
        else (
            "Either the kernel has a bug, or gridstride guessed unsuitable sizes or array contents"
        )
    )
    return [
        f"{ERROR_PROBLEM} {cause}. {error.message}" for error in result.errors[:_MAX_ERRORS_LISTED]
    ]


def _check_by_simulating(
    inferred: InferredDescription, evidence: Evidence, base: Outcome, gpu: GpuSpec
) -> tuple[InferredDescription, bool]:
    """Simulate a description. Also return whether it behaves as the launch that it came from."""
    try:
        description = inferred.validate()
    except InputError:
        return inferred, True  # The caller reports this when it validates the description.

    problems = list(evidence.problems)
    problems += [
        (
            f"The data file {name} is larger than the limit of {format_bytes(MAX_BYTES)}. Run the "
            "program with a smaller problem size."
        )
        for name, content in inferred.files.items()
        if len(content) > MAX_BYTES
    ]
    if base.result.is_cut_short:  # Simulating the description would only run out of time again.
        problems += _error_problems(inferred, base.result)
        return replace(inferred, problems=tuple(problems)), True
    try:
        result = _simulate(description, gpu, {})
    except InputError as error:
        problems.append(f"The launch in the kernel description could not be simulated. {error}")
        return replace(inferred, problems=tuple(problems)), False
    problems += _error_problems(inferred, result)
    inferred = replace(inferred, problems=tuple(problems))
    expected_accesses = evidence.expected_accesses
    if (
        has_new_errors(result, base.result)
        or global_accesses(result, "load", "store", "atomic") < expected_accesses
    ):
        return inferred, False

    def is_correct(threads: int) -> bool:
        """Check a block size for overruns and skipped work, which a small launch may hide."""
        try:
            other = _simulate(description, gpu, {"block": threads})
        except TimeLimitError:
            return True
        except InputError:
            return False
        min_accesses = _MIN_ACCESS_SHARE * global_accesses(result, "load", "store")
        is_smaller = threads < base.trial.block_threads
        skips_work = is_smaller and global_accesses(other, "load", "store") < min_accesses
        return not has_new_errors(other, result) and not skips_work

    sizes = list(evidence.block_sizes)
    while evidence.is_resized and sizes[0] < base.trial.block_threads and not is_correct(sizes[0]):
        sizes.pop(0)
    while (
        evidence.is_resized and sizes[-1] > base.trial.block_threads and not is_correct(sizes[-1])
    ):
        sizes.pop()
    if sizes != evidence.block_sizes:
        sweep = {**inferred.keys["sweep"], "block": list(map(str, sizes))}
        inferred = replace(inferred, keys={**inferred.keys, "sweep": sweep})
    return inferred, True
