"""Evaluate C++ expressions as a compiler would, respecting each integer's width and sign.

This is how the sizes in a pasted launch are computed, and how an overflow in them is detected. A
value is a number or a dim3. Anything that cannot be evaluated gives None, which means unknown.
"""

import math
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tree_sitter import Node

from gridstride.explore.limits.cpp_syntax import (
    bare_name,
    descendants,
    field_text,
    first_operand,
    operands,
    parse_expression,
)
from gridstride.kernels.runtime.source_text import text_of


@dataclass(frozen=True)
class NumberType:
    """A C++ integer or floating-point type."""

    name: str
    bits: int
    is_signed: bool = True
    is_float: bool = False


INT = NumberType("int", 32)
UNSIGNED = NumberType("unsigned", 32, is_signed=False)
LONG = NumberType("long long", 64)
SIZE_T = NumberType("size_t", 64, is_signed=False)
DOUBLE = NumberType("double", 64, is_float=True)


@dataclass(frozen=True)
class Number:
    """A number with its C++ type."""

    value: int | float
    type: NumberType = INT
    overflow: str = ""  # This message describes the first overflow in computing the value, if any.


Dim3 = tuple[Number | None, ...]  # Axes that are omitted are 1.
Value = Number | Dim3 | None

# These limits keep recursive macros and functions from hanging the checker.
_MAX_EXPRESSION_LENGTH = 4000  # This counts characters, after macros are expanded.
_MAX_STEPS_PER_TEXT = 20_000  # A step is a macro expansion or a function call.
_MAX_EXPANSIONS_PER_EXPRESSION = 100
_MAX_CALL_DEPTH = 8

# These are the sizes in bytes of the types that `number_type` does not cover.
_OTHER_TYPE_SIZES = {
    "bool": 1,
    **dict.fromkeys(("half", "__half", "__nv_bfloat16", "nv_bfloat16"), 2),
    **dict.fromkeys(("half2", "__half2"), 4),
    "cuComplex": 8,
    "cuDoubleComplex": 16,
}
_INTEGER_KEYWORDS = {"unsigned", "signed", "uint", "int", "long", "short", "char"}
_BITS_BY_KEYWORD = {"long": 64, "short": 16, "char": 8}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_FLOAT_FUNCTIONS: dict[str, Callable[[float], float]] = {
    **dict.fromkeys(("ceil", "ceilf"), math.ceil),
    **dict.fromkeys(("floor", "floorf"), math.floor),
    **dict.fromkeys(("sqrt", "sqrtf"), math.sqrt),
}


@dataclass(frozen=True)
class Macro:
    """A `#define`."""

    body: str
    parameters: tuple[str, ...] | None = None  # This is None for an object-like macro.


@dataclass(frozen=True)
class CppFunction:
    """A function whose body is one `return`, such as a division that rounds up."""

    return_type: str
    parameters: tuple[tuple[str, str], ...]  # Each parameter has a type and a name.
    expression: str


def number_type(name: str) -> NumberType | None:
    """Parse a type's name, such as "const unsigned long". Return None if it is not numeric."""
    keywords = set(name.replace("std::", "").split()) - {"const", "constexpr", "static", "volatile"}
    if len(keywords) == 1:
        (keyword,) = keywords
        if fixed_width := re.fullmatch(r"(u?)int(8|16|32|64)_t", keyword):
            return NumberType(keyword, int(fixed_width[2]), is_signed=not fixed_width[1])
        if keyword == "size_t":
            return SIZE_T
        if keyword in ("float", "double"):
            return NumberType(keyword, 32 if keyword == "float" else 64, is_float=True)
    if not keywords or not keywords <= _INTEGER_KEYWORDS:
        return None
    bits = next((bits for keyword, bits in _BITS_BY_KEYWORD.items() if keyword in keywords), 32)
    is_signed = keywords.isdisjoint({"unsigned", "uint"})
    return NumberType(" ".join(name.split()), bits, is_signed)


def convert(value: Value, target: NumberType, source: str) -> Number | None:
    """Convert a number to the `target` type, wrapping around as the hardware does.

    An overflow is recorded in the result, in a message that quotes the expression `source`.
    Converting a negative number to an unsigned type does not count as an overflow.
    """
    if not isinstance(value, Number) or not math.isfinite(value.value):
        return None
    if target.is_float:
        return Number(float(value.value), target, value.overflow)
    exact = math.trunc(value.value)
    minimum = -(2 ** (target.bits - 1)) if target.is_signed else 0
    wrapped = (exact - minimum) % 2**target.bits + minimum
    overflow = value.overflow
    if wrapped != exact and (exact > 0 or target.is_signed) and not overflow:
        expression = " ".join(source.split())[:80]
        overflow = (
            f"`{expression}` is {exact:,}, which overflows `{target.name}` and becomes {wrapped:,}."
        )
    return Number(wrapped, target, overflow)


def as_dim3(value: Value, source: str) -> Dim3 | None:
    """Convert a number or a tuple to a dim3, whose axes are unsigned ints."""
    if value is None:
        return None
    axes = value if isinstance(value, tuple) else (value,)
    if not axes:  # A default-constructed dim3 is all ones.
        return (Number(1, UNSIGNED),)
    return tuple(convert(axis, UNSIGNED, source) for axis in axes)


class CppEvaluator:
    """An evaluator of expressions, given the macros, functions and variables that are in scope.

    A macro or function is None if it cannot be used, for example because it is defined twice.
    """

    def __init__(self) -> None:
        self.macros: dict[str, Macro | None] = {}
        self.functions: dict[str, CppFunction | None] = {}
        self.variables = ChainMap[str, Value]()
        self._steps = 0
        self._call_depth = 0

    def evaluate(self, text: str) -> Value:
        """Return the value of an expression, or None if it cannot be determined."""
        return self._evaluate_node(self._parse_and_expand(text))

    def cast(self, value: Value, type_name: str, source: str) -> Value:
        """Convert a value to dim3, a numeric type or `auto`. Any other type gives None."""
        if type_name == "dim3":
            return as_dim3(value, source)
        if isinstance(value, tuple) and len(value) == 1 and type_name != "auto":
            value = value[0]  # This is brace initialisation, as in `int n{4}`.
        if target := number_type(type_name):
            return convert(value, target, source)
        return value if type_name == "auto" else None

    def size_of(self, type_name: str) -> int | None:
        """Return `sizeof` a scalar or CUDA vector type, or None if the type is unknown."""
        if macro := self.macros.get(type_name):
            type_name = macro.body.strip()
        if vector := re.fullmatch(r"(u?)(char|short|int|float|double)([234])", type_name):
            return int(vector[3]) * (self.size_of(vector[2]) or 0)
        numeric = number_type(type_name)
        return numeric.bits // 8 if numeric else _OTHER_TYPE_SIZES.get(type_name)

    def _parse_and_expand(self, text: str) -> Node | None:
        """Parse an expression, replacing macros with their text as the preprocessor does.

        Return None for a syntax error or an ambiguous macro, or if a size limit is reached.
        """
        for _ in range(_MAX_EXPANSIONS_PER_EXPRESSION):
            self._steps += 1
            if self._steps > _MAX_STEPS_PER_TEXT or len(text) > _MAX_EXPRESSION_LENGTH:
                return None
            root = parse_expression(text)
            if not root:
                return None
            identifiers = (node for node in descendants(root) if node.type == "identifier")
            use = next((node for node in identifiers if text_of(node) in self.macros), None)
            if not use:
                return root
            macro = self.macros[text_of(use)]
            if not macro:
                return None
            body = macro.body
            if macro.parameters is not None:
                use = use.parent or use  # The whole call is replaced, and not just the name.
                arguments = map(text_of, operands(use.child_by_field_name("arguments")))
                body = _substitute(body, dict(zip(macro.parameters, arguments, strict=False)))
            source = root.text or b""
            before = source[: use.start_byte - root.start_byte].decode()
            after = source[use.end_byte - root.start_byte :].decode()
            text = f"{before} {body}\n{after}"
        return None

    def _evaluate_node(self, node: Node | None) -> Value:
        """Evaluate a syntax node whose macros have already been expanded."""
        if node is None:
            return None
        child = node.child_by_field_name
        match node.type:
            case "number_literal":
                return _parse_literal(text_of(node))
            case "identifier":
                return self.variables.get(text_of(node))
            case "parenthesized_expression":
                return self._evaluate_node(first_operand(node))
            case "initializer_list":
                return self._evaluate_axes(operands(node))
            case "compound_literal_expression" | "cast_expression":
                operand = self._evaluate_node(child("value"))
                return self.cast(operand, field_text(node, "type"), text_of(node))
            case "field_expression":
                owner = self._evaluate_node(child("argument"))
                axis = field_text(node, "field")
                if isinstance(owner, tuple) and axis in ("x", "y", "z"):
                    all_axes = (*owner, Number(1, UNSIGNED), Number(1, UNSIGNED))
                    return all_axes["xyz".index(axis)]
            case "sizeof_expression":
                size = self.size_of(text_of(operands(node)[0]).strip("() \n"))
                return Number(size, SIZE_T) if size else None
            case "unary_expression" if field_text(node, "operator") in ("+", "-"):
                operand = self._evaluate_node(child("argument"))
                return apply_operator(
                    Number(0), field_text(node, "operator"), operand, text_of(node)
                )
            case "binary_expression":
                left = self._evaluate_node(child("left"))
                right = self._evaluate_node(child("right"))
                return apply_operator(left, field_text(node, "operator"), right, text_of(node))
            case "conditional_expression":
                condition = self._evaluate_node(child("condition"))
                if isinstance(condition, Number):
                    return self._evaluate_node(
                        child("consequence" if condition.value else "alternative")
                    )
            case "call_expression":
                return self._evaluate_call(node)
        return None

    def _evaluate_axes(self, nodes: Sequence[Node]) -> Dim3 | None:
        """Evaluate the arguments of a constructor or a brace list as the axes of a dim3."""
        values = [self._evaluate_node(node) for node in nodes]
        if len(values) == 1 and not isinstance(values[0], Number):
            return values[0]  # This copies another dim3, or an unknown value that may be one.
        if len(values) > 3:
            return None
        return tuple(value if isinstance(value, Number) else None for value in values)

    def _evaluate_call(self, node: Node) -> Value:
        """Evaluate a cast, a dim3 constructor, a user's function or a common maths function."""
        callee = node.child_by_field_name("function")
        name = bare_name(callee)
        arguments = operands(node.child_by_field_name("arguments"))
        if name == "static_cast":
            name = text_of(callee).partition("<")[2].rstrip("> ").strip()
        if name == "dim3" or number_type(name):
            return self.cast(self._evaluate_axes(arguments), name, text_of(node))
        values = [self._evaluate_node(argument) for argument in arguments]
        if name in self.functions:
            return self._call_function(self.functions[name], values)
        match name, values:
            case "min" | "max", [Number() as left, Number() as right]:
                choose = min if name == "min" else max
                common_type = _common_type(left.type, right.type)
                overflow = left.overflow or right.overflow
                return Number(choose(left.value, right.value), common_type, overflow)
            case "ceil_div", [Number() as left, Number() as right] if right.value:
                return replace(left, value=-(-left.value // right.value))
            case _, [Number() as number] if name in _FLOAT_FUNCTIONS and number.value >= 0:
                return Number(float(_FLOAT_FUNCTIONS[name](number.value)), DOUBLE, number.overflow)
        return None

    def _call_function(self, function: CppFunction | None, values: Sequence[Value]) -> Value:
        """Evaluate a function's return expression, which sees only its arguments and globals."""
        if not function or len(values) != len(function.parameters):
            return None
        if self._call_depth >= _MAX_CALL_DEPTH:
            return None
        arguments = {
            name: self.cast(value, type_name, name)
            for (type_name, name), value in zip(function.parameters, values, strict=True)
        }
        caller_scopes = self.variables
        global_scope = caller_scopes.maps[-1]
        self.variables = ChainMap(arguments, global_scope)
        self._call_depth += 1
        result = self.evaluate(function.expression)
        self._call_depth -= 1
        self.variables = caller_scopes
        return self.cast(result, function.return_type, function.expression)


def apply_operator(left: Value, symbol: str, right: Value, source: str) -> Number | None:
    """Apply a binary operator after C's usual arithmetic conversions.

    Return None if an operand is unknown or the operation is undefined, as division by zero is.
    `source` is the expression to quote if the result overflows.
    """
    if not isinstance(left, Number) or not isinstance(right, Number):
        return None
    is_shift = symbol in ("<<", ">>")
    common = _common_type(left.type, INT if is_shift else right.type)
    first = left.value
    second = right.value
    if not (common.is_signed or is_shift):
        first %= 2**common.bits
        second %= 2**common.bits
    overflow = left.overflow or right.overflow
    if symbol in _COMPARISONS:
        return Number(int(_COMPARISONS[symbol](first, second)), INT, overflow)
    if is_shift and not 0 <= second < 64:
        return None
    try:
        if symbol == "/" and common.is_float:
            result = first / second
        elif symbol in ("/", "%"):
            quotient = abs(first) // abs(second)  # C rounds towards zero, unlike Python.
            if (first < 0) != (second < 0):
                quotient = -quotient
            result = quotient if symbol == "/" else first - quotient * second
        else:
            result = _OPERATORS[symbol](first, second)
    except (ArithmeticError, KeyError, TypeError):
        return None
    return convert(Number(result, common, overflow), common, source)


def _common_type(left: NumberType, right: NumberType) -> NumberType:
    """Return the type in which two operands are combined. All floats are treated as doubles."""
    if left.is_float or right.is_float:
        return DOUBLE
    return max(INT, left, right, key=lambda candidate: (candidate.bits, not candidate.is_signed))


def _parse_literal(text: str) -> Number | None:
    """Parse a C++ integer or floating-point literal, and give it its type."""
    text = text.replace("'", "").lower()
    integer = re.fullmatch(
        r"([-+]?)(0x[\da-f]{1,16}|0b[01]{1,64}|0[0-7]*|[1-9]\d{0,18})([ul]*)", text
    )
    if not integer:
        try:
            return convert(Number(float(text.rstrip("fl"))), DOUBLE, text)
        except ValueError:
            return None
    sign, digits, suffix = integer.groups()
    is_octal = digits.isdigit() and digits.startswith("0")
    value = int(digits, 8 if is_octal else 0)
    if "u" in suffix:
        literal_type = SIZE_T if "l" in suffix or value >= 2**32 else UNSIGNED
    else:
        literal_type = LONG if "l" in suffix or value >= 2**31 else INT
    return Number(-value if sign == "-" else value, literal_type)


def _substitute(body: str, arguments: dict[str, str]) -> str:
    """Replace each parameter in a macro's body with its argument."""
    return re.sub(r"\w+", lambda word: arguments.get(word[0], word[0]), body)
