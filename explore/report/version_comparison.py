"""Compares a user's kernel with an earlier version of it, to catch regressions.

This module loads the earlier version, pairs it with the current one, and judges the run.
"""

from dataclasses import dataclass
from pathlib import Path

from gridstride.explore.formatting import format_ratio_with_interval
from gridstride.explore.reading.documents import read_file_bytes
from gridstride.explore.report.codegen.custom_script import tuned_description
from gridstride.explore.request.request import CUSTOM_CONFIG_NAME
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.file import read_run
from gridstride.explore.runs.pair import PointPair, RunToRunNoise
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.records.run import Run, request_of
from gridstride.explore.runs.store import Store
from gridstride.explore.workloads.kernel_file import (
    FileReader,
    collect_headers,
    decode_source,
    file_reader_beside,
    read_description,
    read_description_file,
)
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.targets.source.description import KernelDescription
from gridstride.kernels.targets.source.source_unit import EARLIER_VERSION
from gridstride.kernels.units import format_latency

DEFAULT_ALLOWED_SLOWDOWN = 0.05  # By default, a slowdown of more than 5% is a regression.
# The two versions are timed alternately in one process, so there is no need to correct for drift
# by timing a plain copy.
_INTERLEAVED_NOISE = RunToRunNoise(0.01, 0.01, floor_without_copy_us=0.1, same_device=False)


@dataclass(frozen=True)
class VersionVerdict:
    """The verdict on the current version, with its headline."""

    ok: bool | None  # None means that the comparison was inconclusive.
    finding: str
    output_changed: bool = False
    ratio: Interval | None = None  # This is the current latency divided by the earlier one.


def load_earlier_version(
    reference: str, current: KernelDescription, store: Store
) -> KernelDescription:
    """Load the earlier version from `reference`: a file path, or a saved run's id or name."""
    if not (path := Path(reference)).is_file():
        return description_of_run(Catalogue(store).open_reference(reference))
    if path.suffix.lower() == ".toml":
        return read_description_file(path)
    return parse_earlier_version(
        read_file_bytes(path), path.name, current, file_reader_beside(path)
    )


def parse_earlier_version(
    content: bytes, name: str, current: KernelDescription, neighbours: FileReader = lambda _: None
) -> KernelDescription:
    """Load the earlier version from a file's content: a description, a run or CUDA source.

    Plain source is launched with the current description. `neighbours` reads files beside it.
    """
    if name.lower().endswith(".toml"):
        return read_description(content, neighbours)
    if name.lower().endswith((".json", ".gz")):
        return description_of_run(read_run(content))
    code = decode_source(content, quoted(name))
    headers = current.headers | collect_headers(code, "", neighbours)
    return current.model_copy(update={"code": code, "headers": headers})


def description_of_run(run: Run) -> KernelDescription:
    """Return a run's kernel description, with the knobs that it launched or recommends."""
    if not (request := request_of(run)):
        raise InputError(
            "That run does not contain a CUDA source file. To compare it with another run, use "
            "`gridstride compare`."
        )
    description = request.target.require_description()
    best = recommend(run)
    return tuned_description(best) if best else description


def with_earlier_version(
    current: KernelDescription, earlier: KernelDescription
) -> KernelDescription:
    """Return the current description with the earlier version attached for comparison.

    Both versions are given the same arrays, so this raises InputError if they declare them
    differently.
    """
    current_arrays = _array_signatures(current)
    earlier_arrays = _array_signatures(earlier)
    for name in current_arrays | earlier_arrays:
        if current_arrays.get(name) != earlier_arrays.get(name):
            raise InputError(
                f"The two versions differ in the array `{name}`, so they do different work. Give "
                "that array the same name, dtype, role, length and initial contents in both "
                "versions."
            )
    files = earlier.files | current.files
    earlier = earlier.model_copy(
        update={
            "earlier": None,
            "rtol": current.rtol,
            "atol": current.atol,
            "fixed_inputs": current.fixed_inputs,
            "files": files,
        }
    )
    return current.model_copy(update={"earlier": earlier, "files": files})


def _array_signatures(description: KernelDescription) -> dict[str, object]:
    """Map each array's name to the properties that two versions of a kernel must agree on."""
    variables = description.evaluate_names(description.starting_knobs)
    signatures: dict[str, object] = {}
    for array in description.arrays:
        # A scratch array may change its length between versions.
        length = None if array.role == "scratch" else array.compared_elements(variables)
        signatures[array.name] = (array.dtype, array.role, array.fold, array.initial, length)
    return signatures


def judge_versions(run: LaunchRun, allowed: float) -> VersionVerdict:
    """Judge a run of both versions. `allowed` is the acceptable slowdown, as a fraction."""
    earlier = run.totals[EARLIER_VERSION]
    current = run.totals[CUSTOM_CONFIG_NAME]
    if current.status == "wrong":
        return VersionVerdict(
            False, f"The output has changed. {current.reason}", output_changed=True
        )
    if not current.latency_us:
        return VersionVerdict(False, f"The current version does not run. {current.reason}")
    pair = PointPair("", earlier, current, _INTERLEAVED_NOISE)
    if not (earlier.latency_us and pair.ratio):
        return VersionVerdict(None, f"The earlier version cannot be timed. {earlier.reason}")
    time_ratio = format_ratio_with_interval(pair.ratio)
    current_latency = format_latency(current.latency_us.value)
    earlier_latency = format_latency(earlier.latency_us.value)
    timing = (
        f"This version takes {time_ratio} as long as the earlier version. The latency went from "
        f"{earlier_latency} to {current_latency}. Both latencies were {run.provenance}. The output "
        "is the same."
    )
    limit = f"{100 * allowed:g}%"
    if pair.regressed(allowed):
        verdict = f"The current version is slower by more than {limit}."
        return VersionVerdict(False, f"{verdict} {timing}", ratio=pair.ratio)
    if pair.is_undecided(allowed):
        verdict = (
            f"The timings are too noisy to tell whether this version is more than {limit} slower."
        )
        return VersionVerdict(None, f"{verdict} {timing}", ratio=pair.ratio)
    return VersionVerdict(True, timing, ratio=pair.ratio)
