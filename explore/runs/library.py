"""The available recordings, and looking up recorded results in them.

Recordings either ship with gridstride or are imported into a store. Imported ones take priority.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import get_args

from gridstride.explore.execution.devices import gpu_named
from gridstride.explore.formatting import format_provenance
from gridstride.explore.limits.trial import LaunchTrial, build_launch_trial
from gridstride.explore.model.calibration import (
    REFERENCE_CALIBRATION_FILE,
    Calibration,
    SimulationModel,
    reference_calibration,
    scaled_calibration,
)
from gridstride.explore.model.causes import with_cause
from gridstride.explore.model.estimate import RecordedResult, no_estimates_message
from gridstride.explore.reading.documents import decompress_if_gzipped, parse_json, read_file_bytes
from gridstride.explore.runs.file import check_format_version
from gridstride.explore.runs.recording import (
    FORMAT,
    VERSION,
    Recording,
    listing_key,
    recording_from_document,
)
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.runs.store import Store, content_id, file_id_of
from gridstride.explore.search.regridding import Regridding
from gridstride.kernels.errors import DeviceError, InputError
from gridstride.kernels.files import write_atomically
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice, PresetName
from gridstride.kernels.planning.geometry import Probe
from gridstride.kernels.planning.plan import Plan
from gridstride.kernels.planning.specs import (
    ARCHITECTURES,
    DEFAULT_GPU,
    GPUS,
    CpuSpec,
    DeviceSpec,
    GpuSpec,
    canonical_gpu_name,
)
from gridstride.kernels.runtime.caches import cached_contents
from gridstride.kernels.runtime.listings import MemoryInstructions, list_memory_instructions
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.workload import Workload

SHIPPED_FOLDER = Path(__file__).with_name("recordings")
_FOLDER = "recordings"
_FILES = "*.json.gz"


def save_recording(recording: Recording, store: Store) -> Path:
    """Save a recording in a store, named after its GPU and its hash, and return its path."""
    content = recording.as_bytes()
    gpu_name = re.sub(r"[^a-z0-9]+", "", canonical_gpu_name(recording.gpu).lower())[:24]
    path = store.folder / _FOLDER / f"{gpu_name}.{content_id(content)[:6]}.json.gz"
    write_atomically(path, content)
    return path


@lru_cache(maxsize=128)
def _cached_file_content(path: Path, _modified_ns: int) -> bytes:
    """Read a file. The modification time only serves as part of the cache key."""
    return read_file_bytes(path)


@lru_cache(maxsize=16)
def _parse_recording(content: bytes) -> Recording:
    """Parse a recording. The cache key is its content, since many visitors may import one file."""
    document = parse_json(decompress_if_gzipped(content))
    if check_format_version(document, FORMAT, VERSION) == VERSION:
        return recording_from_document(document)
    # Migrating refits the model, which takes seconds, so the result is cached on disk.
    # This file changes whenever the model does.
    model_id = content_id(REFERENCE_CALIBRATION_FILE.read_bytes())
    key = f"{content_id(content)}-{VERSION}-{model_id}"
    (migrated,) = cached_contents(
        _FOLDER, key, [".gz"], lambda: [recording_from_document(document).as_bytes()]
    )
    return recording_from_document(parse_json(decompress_if_gzipped(migrated)))


def _load_recording(path: Path) -> Recording:
    return _parse_recording(_cached_file_content(path, path.stat().st_mtime_ns))


@dataclass(frozen=True)
class RecordingLibrary:
    """The recordings that one store can use: those imported into it, and the shipped ones.

    A shipped recording is named after its GPU, and is read only when that GPU is looked up.
    """

    imported: dict[str, Recording]  # These are in order of preference.
    unreadable: dict[str, str]  # This maps a file's name to the reason why it was skipped.

    @classmethod
    def for_store(cls, store: Store) -> "RecordingLibrary":
        """Load the store's imported recordings, then the owner's, each group newest first."""
        imported: dict[str, Recording] = {}
        unreadable = {}
        for folder in dict.fromkeys([store.folder, Store.of_owner().folder]):
            loaded = {}
            for path in sorted((folder / _FOLDER).glob(_FILES)):
                try:
                    loaded[file_id_of(path)] = _load_recording(path)
                except (InputError, OSError) as error:
                    skipped = f"{path.name} was skipped, and has not been changed."
                    unreadable[file_id_of(path)] = f"{skipped} {error}"
            newest_first = sorted(loaded.items(), key=lambda item: -item[1].made.timestamp())
            for name, recording in newest_first:
                imported.setdefault(name, recording)
        return cls(imported, unreadable)

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        """Every imported and shipped recording, by name."""
        return dict(self._named_recordings())

    @property
    def problems(self) -> dict[str, str]:
        """A warning for each recording that is unreadable or outdated, by the recording's name."""
        return self.unreadable | {
            name: f"{name}.json.gz {recording.outdated_warning}"
            for name, recording in self.recordings.items()
            if recording.changed_kernels
        }

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The runs of all the recordings, by id."""
        return dict(_runs_with_ids(self._named_recordings()))

    @property
    def gpus(self) -> dict[str, GpuSpec]:
        """The GPUs that have a recording, by short name."""
        imported_gpus = (recording.gpu for recording in reversed(self.imported.values()))
        shipped = {name: GPUS[name] for name in _shipped_paths()}
        return shipped | {canonical_gpu_name(gpu): gpu for gpu in imported_gpus}

    def find_gpu(self, name: str | None) -> GpuSpec:
        """Look up a GPU by name, including one that is known only from an imported recording."""
        recorded = {key.lower(): gpu for key, gpu in self.gpus.items() if key not in GPUS}
        return recorded.get((name or "").lower()) or gpu_named(name)

    def calibration(self, gpu: DeviceSpec, op: str) -> Calibration | None:
        """Return the calibration from this GPU's recording, or the default one adapted to it."""
        if recordings := self._recordings_for(gpu, op):
            return recordings[0].calibration
        return scaled_calibration(gpu) if isinstance(gpu, GpuSpec) else None

    def require_calibration(self, gpu: GpuSpec, op: str) -> Calibration:
        """Return the GPU's calibration, or raise InputError if it has none."""
        calibration = self.calibration(gpu, op)
        if not calibration:
            raise InputError(no_estimates_message(gpu))
        return calibration

    def simulation_model(self, gpu: GpuSpec) -> SimulationModel:
        """Return the model for users' kernels. Raises InputError if the GPU has no model."""
        # A recording has the driver's name for the GPU, but reports use the one that was given.
        return replace(self._simulation_calibration(gpu).for_simulations(), gpu=gpu)

    def _simulation_calibration(self, gpu: GpuSpec) -> Calibration:
        if not self.imported and canonical_gpu_name(gpu) == DEFAULT_GPU:
            return reference_calibration()  # The recording is slower to read.
        for recording in self._recordings_for(gpu):
            if recording.calibration.simulation:
                return recording.calibration
        return self.require_calibration(gpu, "")

    def find_launch(self, workload: Workload, device: DeviceSpec) -> LaunchRun | None:
        """Find a launch of this workload recorded on this GPU. For a CPU, any CPU will do."""
        runs = self._runs_of(workload, device)
        return next((run for run in runs if isinstance(run, LaunchRun)), None)

    def find_launch_on_any_gpu(self, workload: Workload, device: DeviceSpec) -> LaunchRun | None:
        """Find a recorded launch of this workload on this GPU, or failing that on another."""
        devices = [device]
        if not isinstance(device, CpuSpec):
            devices += [recording.gpu for recording in self.imported.values()]
            devices.append(GPUS[DEFAULT_GPU])
        return next(filter(None, (self.find_launch(workload, spec) for spec in devices)), None)

    def find_preset_launch(
        self, workload: Workload, preset: str, device: DeviceSpec
    ) -> LaunchRun | None:
        """Find a recorded launch that timed this preset, and present it as a launch of it."""
        run = self.find_launch(workload, device)
        if not run or preset not in run.totals:
            return None
        choice = next(KernelChoice(name) for name in get_args(PresetName) if name == preset)
        request = run.request.model_copy(update={"choice": choice})
        with suppress(InputError):  # The preset's kernel has changed since it was recorded.
            preset_run = run.with_changes(chosen=preset, request=request)
            return with_cause(preset_run, self.calibration(device, workload.op))
        return None

    def sweep_id(self, workload: Workload, device: DeviceSpec) -> str | None:
        """Return the id of a recorded sweep of this workload on this device, if there is one."""
        runs = self._runs_of(workload, device)
        sweep = next((run for run in runs if isinstance(run, SweepRun)), None)
        runs_with_ids = _runs_with_ids(self._named_recordings(device))
        return next((run_id for run_id, run in runs_with_ids if run is sweep), None)

    def recorded_latency(self, plan: Plan) -> RecordedResult | None:
        """Find the recorded latency of exactly this plan's launches, on the plan's GPU."""
        op = next(
            (name for name, op in all_ops().items() if isinstance(plan.call, op.call_class)), ""
        )
        for recording in self._recordings_for(plan.device, op):
            if latency := recording.latencies.lookup(plan):
                return latency
        return None

    def find_probe_result(self, probe: Probe, gpu: GpuSpec) -> LaunchTrial | None:
        """Find how this GPU's driver responded to a test launch.

        Another GPU's recording is never used, because its block counts would differ.
        """
        for recording in self._recordings_for(gpu):
            for response in recording.driver_answers:
                if response.probe == probe:
                    origin = format_provenance("recorded", recording.gpu.name, recording.made)
                    return build_launch_trial(probe, response.answer, recording.gpu, origin)
        return None

    def regriddings(self, gpu: DeviceSpec) -> list[Regridding]:
        """Return the results of tuning library calls' grids that were recorded on this GPU."""
        recordings = self._recordings_for(gpu)
        return [regridding for recording in recordings for regridding in recording.regriddings]

    def listing(self, entry: str, architecture: int) -> MemoryInstructions | None:
        """Find a kernel's recorded compiler output for this architecture, in any recording."""
        key = listing_key(entry, architecture)
        for _, recording in self._named_recordings():
            if key in recording.listings:
                return recording.listings[key]
        return None

    def _named_recordings(
        self, device: DeviceSpec | None = None
    ) -> Iterator[tuple[str, Recording]]:
        """Yield the name and contents of each recording for a device, or of all if none is given.

        For a CPU, that is every imported recording and the default shipped one.
        """
        gpu_name = canonical_gpu_name(device) if isinstance(device, GpuSpec) else None
        for name, recording in self.imported.items():
            if gpu_name in (None, canonical_gpu_name(recording.gpu)):
                yield name, recording
        for name, path in _shipped_paths().items():
            matches_device = not device or name == (gpu_name or DEFAULT_GPU)
            if matches_device and name not in self.imported:
                yield name, _load_recording(path)

    def _recordings_for(self, device: DeviceSpec, op: str = "") -> list[Recording]:
        """Return a device's recordings, with those that are outdated for this op last."""
        recordings = dict(self._named_recordings(device)).values()
        return sorted(recordings, key=lambda recording: recording.is_outdated_for(op))

    def _runs_of(self, workload: Workload, device: DeviceSpec) -> Iterator[NativeRun]:
        """Yield the runs of exactly this workload that were recorded on this device."""
        for recording in self._recordings_for(device, workload.op):
            for run in recording.runs:
                if type(run.spec) is not type(device):
                    continue
                if [target.work for target in run.targets] == [OpTarget(workload).work]:
                    yield run


@cache
def _shipped_paths() -> dict[str, Path]:
    return {file_id_of(path): path for path in sorted(SHIPPED_FOLDER.glob(_FILES))}


def _runs_with_ids(recordings: Iterable[tuple[str, Recording]]) -> Iterator[tuple[str, Run]]:
    """Yield each recorded run with its id: the recording's name and a number, as in "h100-3"."""
    for name, recording in recordings:
        yield from ((f"{name}-{number}", run) for number, run in enumerate(recording.runs, 1))


def imported_calibration(store: Store, device: DeviceSpec, op: str) -> Calibration | None:
    """Return the calibration for this GPU, taking imported recordings into account.

    It returns None for a CPU, or if nothing has been imported. Callers then use the default one.
    """
    if isinstance(device, CpuSpec):
        return None
    library = RecordingLibrary.for_store(store)
    return library.calibration(device, op) if library.imported else None


def compiled_or_recorded_listing(
    source: Path, entry: str, architecture: int
) -> tuple[MemoryInstructions, str]:
    """Compile a kernel's listing, or fall back on a recorded one if it cannot be compiled here.

    Return the listing and a phrase that says which it is. The fallback uses the nearest known
    architecture.
    """
    try:
        return list_memory_instructions(source, entry, architecture), "compiled here"
    except DeviceError:
        nearest = min(ARCHITECTURES, key=lambda known: abs(known - architecture))
        listing = RecordingLibrary.for_store(Store.of_owner()).listing(entry, nearest)
        if not listing:
            raise
        suffix = "" if nearest == architecture else f" for sm_{nearest}"
        return listing, f"recorded from an earlier compilation{suffix}"


if __name__ == "__main__":
    # `make record` runs this to refresh the default calibration from the new recording.
    default_calibration = _load_recording(_shipped_paths()[DEFAULT_GPU]).calibration
    REFERENCE_CALIBRATION_FILE.write_text(
        default_calibration.without_measurements().model_dump_json() + "\n", "utf-8"
    )
