"""Whole programs, run against the stand-in for the CUDA runtime."""

import json
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.simulator.program import (
    ProgramCompileError,
    ProgramOptions,
    building,
    launch_log,
    run_program,
)
from gridstride.kernels.simulator.program.running import TIMER_NOTE
from gridstride.kernels.targets.source.source_unit import SourceUnit

pytestmark = pytest.mark.skipif(not find_nvcc(), reason="needs a toolkit's nvcc, or the extra")

FOLDER = Path(__file__).with_name("test_programs")
CODE = (FOLDER / "modes.cu").read_text()
HEADER = (FOLDER / "helpers.cuh").read_text()
PROGRAM = SourceUnit(CODE, headers=(("helpers.cuh", HEADER),)).program
H100 = find_gpu("H100")
INVALID = "cudaErrorInvalidValue"
# A real GPU prints the same, which the test marked `gpu` checks.
OUTPUTS = {
    "memory": ["14 114", "1000 1001", "0123", "321", "cudaSuccess"],
    "boxes": ["abc.e--.i--. 512", "ef****kl****"],
    "symbols": ["13 8", "21", "7"],
    "printing": ["before launched", "device 1", "waited", "device 2", "callback"],
    "mistakes": [
        *(INVALID, INVALID, INVALID, "cudaErrorInvalidSymbol", INVALID, INVALID),
        *("cudaErrorMemoryAllocation", "cudaErrorInvalidDevice"),
    ],
    "fault": ["cudaErrorIllegalAddress"] * 2,
    "assert": ["cudaErrorAssert"],
    "events": ["cudaErrorInvalidResourceHandle", "1"],
    "threads": ["140 3"],
    "no-wait": [],
    "overlap": ["10"],
}


def run(*arguments, **options):
    return run_program(PROGRAM, H100, ProgramOptions(arguments, **options))


def line_of(marker, text=CODE):
    """Return the number of the line that ends in the comment `marker`."""
    return next(n for n, line in enumerate(text.splitlines(), 1) if line.endswith(f"// {marker}"))


def kernel_errors(result):
    return [error for launch in result.launches for error in launch.result.errors]


def wait_until_dead(pids):
    def is_alive(pid):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        return False

    assert len(pids) == 2
    deadline = time.monotonic() + 20
    while any(map(is_alive, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("mode", OUTPUTS)
def test_a_program_prints_what_it_would_on_a_gpu(mode):
    result = run(mode)
    assert (result.stdout.splitlines(), result.exit_status) == (OUTPUTS[mode], 0)


@pytest.mark.gpu
@pytest.mark.faults
def test_a_real_gpu_prints_the_same(tmp_path):
    (tmp_path / "cublas.cpp").write_text('extern "C" int cublasCreate_v2(void**) { return 0; }')
    sources = [FOLDER / "modes.cu", "cublas.cpp"]
    command = [find_nvcc(), "-arch=native", "-Xcompiler=-fopenmp", *sources, "-o", "modes"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = {
        mode: subprocess.check_output([tmp_path / "modes", mode], text=True).splitlines()
        for mode in OUTPUTS
    }
    assert printed == OUTPUTS


@pytest.mark.parametrize("mode", ["memory", "boxes", "symbols", "printing", "overlap"])
def test_a_correct_program_gets_no_error_and_no_note(mode):
    result = run(mode)
    assert (result.errors, kernel_errors(result), result.notes, result.stopped) == ([], [], [], "")


def test_failed_calls_are_listed_with_their_lines():
    result = run("mistakes")
    assert [(error.kind, error.file, error.line) for error in result.errors] == [
        ("invalid_copy", "", line_of("wrong direction")),
        ("out_of_bounds", "", line_of("long copy")),
        ("out_of_bounds", "", line_of("long symbol copy")),
        ("invalid_call", "", line_of("not a symbol")),
        ("invalid_free", "", line_of("host free")),
        ("invalid_free", "helpers.cuh", line_of("second free", HEADER)),
    ]
    assert len(result.notes) == 2  # Correct programs also probe for memory and for devices.


def test_launch_limits_and_attributes_follow_the_gpu():
    result = run("launches")
    version = subprocess.check_output([find_nvcc(), "--version"], text=True)
    too_many_threads = "cudaErrorInvalidConfiguration" if "release 12." in version else INVALID
    assert result.stdout.splitlines() == [
        *(INVALID, "cudaSuccess", "cudaSuccess", "3 60000 1024"),
        *(too_many_threads, "cudaSuccess"),
    ]
    assert [error.kind for error in kernel_errors(result)] == ["illegal_launch"] * 2


def test_device_queries_describe_the_chosen_gpu():
    assert run("device").stdout == f"{H100.name}|9.0|{H100.sms}|64|232448|65535\n"


def test_repeats_are_merged_and_keep_an_error_that_only_a_later_one_has():
    (launch,) = run("repeats").launches
    (error,) = launch.result.errors
    assert launch.count == 5
    assert (error.kind, error.line) == ("out_of_bounds", line_of("add"))
    assert (error.array, error.index) == ("x", 4)


def test_an_extern_c_kernel_takes_its_element_size_from_the_source():
    (error,) = kernel_errors(run("c-name"))
    assert (error.array, error.index) == ("data", 8)


def test_past_the_limit_only_launches_with_new_errors_are_listed(monkeypatch):
    monkeypatch.setattr(launch_log, "MAX_DISTINCT_LAUNCHES", 3)
    result = run("grids")
    assert [launch.result.geometry.blocks for launch in result.launches] == [1, 2, 3, 9]
    assert len(result.notes) == 1


def test_output_that_is_lost_for_lack_of_a_wait_is_noted():
    assert len(run("no-wait").notes) == 1


def test_using_a_result_before_waiting_for_it_is_a_race():
    result = run("early")
    assert (result.stdout, result.exit_status) == ("42\n0\n", 0)
    assert [(error.kind, error.line) for error in result.errors] == [
        ("race", line_of("early read")),
        ("race", line_of("early copy")),
    ]


def test_timers_are_noted():
    assert TIMER_NOTE in run("events").notes
    code = "#include <chrono>\nint main() { std::chrono::steady_clock::now(); }"
    assert run_program(SourceUnit(code).program, H100).notes == [TIMER_NOTE]


def test_the_program_gets_its_input_arguments_and_folder(tmp_path):
    streamed = []
    result = run(
        *("echo", "a b;$c"),
        stdin=b"typed",
        working_folder=tmp_path,
        on_output=lambda *piece: streamed.append(piece),
    )
    assert (result.stderr, result.exit_status) == (f"typed|a b;$c|{tmp_path}", 3)
    assert streamed == [("stderr", result.stderr)]


def test_before_launch_sees_the_arguments_and_can_end_the_program():
    seen = []

    def before_launch(launch):
        x = launch.memory.find(int.from_bytes(launch.arguments[0], "little"))
        seen.append((launch.geometry.block, x.name, x.size, launch.arguments[2][0]))
        return len(seen) < 2

    progress = []
    result = run("repeats", before_launch=before_launch, progress=lambda *a: progress.append(a))
    assert seen == [((8, 1, 1), "x", 16, 4)] * 2
    assert (result.stop_kind, [launch.count for launch in result.launches]) == ("requested", [1])
    assert progress[-1] == ("add", 1, 1)


@pytest.mark.parametrize(
    ("mode", "marker", "word"),
    [
        ("dereference", "dereference", "cudaMemcpy"),
        ("copy-to-nowhere", "nowhere", "null"),
        ("abort", "abort", "abort"),
    ],
)
def test_a_crash_is_explained_with_its_line(mode, marker, word):
    result = run(mode, "badly")
    (error,) = result.errors
    assert (error.kind, error.line) == ("host_crash", line_of(marker))
    assert word in error.message
    assert result.exit_status < 0
    assert result.stdout == "device 1\npartial"


@pytest.mark.parametrize(
    ("mode", "kind", "word"),
    [
        ("hang", "hang", "spin"),
        ("texture", "unsupported", "texture"),
        ("cublas", "unsupported", f"cublasCreate on line {line_of('cublas')}"),
        ("large", "memory_limit", "device"),
        ("leak", "memory_limit", "host"),
        ("fork", "unsupported", "fork"),
        ("garbage", "protocol", ""),
    ],
)
def test_a_stopped_program_keeps_its_output_and_launches(mode, kind, word):
    result = run(mode, "badly", memory_bytes=50_000_000)
    assert (result.stop_kind, result.exit_status) == (kind, None)
    assert word in result.stopped
    assert result.stdout.startswith("device 1\n")
    assert result.launches[0].result.kernel.startswith("say")


def test_long_output_keeps_its_start_and_its_end():
    result = run("chatter")
    lines = result.stdout.splitlines()
    assert (int(lines[0]), int(lines[-1])) == (0, 4999)
    assert len(lines) < 4200
    assert len(result.notes) == 1


def test_the_time_limit_kills_the_program_and_its_children():
    result = run("sleep", seconds=1)
    assert result.stop_kind == "time_limit"
    wait_until_dead([int(pid) for pid in result.stdout.split()])


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_the_program_does_not_outlive_its_caller(signal_name):
    run("device")  # This fills the cache.
    script = (
        "import json, sys\n"
        "from gridstride.kernels.planning.specs import find_gpu\n"
        "from gridstride.kernels.simulator.program import ProgramOptions, run_program\n"
        "from gridstride.kernels.targets.source.source_unit import SourceUnit\n"
        "code, header = json.load(sys.stdin)\n"
        "program = SourceUnit(code, headers=(('helpers.cuh', header),)).program\n"
        "options = ProgramOptions(['sleep'], on_output=lambda _, text: print(text, flush=True))\n"
        "run_program(program, find_gpu('H100'), options)\n"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as caller:
        caller.stdin.write(json.dumps([CODE, HEADER]))
        caller.stdin.close()
        pids = [int(pid) for pid in caller.stdout.readline().split()]
        caller.send_signal(getattr(signal, signal_name))
        wait_until_dead(pids)


def test_a_second_run_needs_no_compiler(monkeypatch):
    first = run("boxes")
    monkeypatch.delattr(building, "run_in_subprocess")
    assert run("boxes").stdout == first.stdout


def test_a_function_from_another_file_is_named():
    code = "int elsewhere(float); int main() { return elsewhere(1); }"
    with pytest.raises(InputError, match=r"elsewhere\(float\)"):
        run_program(SourceUnit(code).program, H100)


def test_a_compile_error_carries_the_log():
    with pytest.raises(ProgramCompileError) as raised:
        run_program(SourceUnit("int main() {\n  missing();\n}").program, H100)
    assert "kernel.cu(2)" in raised.value.log


def test_a_missing_compiler_is_reported_with_its_command(monkeypatch, tmp_path):
    program = SourceUnit("int main() {}").program
    monkeypatch.setenv("NVCC_PREPEND_FLAGS", f"-ccbin={tmp_path}/g++")
    with pytest.raises(InputError, match="apt install"):
        run_program(program, H100)
    monkeypatch.setattr(building, "find_nvcc", lambda: None)
    with pytest.raises(InputError, match="pip install"):
        run_program(program, H100)
