"""Working out the grid, block and shared memory that a student wrote as expressions."""

import re

from gridstride.explore.coding.exercise import Attempt, Sizes
from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.numbers import split_at_commas
from gridstride.kernels.planning.specs import Dim3, three_axes
from gridstride.kernels.targets.source.expressions import evaluate_integer, referenced_names

_MAX_VALUE = 2**32 - 1  # CUDA holds each of these numbers in an unsigned int.
# Each key is C++ that students bring from their host code, and its value is the plain form.
_CPP_SPELLINGS = {
    r"\bblock(?:Dim)?\.([xyz])\b": r"block_\1",
    r"\bsizeof\((?:float|int)\)": "4",
    r"\bstd::": "",
    r"(?:\(int\)\s*)?\bceilf?\b": "ceil",
    r"\((?:float|double)\)\s*([\w.]+)": r"(1.0 * \1)",
}


def evaluate_launch(attempt: Attempt, sizes: Sizes) -> tuple[Dim3, Dim3, int]:
    """Return the grid, the block and the dynamic shared bytes. Raises InputError.

    The grid and the shared bytes may use `block.x`, `block.y` and `block.z` as well as the sizes.
    If the block has one axis, they may also call its size `block`.
    """
    with error_context("Block"):
        block = _evaluate_dimensions(attempt.block, sizes)
    names = {**sizes, **{f"block_{axis}": size for axis, size in zip("xyz", block, strict=True)}}
    if block[1:] == (1, 1):
        names["block"] = block[0]
    with error_context("Grid"):
        grid = _evaluate_dimensions(attempt.grid, names)
    with error_context("Shared"):
        shared_bytes = _evaluate_number(attempt.shared_bytes.strip() or "0", names)
    return grid, block, shared_bytes


def _evaluate_dimensions(text: str, names: Sizes) -> Dim3:
    """Evaluate up to three expressions, written as `x, y`, `(x, y)`, `{x, y}` or `dim3(x, y)`."""
    text = text.strip().removeprefix("dim3").removesuffix(";").strip()
    text = text.replace("{", "(").replace("}", ")")
    parts = split_at_commas(text)
    if len(parts) == 1 and text.startswith("(") and text.endswith(")"):
        inner_parts = split_at_commas(text[1:-1])
        parts = inner_parts if len(inner_parts) > 1 else parts
    parts = [part.strip() for part in parts]
    if len(parts) > 3 or not all(parts):
        raise InputError("Give one, two or three sizes with commas between them, such as `32, 8`.")
    if grouped := re.search(r"\b(?:\d+,0\d\d|65,53[56])\b", text):
        raise InputError(
            f"{quoted(grouped[0])} would be read as two sizes, because commas separate the axes. "
            "Write the number without a comma."
        )
    return three_axes(_evaluate_number(part, names) for part in parts)


def _evaluate_number(text: str, names: Sizes) -> int:
    expression = text
    for pattern, replacement in _CPP_SPELLINGS.items():
        expression = re.sub(pattern, replacement, expression)
    if unknown := sorted(referenced_names(expression) - set(names)):
        known = ", ".join(name.replace("block_", "block.") for name in names)
        raise InputError(
            f"The name {quoted(unknown[0])} is not defined in this field. You can use numbers and "
            f"these names: {known}."
        )
    value = evaluate_integer(expression, names)
    if not 0 <= value <= _MAX_VALUE:
        raise InputError(f"The value of {quoted(text)} must be between 0 and {_MAX_VALUE:,}.")
    return value
