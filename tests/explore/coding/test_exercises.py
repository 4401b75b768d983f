"""Each exercise's starting code fails, and attempts pass or fail for the right reason."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gridstride.explore.coding.exercise import Attempt, coding_exercises
from gridstride.explore.coding.feedback import format_example, grade_verdict, opening_verdict
from gridstride.explore.coding.grade import CellState
from gridstride.explore.coding.launch_expressions import evaluate_launch
from gridstride.explore.coding.pictures import grade_pictures
from gridstride.kernels.errors import InputError
from tests.explore.coding.attempts import ATTEMPTS, STARTING_REASONS, edit

EXERCISES = coding_exercises()


def reason_for(grade):
    if grade.outcome == "bug":
        return grade.bug.error.kind
    if grade.outcome == "over_budget":
        return grade.missed_budgets[0]
    if grade.outcome == "wrong_output":
        return CellState(int(max("".join(grade.output.rows)))).name.lower()
    return grade.outcome


def check(grader, name, reason, attempt):
    grade = grader.grade(name, attempt)
    assert reason_for(grade) == reason, (grade.headline, grade.advice, grade.measured)
    figures = [picture.draw() for picture in grade_pictures(grade)]
    assert figures
    assert all(figure.data and figure.to_json() for figure in figures)
    assert (grade_verdict(EXERCISES[name], grade).tone == "good") == (reason == "solved")
    return grade


@pytest.mark.parametrize("name", EXERCISES)
def test_the_starting_code_fails_and_the_solution_passes(grader, name):
    exercise = EXERCISES[name]
    check(grader, name, STARTING_REASONS[name], exercise.start)
    grade = check(grader, name, "solved", exercise.solution)
    assert grade.sizes == exercise.sizes[-1]
    assert len(grade.measured) == len(exercise.budgets)
    assert exercise.problem(exercise.example).output in format_example(exercise)


@pytest.mark.parametrize(
    ("name", "reason", "attempt"), ATTEMPTS, ids=[f"{name}-{why}" for name, why, _ in ATTEMPTS]
)
def test_other_attempts_get_the_right_grade(grader, name, reason, attempt):
    check(grader, name, reason, attempt)


def test_each_exercise_has_another_correct_attempt_and_two_wrong_ones():
    counts = Counter((name, reason == "solved") for name, reason, _ in ATTEMPTS)
    assert all(counts[name, True] >= 1 and counts[name, False] >= 2 for name in EXERCISES)


def test_a_failure_marks_its_lines_and_elements(grader):
    assert set(grader.grade("barrier", EXERCISES["barrier"].start).marks) == {5, 11}
    conflicts = grader.grade("bank-conflicts", EXERCISES["bank-conflicts"].start)
    assert (list(conflicts.marks), conflicts.warp.space) == ([11], "shared")
    assert "called a lane" in grade_pictures(conflicts)[0].caption
    assert {offset // 4 % 32 for offset in conflicts.warp.request.offsets} == {0}
    cells = "".join(grader.grade("bounds", EXERCISES["bounds"].start).output.rows)
    assert cells == "0" * 768 + "1" * 232


@pytest.mark.parametrize(
    ("old", "new", "outcome", "lines"),
    [
        ("threadIdx.x", "thread", "compile_error", [2]),
        ("square", "renamed", "compile_error", []),
        (", int n", "", "compile_error", []),
        ("\n}", "", "compile_error", [3]),
        ("\n}", "\n}\nint main() {}", "compile_error", [5]),
        ("out[i] =", "while (in[i] > 0) {} out[i] =", "bug", [3]),
        ("out[i] =", "assert(i < 3); out[i] =", "bug", [3]),
        ("out[i] =", "if (i < INT_MAX && in[i] < INFINITY) out[i] = uint8_t(0) +", "solved", []),
        ("in[i] * in[i]", "in[i] / (uint32_t)0", "wrong_output", [3]),
    ],
)
def test_mistakes_get_a_grade(grader, old, new, outcome, lines):
    name, _, attempt = edit("one-per-thread", outcome, old, new)
    grade = grader.grade(name, attempt)
    assert (grade.outcome, list(grade.marks)) == (outcome, lines), grade.advice
    assert "nvcc" not in grade.advice


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ("n / 256", (3, 1, 1)),
        ("ceil(n / blockDim.x), block.y", (32, 8, 1)),
        ("dim3(min(n, 7), 2, 3)", (7, 2, 3)),
        ("(n, 2)", (1000, 2, 1)),
        ("(n + 1) / (1 + 1)", (500, 1, 1)),
        ("(n), (2)", (1000, 2, 1)),
        ("ceil((float)n / 256)", (4, 1, 1)),
        ("(int)ceilf(n / 256.0f)", (4, 1, 1)),
        ("std::min(n, 7);", (7, 1, 1)),
        ("{n, 2}", (1000, 2, 1)),
        ("ceil(n / (double) block.x)", (32, 1, 1)),
    ],
)
def test_a_launch_is_read_as_a_student_writes_it(grid, expected):
    launch = evaluate_launch(Attempt("", grid, "32, 8", ""), {"n": 1000})
    assert launch == (expected, (32, 8, 1), 0)


@pytest.mark.parametrize(
    "grid", ["", "1,", "1, 2, 3, 4", "1,024", "m", "-1", "2^40", "n / 0", "0.5", "open('x')", "(("]
)
def test_a_bad_launch_is_an_input_error(grid):
    with pytest.raises(InputError, match=r"^Grid: "):
        evaluate_launch(replace(EXERCISES["bounds"].start, grid=grid), {"n": 1000})


def test_block_names_the_size_of_a_block_with_one_axis():
    attempt = Attempt("", "(n + block - 1) / block", "256")
    assert evaluate_launch(attempt, {"n": 1000})[0] == (4, 1, 1)
    with pytest.raises(InputError, match=r"block\.x"):
        evaluate_launch(replace(attempt, block="32, 8"), {"n": 1000})


def test_a_grid_limit_copied_with_its_comma_is_not_read_as_two_numbers():
    with pytest.raises(InputError, match="65,535"):
        evaluate_launch(Attempt("", "1, min(n, 65,535)", "32"), {"n": 1000})


@pytest.mark.parametrize(
    ("name", "old", "new", "fix"),
    [
        ("one-per-thread", "threadIdx.x", "threadIdx", "`threadIdx.x`"),
        ("one-per-thread", "threadIdx.x", "threadidx.x", "`threadIdx`"),
        ("one-per-thread", "in[i] * in[i]", "in[i] ^ 2", "`x * x`"),
        ("one-per-thread", "in[i] * in[i]", "in[i] \u2212 1", "U+2212"),
        ("one-per-thread", "in[i] * in[i]", "std::pow(in[i], 2)", "`std::`"),
        ("one-per-thread", "out[i] =", "out[i] +=", "`+=`"),
        ("reduction", "(total,", "(total[0],", "&array"),
        ("reduction", "atomicAdd(total, partial[0])", "*total += partial[0]", "`atomicAdd`"),
        ("barrier", "__shared__ float cache[128 + 7]", "extern __shared__ float cache[]", "Shared"),
        ("balanced-cat", "offsets[count]", "total", "Grid"),
    ],
)
def test_the_advice_on_a_beginners_mistake_names_a_fix_that_is_open_to_them(
    grader, name, old, new, fix
):
    _, _, attempt = edit(name, "", old, new)
    grade = grader.grade(name, attempt)
    assert fix in grade.advice
    assert any(fix in mark for mark in grade.marks.values())


def test_the_opening_card_says_when_a_budget_applies_at_every_size():
    for exercise in EXERCISES.values():
        metrics = opening_verdict(exercise, was_solved=False).metrics
        assert ["every size" in metric.text for metric in metrics] == [
            budget.every_size for budget in exercise.budgets
        ]


@pytest.mark.gpu
@pytest.mark.parametrize("name", EXERCISES)
def test_the_solutions_are_correct_on_a_gpu(name):
    import cupy

    exercise = EXERCISES[name]
    others = [attempt for *key, attempt in ATTEMPTS if key == [name, "solved"]]
    for attempt in (exercise.solution, *others):
        module = cupy.RawModule(code=attempt.code, name_expressions=[exercise.kernel])
        kernel = module.get_function(exercise.kernel)
        for sizes in exercise.sizes:
            problem = exercise.problem(sizes)
            arguments = {}
            for parameter, value in problem.arguments.items():
                if isinstance(value, int):
                    arguments[parameter] = np.int32(value)
                else:
                    unwritten = np.full_like(problem.expected, -1)
                    arguments[parameter] = cupy.asarray(unwritten if value is None else value)
            grid, block, shared = evaluate_launch(attempt, {**sizes, **problem.derived_sizes})
            kernel(grid, block, tuple(arguments.values()), shared_mem=shared)
            np.testing.assert_array_equal(arguments[problem.output].get(), problem.expected)
