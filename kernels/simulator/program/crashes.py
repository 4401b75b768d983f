"""Explaining why a program's host code crashed."""

import signal
import struct
from dataclasses import dataclass

from gridstride.kernels.simulator.program.allocations import ProgramMemory
from gridstride.kernels.simulator.program.connection import BACKTRACE_FRAMES

_REGISTERS = 32
_REPORT = struct.Struct(f"<2qQ{BACKTRACE_FRAMES}Q{_REGISTERS}Q")
CRASH_REPORT_BYTES = _REPORT.size
# On x86-64, a fault at an address above 2**56 has this code, and the address is not reported.
_GENERAL_PROTECTION = 128
_NULL_PAGE_BYTES = 65_536
_CAUSES: dict[int, str] = {
    signal.SIGFPE: "The host code divided an integer by zero.",
    signal.SIGABRT: (
        "The program aborted. The usual causes are a failed assert, an uncaught exception and heap "
        "corruption. Check the program's error output for details."
    ),
    signal.SIGILL: (
        "The host code ran an illegal instruction. Check for a function that ends without "
        "returning its value."
    ),
}


@dataclass(frozen=True)
class CrashReport:
    """What the stand-in saw. A `signal` of 0 means that a forked child made a runtime call."""

    signal: int = -1
    code: int = 0
    address: int = 0
    frames: tuple[int, ...] = ()
    registers: tuple[int, ...] = ()


def parse_crash_report(content: bytes) -> CrashReport:
    if len(content) != CRASH_REPORT_BYTES:
        return CrashReport()
    signal_number, code, address, *words = _REPORT.unpack(content)
    frames = tuple(words[:BACKTRACE_FRAMES])
    return CrashReport(signal_number, code, address, frames, tuple(words[BACKTRACE_FRAMES:]))


def explain_crash(signal_number: int, report: CrashReport, memory: ProgramMemory) -> str:
    """Return the message for a program that a signal has ended."""
    if signal_number in (signal.SIGSEGV, signal.SIGBUS):
        cause = _explain_bad_access(report, memory) if report.signal == signal_number else ""
        return cause or (
            "The host code crashed with a segmentation fault. Check its indices and pointers, and "
            "look for an array that is too large for the stack."
        )
    if signal_number in _CAUSES:
        return _CAUSES[signal_number]
    return f"The program was ended by signal {signal_number} ({signal.strsignal(signal_number)})."


def _explain_bad_access(report: CrashReport, memory: ProgramMemory) -> str:
    address_is_known = report.code != _GENERAL_PROTECTION
    addresses = (report.address,) if address_is_known else report.registers
    for address in addresses:
        pointer = memory.resolve(address)
        if pointer and pointer.kind == "device":
            return (
                "The host code crashed because it used a device pointer. Only kernels can read or "
                "write memory from cudaMalloc. In host code, use cudaMemcpy to access that memory "
                "and cudaFree to release it. To access the memory directly from the host, allocate "
                "it with cudaMallocManaged."
            )
    if any(map(memory.was_freed, addresses)):
        return "The host code crashed because it used CUDA memory that it had already freed."
    if not address_is_known:
        return ""
    if report.address < _NULL_PAGE_BYTES:
        return "The host code crashed because it used a null pointer."
    for start, owned in memory.owned.items():
        if -_NULL_PAGE_BYTES < report.address - start < owned.allocation.size + _NULL_PAGE_BYTES:
            return (
                f"The host code crashed while accessing byte {report.address - start:,} of a "
                f"{owned.kind} allocation that has {owned.allocation.size:,} bytes. Check the host "
                "code's indices. Also check that the memory is released with cudaFree or "
                "cudaFreeHost, not with `free` or `delete`."
            )
    return ""
