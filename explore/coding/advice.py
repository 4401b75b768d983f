"""Rewording the compiler's and the simulator's messages for a beginner who has one launch."""

import re
import unicodedata

from gridstride.explore.coding.exercise import CodingExercise, largest_sizes

_BUILT_IN_NAMES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "__syncthreads", "atomicAdd")
# Each key is part of a compiler's message, and its value is the usual fix.
_COMPILER_FIXES = {
    r'"(const )?(uint3|dim3)"|operand types are: .*(uint3|dim3)': (
        "A built-in variable such as `threadIdx` is not a number. Use one of its axes, as in "
        "`threadIdx.x` or `blockDim.x`."
    ),
    r"must have integral": (
        "Array indices must be integers, and so must the operands of `%` and `^`. If you meant to "
        "square `x`, write `x * x`, because `^` is XOR in C++."
    ),
    r'namespace "std" has no': "Leave out `std::`. CUDA has its own maths functions.",
    r'overloaded function "atomic': (
        "Pass the atomic function a pointer and a value of the type that it points to, as in "
        "`atomicAdd(&array[i], value)`."
    ),
}
# Each key is advice from the simulator that a student cannot follow, and its value replaces it.
_SIMULATOR_FIXES = {
    "Copy data to the array, or set it to zero, before the launch.": (
        "The output array is not initialized. Assign to an element with `=` before you add to it "
        "with `+=`."
    ),
    "Use an atomic, write to a separate output array, or split the work into two launches.": (
        "Make sure that only one thread writes each element. If several threads must add to the "
        "same element, use `atomicAdd`."
    ),
    "Launch with more shared memory,": "Enter more bytes in the Shared field,",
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
        return (
            f"This line contains the non-ASCII character {character}. Retype that character in "
            "plain ASCII."
        )
    return next((fix for part, fix in _COMPILER_FIXES.items() if re.search(part, message)), "")


def _fix_for_undefined_name(exercise: CodingExercise, name: str) -> str:
    for built_in in _BUILT_IN_NAMES:
        if name.lower().strip("_") == built_in.lower().strip("_"):
            return f"It is spelled `{built_in}`."
    parameters = exercise.problem(exercise.example).arguments
    if name in largest_sizes(exercise.name) and name not in parameters:
        return (
            f"`{name}` is defined only in the Grid and Block fields, and is not passed to the "
            "kernel. Compute its value inside the kernel."
        )
    return ""


def explain_kernel_error(message: str) -> str:
    """Return a simulator's message, with advice that a student can follow."""
    for advice, replacement in _SIMULATOR_FIXES.items():
        message = message.replace(advice, replacement)
    return message
