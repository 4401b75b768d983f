"""The description of a user's CUDA kernel: its source, its arguments and its launch.

A description holds all that is needed to check and tune the kernel, and is usually read from TOML.
Sizes and values are arithmetic expressions, kept as text because they may depend on the knobs.

The text of a validator's ValueError has no subject, because the caller puts the name of the
description or argument before it.
"""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from gridstride.kernels.errors import InputError, error_context, quoted
from gridstride.kernels.planning.call import MAX_ALIGNMENT, MAX_ELEMENTS, OpSettings
from gridstride.kernels.planning.dtypes import ALL_DTYPES, DType
from gridstride.kernels.planning.knobs import Knobs, apply_grid_cap, parse_knob_value
from gridstride.kernels.planning.specs import DEFAULT_GPU, GPUS
from gridstride.kernels.runtime.sampling import MAX_BUDGET_SECONDS
from gridstride.kernels.runtime.user_programs import MAX_PARENT_FOLDERS, SOURCE_FILE_NAME
from gridstride.kernels.targets.source.expressions import (
    FUNCTIONS,
    NamedValues,
    evaluate_expression,
    evaluate_integer,
    referenced_names,
)
from gridstride.kernels.units import format_bytes
from gridstride.kernels.verify.arrays import Role

MAX_CODE_BYTES = 1_000_000
MAX_ARGUMENTS = 1024
LAUNCH_KNOBS: Knobs = {"block": 256, "grid_cap": "none", "grain": 1}
MAX_HEADER_BYTES = 4_000_000
# Expressions may use these two names, unless the description gives them another meaning.
SMS = "sms"
BLOCKS = "blocks"
Fold = Literal["sum", "max", "min"]

MAX_ARRAY_ELEMENTS = MAX_ELEMENTS // 8
_NEAR_FLOAT_MAX = Fraction(1.7e308)

# Only these options are allowed. Others could make the compiler run a program or access a file.
_OPTION = re.compile(
    r"-[DU]\w+(=[\w.+-]*)?|-std=c\+\+\d\d|-O[0-3]|-arch=sm_\d+a?|-?-lineinfo|--?restrict|"
    r"--?use_fast_math|--?maxrregcount=\d+|--?(fmad|ftz|prec-div|prec-sqrt)=(true|false)|"
    r"--?extra-device-vectorization|--?expt-(relaxed-constexpr|extended-lambda)|--?extended-lambda|"
    r"(-Xptxas|--ptxas-options)=(-O[0-3]|-dlcm=c[agsv])",
    re.ASCII,
)

RESERVED_NAMES = {*LAUNCH_KNOBS, *FUNCTIONS, "vector_bytes", "alignment"}
_WORKLOAD_AXES = {"size", "skew"}


def _as_text(value: Any) -> Any:
    """Convert a TOML number or boolean to text, and leave anything else unchanged."""
    return str(value).lower() if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    """Wrap a single value in a list, so that users may leave out the brackets."""
    return value if isinstance(value, list | tuple) else [value]


def _check_alignment(alignment: int) -> int:
    if not 1 <= alignment <= MAX_ALIGNMENT or alignment.bit_count() != 1:
        raise ValueError(f"should be a power of two from 1 to {MAX_ALIGNMENT}, in bytes")
    return alignment


Alignment = Annotated[int, AfterValidator(_check_alignment)]
Text = Annotated[str, StringConstraints(strip_whitespace=True), BeforeValidator(_as_text)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
# An argument may be a member of a struct, as in `image.size[0]`.
ArgumentName = Annotated[
    str,
    StringConstraints(
        pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}(\.[A-Za-z0-9_]{1,64}(\[[0-9]{1,5}\]){0,4}){0,8}$"
    ),
]
Axes = Annotated[tuple[Text, ...], Field(min_length=1, max_length=3), BeforeValidator(_as_list)]


class ArgumentDescription(OpSettings):
    """A kernel argument or global variable: an array with a length and a role, or a scalar.

    A struct that is passed by value has one of these for each member. See `packing`.
    """

    name: ArgumentName
    dtype: str
    role: Role | None = None
    length: Text | None = None
    initial: Text = "random"  # An array's contents: a distribution, a number or a .npy file.
    expected: str | None = None  # A .npy file to compare with, in place of the baseline's output.
    value: Text | None = None
    offset: Text = "0"  # The kernel's pointer is this many elements into the array, as for a halo.
    alignment: Alignment | None = None  # This replaces the description's alignment for this array.
    fold: Fold | None = None  # The reduction that combines per-block results before comparing.
    to: Text = "1"  # The length after that reduction, which is the length of one block's result.

    @field_validator("dtype")
    @classmethod
    def _check_dtype(cls, dtype: str) -> str:
        if dtype not in ALL_DTYPES:
            raise ValueError(f"should be one of {', '.join(ALL_DTYPES)}")
        return dtype

    @model_validator(mode="after")
    def _check_array_or_scalar(self) -> Self:
        if (self.length is None) == (self.value is None):
            raise ValueError("needs either a `length`, for an array, or a `value`, for a scalar")
        if (self.length is None) != (self.role is None):
            raise ValueError(
                "has a missing or misplaced `role`. An array needs a `role` (`in`, `out`, `both` "
                "or `scratch`), and a scalar must not have one"
            )
        if self.offset != "0" and not self.role:
            raise ValueError("has an `offset`, which only an array can have")
        if self.address_of and self.dtype != "uint64":
            raise ValueError("is the address of an array, so its dtype should be uint64")
        if self.alignment and not self.role:
            raise ValueError("has an `alignment`, which only an array can have")
        if self.expected and not self.is_compared:
            raise ValueError("has an `expected` file, so its role should be `out` or `both`")
        if self.fold and not self.is_compared:
            raise ValueError("has a `fold`, so its role should be `out` or `both`")
        return self

    @property
    def type(self) -> DType:
        return ALL_DTYPES[self.dtype]

    @property
    def parameter(self) -> str:
        """The name of the kernel parameter that this argument is, or is a member of."""
        return self.name.partition(".")[0]

    @property
    def is_member(self) -> bool:
        return "." in self.name

    @property
    def address_of(self) -> str:
        """For a second pointer to an array, whose value is as in `&x`, that array's name."""
        return self.value[1:].strip() if self.value and self.value.startswith("&") else ""

    @property
    def is_compared(self) -> bool:
        """Whether this array is an output, which is checked against the reference."""
        return self.role in ("out", "both")

    @property
    def files(self) -> list[str]:
        """The names of the .npy files that this argument refers to."""
        return [name for name in (self.initial, self.expected) if name and name.endswith(".npy")]

    def elements(self, names: NamedValues) -> int:
        """Evaluate the array's length. Raises InputError if it is out of range."""
        with error_context(f"The length of {self.name}"):
            length = evaluate_integer(self.length or "", names)
        if not 1 <= length <= MAX_ARRAY_ELEMENTS:
            raise InputError(
                f"The length of {self.name} evaluates to {length:,}. "
                f"It must be from 1 to {MAX_ARRAY_ELEMENTS:,}."
            )
        return length

    def offset_bytes(self, names: NamedValues) -> int:
        """Evaluate how far into the array the kernel's pointer is. Raises InputError if outside."""
        with error_context(f"The offset of {self.name}"):
            offset = evaluate_integer(self.offset, names)
        if offset and not 0 < offset < self.elements(names):
            raise InputError(
                f"The offset of {self.name} evaluates to {offset:,}. It must be from 0 to one less "
                "than the array's length."
            )
        return offset * self.type.size

    def compared_elements(self, names: NamedValues) -> int:
        """Return the array's length when it is compared, which is after its `fold`, if any."""
        length = self.elements(names)
        folded_length = evaluate_integer(self.to, names)
        if not self.fold:
            return length
        if folded_length < 1 or length % folded_length:
            raise InputError(
                f"The `fold` of the array `{self.name}` cannot combine {length:,} elements into "
                f"{folded_length:,} equal groups. Make the array's `length` a multiple of the "
                "fold's `to` value."
            )
        return folded_length

    def evaluate_scalar(self, text: str, names: NamedValues) -> np.generic:
        """Evaluate an expression in this argument's dtype. Raises InputError if it does not fit."""
        dtype = self.type.numpy
        text = {"true": "1", "false": "0"}.get(text, text)
        number: float
        with error_context(f"The value of {self.name}"):
            if self.type.c_float:
                exact_value = evaluate_expression(text, names, exact=True)
                number = float(max(min(exact_value, _NEAR_FLOAT_MAX), -_NEAR_FLOAT_MAX))
                with np.errstate(over="ignore"):
                    fits = abs(number) < _NEAR_FLOAT_MAX and np.isfinite(float(dtype.type(number)))
            elif self.dtype == "bool":
                number = evaluate_integer(text, names)
                fits = number in (0, 1)
            else:
                number = evaluate_integer(text, names)
                fits = np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
        if not fits:
            raise InputError(
                f"The value {quoted(text)} does not fit {self.name}, whose type is {self.dtype}. "
                "Use a smaller value or a wider type."
            )
        result: np.generic = dtype.type(number)
        return result


class KernelDescription(OpSettings):
    """A user's kernel, with its arguments, its launch sizes and the knob values to sweep."""

    kernel: Annotated[Text, Field(min_length=1, max_length=200)]  # The name, as in `saxpy<float>`.
    code: str = Field(max_length=MAX_CODE_BYTES)  # A max_length makes pydantic check the encoding.
    grid: Axes  # The grid before the `grid_cap` knob is applied.
    block: Axes = ("block",)
    shared: Text = "0"  # Dynamic shared memory, in bytes.
    # The largest power of two that divides the address of each array argument, in bytes.
    alignment: Alignment = MAX_ALIGNMENT
    rtol: float | None = Field(default=None, ge=0, lt=1)
    atol: float | None = Field(default=None, ge=0, lt=1e300)
    # Inputs that are checked only on their described values, such as sorted ones.
    fixed_inputs: Annotated[tuple[ArgumentName, ...], BeforeValidator(_as_list)] = Field(
        default=(), max_length=MAX_ARGUMENTS
    )
    restrictions: Annotated[tuple[Text, ...], BeforeValidator(_as_list)] = Field(
        default=(), max_length=100
    )
    values: dict[Name, Text] = Field(default_factory=dict, max_length=100)
    constants: dict[Name, Text] = Field(default_factory=dict, max_length=20)
    start: dict[str, Text] = Field(default_factory=dict)
    sweep: dict[Name, Annotated[list[Text], BeforeValidator(_as_list)]] = Field(
        default_factory=dict
    )
    # The search time, in seconds.
    budget: float | None = Field(default=None, gt=0, le=MAX_BUDGET_SECONDS)
    arguments: tuple[ArgumentDescription, ...] = Field(max_length=MAX_ARGUMENTS)
    # The `__constant__` and `__device__` variables to fill before a launch.
    globals: tuple[ArgumentDescription, ...] = Field(default=(), max_length=MAX_ARGUMENTS)
    files: dict[str, str] = Field(default_factory=dict)  # The hash of each .npy file, by name.
    headers: dict[str, str] = Field(default_factory=dict)  # Each header's text, by relative path.
    include: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = Field(
        default=(), max_length=50
    )
    options: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = Field(
        default=(), max_length=50
    )
    sms: int = Field(default=GPUS[DEFAULT_GPU].sms, gt=0, lt=2**20)  # The target GPU's SM count.
    # This is another version of the kernel, which is used as the baseline.
    earlier: "KernelDescription | None" = None

    @field_validator("code", mode="before")
    @classmethod
    def _check_code_size(cls, code: Any) -> Any:
        if isinstance(code, str):
            check_source_size(code)
        return code

    @field_validator("globals", mode="before")
    @classmethod
    def _default_to_inputs(cls, variables: Any) -> Any:
        """Give the role `in` to each global variable that has none."""
        return [
            {"role": "in"} | variable if isinstance(variable, dict) else variable
            for variable in _as_list(variables)
        ]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Run the checks that the fields' own types cannot express."""
        if not re.fullmatch(r"[\w:]+\s*(<[\w:<>(),\s*+-]*>)?", self.kernel, re.ASCII):
            raise ValueError("should have a `kernel` name such as `saxpy` or `saxpy<float, 4>`")
        if "\0" in self.code:
            raise ValueError("should have `code` that is UTF-8 text")
        self._check_knob_names()
        check_headers_and_options(self.headers, self.options)
        self._check_arguments()
        return self

    def _check_knob_names(self) -> None:
        """Reject names that clash, and unknown knobs under `start` or `sweep`."""
        clashes = set(self.values) & (RESERVED_NAMES | set(self.constants))
        clashes |= set(self.constants) & (RESERVED_NAMES | _WORKLOAD_AXES)
        if clashes:
            raise ValueError(
                f"has a value or constant named `{min(clashes)}`, but that name is reserved or "
                "already in use. Choose another name"
            )
        if unknown := set(self.start) - set(LAUNCH_KNOBS):
            raise ValueError(
                f"lists `{min(unknown)[:40]}` under `start`, which takes only "
                f"{', '.join(LAUNCH_KNOBS)}"
            )
        knob_names = [*LAUNCH_KNOBS, *self.constants]
        if unknown := set(self.sweep) - set(knob_names):
            raise ValueError(
                f"sweeps `{min(unknown)}`, which is not a knob. The knobs are "
                f"{', '.join(knob_names)}"
            )

    def _check_arguments(self) -> None:
        """Reject duplicate names, unknown `fixed_inputs`, and a kernel that has no output."""
        names = [argument.name for argument in self.arguments_and_globals]
        if len(set(names)) < len(names):
            raise ValueError("has two arguments of the same name")
        if any(variable.offset != "0" for variable in self.globals):
            raise ValueError("gives an `offset` under `globals`, but only a pointer can have one")
        if any(variable.alignment for variable in self.globals):
            raise ValueError(
                "gives an `alignment` under `globals`, but the compiler chooses the alignment of "
                "global variables"
            )
        array_names = {argument.name for argument in self.arguments if argument.role}
        for argument in self.arguments:
            if argument.address_of and argument.address_of not in array_names:
                raise ValueError(
                    f"sets `{argument.name}` to the address of {quoted(argument.address_of)}, but "
                    "no array argument has that name"
                )
        if unknown := set(self.fixed_inputs) - {array.name for array in self.arrays}:
            raise ValueError(f"lists `{min(unknown)}` under `fixed_inputs`, but has no such array")
        if not any(argument.is_compared for argument in self.arguments_and_globals):
            raise ValueError(
                "has no output to check. Give at least one array the role `out` or `both`"
            )

    @property
    def arguments_and_globals(self) -> tuple[ArgumentDescription, ...]:
        """The kernel's arguments, followed by its global variables."""
        return *self.arguments, *self.globals

    @property
    def arrays(self) -> list[ArgumentDescription]:
        """The arguments and global variables that are arrays."""
        return [argument for argument in self.arguments_and_globals if argument.role]

    @property
    def misalignments(self) -> dict[str, int]:
        """How many bytes past a 256-byte boundary each array argument starts, by its name.

        That gives an array exactly the described alignment, or its element size if that is larger.
        """
        return {
            array.name: max(array.alignment or self.alignment, array.type.size) % MAX_ALIGNMENT
            for array in self.arguments
            if array.role
        }

    @property
    def starting_knobs(self) -> Knobs:
        """The starting configuration: the default launch knobs, `start` and `constants`."""
        values = {**LAUNCH_KNOBS, **self.start, **self.constants}
        return {name: parse_knob_value(name, value) for name, value in values.items()}

    @property
    def argument_expressions(self) -> list[str]:
        """The length of each array and the value of each scalar, including global variables."""
        return [
            argument.length or argument.value or "0"
            for argument in self.arguments_and_globals
            if not argument.address_of
        ]

    @property
    def names_in_sizes(self) -> set[str]:
        """The names that the launch sizes, the values and the arguments refer to."""
        expressions = [*self.grid, *self.block, self.shared, *self.values.values()]
        expressions += self.argument_expressions
        expressions += [argument.offset for argument in self.arguments]
        return {name for expression in expressions for name in referenced_names(expression)}

    @property
    def knobs_in_use(self) -> list[str]:
        """The knobs that can affect this kernel.

        `grid_cap` and the constants always count. `block` and `grain` count only if an expression
        or a template argument refers to them.
        """
        template_arguments = re.findall(r"[<,]\s*(\w+)", self.kernel)
        used = {"grid_cap", *self.constants, *self.names_in_sizes, *template_arguments}
        return [name for name in self.starting_knobs if name in used]

    def evaluate_names(self, knobs: Knobs) -> NamedValues:
        """Evaluate every name that expressions may use under this configuration.

        These are `sms`, the numeric and boolean knobs, `alignment`, the described values, and
        `blocks` (the number of blocks after the grid cap). A value may refer to earlier values.
        """
        names: dict[str, int | Fraction] = {SMS: self.sms, **_integer_knobs(knobs)}
        names["alignment"] = self.alignment
        for name, value in knobs.items():
            if value in ("true", "false"):
                names[name] = 1 if value == "true" else 0

        blocks_is_builtin = BLOCKS not in self.values and BLOCKS not in names
        needs_blocks: dict[str, str] = {}  # These values must wait until the grid is known.
        for name, expression in self.values.items():
            with error_context(f"The value of {name}"):
                if blocks_is_builtin and referenced_names(expression) & {BLOCKS, *needs_blocks}:
                    needs_blocks[name] = expression
                else:
                    names[name] = evaluate_expression(expression, names)
        if blocks_is_builtin:
            with error_context("The grid size"):
                grid_x, *other_axes = (evaluate_integer(axis, names) for axis in self.grid)
            names[BLOCKS] = apply_grid_cap(grid_x, knobs, self.sms) * math.prod(other_axes)
        for name, expression in needs_blocks.items():
            with error_context(f"The value of {name}"):
                names[name] = evaluate_expression(expression, names)
        return names

    def broken_restriction(self, knobs: Knobs) -> str:
        """Return a restriction that this configuration violates, or "" if it meets them all.

        Restrictions on knobs alone are checked first, since they may exist to rule out
        configurations whose sizes cannot be evaluated.
        """
        integer_knobs = _integer_knobs(knobs)
        remaining = []
        for restriction in self.restrictions:
            if not referenced_names(restriction) <= integer_knobs.keys():
                remaining.append(restriction)
            elif not evaluate_expression(restriction, integer_knobs):
                return restriction
        names = self.evaluate_names(knobs) if remaining else {}
        for restriction in remaining:
            if not evaluate_expression(restriction, names):
                return restriction
        return ""


def _integer_knobs(knobs: Knobs) -> dict[str, int]:
    return {name: value for name, value in knobs.items() if isinstance(value, int)}


def check_source_size(code: str, name: str = "The source") -> None:
    """Raise InputError if a source is past the limit, whether it is a file, pasted or inline."""
    if len(code) > MAX_CODE_BYTES:
        raise InputError(
            f"{name} is past the limit of {format_bytes(MAX_CODE_BYTES)} for source code. Leave "
            "out the kernels that you do not need, or move code into headers."
        )


def check_header_size(headers: Mapping[str, str]) -> None:
    """Raise InputError if the headers together are past their size limit."""
    if sum(map(len, headers.values())) > MAX_HEADER_BYTES:
        raise InputError(
            f"The headers are past the limit of {format_bytes(MAX_HEADER_BYTES)}. To use a "
            "library's headers, list its folder under `include` instead."
        )


def check_headers_and_options(headers: Mapping[str, str], options: Iterable[str]) -> None:
    """Raise InputError for a compiler option or a header that is not allowed."""
    for option in options:
        if not _OPTION.fullmatch(option):
            raise InputError(
                f"The compiler option {quoted(option)} is not allowed. Allowed options include -D, "
                "-U, -std=, -O, --use_fast_math and --maxrregcount=, each written without spaces."
            )
    check_header_size(headers)
    for name in headers:
        if not is_header_path(name):
            raise InputError(
                f"{quoted(name)} is not a valid header path. Use a path relative to the source "
                "file, with a suffix such as .h or .cuh."
            )


def is_header_path(name: str) -> bool:
    """Return whether this is a relative path to a header that stays within the build's folder."""
    component = r"[\w+-][\w.+ -]{0,99}"
    suffix = "h|hh|hpp|hxx|cuh|cu|inl|inc|tpp"
    path = rf"(\.\./){{0,{MAX_PARENT_FOLDERS}}}({component}/){{0,9}}{component}\.({suffix})"
    return bool(re.fullmatch(path, name)) and name != SOURCE_FILE_NAME
