"""Reading the sizes for a dispatch rule, and repeating one request at each of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.request.axes import heaviest_plan
from gridstride.explore.request.request import Request
from gridstride.explore.request.value_lists import expand_range, split_value_list
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.sweep_run import SweepRun, as_sweep
from gridstride.explore.search.dispatch import MAX_RULE_SIZES, ConfigSubset, fit_dispatch_rule
from gridstride.explore.search.measuring import SearchOptions, measure
from gridstride.explore.search.recorder import Listeners
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import parse_size
from gridstride.kernels.planning.knobs import PRESET
from gridstride.kernels.planning.specs import DeviceSpec

# A function that estimates a search's result instead of measuring it.
EstimateSearch = Callable[[Request, Progress, SearchOptions], SweepRun]


@dataclass(frozen=True)
class RuleSizes:
    """The sizes to fit a dispatch rule to. `over` names the size, such as "rows"."""

    name: str
    values: tuple[int, ...]


def read_sizes(text: str, request: Request) -> RuleSizes:
    """Parse the sizes that a user typed, and check that the request can be resized.

    The text is a list such as `1024, 4096`, or a doubling range such as `2^10..2^20`. A prefix such
    as `rows =` says which of the target's sizes is meant.
    """
    name, _, listed = (part.strip() for part in text.rpartition("="))
    sizes = set[int]()
    for item in split_value_list("size", listed):
        if len(sizes) <= MAX_RULE_SIZES:
            sizes.update(map(parse_size, expand_range(item, doubling=True)))
    if 0 in sizes:
        raise InputError(f"{quoted(listed)} includes the size 0. Start from 1.")
    if not 2 <= len(sizes) <= MAX_RULE_SIZES:
        amount = "few" if len(sizes) < 2 else "many"
        raise InputError(
            f"There are too {amount} sizes for a dispatch rule. Give from 2 to {MAX_RULE_SIZES} "
            "sizes, such as 2^12..2^24."
        )
    if len(request.mix.cases) > 1 or request.workload_axes:
        raise InputError(
            "A dispatch rule is built by measuring one workload at several sizes. Give a single "
            "workload instead of a mix. Also remove any sweep axis that changes the workload."
        )
    size_names = request.target.size_names
    if not name and len(size_names) == 1:
        name = size_names[0]
    if name not in size_names:
        available = ", ".join(size_names) or "none"
        problem = (
            f"There is no size named {quoted(name)}"
            if name
            else "You did not say which size to vary"
        )
        raise InputError(
            f"{problem}. Name the size to vary, as in `n = 2^12..2^24`. This target's sizes are: "
            f"{available}."
        )
    return RuleSizes(name, tuple(sorted(sizes)))


def request_at_size(request: Request, over: str, size: int, device: DeviceSpec) -> Request:
    """Return a request to search for the best configuration with the size `over` set to `size`."""
    mix = Mix.of_target(request.target.sized_for_rule(over, size, device))
    return request.model_copy(update={"mix": mix, "goal": "best"})


def make_dispatch_rule(
    request: Request,
    sizes: RuleSizes,
    device: DeviceSpec,
    progress: Progress,
    answer: EstimateSearch | None = None,
    listeners: Listeners | None = None,
) -> RuleRun:
    """Make a dispatch rule by measuring, or from the estimates that `answer` gives."""
    if request.target.presets(device):
        request = _with_fixed_kernel_and_knobs(request, sizes, device)

    def measure_at(size: int, only: ConfigSubset, size_listeners: Listeners) -> SweepRun:
        sized_request = request_at_size(request, sizes.name, size, device)
        silent_progress = Progress(cancelled=progress.cancelled)
        options = SearchOptions(only=only)
        if answer:
            return answer(sized_request, silent_progress, options)
        return as_sweep(measure(sized_request, silent_progress, size_listeners, options=options))

    return fit_dispatch_rule(sizes.values, sizes.name, measure_at, progress, listeners, request)


def _with_fixed_kernel_and_knobs(request: Request, sizes: RuleSizes, device: DeviceSpec) -> Request:
    """Replace whatever the request leaves to its preset with the preset's pick at the largest size.

    A preset may change its kernel and knobs with the size, but a rule needs one kernel and an
    explicit value for every knob.
    """
    largest = request_at_size(request, sizes.name, sizes.values[-1], device)
    plan = heaviest_plan(largest.mix, request.choice, device)
    choice = replace(request.choice, kernel=plan.kernel.name)
    axes = {}
    for knob, preset_value in plan.knobs.items():
        explicit_values = [value for value in request.axes.get(knob, ()) if value != PRESET]
        axes[knob] = explicit_values or [preset_value]
    return request.model_copy(update={"choice": choice, "axes": axes, "goal": "best"})
