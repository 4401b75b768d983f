"""The initial contents of a user's arrays: generated values, a constant or a .npy file."""

import ast
import hashlib
import io
import math
import re
import tokenize
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.files import data_folder, write_atomically
from gridstride.kernels.runtime.memory import aligned_bytes
from gridstride.kernels.targets.source.description import ArgumentDescription, KernelDescription
from gridstride.kernels.targets.source.expressions import (
    evaluate_expression,
    evaluate_integer,
    parse_arithmetic,
)
from gridstride.kernels.targets.source.random_values import generate_values

# The number of parameters that each distribution may be given.
_PARAMETER_COUNTS: dict[str, tuple[int, ...]] = {
    "random": (0, 2),
    "uniform": (2,),
    "normal": (0, 2),
    "offsets": (1,),
    "permutation": (0,),
    "index": (0,),
}
_FEW_ELEMENTS = 257
_INITIAL_HINT = (
    "Use one of these initial values: random, uniform(low, high), normal, normal(mean, spread), "
    "permutation, offsets(end), zeros, ones or index. You can also give a number or a .npy file."
)


def save_npy_file(name: str, content: bytes) -> str:
    """Validate a .npy file, save it in the data folder under its hash, and return the hash.

    The worker and any later repeat of the run look the file up by that hash.
    """
    _parse_npy(content, name)
    digest = hashlib.sha256(content).hexdigest()[:32]
    path = _saved_path(digest)
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
    return digest


def load_npy_bytes(
    name: str, array: ArgumentDescription, length: int, description: KernelDescription
) -> np.ndarray:
    """Load a saved .npy file as bytes in the array's dtype. Raises InputError on a mismatch."""
    digest = description.files.get(name, "")
    if not re.fullmatch(r"[0-9a-f]{32}", digest) or not _saved_path(digest).exists():
        raise InputError(
            f"The array `{array.name}` needs the file {quoted(name)}, which was not provided. "
            "Provide that file together with the kernel."
        )
    values = _parse_npy(_saved_path(digest).read_bytes(), name)
    if values.size != length:
        raise InputError(
            f"The file {quoted(name)} has {values.size:,} elements but the array {array.name} has "
            f"{length:,}. "
            "Change the file or the array's length."
        )
    if values.dtype.kind == "f" and not array.type.c_float:
        raise InputError(
            f"The file {quoted(name)} holds floats but the array {array.name} has dtype "
            f"{array.dtype}. "
            f"Convert the file to {array.dtype}."
        )
    content = aligned_bytes(length * array.type.size)
    content.view(array.type.numpy)[:] = values.ravel()
    return content


def initial_bytes(
    array: ArgumentDescription, length: int, description: KernelDescription, draw: int = 0
) -> np.ndarray:
    """Return an array's initial contents as bytes. Each `draw` gives different random values."""
    if array.initial.endswith(".npy"):
        return load_npy_bytes(array.initial, array, length, description)
    dtype = array.type.numpy
    content = aligned_bytes(length * array.type.size)
    if distribution := parse_initial_distribution(array, description):
        kind, parameters = distribution
        content.view(dtype)[:] = generate_values(
            kind, parameters, length, dtype, seed_for_array(array) + draw
        )
    else:
        content.view(dtype)[:] = fill_value(array, description)
    return content


def is_repeatable(array: ArgumentDescription) -> bool:
    """Return whether repeating a short run of an array's initial values gives equally good ones."""
    kind = array.initial.partition("(")[0].strip()
    return not array.initial.endswith(".npy") and kind not in ("offsets", "permutation", "index")


def initial_elements(
    array: ArgumentDescription, length: int, description: KernelDescription
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives plausible initial values at any indices of a huge array."""
    dtype = array.type.numpy
    is_file = array.initial.endswith(".npy")
    distribution = None if is_file else parse_initial_distribution(array, description)
    kind, parameters = distribution or ("", [])
    if kind in ("index", "permutation"):
        return lambda indices: indices.astype(dtype)
    if kind == "offsets":
        return lambda indices: np.floor(indices / max(length - 1, 1) * parameters[0]).astype(dtype)
    values = initial_bytes(array, length if is_file else _FEW_ELEMENTS, description).view(dtype)
    return lambda indices: values[indices % len(values)]


def seed_for_array(array: ArgumentDescription) -> int:
    """Derive a random seed from the array's name, so two versions of a kernel get the same data."""
    return zlib.crc32(array.name.encode())


def parse_initial_distribution(
    array: ArgumentDescription, description: KernelDescription
) -> tuple[str, list[float]] | None:
    """Parse an array's `initial` into a distribution's name and parameters.

    Returns None if it is not a distribution. Raises InputError if the parameters are invalid.
    """
    kind, _, after_parenthesis = array.initial.partition("(")
    kind = kind.strip()
    if kind not in _PARAMETER_COUNTS:
        return None
    tree = parse_arithmetic(array.initial)
    expressions = list(map(ast.unparse, tree.args)) if isinstance(tree, ast.Call) else []
    if len(expressions) not in _PARAMETER_COUNTS[kind] or (after_parenthesis and not expressions):
        raise InputError(
            f"{array.name} cannot be initialised with {quoted(array.initial)}. {_INITIAL_HINT}"
        )

    names = description.evaluate_names(description.starting_knobs)
    is_float = array.type.c_float
    if is_float or kind == "normal":
        parameters = [float(evaluate_expression(text, names, exact=True)) for text in expressions]
    else:
        parameters = [evaluate_integer(text, names) for text in expressions]

    if kind in ("random", "uniform") and expressions:
        low, high = parameters
        if low >= high:
            raise InputError(
                f"The range of random values for {array.name} is empty. The first bound must be "
                "less than the second."
            )
        # Both ends must fit the dtype. An integer range excludes its high end.
        array.evaluate_scalar(expressions[0], names)
        array.evaluate_scalar(expressions[1] if is_float else str(high - 1), names)
    if kind == "offsets" and array.evaluate_scalar(expressions[0], names).item() < 0:
        raise InputError(
            f"The array `{array.name}` is initialised with `offsets(end)`, and `end` must be 0 or "
            "more."
        )
    return kind, parameters


def fill_value(array: ArgumentDescription, description: KernelDescription) -> np.generic:
    """Evaluate an `initial` that is a constant: zeros, ones or an expression."""
    text = {"zeros": "0", "ones": "1"}.get(array.initial, array.initial)
    try:
        return array.evaluate_scalar(text, description.evaluate_names(description.starting_knobs))
    except InputError as error:
        raise InputError(
            f"The initial value of {array.name} is not valid. {error} {_INITIAL_HINT}"
        ) from None


def _saved_path(digest: str) -> Path:
    return data_folder() / "arrays" / f"{digest}.npy"


def _parse_npy(content: bytes, name: str) -> np.ndarray:
    """Return the numeric array in a .npy file's content. Raises InputError for anything else.

    The array is a view of `content`, so a corrupt header cannot cause a huge allocation.
    """
    stream = io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            major_version, _ = np.lib.format.read_magic(stream)
            if major_version == 1:
                shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(stream)
        if dtype.kind in "fiub" and min(shape, default=0) >= 0:
            flat = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
            return flat.reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError):
        pass
    raise InputError(
        f"{quoted(name)} is not a complete .npy file of numbers. Write it with `numpy.save`, "
        "and save bfloat16 values as float32."
    )
