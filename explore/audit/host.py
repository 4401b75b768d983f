"""What the host was doing while a profile's kernels were launched. All times are in µs."""

from array import array
from collections import Counter
from dataclasses import dataclass, field

Interval = tuple[float, float]  # This is a start and a duration.

STEP = "step"
COMPILED = "compiled"
CUDA_GRAPH = "cuda_graph"
OPTIMIZER_PREFIX = "Optimizer.step#"  # The optimizer's class follows, as in `AdamW.step`.


@dataclass(eq=False)
class HostActivity:
    """The host's side of a profile. A field is empty if the profile does not record it.

    Attributes:
        launch_times: The time of the call that made each launch, or NaN, by the launch's index.
        waits: The CUDA calls in which the host was held up by the GPU.
        synchronizations: The times at which the host had waited for the GPU to finish its work.
        data_loading: The calls that fetched a batch from a `DataLoader`.
        copies: The GPU's memory copies and fills.
        start_up_us: The time in CUDA calls that a warmed-up program seldom makes.
        operators: The names of all the operators that launched a kernel, at any depth.
        regions: The indices of the launches in each kind of region. A kind is COMPILED,
            CUDA_GRAPH, or a name that starts with OPTIMIZER_PREFIX.
        region_counts: How many times the host entered a STEP, or an optimizer's region.
    """

    launch_times: "array[float]" = field(default_factory=lambda: array("d"))
    waits: list[Interval] = field(default_factory=list)
    synchronizations: list[float] = field(default_factory=list)
    data_loading: list[Interval] = field(default_factory=list)
    copies: list[Interval] = field(default_factory=list)
    start_up_us: float = 0
    operators: set[str] = field(default_factory=set)
    regions: dict[str, set[int]] = field(default_factory=dict)
    region_counts: Counter[str] = field(default_factory=Counter)

    @property
    def optimizers(self) -> list[str]:
        """The kinds of region that are an optimizer's step."""
        return [kind for kind in self.regions if kind.startswith(OPTIMIZER_PREFIX)]

    @property
    def steps(self) -> int:
        """The number of steps in the profile, or 0 if nothing marks them."""
        optimizer_steps = [self.region_counts[kind] for kind in self.optimizers]
        return self.region_counts[STEP] or min(optimizer_steps, default=0)
