"""Detect a profile's format from its content, and pass it to the matching reader."""

from gridstride.explore.audit.nsight_compute import read_nsight_compute
from gridstride.explore.audit.nsight_systems import SQLITE_MAGIC, read_nsight_systems
from gridstride.explore.audit.profile import Profile
from gridstride.explore.audit.pytorch import read_pytorch_trace
from gridstride.explore.reading.streams import FileSource, make_rereadable, open_binary
from gridstride.explore.reading.trace import is_trace
from gridstride.kernels.errors import InputError

# These proprietary formats cannot be read. Each is recognised by its first bytes, and has its
# tool's name and the command that converts it.
_BINARY_REPORTS = {
    b"NVIDIA Tegra Profiler": ("Nsight Systems", "nsys export -t sqlite FILE"),
    b"NVR\0": ("Nsight Compute", "ncu --import FILE --csv"),
}


def read_profile(source: FileSource) -> Profile:
    """Read a PyTorch profiler trace, an Nsight Compute CSV or an Nsight Systems SQLite export.

    Raise InputError if the file is in any other format.
    """
    source = make_rereadable(source)
    with open_binary(source) as stream:
        first_bytes = stream.read(64)
    if first_bytes.startswith(SQLITE_MAGIC):
        return read_nsight_systems(source)
    for magic, (tool, command) in _BINARY_REPORTS.items():
        if first_bytes.startswith(magic):
            raise InputError(
                f"This file is a binary {tool} report, which gridstride cannot read. "
                f"Export it first with `{command}`."
            )
    if profile := read_nsight_compute(source):
        return profile
    if is_trace(source):
        return read_pytorch_trace(source)
    if first_bytes.strip():
        problem = "The file is not a profile in a known format."
    else:
        problem = "The file is empty."
    raise InputError(
        f"{problem} Use a PyTorch profiler trace, an Nsight Compute CSV or an Nsight Systems "
        "SQLite export."
    )
