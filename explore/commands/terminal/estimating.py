"""Estimating the kernel in a file for `gridstride estimate`, from the simulation of `simulate`."""

from pathlib import Path

from gridstride.explore.commands.terminal.op_flags import Flags
from gridstride.explore.commands.terminal.simulating import (
    ChosenLaunch,
    choose_inferred_launch,
    read_described_launch,
    with_inference_caveats,
)
from gridstride.explore.commands.terminal.user_kernels import compile_source_file, compiler_options
from gridstride.explore.limits.compiled_file import MAX_LISTED_KERNELS
from gridstride.explore.model.estimate import check_fits_in_memory
from gridstride.explore.report.estimate_report import EstimatedKernel
from gridstride.explore.report.launch_estimate import (
    estimate_from_demands,
    estimate_launch,
    why_no_estimate,
)
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.workloads.inference.writing import InferredDescription
from gridstride.explore.workloads.source_file import is_whole_program, read_source_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.simulating import NotCounted


def estimate_file(
    file: Path, gpu: GpuSpec, library: RecordingLibrary, flags: Flags
) -> EstimatedKernel:
    """Simulate and estimate the kernel of a TOML description or of a source file."""
    library.simulation_model(gpu)  # This fails before a long simulation, if the GPU has no model.
    inferred = None
    if file.suffix.lower() == ".toml":
        launch = read_described_launch(file, gpu, flags)
    else:
        name, inferred = _infer_description(file, gpu, flags)
        launch = choose_inferred_launch(file, name, inferred, gpu, flags)
    check_fits_in_memory(launch.target.plan(KernelChoice(knobs=launch.changed_knobs), gpu), gpu)
    result = launch.simulate(flags)
    if inferred:
        result = with_inference_caveats(result, inferred)
    return _estimate(launch, result, library)


def _infer_description(file: Path, gpu: GpuSpec, flags: Flags) -> tuple[str, InferredDescription]:
    """Return the name of the source file's chosen kernel, and the launch inferred for it."""
    source, _ = read_source_file(file, flags["include"], compiler_options(flags))
    if is_whole_program(source):
        raise InputError(
            f"{file.name} is a whole program, and `estimate` does not run host code. To run it and "
            f"estimate each of its launches, use `gridstride simulate {file}`. To describe one of "
            f"its kernels, use `gridstride init {file}`."
        )
    compiled = compile_source_file(file, gpu, flags)
    name = compiled.choose_kernel(file.name, flags["kernel"])
    names = compiled.kernel_names
    if len(names) > 1 and not flags["kernel"]:
        raise InputError(
            f"{file.name} has several kernels. Pass one of these names to --kernel: "
            f"{', '.join(names[:MAX_LISTED_KERNELS])}."
        )
    return name, compiled.infer_description(name)


def _estimate(
    launch: ChosenLaunch, result: LaunchResult, library: RecordingLibrary
) -> EstimatedKernel:
    """Estimate a simulated launch. If it was cut short, count it again with its loops shortened."""
    gpu = launch.gpu
    estimate = estimate_launch(result, gpu, library)
    reason = "" if estimate else why_no_estimate(result, gpu)
    if result.is_cut_short and not result.errors and not result.has_spin_waits:
        demands = launch.target.simulator(gpu).count(launch.changed_knobs)
        if isinstance(demands, NotCounted):
            reason = demands.message
        else:
            estimate = estimate_from_demands(demands, result, gpu, library)
            reason = ""
    return EstimatedKernel(result, gpu, launch.knobs, estimate, reason)
