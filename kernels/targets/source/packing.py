"""Packing described arguments into a kernel's parameters.

A struct or a vector that is passed by value is described member by member, with names such as
`image.width` and `image.pixels`. The members are laid out as a C compiler lays out a flat struct.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from gridstride.kernels.targets.source.description import ArgumentDescription

POINTER_BYTES = 8


def group_by_parameter(arguments: Sequence[ArgumentDescription]) -> list[list[ArgumentDescription]]:
    """Return the arguments of each parameter: the members of a struct, or else just one."""
    return [list(group) for _, group in groupby(arguments, lambda argument: argument.parameter)]


def passed_bytes(argument: ArgumentDescription) -> int:
    """Return the size of what the kernel is given, which for an array is its address."""
    return POINTER_BYTES if argument.role else argument.type.size


def struct_dtype(member_sizes: Sequence[int]) -> np.dtype:
    """Return the layout of a C struct whose members are unsigned integers of these sizes."""
    return np.dtype([("", f"u{size}") for size in member_sizes], align=True)


def pack_parameters(
    arguments: Sequence[ArgumentDescription], words: Sequence[np.generic]
) -> list[np.generic | np.ndarray]:
    """Return a value for each parameter, given each argument's bits as an unsigned integer."""
    remaining = iter(words)
    parameters: list[np.generic | np.ndarray] = []
    for members in group_by_parameter(arguments):
        values = tuple(next(remaining) for _ in members)
        if members[0].is_member:
            struct = np.zeros(1, struct_dtype([passed_bytes(member) for member in members]))
            struct[0] = values
            parameters.append(struct)
        else:
            parameters += values
    return parameters
