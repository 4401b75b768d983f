"""Detect a profile's format from its content, and pass it to the matching reader."""

from pathlib import Path

from gridstride.explore.audit.nsight_compute import read_nsight_compute
from gridstride.explore.audit.nsight_systems import SQLITE_MAGIC, read_nsight_systems
from gridstride.explore.audit.nsight_systems_csv import read_nsight_systems_csv
from gridstride.explore.audit.other_formats import refuse_other_formats
from gridstride.explore.audit.profile import Profile
from gridstride.explore.audit.pytorch import read_pytorch_trace
from gridstride.explore.reading.streams import FileSource, make_rereadable, open_binary
from gridstride.explore.reading.trace import is_trace
from gridstride.kernels.errors import InputError

READABLE_FORMATS = (
    "a PyTorch profiler trace, an Nsight Compute CSV file, or an Nsight Systems SQLite export or "
    "`cuda_gpu_trace` CSV file"
)


def read_profile(source: FileSource) -> Profile:
    """Read a profile in any of `READABLE_FORMATS`. Raise InputError for any other file."""
    profile = _read_by_format(make_rereadable(source))
    if isinstance(source, Path):
        profile.file_name = source.name
    return profile


def _read_by_format(source: FileSource) -> Profile:
    with open_binary(source) as stream:
        first_bytes = stream.read(64)
    if first_bytes.startswith(SQLITE_MAGIC):
        return read_nsight_systems(source)
    if profile := read_nsight_compute(source) or read_nsight_systems_csv(source):
        return profile
    try:
        profile = read_pytorch_trace(source) if is_trace(source) else None
    except InputError:
        refuse_other_formats(source)
        raise
    # Other profilers also write Chrome traces, in which PyTorch's reader finds no kernels.
    if not (profile and profile.launches):
        refuse_other_formats(source)
    if profile:
        return profile
    if first_bytes.strip():
        problem = "The file is not a profile in a known format."
    else:
        problem = "The file is empty."
    raise InputError(f"{problem} Use {READABLE_FORMATS}.")
