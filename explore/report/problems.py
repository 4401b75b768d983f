"""Naming and listing the errors and findings of the simulator."""

from collections.abc import Callable, Sequence
from typing import Any

from gridstride.explore.report.table import Column, Table
from gridstride.kernels.simulator.results import Finding, KernelError
from gridstride.kernels.simulator.slow_patterns import PATTERN_TITLES
from gridstride.kernels.targets.diagnosis import SimulatedProblem

Problem = KernelError | Finding | SimulatedProblem

_TITLES = {
    "out_of_bounds": "an out-of-bounds access",
    "misaligned": "a misaligned access",
    "race": "a data race",
    "barrier_divergence": "a barrier that not every thread reaches",
    "uninitialized": "a read of an uninitialized value",
    "hang": "a loop that does not end",
    "illegal_launch": "an illegal launch",
    "assert": "a failed assertion",
    "wrong_output": "incorrect output in this configuration",
    **PATTERN_TITLES,
    "idle_blocks": "blocks that have no work",
    "imbalance": "uneven work across its blocks",
    "underfilled": "a launch that leaves most of the GPU unused",
    "missing_restrict": "pointers that lack __restrict__",
}


def describe_problem(problem: Problem) -> str:
    """Return words such as "a data race at line 7"."""
    title = _TITLES.get(problem.kind, "an error")
    if not problem.line:
        return title
    return f"{title} at line {problem.line}" + (f" of {problem.file}" if problem.file else "")


def messages_table(
    table_id: str,
    title: str,
    items: Sequence[Problem],
    message: Callable[[Any], str] = lambda item: item.message,
) -> Table[Any]:
    columns: list[Column[Any]] = [
        Column("kind", "kind", lambda item: item.kind),
        Column("message", "message", message),
    ]
    return Table(
        table_id,
        title,
        items,
        columns,
        keeps_every_row=True,
        as_line=lambda item: f"[{item.kind}] {message(item)}",
    )
