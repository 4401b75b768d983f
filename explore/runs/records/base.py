"""The base class of every type of run. A run is the saved result of measuring or importing."""

from abc import abstractmethod
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from gridstride.explore.execution.point import Point
from gridstride.explore.formatting import Source

MAX_NAME_LENGTH = 200

# A stored run has all of these keys, in this order, whatever its type (see docs/formats.md).
# A type of run that lacks one of the fields stores the value given here.
_STORED_KEYS: dict[str, object] = {
    **dict.fromkeys(["format", "version", "name", "saved", "question", "device", "imported"]),
    "kernel_hashes": {},
    **dict.fromkeys(["source", "from_recording", "started", "seconds", "finished"]),
    **dict.fromkeys(["axes", "workload_axes"]),
    "knob_values": {},
    **dict.fromkeys(["configurations", "disturbances"]),
    "remarks": [],
    "outputs": {},
    "coverage": {},
    "error_band": None,
    "carried_from": "",
    "references": {},
    "upstream": {},
    "chosen": "",
    "cause": "",
    "timelines": {},
}


class BaseRun(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """A record of points, each of which is one configuration's result.

    A run reads the same however the presets and the latency model change later.
    """

    format: Literal["gridstride-run"] = "gridstride-run"
    version: Literal[2] = 2
    name: str = Field(default="", max_length=MAX_NAME_LENGTH)
    saved: datetime = Field(default_factory=lambda: datetime.now(UTC))
    source: Source = "measured"
    from_recording: bool = False  # The run came with a recording, and not from the user.
    started: datetime | None = None
    seconds: float = Field(default=0.0, ge=0, lt=1e12)
    finished: bool = True
    axes: list[str]
    workload_axes: list[str]  # Points that differ in these did different work, and never compete.
    configurations: int  # This counts the whole space, even if the run has not covered it.
    disturbances: list[str] = Field(default_factory=list)
    points: list[Point]

    @model_serializer(mode="wrap")
    def _with_every_stored_key(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        document = {**_STORED_KEYS, **serialize(self)}
        if not document.get("simulated"):
            document.pop("simulated", None)  # This is the only optional key.
        return document

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, and with no cached properties."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return self.model_construct(**fields | changes)

    @property
    @abstractmethod
    def device_name(self) -> str:
        """The name of the GPU or CPU."""

    @property
    @abstractmethod
    def on_cpu(self) -> bool:
        """Whether the device was a CPU."""

    @property
    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The versions of the driver and the libraries, by name."""

    @property
    @abstractmethod
    def provenance(self) -> str:
        """Where the figures came from, such as "recorded on H100, 2026-05-01, cold L2"."""

    @property
    def is_estimated(self) -> bool:
        return self.source == "estimated"

    @property
    def original_source(self) -> Source:
        """The source of the figures when the run was made, for use in exported tables.

        A saved run's `source` says "recorded" even if the user measured it, since its figures are
        no longer live.
        """
        return "measured" if self.source == "recorded" and not self.from_recording else self.source

    @property
    def original_provenance(self) -> str:
        """Like `provenance`, but it says "measured" of a run that the user made and saved."""
        return self.original_source + self.provenance.removeprefix(self.source)

    @property
    def evaluated(self) -> int:
        """The number of distinct configurations that were launched."""
        return sum(1 for point in self.points if point.status != "illegal" and not point.alike)
