"""A recording holds results from one GPU, so that they can be shown on a machine without one.

It has the runs of the lessons and the built-in ops, the driver's responses to test launches, the
compiled listings of the kernels, and the calibration of the latency model.
"""

import gzip
from datetime import datetime
from functools import cache, cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Field, Tag

from gridstride.explore.model.calibration import Calibration
from gridstride.explore.model.replay import RecordedLatencies
from gridstride.explore.runs.file import (
    check_format_version,
    report_as_damaged,
    run_from_document,
    type_name_of,
    validate_run,
)
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.runs.version_1 import refit_calibration
from gridstride.explore.search.regridding import Regridding
from gridstride.kernels.ops import all_ops
from gridstride.kernels.planning.geometry import Probe, ProbeResult
from gridstride.kernels.planning.sources import code_hash
from gridstride.kernels.planning.specs import DEFAULT_GPU, GPUS, CpuSpec, GpuSpec
from gridstride.kernels.runtime.listings import MemoryInstructions

FORMAT = "gridstride-recording"
VERSION = 2


RecordedRun = Annotated[
    Annotated[LaunchRun, Tag("LaunchRun")] | Annotated[SweepRun, Tag("SweepRun")],
    Discriminator(
        type_name_of,
        custom_error_type="run_type",
        custom_error_message="Input should be a launch or a sweep",
    ),
]


class ProbeResponse(BaseModel, frozen=True):
    """A test launch, and the driver's response to it."""

    probe: Probe
    answer: ProbeResult


class Recording(BaseModel, frozen=True):
    """Everything that `gridstride record` saved from one GPU."""

    format: Literal["gridstride-recording"] = "gridstride-recording"
    version: Literal[2] = 2
    gpu: GpuSpec
    made: datetime
    kernel_hashes: dict[str, str]  # Each key names an op and a kernel, as in "cat per_tensor".
    runs: list[RecordedRun]
    driver_answers: list[ProbeResponse]
    listings: dict[str, MemoryInstructions]  # The keys come from `listing_key`.
    calibration: Calibration
    regriddings: list[Regridding] = Field(default_factory=list)  # These are for library calls.

    @cached_property
    def changed_kernels(self) -> list[str]:
        """The names of the built-in kernels whose source has changed since this was recorded."""
        current_hashes = current_kernel_hashes()
        return [
            name for name in current_hashes if self.kernel_hashes.get(name) != current_hashes[name]
        ]

    @property
    def outdated_warning(self) -> str:
        """A warning about the changed kernels, to be put after the recording's name."""
        return (
            f"was recorded before these kernels changed: {', '.join(self.changed_kernels)}. For "
            "the ops that use those kernels, gridstride falls back on this recording only if there "
            "is no newer recording. To update the recording, run `gridstride record` on the same "
            "GPU."
        )

    def is_outdated_for(self, op: str) -> bool:
        return any(name.startswith(f"{op} ") for name in self.changed_kernels)

    @cached_property
    def latencies(self) -> RecordedLatencies:
        return RecordedLatencies(self.runs)

    def as_bytes(self) -> bytes:
        """Serialize to gzipped JSON. The same recording always gives the same bytes."""
        return gzip.compress(self.model_dump_json().encode(), mtime=0)


@cache
def current_kernel_hashes() -> dict[str, str]:
    """Return the current source hash of every built-in GPU and CPU kernel, by "op kernel"."""
    return {
        f"{op.name} {kernel.name}": code_hash(kernel.code)
        for op in all_ops().values()
        for kernel in (op.kernels(GPUS[DEFAULT_GPU]) | op.kernels(CpuSpec("", 1))).values()
    }


def recording_from_document(document: Any) -> Recording:
    """Build a validated recording from its parsed JSON, migrating version 1 if needed."""
    with report_as_damaged("recording"):
        if check_format_version(document, FORMAT, VERSION) == 1:
            return _migrate_version_1(document)
        recording = Recording.model_validate(document)
        for regridding in recording.regriddings:
            # These properties raise if the data behind them is damaged.
            _ = regridding.choice
            _ = regridding.gain
            for kernel in regridding.kernels:
                if kernel.sweep:
                    validate_run(kernel.sweep)
        runs = [validate_run(run).with_changes(from_recording=True) for run in recording.runs]
        regriddings = [regridding.as_recorded() for regridding in recording.regriddings]
        return recording.model_copy(update={"runs": runs, "regriddings": regriddings})


def _migrate_version_1(document: Any) -> Recording:
    """Convert a version 1 recording, which has one hash for all kernels and an older model.

    An op's kernels count as unchanged if one of its GPU runs shows that they are.
    """
    runs = [run_from_document(run).with_changes(from_recording=True) for run in document["runs"]]
    gpu_runs = [run for run in runs if isinstance(run, NativeRun) and not run.on_cpu]
    unchanged_ops = {run.request.mix.op for run in gpu_runs if not run.changed_kernels}
    hashes = {}
    for name, current_hash in current_kernel_hashes().items():
        op = name.partition(" ")[0]
        hashes[name] = current_hash if op in unchanged_ops else document["source_hash"]
    migrated = {
        "version": VERSION,
        "runs": runs,
        "kernel_hashes": hashes,
        "calibration": refit_calibration(document["calibration"]),
    }
    return Recording(**document | migrated)


def listing_key(entry: str, architecture: int) -> str:
    return f"{entry} sm_{architecture}"
