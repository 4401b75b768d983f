"""Confining a process to computing, with a seccomp filter.

A confined process can use its memory and the descriptors that it already has. Every other system
call fails, so it cannot open, list or stat a file, use the network, or start or signal a process.
"""

import ctypes
import errno
import os
import platform
import struct
import sys

from gridstride.kernels.errors import DeviceError

# Each allowed system call has its number on x86-64, and then its number on AArch64.
_ALLOWED_CALLS = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "brk": (12, 214),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sched_yield": (24, 124),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "getpid": (39, 172),
    "gettimeofday": (96, 169),
    "getrusage": (98, 165),
    "gettid": (186, 178),
    "futex": (202, 98),
    "clock_gettime": (228, 113),
    "exit_group": (231, 94),
    "getrandom": (318, 278),
}
# Each machine has its column in the table above, and its AUDIT_ARCH value from <linux/audit.h>.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

# These come from <linux/prctl.h>, <linux/seccomp.h> and <linux/filter.h>.
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_ALLOW = 0x7FFF0000
_FAIL_WITH_ERRNO = 0x00050000
_KILL_PROCESS = 0x80000000
_LOAD_WORD = 0x20
_JUMP_IF_EQUAL = 0x15
_RETURN = 0x06
_CALL_NUMBER_OFFSET = 0
_ARCHITECTURE_OFFSET = 4


def confine_this_process() -> None:
    """Permanently deny this process every system call that computing does not need.

    The filter binds the calling thread, so call this in a process with one thread, such as a fresh
    fork. Load every module and library first. Raises DeviceError if the system has no seccomp.
    """
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        raise DeviceError("The sandbox needs Linux on an x86-64 or AArch64 processor.")
    instructions = _filter_instructions(*_MACHINES[platform.machine()])
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = ctypes.create_string_buffer(
        struct.pack("HP", len(instructions), ctypes.addressof(code))
    )
    _prctl(_PR_SET_DUMPABLE, 0)  # A crash must not leave a core file.
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def _filter_instructions(column: int, architecture: int) -> list[bytes]:
    """Return a BPF program that allows the listed calls, and fails all others with EPERM."""

    def instruction(operation: int, value: int, skip_if_true: int = 0) -> bytes:
        return struct.pack("HBBI", operation, skip_if_true, 0, value)

    numbers = [numbers[column] for numbers in _ALLOWED_CALLS.values()]
    return [
        # The 32-bit interface gives the same numbers to different calls.
        instruction(_LOAD_WORD, _ARCHITECTURE_OFFSET),
        instruction(_JUMP_IF_EQUAL, architecture, skip_if_true=1),
        instruction(_RETURN, _KILL_PROCESS),
        instruction(_LOAD_WORD, _CALL_NUMBER_OFFSET),
        *(
            instruction(_JUMP_IF_EQUAL, number, skip_if_true=len(numbers) - position)
            for position, number in enumerate(numbers)
        ),
        instruction(_RETURN, _FAIL_WITH_ERRNO | errno.EPERM),
        instruction(_RETURN, _ALLOW),
    ]


def _prctl(option: int, first: int, second: int = 0) -> None:
    arguments = [ctypes.c_ulong(value) for value in (first, second, 0, 0)]
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments):
        reason = os.strerror(ctypes.get_errno())
        raise DeviceError(
            f"The sandbox needs seccomp filters, which this system refused: {reason}."
        )
