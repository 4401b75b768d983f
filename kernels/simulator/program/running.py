"""Running a program: answering its runtime calls until it ends, and gathering the result."""

from contextlib import closing, suppress
from dataclasses import replace

from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.sources import UserProgram
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.memory import free_host_bytes
from gridstride.kernels.simulator.program.allocations import SharedFile
from gridstride.kernels.simulator.program.building import build_program
from gridstride.kernels.simulator.program.calls import answer_call
from gridstride.kernels.simulator.program.connection import ProgramEndedError
from gridstride.kernels.simulator.program.crashes import (
    CRASH_REPORT_BYTES,
    explain_crash,
    parse_crash_report,
)
from gridstride.kernels.simulator.program.launch_log import MAX_DISTINCT_LAUNCHES
from gridstride.kernels.simulator.program.options import ProgramOptions
from gridstride.kernels.simulator.program.process import (
    ProgramProcess,
    memory_limit_stop,
    time_limit_stop,
)
from gridstride.kernels.simulator.program.results import ProgramResult, ProgramStoppedError
from gridstride.kernels.simulator.program.state import Runtime
from gridstride.kernels.simulator.program.structs import StructLayouts
from gridstride.kernels.simulator.results import TimeLimitError
from gridstride.kernels.units import count_noun

TIMER_NOTE = (
    "This program reads a timer. Any time or rate that it prints was measured on the simulator, "
    "and says nothing about a GPU."
)
_EXIT_SECONDS = 1  # A stopped program has this long to flush its output.
_DEFAULT_OPTIONS = ProgramOptions()


def run_program(
    program: UserProgram, gpu: GpuSpec, options: ProgramOptions = _DEFAULT_OPTIONS
) -> ProgramResult:
    """Compile a program that has its own `main`, and run it with every launch simulated in full.

    The host code runs natively with this user's rights, so call this only for trusted source.
    Raises InputError if the program cannot be built or started. Whatever goes wrong after that is
    in the result, beside the output and the launches up to that point.
    """
    executable = build_program(program, gpu.architecture)
    options = replace(options, memory_bytes=min(options.memory_bytes, free_host_bytes()))
    with (
        closing(SharedFile(2 * options.memory_bytes)) as shared_file,
        ProgramProcess(executable.content, shared_file.descriptor, options) as process,
    ):
        runtime = Runtime(program, executable, gpu, options, process, shared_file)
        stop = _answer_calls(runtime)
        if stop:
            with suppress(ProgramEndedError):
                runtime.connection.exit()
        status = process.wait(_EXIT_SECONDS if stop else None)
        stop = stop or process.stop or _check_ending(runtime, process, status)
        return ProgramResult(
            stdout=str(process.output["stdout"]),
            stderr=str(process.output["stderr"]),
            exit_status=None if stop else status,
            launches=runtime.launch_log.launches,
            errors=list(runtime.errors.values()),
            notes=_notes(runtime, process, has_exited=not stop and status >= 0),
            stopped=str(stop) if stop else "",
            stop_kind=stop.kind if stop else "",
            copied_unwritten_memory=runtime.copied_unwritten_memory,
        )


def _answer_calls(runtime: Runtime) -> ProgramStoppedError | None:
    """Answer calls until the program ends, or return the reason that it must be stopped."""
    try:
        runtime.layouts = StructLayouts(runtime.connection)
        while True:
            answer_call(runtime, runtime.connection.next_call())
    except ProgramEndedError:
        return None
    except ProgramStoppedError as stop:
        return stop
    except TimeLimitError:
        return time_limit_stop(runtime.options.seconds)
    except InputError as error:
        return ProgramStoppedError("unsupported", str(error))
    except MemoryError:
        return memory_limit_stop("device", runtime.options.memory_bytes)


def _check_ending(
    runtime: Runtime, process: ProgramProcess, status: int
) -> ProgramStoppedError | None:
    """List a crash as an error. Return a reason if the program did something unsupported."""
    report = parse_crash_report(process.read_crash_report(CRASH_REPORT_BYTES))
    place = runtime.host_lines.find(report.frames)
    if report.signal == 0:
        return ProgramStoppedError(
            "unsupported",
            f"A forked process made a CUDA call{runtime.describe_place(place)}. The simulator "
            "supports CUDA calls only from the program's original process. Move every CUDA call "
            "to that process.",
        )
    if status < 0:
        runtime.add_error("host_crash", place, explain_crash(-status, report, runtime.memory))
    return None


def _notes(runtime: Runtime, process: ProgramProcess, has_exited: bool) -> list[str]:
    notes = list(runtime.notes.values())
    if runtime.used_event_timer or runtime.executable.reads_timer:
        notes.append(TIMER_NOTE)
    if has_exited and runtime.pending_output.length:
        notes.append(
            "A kernel's printf output was lost, because the program exited without waiting for the "
            "kernel to finish. The same would happen on a real GPU. Call cudaDeviceSynchronize() "
            "after the launch."
        )
    if unlisted := runtime.launch_log.unlisted:
        notes.append(
            f"The program made more than {MAX_DISTINCT_LAUNCHES} different launches. The list of "
            f"launches omits {count_noun(unlisted, 'launch')}. The omitted launches were simulated "
            "and showed no new errors."
        )
    for name, text in process.output.items():
        if text.omitted:
            notes.append(
                f"The program's {name} was too long to keep, so only the beginning and the end "
                "are shown."
            )
    return notes
