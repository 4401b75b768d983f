"""The simulator finds every planted bug, at its line, and passes every correct kernel."""

import json
from functools import cache

import numpy as np
import pytest

from gridstride.kernels.planning.geometry import LaunchGeometry
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.compiling import compile_cached
from gridstride.kernels.runtime.cubins import read_cubin
from gridstride.kernels.simulator import watchdog
from gridstride.kernels.simulator.launch import SimulationOptions, simulate_launch
from gridstride.kernels.simulator.memory import DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.targets.source.source_unit import SourceUnit
from tests.kernels.simulator.planted.cases import RECORDING, load_cases

CASES = load_cases()


@cache
def compiled(source):
    return compile_cached(SourceUnit(source, options=("-lineinfo",)).program, 90)


def errors_of(case):
    memory = DeviceMemory()
    result = compiled(case.source)
    module = LoadedModule(result.ptx, memory, ["kernel.cu"])
    arguments = []
    for position, value in enumerate(case.make_arguments()):
        if isinstance(value, np.ndarray):
            name = case.arguments[position]["name"]
            is_unwritten = position in case.uninitialized
            array = memory.allocate(value.nbytes, name, initialized=not is_unwritten)
            array.data[: value.nbytes] = value.view(np.uint8)
            value = np.uint64(array.address)
        arguments.append(value.tobytes())
    kernel = read_cubin(result.cubin).kernels[case.kernel]
    resources = Resources(
        kernel.registers,
        kernel.static_shared,
        case.shared_bytes,
        launch_bounds=kernel.max_threads or 0,
    )
    geometry = LaunchGeometry((*case.grid, 1, 1)[:3], (*case.block, 1, 1)[:3], resources)
    options = SimulationOptions(seconds=60)
    return simulate_launch(module, case.kernel, geometry, arguments, GPUS["h100"], options).errors


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.expected])
def test_a_planted_bug_is_found_at_its_line(name, monkeypatch):
    monkeypatch.setattr(watchdog, "_PATIENCE_SECONDS", 0.2)
    case = CASES[name]
    errors = errors_of(case)
    found = [error for error in errors if error.kind == case.expected]
    assert found, errors
    if case.expected != "illegal_launch":
        lines = {error.line for error in found}
        lines |= {error.other_location.line for error in found if error.other_location}
        assert lines & case.bug_lines, found
        assert all(error.thread for error in found)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.expected])
def test_a_correct_kernel_gets_no_error(name):
    assert errors_of(CASES[name]) == []


def test_every_case_that_compute_sanitizer_reports_is_one_that_must_be_found():
    recorded = json.loads(RECORDING.read_text())["cases"]
    reported = {
        name for name, tools in recorded.items() if any(tool["reported"] for tool in tools.values())
    }
    assert len(reported) >= 20
    assert all(CASES[name].expected for name in reported)
