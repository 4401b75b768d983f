"""Rewording the compiler's and the simulator's messages for a beginner who has one launch."""

import re
import unicodedata

from gridstride.explore.coding.exercise import CodingExercise, largest_sizes

_BUILT_IN_NAMES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "__syncthreads", "atomicAdd")
# Each key is part of a compiler's message, and its value is the usual fix.
_COMPILER_FIXES = {
    r'"(const )?(uint3|dim3)"|operand types are: .*(uint3|dim3)': (
        "Name an axis, as in `threadIdx.x` or `blockDim.x`."
    ),
    r"must have integral": (
        "Indices and the operands of `%` and `^` must be integers. To square `x`, write `x * x`."
    ),
    r'namespace "std" has no': "Leave out `std::`. CUDA has its own maths functions.",
    r'overloaded function "atomic': (
        "Pass an address and a value of its type, as in `atomicAdd(&array[i], value)`."
    ),
}
# Each key is advice from the simulator that a student cannot follow, and its value replaces it.
_SIMULATOR_FIXES = {
    "Copy data to the array, or set it to zero, before the launch.": (
        "The output starts out with garbage, so assign to it with `=` before you use `+=`."
    ),
    "Use an atomic, write to a separate output array, or split the work into two launches.": (
        "Give each element to one thread, or use `atomicAdd` if several must add to it."
    ),
    "Launch with more shared memory,": "Raise the field Shared,",
}


def explain_compile_error(exercise: CodingExercise, message: str, source_line: str) -> str:
    """Return the first sentence of a compiler's message, and the likely fix if one is known.

    The rest of the message is dropped, because its hints about headers or nvcc do not apply.
    """
    if "JIT mode" in message:
        return "Write only device code: mark helper functions `__device__`, and leave out `main`."
    sentence, _, _ = message.removesuffix(".").partition(". ")
    return f"{sentence}. {_likely_fix(exercise, message, source_line)}".rstrip()


def _likely_fix(exercise: CodingExercise, message: str, source_line: str) -> str:
    if undefined := re.search(r'identifier "(\w+)" is undefined', message):
        return _fix_for_undefined_name(exercise, undefined[1])
    if "unrecognized token" in message and (found := re.search(r"[^\0-\x7f]", source_line)):
        character = f"U+{ord(found[0]):04X} {unicodedata.name(found[0], '').lower()}".rstrip()
        return f"This line has the character {character}. Type it again in plain ASCII."
    return next((fix for part, fix in _COMPILER_FIXES.items() if re.search(part, message)), "")


def _fix_for_undefined_name(exercise: CodingExercise, name: str) -> str:
    for built_in in _BUILT_IN_NAMES:
        if name.lower().strip("_") == built_in.lower().strip("_"):
            return f"It is spelled `{built_in}`."
    parameters = exercise.problem(exercise.example).arguments
    if name in largest_sizes(exercise.name) and name not in parameters:
        return f"Only Grid and Block can use `{name}`. The kernel must work it out for itself."
    return ""


def explain_kernel_error(message: str) -> str:
    """Return a simulator's message, with advice that a student can follow."""
    for advice, replacement in _SIMULATOR_FIXES.items():
        message = message.replace(advice, replacement)
    return message
