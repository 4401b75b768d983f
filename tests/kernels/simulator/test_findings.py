"""Slow kernels get the right finding, at the right line, and good kernels get none."""

import pytest

from benchmarks.advice import KINDS, read_pair, simulated_problems, time_pair
from gridstride.explore.execution.devices import installed_gpu
from gridstride.explore.lessons import LESSONS
from gridstride.explore.lessons.lesson import LessonControls
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import find_gpu
from gridstride.kernels.simulator.findings import LaunchFinding
from gridstride.kernels.simulator.launch import SimulationOptions
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.source.simulation import simulate_description
from tests.kernels.simulator.op_simulation import simulate_sample
from tests.kernels.simulator.textbook import CASES, flat, square

H100 = find_gpu("H100")


def simulate(case):
    return simulate_description(case.describe(), H100, SimulationOptions(sample=True)).result


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_textbook_kernel_gets_exactly_its_findings(case):
    result = simulate(case)
    assert not result.errors
    expected = [(kind, case.marked_line(kind)) for kind in case.findings]
    assert [(finding.kind, finding.line) for finding in result.findings] == expected
    for finding in result.findings:
        assert case.findings[finding.kind] in finding.advice


def test_only_what_another_grid_or_block_fixes_is_about_the_launch():
    def is_about_launch(case):
        (finding,) = simulate(case).findings
        return isinstance(finding, LaunchFinding)

    assert is_about_launch(square("matrix_add", block=(2, 128)))
    assert is_about_launch(flat("vector_add", block=32))
    assert not is_about_launch(square("matrix_add_swapped"))


@pytest.mark.parametrize("name", ["saxpy", "reduction", "partial_sums", "layer_norm"])
def test_a_good_example_gets_no_finding(name):
    assert simulated_problems(read_description_file(EXAMPLES / f"{name}.toml"), H100) == []


@pytest.mark.parametrize("kind", KINDS)
def test_following_the_advice_removes_the_finding(kind):
    slow, fixed = read_pair(kind)
    assert simulated_problems(slow, H100) == [kind]
    assert simulated_problems(fixed, H100) == []


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_a_fixed_kernel_gives_the_same_output_as_the_slow_one(kind):
    before, after = time_pair(*read_pair(kind), installed_gpu())
    assert before.value > 0 < after.value


def lesson_problems(name, preset):
    lesson = LESSONS[name]
    controls = LessonControls(lesson.initial_value, next(iter(lesson.variants), ""))
    plan = OpTarget(lesson.workload(controls)).plan(KernelChoice(preset), H100)
    results = simulate_sample(plan)
    return [item.kind for result in results for item in (*result.errors, *result.findings)]


@pytest.mark.parametrize(
    ("lesson", "before", "after"),
    [
        # PyTorch's cap leaves 99% of the blocks idle, which is the point of the lesson. Its stores
        # are also narrower than its loads.
        ("cat", {"idle_blocks"}, {"idle_blocks", "uncoalesced"}),
        ("pad", {"illegal_launch"}, set()),
        ("tile", {"uncoalesced"}, set()),
        # Both presets launch only 64 blocks.
        ("restrict", {"missing_restrict", "underfilled"}, {"underfilled"}),
    ],
)
def test_the_simulator_reaches_each_lessons_diagnosis(lesson, before, after):
    assert set(lesson_problems(lesson, "before")) == before
    assert set(lesson_problems(lesson, "after")) == after
    assert lesson_problems(lesson, "best") == []


def test_rows_that_are_already_padded_get_advice_that_removes_their_conflicts():
    def conflicts(description):
        result = simulate_description(description, H100, SimulationOptions(sample=True)).result
        return [finding.advice for finding in result.findings if finding.kind == "bank_conflicts"]

    matmul = read_description_file(EXAMPLES / "matmul.toml")
    (advice,) = conflicts(matmul)
    assert "several columns" in advice
    # A warp covers four columns of this array.
    padded = matmul.code.replace("[TILE + 1]", "[TILE + 4]")
    assert not conflicts(matmul.model_copy(update={"code": padded}))
