"""Deciding each array's role from what the simulated kernel did with it."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from gridstride.explore.workloads.inference.comparing import Reference, are_close
from gridstride.explore.workloads.inference.trials import Outcome, TrialRunner
from gridstride.kernels.verify.arrays import Role


def find_roles(
    runner: TrialRunner,
    base: Outcome,
    reference: Reference | None,
    lengths: Mapping[str, int],
    unscaled: Collection[str],
) -> dict[str, Role]:
    """Return each array's role. `lengths` are those of the `base` launch.

    The reference covers only a part of the arrays in `unscaled`, so `base` is used for those.
    """
    if not base.written:
        return assumed_roles(runner)
    uses = [base.uses, reference.outcome.uses] if reference else [base.uses]
    roles: dict[str, Role] = {}
    for name, array in runner.arrays.items():
        found = [use[name] for use in uses if name in use]
        if any(use.is_written for use in found):
            if reference and name in reference.held and name not in unscaled:
                is_output = _overwrites(reference, name)
            else:
                is_output = _seems_to_overwrite(runner, base, name, lengths[name])
            roles[name] = "out" if is_output else "both"
        elif found or array.is_variable:
            roles[name] = "in" if not reference or _affects_output(reference, name) else "scratch"
        else:
            roles[name] = "scratch"
    return roles


def assumed_roles(runner: TrialRunner) -> dict[str, Role]:
    """Return the roles to use without evidence: any array that is not const may be an output."""
    return {
        name: "in" if array.is_const or array.is_variable else "both"
        for name, array in runner.arrays.items()
    }


def _overwrites(reference: Reference, name: str) -> bool:
    """Return whether the kernel writes every element of an array, and uses no old value."""
    array = reference.runner.arrays[name]
    folding = reference.foldings.get(name)
    length = (
        reference.outcome.extents[name]
        if folding and folding.is_per_block
        else reference.lengths[name]
    )
    other = reference.runner.run(reference.outcome.trial, reference.held, blank=[name])
    if not other or len(other.result.errors) > len(reference.outcome.result.errors):
        return False
    is_covered = other.written_bytes.get(name) == length * array.type.size
    expected = reference.outcome.outputs[name][:length]
    return is_covered and are_close(other.outputs[name][:length], expected, array.type)


def _seems_to_overwrite(runner: TrialRunner, base: Outcome, name: str, length: int) -> bool:
    """Estimate from a sample of the blocks whether the kernel overwrites a whole array."""
    use = base.uses.get(name)
    size = length * runner.arrays[name].type.size
    if not use or use.is_read or (use.start, use.end) != (0, size):
        return False
    other = runner.run(base.trial, blank=[name])
    if not other:
        return False
    return (
        other.written_bytes.get(name, 0) * base.trial.blocks >= size * other.result.simulated_blocks
    )


def _affects_output(reference: Reference, name: str) -> bool:
    """Return whether other random values in an input change the output, as `run` requires."""
    # A bug, such as a race that loses updates, may be what hides the input's effect.
    if not reference.runner.contents[name].is_random or reference.outcome.result.errors:
        return True
    other = reference.runner.run(reference.outcome.trial, reference.held, reseeded=name)
    return not other or any(
        not np.array_equal(values.view(np.uint8), other.outputs[output].view(np.uint8))
        for output, values in reference.outcome.outputs.items()
    )


def appends_with_atomics(ptx: str) -> bool:
    """Return whether a kernel uses the result of an atomic increment, as one that appends does.

    The order of its output then differs from one launch on a GPU to the next.
    """
    results = re.findall(r"\batom\.[\w.:]*(?:add|inc)\.[usb](?:32|64)\s+(%\w+),", ptx)
    return any(len(re.findall(rf"{register}\b", ptx)) > 1 for register in results)
