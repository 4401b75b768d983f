"""The cautious description of a kernel that the simulator cannot run, such as one in a cubin."""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

from gridstride.explore.workloads.inference.evidence import Evidence
from gridstride.explore.workloads.inference.first_launch import (
    assumed_scalars,
    assumed_shared_bytes,
    unknown_integers,
)
from gridstride.explore.workloads.inference.lengths import Length
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.explore.workloads.inference.roles import assumed_roles
from gridstride.explore.workloads.inference.sketch import sketch_launch
from gridstride.explore.workloads.inference.trials import Trial, TrialRunner
from gridstride.kernels.planning.specs import Dim3

_VECTOR_SIZE = 2**24
_MATRIX_SIZE = 1024


def assume_evidence(
    runner: TrialRunner, observed: ObservedLaunch, block: Dim3, constants: Collection[str]
) -> Evidence:
    """Keep what was observed, and assume a vector or a square matrix for the rest.

    No knob is tunable, and every array that is not const is checked as an output.
    """
    is_matrix = runner.reads("ctaid.y") or len(unknown_integers(runner)) > 1
    size = _MATRIX_SIZE if is_matrix else _VECTOR_SIZE
    rows = size // block[1] if runner.reads("ctaid.y") else 1
    grid = observed.grid or (size // block[0], rows, 1)
    shared = assumed_shared_bytes(runner, observed, block)
    trial = Trial(grid, block, shared, assumed_scalars(runner, size))
    sketch = sketch_launch(runner, trial, constants)

    longest = Length(
        Fraction(max(size**2 if is_matrix else size, trial.blocks * trial.block_threads))
    )
    names = [name for name, value in sketch.values.items() if value == size and not observed.grid]
    if names:
        longest = Length(Fraction(1), (names[0],) * (2 if is_matrix else 1))
    lengths = {}
    for name, array in runner.arrays.items():
        assumed = replace(longest, coefficient=longest.coefficient * array.lanes)
        lengths[name] = Length(Fraction(array.length)) if array.length else assumed
    roles = assumed_roles(runner)
    return Evidence(sketch, frozenset(names), lengths, roles, runner.arrays, [trial.block_threads])
