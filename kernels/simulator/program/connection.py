"""This process's end of the socket to the runtime's stand-in. `stand_in.cpp` is the other end.

The program is not trusted. Every message from it has a size that is fixed or that this side chose.
"""

import mmap
import socket
import struct
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from gridstride.kernels.errors import replace_unprintable
from gridstride.kernels.simulator.program.results import ProgramStoppedError

BACKTRACE_FRAMES = 32
_CALL = struct.Struct("<Q72s112s")
_REQUEST = struct.Struct("<6Q")
_MAX_STRING_BYTES = 100_000
_MAX_PROTECTED_RANGES = 64

_Operation = IntEnum(
    "_Operation",
    "RETURN READ WRITE LENGTH ALLOCATE MAP UNMAP PRINT BACKTRACE PROTECT EXIT",
    start=0,
)


class ProgramEndedError(Exception):
    """The program has exited, crashed or been killed, so its socket is closed."""


@dataclass(frozen=True)
class Call:
    """A call that the program made. `arguments` are packed with no padding."""

    thread: int
    name: str
    arguments: bytes


@dataclass(frozen=True)
class HostCallback:
    """A function in the program that it must call, with up to three arguments."""

    function: int
    arguments: tuple[int, ...]


def protocol_error() -> ProgramStoppedError:
    return ProgramStoppedError(
        "protocol",
        "The program corrupted the connection that it uses to send CUDA calls to the simulator. "
        "Check the host code for an out-of-bounds write, or for a write to a file descriptor that "
        "the program did not open.",
    )


class Connection:
    """Receives the program's calls, and reads and writes its memory while it waits for a result.

    Every method raises ProgramEndedError if the program has ended.
    """

    def __init__(self, call_socket: socket.socket) -> None:
        self._socket = call_socket
        self.protected: dict[range, str] = {}  # This maps protected addresses to their labels.

    def next_call(self) -> Call:
        thread, name, arguments = _CALL.unpack(self.receive(_CALL.size))
        text = name.rstrip(b"\0").decode(errors="replace")
        if not text.isidentifier():
            raise protocol_error()
        return Call(thread, text, arguments)

    def finish_call(self, value: int, callback: HostCallback | None = None) -> None:
        """Let the current call return `value`, after it has run `callback`."""
        operands = (callback.function, *callback.arguments) if callback else ()
        self._request(_Operation.RETURN, value, *operands)

    def read(self, address: int, size: int) -> np.ndarray:
        """Return bytes of the program's memory. The caller must bound `size`."""
        self._unprotect_if_within(address, size)
        self._request(_Operation.READ, address, size)
        return np.frombuffer(self.receive(size), np.uint8)

    def read_values(self, address: int, layout: str) -> tuple[int, ...]:
        """Return values from the program's memory, given their `struct` format."""
        return struct.unpack(f"<{layout}", self.read(address, struct.calcsize(f"<{layout}")).data)

    def read_string(self, address: int) -> str:
        self._request(_Operation.LENGTH, address, _MAX_STRING_BYTES)
        length = min(self._receive_word(), _MAX_STRING_BYTES)
        return replace_unprintable(self.read(address, length).tobytes().decode(errors="replace"))

    def write(self, address: int, content: bytes | np.ndarray) -> None:
        self._unprotect_if_within(address, len(content))
        self._request(_Operation.WRITE, address, len(content))
        self._send(content if isinstance(content, bytes) else np.ascontiguousarray(content).data)

    def allocate(self, size: int) -> int:
        """Allocate memory in the program that is never freed, and return its address."""
        self._request(_Operation.ALLOCATE, 0, size)
        return self._receive_word()

    def map_shared(self, address: int, size: int, file_offset: int) -> bool:
        """Map part of the shared file into the program. Return whether it is at `address`."""
        self._request(_Operation.MAP, address, size, file_offset)
        return self._receive_word() == address

    def unmap(self, address: int, size: int) -> None:
        self._request(_Operation.UNMAP, address, size)

    def protect(self, addresses: range, label: str) -> None:
        """Make the program call `gridstrideEarlyAccess` if it touches these whole mapped pages."""
        if addresses not in self.protected and len(self.protected) < _MAX_PROTECTED_RANGES:
            self.protected[addresses] = label
            self._request(_Operation.PROTECT, addresses.start, len(addresses), 0)

    def unprotect_all(self) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        for addresses in self.protected:
            self._request(_Operation.PROTECT, addresses.start, len(addresses), access)
        self.protected.clear()

    def print(self, text: str) -> None:
        """Print through the program's own stdout, so that the text follows what it has printed."""
        content = text.encode(errors="replace")
        self._request(_Operation.PRINT, 0, len(content))
        self._send(content)

    def backtrace(self) -> tuple[int, ...]:
        """Return the return addresses that led to the current call, innermost first."""
        self._request(_Operation.BACKTRACE)
        return struct.unpack(f"<{BACKTRACE_FRAMES}Q", self.receive(8 * BACKTRACE_FRAMES))

    def exit(self) -> None:
        """Make the program flush its output and exit, in place of returning from its call."""
        self._request(_Operation.EXIT)

    def receive(self, size: int) -> bytearray:
        content = bytearray(size)
        remaining = memoryview(content)
        while remaining:
            try:
                count = self._socket.recv_into(remaining)
            except ConnectionError:
                raise ProgramEndedError from None
            if not count:
                raise ProgramEndedError
            remaining = remaining[count:]
        return content

    def _unprotect_if_within(self, address: int, size: int) -> None:
        if any(pages.start < address + size and address < pages.stop for pages in self.protected):
            self.unprotect_all()

    def _receive_word(self) -> int:
        return int.from_bytes(self.receive(8), "little")

    def _request(self, operation: int, *operands: int) -> None:
        words = [operand % 2**64 for operand in operands]
        self._send(_REQUEST.pack(operation, *words, *[0] * (5 - len(words))))

    def _send(self, content: bytes | memoryview) -> None:
        try:
            self._socket.sendall(content, socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise ProgramEndedError from None
