"""Evaluating the arithmetic expressions in a kernel's description, such as `ceil(n / block)`.

The text is parsed and its syntax tree is walked. It is never executed. Values are exact fractions.

Division follows C: `(n + block - 1) / block` truncates and `1.0 / n` does not. Inside `ceil()`,
division is always exact. `^` raises to a power.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

from gridstride.kernels.errors import InputError, quoted

NamedValues = Mapping[str, int | Fraction]

_MAX_CHARACTERS = 200
_MAX_BITS = 1100  # This is enough for any double.
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS = ("ceil", "min", "max")
_SYNTAX_HINT = (
    "Use numbers, names, parentheses, the operators `+ - * / % ^ <<`, comparisons, `and`, `or`, "
    "and the functions ceil, min and max."
)


class Real(Fraction):
    """A value that C would hold in a float, so that dividing it never truncates."""


@lru_cache(maxsize=1024)
def parse_arithmetic(text: str) -> ast.expr:
    """Parse an expression into a Python syntax tree. Raises InputError if it is malformed."""
    if not text.strip():
        raise InputError("A value is missing. Give a number or an expression.")
    if len(text) > _MAX_CHARACTERS:
        raise InputError(
            f"{quoted(text)} is longer than {_MAX_CHARACTERS} characters. Move part of it into a "
            "named value."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_to_python_syntax(text), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{quoted(text)} is not arithmetic. {_SYNTAX_HINT}") from None
    if isinstance(tree, ast.Tuple):
        raise InputError(
            f"The expression {quoted(text)} has several values. Write one value, without commas."
        )
    return tree


def _to_python_syntax(text: str) -> str:
    """Translate C's literals and logical operators, and `^` and `×`, into Python's."""
    # A literal such as 1e6 is meant as a count, so it must stay an integer.
    text = re.sub(r"(?<![\w.])(\d+)e(\d{1,2})\b", r"(\1 * 10^\2)", text)
    # Drop the suffixes of literals such as 2.0f and 1ull.
    text = re.sub(r"(?<![\w.])([\d.]+(?:e[+-]?\d+)?)(?:f|u?l{0,2})\b", r"\1", text, flags=re.I)
    text = text.replace("&&", " and ").replace("||", " or ")
    text = re.sub(r"!(?!=)", " not ", text)
    return text.replace("^", "**").replace("×", "*").strip()


def referenced_names(text: str) -> set[str]:
    """Return the names that an expression refers to, apart from its functions."""
    nodes = ast.walk(parse_arithmetic(text))
    return {node.id for node in nodes if isinstance(node, ast.Name)} - set(FUNCTIONS)


def divisors_in(text: str) -> list[str]:
    """Return the expressions by which an expression divides, or takes a remainder."""
    return [
        ast.unparse(node.right)
        for node in ast.walk(parse_arithmetic(text))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod)
    ]


def evaluate_expression(text: str, names: NamedValues, exact: bool = False) -> Fraction:
    """Evaluate an expression. Raises InputError if it cannot be evaluated.

    With `exact`, as for a floating-point argument, `1 / 3` is one third rather than 0.
    """
    tree = parse_arithmetic(text)
    try:
        return _evaluate(tree, names, exact)
    except ZeroDivisionError:
        raise InputError(
            f"{quoted(text)} divides by zero. Change the expression or the values that it uses."
        ) from None
    except OverflowError:
        raise InputError(
            f"The result of {quoted(text)} is too large. Use smaller values."
        ) from None
    except InputError as error:
        raise InputError(f"In {quoted(text)}, {error}") from None


def evaluate_integer(text: str, names: NamedValues) -> int:
    """Evaluate an expression. Raises InputError unless the result is an integer."""
    value = evaluate_expression(text, names)
    if value.denominator != 1:
        raise InputError(f"{quoted(text)} is not a whole number. Round it with ceil().")
    return int(value)


def _evaluate(node: ast.expr, names: NamedValues, exact: bool) -> Fraction:
    """Evaluate a syntax tree recursively. Comparisons and logical operators give 0 or 1."""
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            if isinstance(number, int):
                return Fraction(number)
            if math.isinf(number):
                raise OverflowError
            return Real(repr(number))  # Going through text keeps 0.1 exactly one tenth.
        case ast.Name(id=name) if name in names:
            value = names[name]
            return value if isinstance(value, Real) else Fraction(value)
        case ast.Name(id=name):
            alternatives = ", ".join(names) or "a number"
            raise InputError(
                f"the name `{name}` has no value. Give it a value, or use {alternatives} instead."
            )
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            value = _evaluate(operand, names, exact)
            return Real(-value) if isinstance(value, Real) else -value
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return Fraction(not _evaluate(operand, names, exact))
        case ast.BinOp():
            left = _evaluate(node.left, names, exact)
            right = _evaluate(node.right, names, exact)
            is_real = isinstance(left, Real) or isinstance(right, Real)
            result = _apply_operator(node.op, left, right, exact or is_real)
            if _bit_length(result) > _MAX_BITS:
                raise OverflowError
            return Real(result) if is_real else result
        case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
            sides = [_evaluate(side, names, exact) for side in (node.left, *node.comparators)]
            holds = (_COMPARISONS[type(op)](sides[i], sides[i + 1]) for i, op in enumerate(ops))
            return Fraction(all(holds))
        case ast.BoolOp():
            combine = all if isinstance(node.op, ast.And) else any
            return Fraction(combine(_evaluate(operand, names, exact) for operand in node.values))
        case ast.Call(func=ast.Name(id="ceil"), args=[argument], keywords=[]):
            return Fraction(math.ceil(_evaluate(argument, names, exact=True)))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_], keywords=[]):
            values = [_evaluate(argument, names, exact) for argument in node.args]
            return min(values) if name == "min" else max(values)
    raise InputError(f"{quoted(ast.unparse(node))} is not supported. {_SYNTAX_HINT}")


def _apply_operator(op: ast.operator, left: Fraction, right: Fraction, exact: bool) -> Fraction:
    """Apply a binary operator. Dividing two integers truncates, unless `exact` is set."""
    if type(op) in _OPERATORS:
        return Fraction(_OPERATORS[type(op)](left, right))
    if isinstance(op, ast.Div):
        both_integers = left.denominator == right.denominator == 1
        return Fraction(math.trunc(left / right)) if both_integers and not exact else left / right
    if not isinstance(op, ast.Pow | ast.LShift | ast.RShift) or right.denominator != 1:
        raise InputError(f"an operator or a fractional power is not supported. {_SYNTAX_HINT}")
    if isinstance(op, ast.Pow):
        return _power(left, int(right))
    factor = _power(Fraction(2), int(right))
    return left * factor if isinstance(op, ast.LShift) else Fraction(left // factor)


def _power(base: Fraction, exponent: int) -> Fraction:
    """Compute a power. Raises OverflowError before spending time on a huge result."""
    if abs(exponent) * max(_bit_length(base) - 1, 1) > _MAX_BITS:
        raise OverflowError
    return base**exponent


def _bit_length(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())
