"""Compare the simulator's sectors and wavefronts with those that Nsight Compute counted on an H100.

    python -m benchmarks.simulator_counts [--full] [--record] [KERNEL ...]

Launches are sampled, as in `gridstride simulate`, unless `--full` is given. Only `--record` needs
a GPU: it first counts the kernels again with `ncu`, and replaces their recorded counts.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import print_table, verdict
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.compiling import compile_or_raise
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.simulator.results import LaunchResult
from gridstride.kernels.targets.source.arrays import initial_bytes
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.source_unit import source_for_plan
from gridstride.kernels.targets.source.target import SourceTarget

FOLDER = Path(__file__).parents[1] / "tests" / "kernels" / "simulator" / "counted"
RECORDING = FOLDER / "kernels_h100.csv"
DESCRIPTIONS = {path.stem: path for path in sorted(FOLDER.glob("*/*.toml"))}
GPU = GPUS["h100"]
TOLERANCE = 0.02
TARGET_SHARE = 0.9
_WAVEFRONTS = "smsp__sass_l1tex_data_pipe_lsu_wavefronts_mem_shared"
METRICS = {
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_loads": "smsp__sass_inst_executed_op_shared_ld.sum",
    "shared_load_wavefronts": f"{_WAVEFRONTS}_op_ld.sum",
    "shared_stores": "smsp__sass_inst_executed_op_shared_st.sum",
    "shared_store_wavefronts": f"{_WAVEFRONTS}_op_st.sum",
}
COMPARED = ("load_sectors", "store_sectors", "shared_load_wavefronts", "shared_store_wavefronts")


def recorded_counts() -> dict[str, dict[str, int]]:
    rows = csv.DictReader(RECORDING.read_text().splitlines())
    return {row["kernel"]: {count: int(row[count]) for count in METRICS} for row in rows}


def simulate_kernel(name: str, sample: bool) -> LaunchResult:
    description = read_description_file(DESCRIPTIONS[name])
    return simulate_description(description, GPU, SimulationOptions(sample)).result


def relative_errors(simulated: Mapping[str, int], measured: Mapping[str, int]) -> dict[str, float]:
    """Return the error of each compared count, which is positive if the simulator's is higher."""
    return {
        count: (simulated[count] - measured[count]) / max(measured[count], 1) for count in COMPARED
    }


def print_comparison(group: str, names: list[str], sample: bool) -> None:
    measured = recorded_counts()
    rows = []
    passed = 0
    for name in names:
        result = simulate_kernel(name, sample)
        errors = relative_errors(result.counts, measured[name])
        is_close = all(abs(error) <= TOLERANCE for error in errors.values())
        passed += is_close
        row = {"kernel": name}
        row["blocks simulated"] = f"{result.simulated_blocks:,} of {result.geometry.blocks:,}"
        for count, error in errors.items():
            is_used = measured[name][count] or error
            row[count.replace("_", " ")] = f"{error:+.1%}" if is_used else "none"
        row[f"within {TOLERANCE:.0%}"] = verdict(is_close)
        rows.append(row)
    print_table(f"Error of the simulated counts: {group} kernels", rows)
    outcome = verdict(passed >= TARGET_SHARE * len(names))
    print(f"{passed} of {len(names)} kernels agree. The target of nine in ten is {outcome}.")


def launch_on_gpu(name: str) -> None:
    """Launch a kernel once, on the inputs that a full simulation uses, and launch nothing else."""
    import cupy

    target = SourceTarget(read_description_file(DESCRIPTIONS[name])).for_device(GPU)
    description = target.source
    plan = target.plan(KernelChoice(knobs={}), GPU)
    names = description.evaluate_names(plan.knobs)
    compiled = compile_or_raise(source_for_plan(plan).program, GPU.architecture)
    module = cupy.cuda.Module()
    module.load(compiled.cubin)
    for variable in description.globals:
        content = initial_bytes(variable, variable.elements(names), description)
        address = module.get_global_var(variable.name)
        runtime = cupy.cuda.runtime
        runtime.memcpy(address, content.ctypes.data, content.nbytes, runtime.memcpyHostToDevice)
    arguments: list[Any] = [
        cupy.asarray(np.asarray(initial_bytes(argument, argument.elements(names), description)))
        if argument.value is None
        else argument.evaluate_scalar(argument.value, names)
        for argument in description.arguments
    ]
    (launch,) = plan.launches
    kernel = module.get_function(compiled.symbols[0])
    kernel(launch.grid, launch.block, tuple(arguments), shared_mem=launch.shared_bytes)
    cupy.cuda.Device().synchronize()


def record(names: list[str]) -> None:
    """Count the kernels in one process under Nsight Compute, and save their counts."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counts.csv")
        command = ["ncu", "--clock-control", "none", "--metrics", ",".join(METRICS.values())]
        command += ["--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log)]
        command += [sys.executable, "-m", "benchmarks.simulator_counts", "--launch", *names]
        failed = subprocess.run(command, check=False).returncode
        text = log.read_text()
    if failed:
        sys.exit(f"Nsight Compute could not count the kernels.\n{text}")
    _units, *rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    counts = recorded_counts()
    for name, row in zip(names, rows, strict=True):
        counts[name] = {key: int(row[metric].replace(",", "")) for key, metric in METRICS.items()}
    with RECORDING.open("w") as file:
        writer = csv.DictWriter(file, ["kernel", *METRICS], lineterminator="\n")
        writer.writeheader()
        writer.writerows(
            {"kernel": name, **counts[name]} for name in DESCRIPTIONS if name in counts
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", default=list(DESCRIPTIONS))
    parser.add_argument("--full", action="store_true", help="simulate every block")
    parser.add_argument("--record", action="store_true", help="count again on an H100 with ncu")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.kernels) - DESCRIPTIONS.keys():
        parser.error(f"There is no kernel {min(unknown)}. Choose from {', '.join(DESCRIPTIONS)}.")
    if options.launch:
        for name in options.kernels:
            launch_on_gpu(name)
        return
    if options.record:
        record(options.kernels)
    groups: dict[str, list[str]] = {}
    for name in options.kernels:
        groups.setdefault(DESCRIPTIONS[name].parent.name, []).append(name)
    for group, names in groups.items():
        print_comparison(group, names, sample=not options.full)


if __name__ == "__main__":
    main()
