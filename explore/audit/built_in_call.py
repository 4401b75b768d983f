"""Relate a profiled launch to the built-in op that does the same work.

The built-in op is gridstride's own kernel, on contiguous tensors. Tuning it is worthwhile only if
it has the profiled call's layout, and can beat the profiled kernel's time.
"""

from contextlib import suppress
from dataclasses import dataclass

from gridstride.explore.audit.inputs import RecordedTensor, input_tensors, workload_for_caller
from gridstride.explore.audit.rules import TINY_KERNEL_US, LaunchSite
from gridstride.explore.execution.jobs import Progress
from gridstride.explore.model.replay import replay_search
from gridstride.explore.request.default_values import build_search_axes
from gridstride.explore.request.request import Request
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.workloads.mix import Mix
from gridstride.explore.workloads.profiler_trace import is_contiguous
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import built_in_op
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.workload import Workload

# A smaller gain is within the error of the estimates, and of comparing two different timers.
MIN_GAIN_OVER_PROFILE = 1.1


@dataclass(frozen=True)
class BuiltInCall:
    """A profiled call, as a workload for a built-in op."""

    workload: Workload
    profiled_us: float  # This is the mean duration of one profiled launch.
    has_same_layout: bool
    is_permuted: bool  # Channels-last shapes were reordered, to keep their order in memory.

    @property
    def choice(self) -> KernelChoice:
        """The preset that is most like PyTorch's kernel, or else the op's only kernel."""
        return built_in_op(self.workload.op).upstream_choice

    @property
    def is_tiny(self) -> bool:
        return self.profiled_us < TINY_KERNEL_US


def built_in_call_for(site: LaunchSite) -> BuiltInCall | None:
    """Return the site's call, or None if no built-in op does the same work."""
    workload = workload_for_caller(site.caller, site.launch.name)
    if not workload:
        return None
    tensors = input_tensors(site.caller, site.launch.name)
    shapes = tuple(tensor.shape for tensor in tensors)
    is_permuted = workload.op == "cat" and not all(map(_is_row_major, tensors))
    is_permuted &= workload.shapes != shapes
    if workload.op == "fill":  # The order in which elements are filled does not matter.
        tensors = list(map(_in_memory_order, tensors))
    has_same_layout = is_permuted or all(map(_is_row_major, tensors))
    return BuiltInCall(workload, site.total_us / site.launches, has_same_layout, is_permuted)


def _is_row_major(tensor: RecordedTensor) -> bool:
    """Return whether a tensor is contiguous. It is assumed to be if it has no recorded strides."""
    return len(tensor.strides) != len(tensor.shape) or is_contiguous(tensor.shape, tensor.strides)


def _in_memory_order(tensor: RecordedTensor) -> RecordedTensor:
    """Permute a tensor's axes so that its strides decrease."""
    axes = sorted(zip(tensor.strides, tensor.shape, strict=False), reverse=True)
    shape = tuple(length for _, length in axes)
    return RecordedTensor(shape, tuple(stride for stride, _ in axes), tensor.dtype)


def estimate_tuned_us(call: BuiltInCall, gpu: GpuSpec, library: RecordingLibrary) -> float | None:
    """Return the latency that the Tune page would estimate for the call, or None if it has none."""
    calibration = library.calibration(gpu, call.workload.op)
    if not calibration:
        return None
    with suppress(InputError):  # The tensors may not fit in the GPU's memory.
        mix = Mix.of(call.workload)
        axes = build_search_axes(mix, call.choice, gpu)
        request = Request(mix=mix, choice=call.choice, device="gpu", axes=axes)
        best = recommend(replay_search(request, calibration, library.recorded_latency, Progress()))
        if best and best.point.latency_us:
            return best.point.latency_us.value
    return None
