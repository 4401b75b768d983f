"""Whether the compiled configurations of a Triton kernel are within each GPU's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gridstride.kernels.planning.knobs import Value
from gridstride.kernels.planning.occupancy import Resources, max_block_threads
from gridstride.kernels.planning.specs import GpuSpec

Limit = Literal["shared memory", "tensor memory", "threads", "cluster size"]
Status = Literal["fits", "does not compile", "pruned"] | Limit

_TENSOR_MEMORY_COLUMNS = 512
_TENSOR_MEMORY_COLUMNS_BY_CAPABILITY = {(10, 7): 576}


@dataclass(frozen=True)
class CompiledResources:
    """What one compiled configuration needs. Registers and spills are for each thread."""

    shared_bytes: int
    registers: int
    spill_bytes: int
    threads: int
    tensor_memory_columns: int
    cluster_blocks: int


@dataclass(frozen=True)
class ConfigFit:
    """One configuration on one GPU. `status` names the first limit that it exceeds, if any."""

    config: Mapping[str, Value]
    status: Status
    reason: str = ""
    resources: CompiledResources | None = None
    # The kernel's autotuner would not skip this failure, so a launch on this GPU would fail.
    stops_autotuner: bool = False


@dataclass(frozen=True)
class GpuFit:
    """Every configuration on one GPU. All the GPUs of a check list them in the same order."""

    gpu: GpuSpec
    configs: Sequence[ConfigFit]
    similar_gpus: Sequence[str] = ()  # These have the same compute capability.

    @property
    def capability(self) -> str:
        return self.gpu.capability_text

    @property
    def fitting_count(self) -> int:
        return sum(fit.status == "fits" for fit in self.configs)

    @property
    def stops_autotuner(self) -> bool:
        return any(fit.stops_autotuner for fit in self.configs)

    @property
    def ok(self) -> bool:
        return self.fitting_count > 0 and not self.stops_autotuner


def check_fit(config: Mapping[str, Value], needs: CompiledResources, gpu: GpuSpec) -> ConfigFit:
    """Compare a compiled configuration with the limits that a launch on this GPU would meet."""
    columns = _TENSOR_MEMORY_COLUMNS_BY_CAPABILITY.get(gpu.capability, _TENSOR_MEMORY_COLUMNS)
    max_threads = max_block_threads(gpu, Resources(needs.registers))
    limits: list[tuple[Limit, int, int, str]] = [
        ("shared memory", needs.shared_bytes, gpu.shared_opt_in, "bytes of shared memory"),
        ("tensor memory", needs.tensor_memory_columns, columns, "columns of tensor memory"),
        ("threads", needs.threads, max_threads, f"threads of {needs.registers} registers each"),
        ("cluster size", needs.cluster_blocks, gpu.max_cluster_blocks, "blocks in a cluster"),
    ]
    causes = {
        limit: f"It needs {needed:,} {unit}, but the {gpu.name} allows {allowed:,}."
        for limit, needed, allowed, unit in limits
        if needed > allowed
    }
    status: Status = next(iter(causes)) if causes else "fits"
    return ConfigFit(config, status, " ".join(causes.values()), needs)
