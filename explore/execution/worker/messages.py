"""The plain data that passes between the app and a worker, one line of JSON at a time."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from gridstride.explore.execution.point import Point
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.geometry import Probe, ProbeResult
from gridstride.kernels.planning.specs import CpuSpec, GpuSpec
from gridstride.kernels.runtime.libraries import LibraryName
from gridstride.kernels.runtime.sampling import MAX_ROUNDS, SamplingOptions
from gridstride.kernels.runtime.timeline import Timeline
from gridstride.kernels.targets.graph.survey import GraphSurvey
from gridstride.kernels.targets.target import Target
from gridstride.kernels.verify.coverage import Coverage
from gridstride.kernels.workload import Workload

DeviceKind = Literal["gpu", "cpu"]
Candidate = KernelChoice | LibraryName

MAX_UPCOMING = 64  # The most configurations to compile in the background during one batch.


class WorkerMessage(BaseModel):
    model_config = ConfigDict(frozen=True)


class DeviceInfoRequest(WorkerMessage):
    """Asks for the device's specification. The reply is a `DeviceInfo`."""

    kind: Literal["describe"] = "describe"


class Batch(WorkerMessage):
    """Asks to check some candidates on one call, and to time the correct ones in turns."""

    kind: Literal["batch"] = "batch"
    target: Target  # It must make only one call.
    candidates: list[Candidate]
    upcoming: list[KernelChoice] = Field(default_factory=list)  # These are compiled meanwhile.
    sampling: SamplingOptions
    max_rounds: int = MAX_ROUNDS
    with_copy: bool = True  # Also time a plain copy of the same number of bytes.
    time_limit: float = 60  # The limit on one launch, in seconds.
    compiles_ahead: bool = True  # Compile in parallel. A hung compile then cannot be attributed.


class TraceRequest(WorkerMessage):
    """Asks when and where the blocks of a built-in kernel run. The reply is a `TraceReply`."""

    kind: Literal["trace"] = "trace"
    workload: Workload
    choice: KernelChoice
    cold: bool


class CaptureRequest(WorkerMessage):
    """Asks which kernels a captured call launches. The reply is a `CaptureReply`."""

    kind: Literal["inspect"] = "inspect"
    target: Target


class ProbeRequest(WorkerMessage):
    """Asks whether the driver accepts a launch. The reply is a `ProbeReply`."""

    kind: Literal["try"] = "try"
    probe: Probe


class DeviceInfo(WorkerMessage):
    kind: Literal["device"] = "device"
    spec: GpuSpec | CpuSpec
    identity: str
    versions: dict[str, str]
    libraries: list[LibraryName]


class Step(WorkerMessage):
    """Announces the next piece of work, so that a crash or a timeout can be attributed to it."""

    kind: Literal["step"] = "step"
    doing: Literal["Preparing", "Compiling", "Checking", "Timing"]
    seconds: float  # If nothing follows within this time, the worker counts as hung.
    candidate: int | None = None
    # Before timing starts, this has the candidates that were rejected, by their index.
    decided: dict[int, Point] = Field(default_factory=dict)


class BatchReply(WorkerMessage):
    """The reply to a batch, with a point for each candidate."""

    kind: Literal["timed"] = "timed"
    points: list[Point]
    disturbances: list[str] = Field(default_factory=list)
    lost: list[int] = Field(default_factory=list)  # The candidates that crashed a worker.
    outputs: dict[str, list[float]] = Field(default_factory=dict)
    coverage: dict[str, Coverage] = Field(default_factory=dict)  # By the name of the output.
    notes: list[str] = Field(default_factory=list)  # What the checks could not cover.
    is_final: bool = False  # Asking again would give the same samples, as a recording does.


class TraceReply(WorkerMessage):
    kind: Literal["traced"] = "traced"
    timeline: Timeline


class CaptureReply(WorkerMessage):
    kind: Literal["captured"] = "captured"
    survey: GraphSurvey


class ProbeReply(WorkerMessage):
    kind: Literal["tried"] = "tried"
    answer: ProbeResult


class ErrorReply(WorkerMessage):
    """The reply to a request that failed. After a fault the worker exits, to reset its device."""

    kind: Literal["refused"] = "refused"
    blame: Literal["input", "device", "fault"]
    reason: str


WorkerRequest = DeviceInfoRequest | Batch | TraceRequest | CaptureRequest | ProbeRequest
Reply = DeviceInfo | Step | BatchReply | TraceReply | CaptureReply | ProbeReply | ErrorReply

REQUESTS: TypeAdapter[WorkerRequest] = TypeAdapter(
    Annotated[WorkerRequest, Field(discriminator="kind")]
)
REPLIES: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])
OnStep = Callable[[Step], None]


def ignore_step(step: Step) -> None:
    pass
