"""A built-in op's plan, turned into a kernel description, makes the same launch."""

from functools import cache

import numpy as np
import pytest

from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.lesson import LessonControls
from gridstride.explore.request.source_request import (
    source_launch_request,
    source_tuning_request,
)
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.builtin.describing import (
    describe_plan,
    largest_launch,
    obstacle_to_describing,
)
from gridstride.explore.workloads.kernel_file import (
    description_to_toml,
    read_description,
    validate_description,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import all_ops
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.arguments import Addresses
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.cpu.detection import cpu_spec
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.source.simulation import simulate_description
from gridstride.kernels.targets.source.target import SourceTarget
from gridstride.kernels.workload import Workload
from tests.kernels.simulator.op_simulation import simulate_in_full
from tests.kernels.simulator.test_builtin_ops import WORKLOADS

GPU = GPUS["h100"]
KERNELS = [(name, kernel.name) for name, op in all_ops().items() for kernel in op.gpu_kernels]
# The second workload of each op has odd sizes, a narrow type and misaligned tensors.
EVERY_KERNEL = pytest.mark.parametrize(
    ("workload", "kernel"),
    [pytest.param(WORKLOADS[op][1], kernel, id=f"{op}-{kernel}") for op, kernel in KERNELS],
)


def plan_of(workload, kernel, **knobs):
    return OpTarget(workload).plan(KernelChoice(kernel=kernel, knobs=knobs), GPU)


@cache
def described(op, kernel):
    return describe_plan(plan_of(WORKLOADS[op][1], kernel))


def lesson_workload(op):
    for lesson in LESSONS.values():
        workload = lesson.workload(LessonControls(lesson.initial_value, lesson.variants[0]))
        if workload.op == op:
            return workload
    raise LookupError(op)


def bytes_with_zero_padding(value):
    copy = np.zeros(value.shape, value.dtype)
    for name in value.dtype.names or [...]:
        copy[name] = value[name]
    return copy.tobytes()


def launch_contents(plan, launch, addresses):
    packed = plan.kernel.arguments(plan.call, plan, launch, addresses)
    contents = [bytes_with_zero_padding(np.asarray(argument)) for argument in packed]
    return launch.grid, launch.block, launch.shared_bytes, contents


def assert_same_launch(description, plan):
    """Compare the sizes and every byte of the arguments, with the plan's knobs on both sides."""
    inputs = np.full(len(plan.call.input_shapes), 2**30, np.uint64)
    expected = launch_contents(plan, largest_launch(plan), Addresses(inputs, np.uint64(2**31)))
    knobs = {name: plan.knobs[name] for name in description.sweep}
    actual = SourceTarget(description).for_device(GPU).plan(KernelChoice(knobs=knobs), GPU)
    pointers = [2**30 if array.role == "in" else 2**31 for array in description.arrays]
    addresses = Addresses(np.array(pointers, np.uint64), np.uint64(0))
    assert launch_contents(actual, actual.launches[0], addresses) == expected


@EVERY_KERNEL
def test_the_simulator_gives_the_same_counts_as_for_the_op(workload, kernel):
    plan = plan_of(workload, kernel)
    description = described(workload.op, kernel)
    assert description.code == plan.kernel.source.read_text()
    result = simulate_description(description, GPU, SimulationOptions()).result
    (expected,), _, _ = simulate_in_full(plan)
    assert not result.errors
    assert result.counts == expected.counts


@EVERY_KERNEL
def test_the_knobs_change_the_launch_as_they_change_the_plan(workload, kernel):
    description = described(workload.op, kernel)
    assert "block" in description.sweep
    assert ("grid_cap" in description.sweep) == ("grid_cap" in plan_of(workload, kernel).knobs)
    for knobs in ({"block": 32, "grain": 16, "grid_cap": 2}, {"block": 96, "grain": 48}):
        usable = {name: value for name, value in knobs.items() if name in description.sweep}
        assert_same_launch(description, plan_of(workload, kernel, **usable))
    source_tuning_request(description, GPU)
    assert read_description(description_to_toml(description).encode(), {}.get) == description


@pytest.mark.parametrize("alignment", [1, 16, 128, 256])
def test_the_head_of_fill_follows_the_alignment(alignment):
    description = described("fill", "vectorized")
    workload = Workload("fill", WORKLOADS["fill"][1].shapes, "uint8", alignment)
    realigned = description.model_copy(update={"alignment": alignment})
    assert_same_launch(realigned, plan_of(workload, "vectorized"))


def test_a_prefetch_gets_a_second_pointer_to_the_input():
    plan = plan_of(Workload("tile", ((2, 2**23 + 1),), "float16"), "vectorized")
    description = describe_plan(plan)
    assert [item.address_of for item in description.arguments if item.address_of] == ["in"]
    # These rows are long enough to be interleaved, in an order that depends on the grain.
    assert "grain" not in description.knobs_in_use
    assert_same_launch(description, plan)


@pytest.mark.parametrize("pointer", [{"value": "&z"}, {"value": "&p"}, {"dtype": "int32"}])
def test_a_second_pointer_must_be_the_address_of_an_array(pointer):
    y = {"name": "y", "dtype": "int32", "role": "out", "length": 1}
    second = {"name": "p", "dtype": "uint64", "value": "&y"}
    keys = {"kernel": "k", "code": "", "grid": 1}
    validate_description({**keys, "arguments": [y, second]})
    with pytest.raises(InputError, match="address"):
        validate_description({**keys, "arguments": [y, second | pointer]})


def test_the_largest_of_several_launches_is_described():
    shapes = [(1, 4)] * 128 + [(1, 0), (1, 50_000)]
    plan = plan_of(Workload("cat", tuple(shapes), "float16", 2, {"dim": 1}), "per_tensor")
    description = describe_plan(plan)
    assert [(array.name, array.role) for array in description.arrays] == [
        ("batch.data[1]", "in"),
        ("out", "both"),
    ]
    assert "makes 2 launches" in description.code.splitlines()[0]
    assert not simulate_description(description, GPU, SimulationOptions()).result.errors


@pytest.mark.parametrize(
    ("workload", "choice", "device"),
    [
        (Workload("fill", ((0,),)), KernelChoice(), GPU),
        (Workload("fill", ((100,),)), KernelChoice(), cpu_spec()),
        (Workload("pad", ((1, 65_536, 8),)), KernelChoice("before"), GPU),
        (Workload("cat", ((8,),) * 248), KernelChoice(kernel="balanced"), GPU),
        (Workload("cat", ((8,),) * 2040), KernelChoice(kernel="balanced"), GPU),
    ],
    ids=["empty", "cpu", "illegal", "long table", "uploaded table"],
)
def test_a_plan_that_cannot_be_described_says_so(workload, choice, device):
    plan = OpTarget(workload).plan(choice, device)
    assert obstacle_to_describing(plan)
    with pytest.raises(InputError):
        describe_plan(plan)


@pytest.mark.gpu
@EVERY_KERNEL
def test_every_swept_configuration_is_correct_on_a_gpu(workload, kernel):
    sweep = measure(
        source_tuning_request(described(workload.op, kernel), GPU, cold=False, budget=1)
    )
    assert {point.status for point in sweep.points} == {"ok"}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("op", "preset"),
    # On a GPU, fill has only the `best` preset.
    [
        (op, preset)
        for op in all_ops()
        for preset in ("after", "best")
        if (op, preset) != ("fill", "after")
    ],
)
def test_a_lessons_launch_runs_on_a_gpu(op, preset):
    plan = OpTarget(lesson_workload(op)).plan(KernelChoice(preset), GPU)
    run = measure(source_launch_request(describe_plan(plan), GPU))
    assert {point.status for point in run.points} == {"ok"}
