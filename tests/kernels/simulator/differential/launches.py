"""Running the small CUDA kernels in this folder on a GPU, and in the simulator."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from gridstride.kernels.planning.sources import UserProgram
from gridstride.kernels.runtime.user_programs import compile_user_program, ptx_entries
from tests.kernels.simulator.differential.instructions import load_ptx_on_gpu
from tests.kernels.simulator.differential.values import edge_values, random_values, seeded_random

FOLDER = Path(__file__).parent
SOURCE_FILES = sorted(file.name for file in FOLDER.glob("*.cu"))
GRID = (2, 1, 1)
BLOCK = (64, 1, 1)
THREADS = 128
INPUT_ROWS = 3
OUTPUT_ROWS = 160


@cache
def compile_ptx(file_name):
    files = tuple((name, (FOLDER / name).read_text()) for name in (file_name, "case.cuh"))
    result = compile_user_program(UserProgram(files, (), ("-lineinfo",)), 90)
    assert result.ptx, result.log
    return result.ptx


def kernel_names(file_name):
    return ptx_entries(compile_ptx(file_name))


def input_kind(kernel):
    match = re.search(r"_(b?f\d\d(x2)?)$", kernel)
    return match[1] if match else "b64"


def kernel_inputs(kernel):
    """Return inputs in which the first block has edge values, and the second has random ones."""
    kind = input_kind(kernel)
    random = seeded_random(kind)
    edges = edge_values(kind)
    # The first two rows combine the first eight edge values in every way.
    edge_rows = [np.repeat(edges[:8], 8), np.tile(edges[:8], 8), edges[8:72]]
    return np.stack([np.hstack([row, random_values(kind, 64, random)]) for row in edge_rows])


def _used_rows(outputs):
    """Return the bytes of the output, up to the last row that holds anything but zero."""
    return outputs[: np.flatnonzero(outputs.any(axis=1)).max() + 1].tobytes()


def run_kernels_on_gpu(file_name):
    """Return {kernel name: the bytes of its output}."""
    import cupy

    module = load_ptx_on_gpu(compile_ptx(file_name))
    answers = {}
    for kernel in kernel_names(file_name):
        outputs = cupy.zeros((OUTPUT_ROWS, THREADS), np.uint64)
        module.get_function(kernel)(GRID, BLOCK, (cupy.asarray(kernel_inputs(kernel)), outputs))
        answers[kernel] = _used_rows(outputs.get())
    return answers
