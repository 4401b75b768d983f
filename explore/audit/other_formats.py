"""Recognize the files that people try to audit by mistake, and say what to do instead."""

import re
from typing import NamedTuple

from gridstride.explore.audit.nsight_systems_csv import EXPORT_COMMAND
from gridstride.explore.reading.streams import FileSource, open_text
from gridstride.kernels.errors import InputError

_SEARCHED_CHARACTERS = 2**18

_USE_NSIGHT_SYSTEMS = (
    "Profile the program with `nsys profile -o report --cuda-graph-trace=node --export=sqlite`, "
    "followed by its command, and audit `report.sqlite`."
)
_USE_GPU_TRACE = f"Export the launches with `{EXPORT_COMMAND}`."
_USE_NCU_CSV = "Export the report with `ncu --import report.ncu-rep --csv --page raw`."
_USE_IMPORT = "Open it on the Runs page, or with `gridstride import`."
_NO_LAUNCHES = "which does not list each launch"


class _OtherFormat(NamedTuple):
    pattern: str  # This is searched for in the start of the file.
    description: str
    advice: str


# The first match is used.
_OTHER_FORMATS = (
    _OtherFormat(
        r"\ANVIDIA Tegra Profiler",
        "a binary Nsight Systems report, which gridstride cannot read",
        "Export it first with `nsys export -t sqlite FILE`.",
    ),
    _OtherFormat(
        r"\ANVR\0",
        "a binary Nsight Compute report, which gridstride cannot read",
        "Export it first with `ncu --import FILE --csv --page raw`.",
    ),
    _OtherFormat(
        r'"format"\s*:\s*"gridstride-recording"',
        "a gridstride recording, not a profile",
        _USE_IMPORT,
    ),
    _OtherFormat(
        r'"format"\s*:\s*"gridstride-run"', "a saved gridstride run, not a profile", _USE_IMPORT
    ),
    _OtherFormat(
        r'"format"\s*:\s*"gridstride-mix"',
        "a gridstride workload mix, not a profile",
        "Open it on the Tune page, or pass it to `gridstride tune`.",
    ),
    _OtherFormat(
        r'"graph_launches"\s*:|\Aname\W+label\W+launches\W+total_us',
        "the result of an audit, not a profile",
        "Use the profile that the audit was made from.",
    ),
    _OtherFormat(
        r"\bstatus\W+latency_us\W+low_us",
        "a gridstride run that was exported as CSV, not a profile",
        "Open it in a spreadsheet, or open the run itself on the Runs page.",
    ),
    _OtherFormat(r'"tune_params_keys"\s*:', "a Kernel Tuner cache, not a profile", _USE_IMPORT),
    _OtherFormat(r'"invalidity"\s*:', "a T4 results file, not a profile", _USE_IMPORT),
    _OtherFormat(r'"nv/cold/|"nvbench"\s*:', "an NVBench result, not a profile", _USE_IMPORT),
    # TensorFlow and JAX share one profiler. These are its names for the host and the devices.
    _OtherFormat(
        r"/device:(?:GPU|TPU|CPU):\d|/host:(?:CPU|metadata)|/job:\w+/replica:\d",
        "a TensorFlow or JAX profile, which gridstride cannot read",
        _USE_NSIGHT_SYSTEMS,
    ),
    _OtherFormat(
        r"Self CPU %",
        f"the PyTorch profiler's summary table, {_NO_LAUNCHES}",
        'Save the trace with `profile.export_chrome_trace("trace.json.gz")`.',
    ),
    _OtherFormat(
        r"CorrId +GrdX",
        "the output of `nsys stats` as a text table, which gridstride cannot read",
        _USE_GPU_TRACE,
    ),
    _OtherFormat(
        r"Total Time ?\(\w+\)\W+(?:Instances|Num Calls|Count)",
        f"an Nsight Systems summary, {_NO_LAUNCHES}",
        _USE_GPU_TRACE,
    ),
    _OtherFormat(
        r"Start ?\(\w+\)\W+(?:End|Duration) ?\(|API Start \(",
        "an Nsight Systems report other than `cuda_gpu_trace`",
        _USE_GPU_TRACE,
    ),
    _OtherFormat(
        r"Kernel Name\W.{0,200}\WInvocations\W",
        f"an Nsight Compute summary, {_NO_LAUNCHES}",
        f"{_USE_NCU_CSV} Leave out `--print-summary`.",
    ),
    _OtherFormat(
        r"\WAddress\W+Source\W|Launch Attribute\W",
        "Nsight Compute's source or session page, which has no durations",
        _USE_NCU_CSV,
    ),
    _OtherFormat(
        r", Context \d+, Stream \d+",
        "Nsight Compute's output as text, which gridstride cannot read",
        f"{_USE_NCU_CSV} If you have no report file, profile again with `--csv`.",
    ),
    _OtherFormat(
        r"NVPROF is profiling|== Profiling result:",
        "the output of nvprof, which gridstride cannot read",
        _USE_NSIGHT_SYSTEMS,
    ),
)


def refuse_other_formats(source: FileSource) -> None:
    """Raise InputError if the file is in a known format that cannot be audited."""
    with open_text(source) as text:
        start = text.read(_SEARCHED_CHARACTERS)
    for pattern, description, advice in _OTHER_FORMATS:
        if re.search(pattern, start):
            raise InputError(f"This file is {description}. {advice}")
