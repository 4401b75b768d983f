"""What a student reads: an exercise's example and budgets, and the verdict on an attempt."""

import numpy as np

from gridstride.explore.coding.exercise import CodingExercise, describe_sizes, largest_sizes
from gridstride.explore.coding.grade import Grade, Outcome
from gridstride.explore.formatting import format_dim3
from gridstride.explore.report.report import Metric
from gridstride.explore.report.verdict import Tone, Verdict

_TONES: dict[Outcome, Tone] = {"solved": "good", "over_budget": "warning", "not_graded": "unknown"}
_MAX_EXAMPLE_ELEMENTS = 12


def opening_verdict(exercise: CodingExercise, was_solved: bool) -> Verdict:
    """Return the card for an exercise that has not been checked yet, which lists its goals."""
    sizes = largest_sizes(exercise.name)
    metrics = [
        Metric(
            budget.measure_name,
            budget.measure.label,
            budget.limit_for(sizes),
            budget.describe_limit(sizes) + (" at every size" if budget.every_size else ""),
            budget.measure.explanation,
        )
        for budget in exercise.budgets
    ]
    goal = (
        f"To pass, your kernel must give the correct output at {len(exercise.sizes)} problem "
        f"sizes. With {describe_sizes(exercise.sizes[-1])}, it must also meet "
        f"{'these budgets' if len(metrics) > 1 else 'this budget'}."
    )
    if was_solved:
        return Verdict("good", "You have solved this exercise.", metrics, goal)
    return Verdict("neutral", "Edit the kernel and its launch, then press Check.", metrics, goal)


def grade_verdict(exercise: CodingExercise, grade: Grade) -> Verdict:
    """Return the card for a grade, with each measured count beside its budget."""
    metrics = []
    for budget in exercise.budgets:
        value = grade.measured.get(budget.measure_name)
        if value is None or grade.sizes not in exercise.sizes:
            continue
        sizes = {**grade.sizes, **exercise.problem(grade.sizes).derived_sizes}
        measure = budget.measure
        if budget.measure_name in grade.missed_budgets:
            sign, relation = "✕", "<" if budget.is_minimum else ">"
        else:
            sign, relation = "✓", "≥" if budget.is_minimum else "≤"
        limit = budget.limit_for(sizes)
        text = f"{sign} {value:,}{measure.unit} {relation} {limit:,}{measure.unit}"
        help_text = f"{measure.explanation} The budget is {budget.describe_limit(sizes)}."
        metrics.append(Metric(budget.measure_name, measure.label, value, text, help_text))
    advice = exercise.explanation if grade.outcome == "solved" else grade.advice
    return Verdict(_TONES.get(grade.outcome, "bad"), grade.headline, metrics, advice)


def describe_launch(exercise: CodingExercise, grade: Grade) -> str:
    """Say which size and launch a grade's figures describe, or return "" if nothing ran."""
    if grade.sizes not in exercise.sizes:
        return ""
    number = exercise.sizes.index(grade.sizes) + 1
    text = f"Simulator test {number} of {len(exercise.sizes)}: {describe_sizes(grade.sizes)}"
    if launch := grade.launch:
        text += f"; grid {format_dim3(launch.grid)}, block {format_dim3(launch.block)}"
    return f"{text}."


def format_example(exercise: CodingExercise) -> str:
    """Lay out a small call's arguments and its expected output, one array after another."""
    problem = exercise.problem(exercise.example)
    arguments = problem.arguments.items()
    arrays = {name: value for name, value in arguments if isinstance(value, np.ndarray)}
    numbers = ", ".join(f"{name} = {value}" for name, value in arguments if isinstance(value, int))
    margin = max(map(len, [*arrays, problem.output])) + 1
    width = len(f"{max(array.max() for array in (*arrays.values(), problem.expected)):.0f}") + 1

    def lines(name: str, array: np.ndarray) -> list[str]:
        return [
            (name if number == 0 else "").ljust(margin)
            + "".join(f"{value:{width}.0f}" for value in row[:_MAX_EXAMPLE_ELEMENTS])
            + (" ..." if len(row) > _MAX_EXAMPLE_ELEMENTS else "")
            for number, row in enumerate(np.atleast_2d(array))
        ]

    inputs = [line for name, array in arrays.items() for line in lines(name, array)]
    output = lines(problem.output, problem.expected)
    return "\n".join([f"Before, with {numbers}:", *inputs, "", "After:", *output])
