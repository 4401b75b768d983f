"""Make a launch on a real GPU with a test kernel, and compare the outcome with the prediction."""

from dataclasses import dataclass, replace

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.worker.messages import ProbeReply, ProbeRequest
from gridstride.explore.execution.worker.queue import QUEUES
from gridstride.explore.limits.prediction import COMPILE_ERROR, SUCCESS, UINT_MAX, Prediction
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import Probe, ProbeResult
from gridstride.kernels.planning.occupancy import MAX_THREAD_REGISTERS
from gridstride.kernels.planning.specs import GpuSpec, require_gpu

_FIRST_OVERFLOWING_INDEX = 2**31


@dataclass(frozen=True)
class LaunchTrial:
    """The outcome of a test launch, together with its prediction.

    Attributes:
        requested: The launch that the user asked for.
        prediction: The prediction for the GPU that ran it, with the test kernel's real registers.
        answer: What the driver reported.
        provenance: Where and when it ran, which heads the column of observed values.
    """

    requested: Probe
    prediction: Prediction
    answer: ProbeResult
    provenance: str

    @property
    def status(self) -> str:
        """The driver's first error, from the launch or from running the kernel, or else success."""
        if self.answer.launch != SUCCESS:
            return self.answer.launch
        return self.answer.finish or SUCCESS

    @property
    def agrees(self) -> bool:
        """Whether the status, and the blocks per SM if they were reported, match the prediction."""
        predicted_blocks = self.prediction.occupancy.blocks_per_sm
        blocks_match = self._observed_blocks_per_sm in (None, predicted_blocks)
        return blocks_match and self.status.startswith(self.prediction.status)

    @property
    def rows(self) -> list[dict[str, str]]:
        """A table with a row for each quantity: its name, predicted value and observed value."""
        answer = self.answer
        predicted_status = self.prediction.status
        if predicted_status == COMPILE_ERROR:
            predicted_status = "a compile error"
        comparisons = {"outcome": (predicted_status, self.status)}
        if self._observed_blocks_per_sm is not None:
            comparisons["blocks per SM"] = (
                f"{self.prediction.occupancy.blocks_per_sm}",
                f"{answer.blocks_per_sm}",
            )
        if answer.wrapped_blocks is not None:
            comparisons["blocks whose `int` index overflows"] = (
                f"{self._predicted_overflowing_blocks:,}",
                f"{answer.wrapped_blocks:,}",
            )
        return [
            {"": name, "predicted": predicted, self.provenance: observed}
            for name, (predicted, observed) in comparisons.items()
        ]

    @property
    def remarks(self) -> list[str]:
        """Notes for the user about how the test launch went."""
        answer = self.answer
        remarks = []
        if answer.registers and answer.registers != self.requested.resources.registers:
            remarks.append(
                f"The test kernel uses {answer.registers} registers per thread, which differs from "
                "the count that you gave. The prediction uses the test kernel's count."
            )
        if answer.launch == SUCCESS and answer.finish is None:
            remarks.append(
                "The driver accepted the launch. The test was stopped before every block had run."
            )
        if answer.finish not in (None, SUCCESS):
            remarks.append(
                "The test ran in a temporary process, so the fault did not affect gridstride "
                "or your other programs."
            )
        return remarks

    @property
    def _observed_blocks_per_sm(self) -> int | None:
        """The driver's occupancy, or None if it is unknown or means nothing for this launch.

        The driver's occupancy function ignores a kernel's `MaxDynamicSharedMemorySize`, even though
        a launch that exceeds it is refused.
        """
        resources = self.requested.resources
        allowed = resources.max_dynamic_shared
        if allowed is not None and resources.dynamic_shared > allowed:
            return None
        return self.answer.blocks_per_sm

    @property
    def _predicted_overflowing_blocks(self) -> int:
        """The number of blocks with a thread whose element index is too large for an `int`."""
        probe = self.requested
        indexed_elements = min(probe.elements, probe.blocks * probe.block_threads)
        if indexed_elements <= _FIRST_OVERFLOWING_INDEX:
            return 0
        first_block = _FIRST_OVERFLOWING_INDEX // probe.block_threads
        last_block = (indexed_elements - 1) // probe.block_threads
        return last_block - first_block + 1


def try_launch(probe: Probe, progress: Progress | None = None) -> LaunchTrial:
    """Make the launch on the installed GPU, in a temporary worker process.

    Raise InputError if the launch cannot be passed to the driver, or no kernel could be built
    with its resources.
    """
    resources = probe.resources
    progress = progress or Progress()
    if max(*probe.grid, *probe.block, *(probe.cluster or ()), resources.shared) > UINT_MAX:
        raise InputError(
            "This launch cannot be tried, because the driver does not accept a size above "
            f"{UINT_MAX:,}. Use smaller sizes."
        )
    if resources.registers > MAX_THREAD_REGISTERS:
        raise InputError(
            "This launch cannot be tried, because no kernel can have more than "
            f"{MAX_THREAD_REGISTERS} registers per thread."
        )
    progress.report(0.3, "Launching a test kernel in a temporary process")
    queue = QUEUES["gpu"]
    gpu = require_gpu(queue.info(progress.cancelled).spec)
    if resources.static_shared + (resources.max_dynamic_shared or 0) > gpu.shared_opt_in:
        raise InputError(
            "This launch cannot be tried, because no kernel on this GPU can have more than "
            f"{gpu.shared_opt_in:,} bytes of shared memory."
        )
    answer = queue.ask(ProbeRequest(probe=probe), ProbeReply, progress.cancelled).answer
    return build_launch_trial(probe, answer, gpu, f"the {gpu.name}, just now")


def build_launch_trial(
    probe: Probe, answer: ProbeResult, gpu: GpuSpec, provenance: str
) -> LaunchTrial:
    """Pair a driver's answer with a prediction that uses the test kernel's real register count."""
    resources = replace(probe.resources, registers=answer.registers or probe.resources.registers)
    return LaunchTrial(
        probe, Prediction(gpu, replace(probe, resources=resources)), answer, provenance
    )
