"""Comparisons, and the instructions that select a value by one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import DTYPES, PRED, U16, Array, high_half, low_half, pack_halves, select
from .formats import FORMATS, SINGLE
from .forms import Builder, Compute, Form, Operation, instruction

_COMPARISONS: dict[str, Compute] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
}
# A name that ends in "u" is also true if either value is NaN. The others are then false.
_FLOAT_COMPARISONS: dict[str, Compute] = {
    **{name: _COMPARISONS[name] for name in ("eq", "lt", "le", "gt", "ge")},
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_COMBINERS: dict[str, Compute] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_FLOAT_TESTS = "|".join(_FLOAT_COMPARISONS)
_INTEGER_TESTS = {
    "b16|b32|b64": "eq|ne",
    "s16|s32|s64": "eq|ne|lt|le|gt|ge",
    "u16|u32|u64": "|".join(_COMPARISONS),
}
_SELECTABLE = "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64"
_ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 1.0}


def _comparison(name: str, *patterns: str, results: int = 1) -> Callable[[Builder], Builder]:
    """Register forms both as they are and with a predicate that is combined with the result."""
    plain = [f"{name}.{pattern}" for pattern in patterns]
    combined = [f"{name}.{pattern.replace('.', '.and|or|xor.', 1)}" for pattern in patterns]

    def register(builder: Builder) -> Builder:
        instruction(*plain, sources=2, results=results)(builder)
        return instruction(*combined, sources=3, results=results)(builder)

    return register


def _comparer(form: Form) -> Compute:
    """Return the form's comparison of two values, or of one half of two packed pairs."""
    if form.type not in FORMATS:
        return _COMPARISONS[form.choose(*_COMPARISONS)]
    compare = _FLOAT_COMPARISONS[form.choose(*_FLOAT_COMPARISONS)]
    if form.dtype.kind == "f" and not form.has("ftz"):
        return compare
    decode = FORMATS[form.type].decoder(form.has("ftz"))
    return lambda a, b: compare(decode(a), decode(b))


def _predicates(form: Form) -> Compute:
    """Return the function for what `setp` writes: one predicate, or a pair of them."""
    compare = _comparer(form)
    combine = _COMBINERS[form.choose(*_COMBINERS)]

    def compare_halves(a: Array, b: Array) -> tuple[Array, Array]:
        return compare(low_half(a), low_half(b)), compare(high_half(a), high_half(b))

    def compare_and_negate(a: Array, b: Array) -> tuple[Array, Array]:
        outcome = compare(a, b)
        return outcome, ~outcome

    if form.type.endswith("x2"):
        compare_pair = compare_halves
    elif form.result_count == 2:
        compare_pair = compare_and_negate
    else:
        return compare if form.source_count == 2 else lambda a, b, c: combine(compare(a, b), c)
    if form.source_count == 2:
        return compare_pair
    return lambda a, b, c: tuple(combine(outcome, c) for outcome in compare_pair(a, b))


def _source_dtypes(form: Form) -> tuple[np.dtype[Any], ...]:
    return (form.dtype, form.dtype, PRED)[: form.source_count]


_WORD_COMPARISONS = (
    *(f"{tests}.{types}" for types, tests in _INTEGER_TESTS.items()),
    f"{_FLOAT_TESTS}.{{ftz}}.f32",
    f"{_FLOAT_TESTS}.f64",
)


@_comparison("setp", *_WORD_COMPARISONS, f"{_FLOAT_TESTS}.{{ftz}}.f16", f"{_FLOAT_TESTS}.bf16")
@_comparison(
    "setp", *_WORD_COMPARISONS, f"{_FLOAT_TESTS}.{{ftz}}.f16x2", f"{_FLOAT_TESTS}.bf16x2", results=2
)
def _set_predicate(form: Form) -> Operation:
    return Operation(_source_dtypes(form), (PRED,) * form.result_count, _predicates(form))


@_comparison(
    "set",
    *(f"{tests}.u32|s32|f32.{types}" for types, tests in _INTEGER_TESTS.items()),
    f"{_FLOAT_TESTS}.{{ftz}}.u32|s32|f32.f32",
    f"{_FLOAT_TESTS}.u32|s32|f32.f64",
    f"{_FLOAT_TESTS}.{{ftz}}.f16|u16|s16|u32|s32.f16",
    f"{_FLOAT_TESTS}.{{ftz}}.f16x2|u32|s32.f16x2",
    f"{_FLOAT_TESTS}.bf16|u16|s16|u32|s32.bf16",
    f"{_FLOAT_TESTS}.bf16x2|u32|s32.bf16x2",
)
def _set_value(form: Form) -> Operation:
    """Build `set`, which writes the result of a comparison as a number.

    True is 1.0 in a float type, and has every bit set in an integer type.
    """
    predicates = _predicates(form)
    result = DTYPES[form.types[0]]
    is_packed = form.type.endswith("x2")
    field = U16 if is_packed else result
    true_value = np.array(_ONE.get(form.types[0].removesuffix("x2"), -1)).astype(field)

    def set_value(*sources: Array) -> Any:
        return predicates(*sources) * true_value

    def set_halves(*sources: Array) -> Array:
        low, high = predicates(*sources)
        return pack_halves(low * true_value, high * true_value).view(result)

    return Operation(_source_dtypes(form), (result,), set_halves if is_packed else set_value)


@instruction(f"selp.{_SELECTABLE}", sources=3)
def _select_by_predicate(form: Form) -> Operation:
    return Operation((form.dtype, form.dtype, PRED), (form.dtype,), select)


@instruction(f"slct.{_SELECTABLE}.s32", f"slct.{{ftz}}.{_SELECTABLE}.f32", sources=3)
def _select_by_sign(form: Form) -> Operation:
    dtype = DTYPES[form.types[0]]
    decode = SINGLE.flush if form.has("ftz") else np.asarray
    sources = (dtype, dtype, form.dtype)
    return Operation(sources, (dtype,), lambda a, b, c: select(a, b, decode(c) >= 0))


@instruction("testp.finite|infinite|number|notanumber|normal|subnormal.f32|f64", sources=1)
def _test_property(form: Form) -> Operation:
    smallest_normal = FORMATS[form.type].smallest_normal

    def is_subnormal(a: Array) -> Any:
        return (np.abs(a) < smallest_normal) & (a != 0)

    tests: dict[str, Compute] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda a: a == a,
        "notanumber": np.isnan,
        "normal": lambda a: np.isfinite(a) & ~is_subnormal(a),  # PTX counts zero as normal
        "subnormal": is_subnormal,
    }
    return Operation((form.dtype,), (PRED,), tests[form.choose(*tests)])
