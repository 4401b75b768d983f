"""The functions that CUDA's device runtime provides: printf and assert."""

import math
import re
from collections.abc import Callable

import numpy as np

from gridstride.kernels.simulator.batch import Batch, LaunchStopped
from gridstride.kernels.simulator.memory import PrivateAllocation
from gridstride.kernels.simulator.ptx.syntax import Location
from gridstride.kernels.units import format_bytes, round_up

MAX_OUTPUT_BYTES = 2**20
_MAX_STRING_BYTES = 4096
_MAX_FIELD_WIDTH = 1000
_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?"
    r"(?P<size>hh|h|ll|l|z|t|j)?(?P<kind>[cdiouxXpeEfFgGaAs%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}


def read_bytes(batch: Batch, thread: int, address: int, size: int) -> bytes:
    """Read up to `size` bytes as one thread sees them, stopping at the end of the array."""
    allocation = batch.find(address)
    if not allocation or not 0 <= address - allocation.address < allocation.size:
        return b""
    offset = address - allocation.address
    size = min(size, allocation.size - offset)
    if isinstance(allocation, PrivateAllocation):
        copy = thread // batch.shape[1] if allocation.space == "shared" else thread
        offset += copy * allocation.stride
    return allocation.read(offset, size).tobytes()


def _report_if_undefined(batch: Batch, thread: int, address: int) -> None:
    """Report an argument of printf, which is in local memory, if its value is undefined."""
    values = batch.find(address)
    if not isinstance(values, PrivateAllocation) or values.initialized is None:
        return
    source = values.undefined_source
    position = thread * values.stride + address - values.address
    if source and source.report and not values.initialized[position : position + 1].all():
        source.report(thread)


def _read_string(batch: Batch, thread: int, address: int) -> str:
    content = read_bytes(batch, thread, address, _MAX_STRING_BYTES)
    return content.partition(b"\0")[0].decode(errors="replace")


def print_formatted(
    batch: Batch, thread: int, location: Location, format_address: int, values_address: int
) -> int:
    """Run printf for one thread, and return the number of values that it formatted."""
    launch = batch.launch
    if launch.output_length > MAX_OUTPUT_BYTES:
        limit = format_bytes(MAX_OUTPUT_BYTES)
        launch.note(location, f"The kernel's output was cut off after {limit}.")
        return 0
    packed = read_bytes(batch, thread, values_address, _MAX_STRING_BYTES)
    offset = 0
    count = 0

    def take(size: int) -> bytes:
        nonlocal offset, count
        offset = round_up(offset, size) + size
        count += 1
        _report_if_undefined(batch, thread, values_address + offset - size)
        return packed[offset - size : offset].ljust(size, b"\0")

    def read_string(address: int) -> str:
        return _read_string(batch, thread, address) if address else "(null)"

    template = _read_string(batch, thread, format_address)
    text = _CONVERSION.sub(lambda match: _format_value(match, take, read_string), template)
    launch.output.append(text)
    launch.output_length += len(text) or 1
    return count


def _format_value(
    conversion: re.Match[str], take: Callable[[int], bytes], read_string: Callable[[int], str]
) -> str:
    """Format one value as C does. `take` returns the next argument of a given size."""
    kind = conversion["kind"]
    if kind == "%":
        return "%"

    def number(text: str) -> int:
        value = (
            int.from_bytes(take(4), "little", signed=True) if text == "*" else int(text[:9] or 0)
        )
        return max(min(value, _MAX_FIELD_WIDTH), -_MAX_FIELD_WIDTH)

    width = number(conversion["width"])
    flags = conversion["flags"] + ("-" if width < 0 else "")
    field = f"%{flags}{abs(width) or ''}"
    text_field = f"%{'-' if '-' in flags else ''}{abs(width) or ''}"
    precision = ""
    if conversion["precision"] is not None and (digits := number(conversion["precision"])) >= 0:
        precision = f".{digits}"

    if kind in "sp":
        address = int.from_bytes(take(8), "little")
        if kind == "s":
            return f"{text_field}{precision}s" % read_string(address)
        return f"{text_field}s" % (hex(address) if address else "(nil)")
    if kind == "c":
        return f"{text_field}s" % chr(take(4)[0])
    if kind in "diouxX":
        bits = _INTEGER_BITS.get(conversion["size"], 64)
        content = take(8 if bits == 64 else 4)[: bits // 8]
        integer = int.from_bytes(content, "little", signed=kind in "di")
        return f"{field}{precision}{kind}" % integer
    value = float(np.frombuffer(take(8), np.float64)[0])
    if math.isnan(value):
        text = "-nan" if math.copysign(1, value) < 0 else "nan"
    elif kind in "aA":
        text = re.sub(r"\.?0*p", "p", value.hex())
    else:
        return f"{field}{precision}{kind}" % value
    return f"{text_field}s" % (text.upper() if kind.isupper() else text)


def fail_assertion(batch: Batch, thread: int, location: Location, message_address: int) -> None:
    """Report a failed assert, which ends the launch."""
    launch = batch.launch
    thread_id = batch.thread_id(thread)
    condition = _read_string(batch, thread, message_address)
    text = f"The assertion `{condition}` fails in {launch.describe(thread_id)}."
    launch.report("assert", location, text, thread=thread_id)
    launch.fault = launch.fault or "cudaErrorAssert"
    raise LaunchStopped
