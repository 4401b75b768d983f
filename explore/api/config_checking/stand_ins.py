"""Stand-ins for a GPU and its tensors, with which Triton's own launch code runs without either."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from gridstride.kernels.planning.call import MAX_ALIGNMENT
from gridstride.kernels.planning.specs import WARP_SIZE, GpuSpec


def triton_target(gpu: GpuSpec) -> Any:
    from triton.backends.compiler import GPUTarget

    return GPUTarget("cuda", gpu.architecture, WARP_SIZE)


def pretend_to_have(gpu: GpuSpec) -> None:
    """Make Triton and PyTorch describe this GPU. It cannot be undone, so call it only in a fork.

    Triton's compiler asks its driver for the GPU. So do many heuristics and pruning functions, and
    some of those cache the answer.
    """
    from triton.runtime import driver

    driver.set_active(_StandInDriver(gpu))
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        properties = _torch_properties(gpu)
        torch.cuda.is_available = lambda: True
        torch.cuda.current_device = lambda: 0
        torch.cuda.get_device_properties = lambda device=None: properties


class _StandInDriver:
    """The part of Triton's driver that is used before a kernel is loaded."""

    def __init__(self, gpu: GpuSpec) -> None:
        self._gpu = gpu
        self.utils = self

    def get_current_target(self) -> Any:
        return triton_target(self._gpu)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return self._gpu.capability

    def get_device_properties(self, device: object) -> dict[str, int]:
        return {
            "max_shared_mem": self._gpu.shared_opt_in,
            "max_num_regs": self._gpu.registers_per_block,
            "multiprocessor_count": self._gpu.sms,
            "warpSize": WARP_SIZE,
        }


def _torch_properties(gpu: GpuSpec) -> SimpleNamespace:
    return SimpleNamespace(
        name=f"NVIDIA {gpu.name}",
        major=gpu.capability[0],
        minor=gpu.capability[1],
        multi_processor_count=gpu.sms,
        max_threads_per_multi_processor=gpu.threads_per_sm,
        regs_per_multiprocessor=gpu.registers_per_sm,
        shared_memory_per_block=gpu.shared_default,
        shared_memory_per_block_optin=gpu.shared_opt_in,
        shared_memory_per_multiprocessor=gpu.shared_per_sm,
        total_memory=gpu.memory_bytes,
        L2_cache_size=gpu.l2_bytes,
        warp_size=WARP_SIZE,
    )


@dataclass(frozen=True)
class _Pointer:
    """All that Triton reads from a tensor when it specializes a kernel."""

    dtype: Any
    address: int

    def data_ptr(self) -> int:
        return self.address


def as_gpu_pointer(value: Any) -> Any:
    """Give a tensor the alignment that it would have on a GPU. Other values are returned as is.

    A GPU allocation is always aligned, so only a view's offset matters. The tensor's own address
    would not do, because host memory may be misaligned and a meta tensor has none.
    """
    is_reinterpreted = isinstance(value, sys.modules["triton"].TensorWrapper)
    tensor = value.base if is_reinterpreted else value
    if not _is_tensor(tensor):
        return value
    return _Pointer(value.dtype, MAX_ALIGNMENT + tensor.storage_offset() * tensor.itemsize)


def private_to_a_fork(value: Any) -> Any:
    """Replace a tensor in GPU or shared memory with a meta tensor of the same layout.

    A hook that zeroes it then neither needs CUDA, nor changes the caller's values.
    """
    if not (_is_tensor(value) and (value.is_cuda or (value.is_cpu and value.is_shared()))):
        return value
    offset = value.storage_offset()
    if value.is_cuda and type(value).__name__ != "FakeTensor":
        offset = value.data_ptr() % MAX_ALIGNMENT // value.itemsize
    empty = sys.modules["torch"].empty_strided(
        value.shape, value.stride(), dtype=value.dtype, device="meta"
    )
    return empty.as_strided(value.shape, value.stride(), offset)


def _is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)
