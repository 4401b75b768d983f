"""Estimating the kernel in a file for `gridstride estimate`, from the simulation of `simulate`."""

from pathlib import Path

from gridstride.explore.commands.terminal.inferring import infer_one_kernel
from gridstride.explore.commands.terminal.op_flags import Flags
from gridstride.explore.commands.terminal.simulating import (
    ChosenLaunch,
    choose_inferred_launch,
    read_described_launch,
    with_inference_caveats,
)
from gridstride.explore.model.estimate import check_fits_in_memory
from gridstride.explore.report.estimate_report import EstimatedKernel
from gridstride.explore.report.launch_estimate import (
    estimate_from_demands,
    estimate_launch,
    why_no_estimate,
)
from gridstride.explore.runs.library import RecordingLibrary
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
        name, inferred = infer_one_kernel(file, gpu, flags)
        launch = choose_inferred_launch(file, name, inferred, gpu, flags)
    check_fits_in_memory(launch.plan, gpu)
    result = launch.simulate(flags)
    if inferred:
        result = with_inference_caveats(result, inferred, launch.is_capped_by_flag)
    return _estimate(launch, result, library)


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
