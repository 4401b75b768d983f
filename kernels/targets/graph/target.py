"""A call that is captured as a CUDA graph, as a target. Its knobs are its kernels' grids."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from gridstride.kernels.runtime.device import Device
from gridstride.kernels.targets.function.target import PythonCall, Signature
from gridstride.kernels.targets.graph.library_calls import LibraryChoice
from gridstride.kernels.targets.target import PreparableTarget, Preparation
from gridstride.kernels.workload import Workload, validate_settings

if TYPE_CHECKING:
    from gridstride.kernels.targets.graph.prepared import PreparedGraph

# The checks keep about this many copies of the arguments. Each of six input sets has its contents,
# its references and the graph's memory.
_COPIES = 20
_IMPORT_SECONDS = 120  # The call's library may take this long to import and to compile.


class GraphSignature(Signature):
    """The signature of a caller's own function, or of one from the list of library calls."""

    # This token names the file that holds a caller's pickled function. Saved runs use this key.
    parcel: str = ""
    choice: LibraryChoice | None = None


@dataclass(frozen=True)
class GraphTarget(PythonCall, PreparableTarget):
    signature: GraphSignature

    kind = "graph"
    start_name = "the original grid"

    @classmethod
    def from_stored(cls, stored: Workload) -> Self:
        return cls(
            validate_settings(GraphSignature, stored.settings, "A captured call's signature")
        )

    def prepare(self, device: Device) -> "PreparedGraph":
        # Only the worker needs these, but every command that reads a recording loads this module.
        from gridstride.kernels.targets.graph.prepared import PreparedGraph
        from gridstride.kernels.targets.graph.serialization import load_call

        choice = self.signature.choice
        function, args = (
            choice.function_and_arguments(device) if choice else load_call(self.signature.parcel)
        )
        return PreparedGraph(device, self.bytes_moved, function, args)

    @property
    def preparation(self) -> Preparation:
        subject = (
            "The original call (run on your inputs and on random, very large and infinite test "
            "values)"
        )
        size = _COPIES * self.signature.bytes
        return Preparation(size, extra_seconds=_IMPORT_SECONDS, subject=subject)
