"""Small CUDA kernels give the same output in the simulator as on a real GPU."""

import numpy as np
import pytest

from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.simulator.launch import simulate_launch
from gridstride.kernels.simulator.memory import DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule
from tests.kernels.simulator.differential.launches import (
    BLOCK,
    GRID,
    OUTPUT_ROWS,
    SOURCE_FILES,
    THREADS,
    compile_ptx,
    input_kind,
    kernel_inputs,
    kernel_names,
    run_kernels_on_gpu,
)
from tests.kernels.simulator.differential.recording import RECORD_COMMAND, recorded_answers
from tests.kernels.simulator.differential.tolerances import are_close

# The math library is built on approximate instructions, so it may differ by this many units in
# the last place.
MATH_ULPS = {"f16": 1, "bf16": 1, "f32": 4, "f64": 4}


def simulate_kernel(module, memory, kernel):
    """Return the launch's result, and its output with a column for each thread."""
    inputs = memory.adopt(kernel_inputs(kernel).ravel().view(np.uint8))
    outputs = memory.allocate(OUTPUT_ROWS * THREADS * 8, initialized=True)
    arguments = [array.address.to_bytes(8, "little") for array in (inputs, outputs)]
    geometry = LaunchGeometry(GRID, BLOCK)
    result = simulate_launch(module, kernel, geometry, arguments, find_gpu("H100"))
    return result, outputs.read(0, outputs.size).view(np.uint64).reshape(OUTPUT_ROWS, THREADS)


def find_mismatches(file_name, answers):
    memory = DeviceMemory()
    module = LoadedModule(compile_ptx(file_name), memory)
    lines = []
    for kernel in kernel_names(file_name):
        result, simulated = simulate_kernel(module, memory, kernel)
        lines += [f"{kernel}: {error.message}" for error in result.errors]
        measured = np.frombuffer(answers[kernel].ljust(simulated.nbytes, b"\0"), np.uint64)
        measured = measured.reshape(simulated.shape)
        matches = simulated == measured
        if file_name == "math.cu":
            kind = input_kind(kernel)
            matches |= are_close(kind, simulated, measured, MATH_ULPS[kind])
        for row, thread in np.argwhere(~matches)[:1]:
            lines.append(
                f"{kernel}: thread {thread} wrote {simulated[row, thread]:#x} in row {row}, "
                f"and on the GPU {measured[row, thread]:#x}"
            )
    return lines


@pytest.mark.parametrize("file_name", SOURCE_FILES)
def test_kernels_match_the_recorded_gpu(file_name):
    answers = recorded_answers()[file_name]
    assert set(kernel_names(file_name)) == set(answers), f"Run `{RECORD_COMMAND}`."
    assert find_mismatches(file_name, answers) == []


@pytest.mark.gpu
@pytest.mark.parametrize("file_name", SOURCE_FILES)
def test_kernels_match_this_gpu(file_name):
    assert find_mismatches(file_name, run_kernels_on_gpu(file_name)) == []
