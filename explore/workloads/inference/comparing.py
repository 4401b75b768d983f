"""Running a small launch in full, and comparing the outputs of its variations."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gridstride.explore.workloads.inference.trials import (
    Outcome,
    Trial,
    TrialRunner,
    has_new_errors,
)
from gridstride.kernels.planning.dtypes import DType
from gridstride.kernels.targets.source.description import Fold
from gridstride.kernels.verify.tolerance import default_rtol

_FOLDS: dict[Fold, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
# An array with a result for each block grows as blocks get smaller, so it is given spare room.
_MAX_GROWTH = 32
_MAX_SPARE_ELEMENTS = 2**18


@dataclass(frozen=True)
class Folding:
    """How to combine an array's results, `width` elements at a time, before they are compared."""

    fold: Fold
    width: int
    is_per_block: bool


@dataclass
class Reference:
    """A launch that was simulated in full, with which other launches are compared.

    `held` has the number of elements that are kept of each written array, which includes spare
    room. `lengths` has each array's length in the description. `foldings` gains an entry for each
    array that turns out to hold one result for each block.
    """

    runner: TrialRunner
    outcome: Outcome
    held: Mapping[str, int]
    lengths: Mapping[str, int]
    foldings: dict[str, Folding] = field(default_factory=dict)

    def agrees_with(self, trial: Trial) -> bool:
        """Return whether a trial gives the same output, with no new error and no overrun."""
        other = self.runner.run(trial, self.held)
        if not other or has_new_errors(other.result, self.outcome.result):
            return False
        if not set(other.written) <= set(self.held):
            return False
        foldings = dict(self.foldings)
        for name in self.held:
            candidates = (
                [foldings[name]]
                if name in foldings
                else [None, *self._per_block_foldings(name, other)]
            )
            matches = [folding for folding in candidates if self._is_same(name, other, folding)]
            if not matches:
                return False
            if matches[0]:
                foldings[name] = matches[0]
        for name, extent in other.extents.items():
            is_per_block = name in foldings and foldings[name].is_per_block
            if (
                extent > max(self.lengths[name], self.outcome.extents.get(name, 0))
                and not is_per_block
            ):
                return False
        self.foldings = foldings
        return True

    def _per_block_foldings(self, name: str, other: Outcome) -> list[Folding]:
        width, rest = divmod(self.outcome.extents[name], self.outcome.trial.blocks)
        is_per_block = not rest and other.extents.get(name) == width * other.trial.blocks
        if not is_per_block or other.trial.blocks == self.outcome.trial.blocks:
            return []
        # Only an array that the kernel does not use as an input can change its length.
        is_input = (
            self.runner.contents[name].kind != "constant" or self.runner.arrays[name].is_variable
        )
        return [] if is_input else [Folding(fold, width, True) for fold in _FOLDS]

    def _is_same(self, name: str, other: Outcome, folding: Folding | None) -> bool:
        dtype = self.runner.arrays[name].type
        outputs = []
        for outcome in (self.outcome, other):
            values = outcome.outputs[name]
            if folding:
                length = (
                    folding.width * outcome.trial.blocks if folding.is_per_block else len(values)
                )
                if length > len(values):
                    return False
                rows = values[:length].astype(float if dtype.c_float else np.int64)
                values = _FOLDS[folding.fold].reduce(rows.reshape(-1, folding.width))
            outputs.append(values)
        # A float64 output that is computed from float32 arrays has only their precision.
        floats = [
            array.type for array in self.runner.arrays.values() if array.type.name == "float32"
        ]
        precision = floats[0] if floats and dtype.name == "float64" else dtype
        return are_close(outputs[1], outputs[0], precision)


def are_close(actual: np.ndarray, expected: np.ndarray, dtype: DType) -> bool:
    """Return whether two outputs are equal, apart from floating-point rounding."""
    if np.array_equal(actual.view(np.uint8), expected.view(np.uint8)):
        return True
    if not dtype.c_float:
        return False
    with np.errstate(all="ignore"):
        reference = expected.astype(float)
        magnitudes = np.abs(reference[np.isfinite(reference) & (reference != 0)])
        rtol = default_rtol(dtype)
        atol = rtol * magnitudes.mean() if len(magnitudes) else 0
        return np.allclose(actual.astype(float), reference, rtol, atol, equal_nan=True)


def simulate_reference(
    runner: TrialRunner, sampled: Outcome, lengths: Mapping[str, int]
) -> Reference | None:
    """Simulate a small launch in full. Return None if that takes too long."""
    held = {}
    for name in sampled.written:
        extent = sampled.extents[name]
        length = max(extent, min(lengths[name], 2 * extent))
        held[name] = length + min(_MAX_GROWTH * length, _MAX_SPARE_ELEMENTS)
    outcome = runner.run(sampled.trial, held)
    if (
        not outcome
        or has_new_errors(outcome.result, sampled.result)
        or set(outcome.written) != set(held)
    ):
        return None
    return Reference(runner, outcome, held, lengths)
