"""Extract launches from pasted Python (Numba, CuPy, PyCUDA, Triton, Warp) and Julia (CUDA.jl).

The code is parsed with `ast` and never executed. Simple arithmetic is evaluated, and any other
value is None, which means unknown.
"""

import ast
import math
import operator
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from gridstride.explore.limits.launch_code import UNKNOWN_SIZES, LaunchCode, Sizes
from gridstride.kernels.planning.specs import WARP_SIZE
from gridstride.kernels.units import ceil_div

_MAX_STATEMENT_LINES = 60
# These limits keep an expression such as 9**9**9 from hanging the checker.
_MAX_MAGNITUDE = 2**63
_MAX_EXPONENT = 64
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("cdiv", "ceil_div", "cld"), ceil_div),
    **dict.fromkeys(("int", "Int"), int),
    **dict.fromkeys(("div", "fld"), operator.floordiv),
    "next_power_of_2": lambda number: 1 << (number - 1).bit_length(),
    "ceil": math.ceil,
    "floor": math.floor,
    "min": min,
    "max": max,
}


def read_python(text: str) -> LaunchCode:
    """Extract the launches in Python code, and any CuPy opt-in to more shared memory."""
    script = _Script(text)
    code = LaunchCode()
    for node in script.nodes:
        match node:
            case ast.Call(func=ast.Subscript(slice=subscript)):
                _read_indexed_launch(script, node, subscript, code)
            case ast.Call():
                _read_call(script, node, code)
            case ast.Assign(targets=[ast.Attribute(attr="max_dynamic_shared_size_bytes")]):
                code.add("opt_in", True)
                size = script.integer(node.value)
                if size is not None:
                    code.add("max_dynamic_shared", size)
    return code


def read_julia(text: str) -> LaunchCode:
    """Read `@cuda threads=… blocks=… k(x)`, by rewriting its arithmetic as Python."""
    text = text.replace("÷", "//").replace("^", "**")
    # Remove prompts, `const`, and the type in `ceil(Int, x)`.
    text = re.sub(r"(?m)^[ \t]*(julia> |const )|\b(?<=ceil\()Int\d*,", "", text)
    text = re.sub(r"sizeof\((?:Float|U?Int)(\d{1,3})\)", r"(\1 // 8)", text)
    launches = re.findall(r"@cuda (.{0,600})", text)
    script = _Script(re.sub(r".*@cuda .*", "", text), first_index=1)
    code = LaunchCode()
    for launch in launches:
        options = _julia_options(launch)
        if not options.keys() & {"threads", "blocks"}:
            continue
        code.has_launch = True
        script.add_sizes(code, "grid", options.get("blocks", ast.Constant(1)))
        script.add_sizes(code, "block", options.get("threads", ast.Constant(1)))
        if "shmem" in options:
            script.add_integer(code, "dynamic_shared", options["shmem"])
        if "cooperative" in options and ast.unparse(options["cooperative"]) == "true":
            code.add("cooperative", True)
    return code


def _julia_options(launch: str) -> dict[str, ast.expr]:
    """Parse the `name=value` options that follow `@cuda`.

    Only spaces separate them, so a value is taken to be the longest run of words after its `=`
    that parses as one expression.
    """
    options = {}
    for option in re.finditer(r"\b(threads|blocks|shmem|cooperative)\s*=\s*", launch):
        words = launch[option.end() :].split()
        value: ast.expr = ast.Name(words[0] if words else "")
        for count in range(1, len(words) + 1):
            match _parse(" ".join(words[:count])):
                case [ast.Expr(value=expression)]:
                    value = expression
        options[option[1]] = value
    return options


def _read_indexed_launch(
    script: "_Script", call: ast.Call, subscript: ast.expr, code: LaunchCode
) -> None:
    """Read Numba's `k[grid, block, stream, bytes](…)` or Triton's `k[grid](…)`."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if isinstance(subscript, ast.Tuple) and _is_numba_launch(script, call, subscript):
        parts = subscript.elts
        code.has_launch = True
        script.add_sizes(code, "grid", parts[0])
        script.add_sizes(code, "block", parts[1])
        if len(parts) > 3:
            script.add_integer(code, "dynamic_shared", parts[3])
        return
    # Triton passes the call's keywords to a grid that is a function.
    meta = {name: value for name, value in keywords.items() if name}
    grid = script.value(subscript, meta)
    is_named_grid = isinstance(subscript, ast.Name) and "grid" in subscript.id
    if not (isinstance(grid, tuple) or is_named_grid or "num_warps" in keywords):
        return
    code.has_launch = True
    code.add("grid", _as_sizes(grid), ast.unparse(subscript))
    warps = script.integer(keywords["num_warps"]) if "num_warps" in keywords else None
    code.add("block", UNKNOWN_SIZES if warps is None else (WARP_SIZE * warps,))
    code.add("dynamic_shared", None)  # Triton's compiler chooses the size, and opts in to it.
    code.add("opt_in", True)


def _is_numba_launch(script: "_Script", call: ast.Call, subscript: ast.Tuple) -> bool:
    """Tell Numba's `k[grid, block](…)` from Triton's `k[(x, y)](…)`, which has the same tree."""
    parts = subscript.elts
    if len(parts) < 2:
        return False
    if any(script.is_tuple(part) for part in parts):
        return True  # A Triton grid never has a tuple inside it.
    if call.keywords:
        return False  # A Numba launch takes no keywords.
    # The tree does not record parentheses, but they make the tuple extend beyond its elements.
    tuple_end = (subscript.end_lineno, subscript.end_col_offset)
    last_part_end = (parts[-1].end_lineno, parts[-1].end_col_offset)
    has_parentheses = tuple_end != last_part_end and subscript.col_offset != parts[0].col_offset
    return script.mentions_numba or not has_parentheses


def _read_call(script: "_Script", call: ast.Call, code: LaunchCode) -> None:
    """Read CuPy's `k(grid, block, args)`, PyCUDA's `k(…, block=…)` or Warp's `launch(…)`."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if "block_dim" in keywords and _called_name(call).startswith("launch"):
        code.has_launch = True
        code.add("grid", UNKNOWN_SIZES)
        script.add_sizes(code, "block", keywords["block_dim"])
        code.add("dynamic_shared", None)
        code.add("opt_in", True)
        return
    if "block" in keywords and ("grid" in keywords or script.is_tuple(keywords["block"])):
        grid = keywords.get("grid", ast.Constant(1))
        block = keywords["block"]
    elif _is_positional_cupy_launch(script, call):
        grid, block = call.args[:2]
    else:
        return
    code.has_launch = True
    script.add_sizes(code, "grid", grid)
    script.add_sizes(code, "block", block)
    for name in keywords.keys() & {"shared_mem", "shared", "shmem_size"}:
        script.add_integer(code, "dynamic_shared", keywords[name])


def _is_positional_cupy_launch(script: "_Script", call: ast.Call) -> bool:
    """Return whether a call looks like `k(grid, block, args)`, with tuples for grid and block."""
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    positional_count = 2 if "args" in keywords else 3
    if len(call.args) != positional_count or not all(map(script.is_tuple, call.args[:2])):
        return False
    kernel_arguments = keywords.get("args", call.args[-1])
    return script.is_tuple(kernel_arguments) or "arg" in ast.unparse(call.args[-1])


class _Script:
    """The statements in a text, and the values of the names that it assigns exactly once.

    `first_index` is the index of a tuple's first element: 0 in Python, and 1 in Julia.
    """

    def __init__(self, text: str, first_index: int = 0) -> None:
        self.mentions_numba = "numba" in text or "cuda.jit" in text
        self.nodes = [node for statement in _statements(text) for node in ast.walk(statement)]
        self._first_index = first_index
        self._values: dict[str, Any] = {}
        self._expressions: dict[str, ast.expr] = {}
        assignment_counts = Counter[str]()
        for node in self.nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()):
                    assignment_counts[name] += 1
                case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store()):
                    assignment_counts[name] += 1
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._bind(target, value)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._bind(target, value)
                case ast.FunctionDef() if _is_host_function(node):
                    assignment_counts.update(argument.arg for argument in node.args.args)
        for name, count in assignment_counts.items():
            if count > 1:
                self._expressions.pop(name, None)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        """Record the expression that is assigned to a name, or to each name of a tuple."""
        if isinstance(target, ast.Name):
            self._expressions[target.id] = value
        elif isinstance(target, ast.Tuple):
            for index, element in enumerate(target.elts, self._first_index):
                self._bind(element, ast.Subscript(value, ast.Constant(index)))

    def add_sizes(self, code: LaunchCode, name: str, node: ast.expr) -> None:
        """Evaluate `node` as a grid or a block, and add it to `code` as the parameter `name`."""
        code.add(name, _as_sizes(self.value(node)), ast.unparse(node))

    def add_integer(self, code: LaunchCode, name: str, node: ast.expr) -> None:
        """Evaluate `node` as an integer, and add it to `code` as the parameter `name`."""
        code.add(name, self.integer(node), ast.unparse(node))

    def integer(self, node: ast.expr) -> int | None:
        """Evaluate `node`, and return None unless the result is an integer."""
        value = self.value(node)
        return value if isinstance(value, int) else None

    def is_tuple(self, node: ast.expr) -> bool:
        return isinstance(self.value(node), tuple)

    def value(self, node: ast.expr, meta: dict[str, ast.expr] | None = None) -> Any:
        """Evaluate `node` to a number or a tuple, or to None if the text does not determine it.

        `meta` holds a Triton launch's keywords, which a grid lambda reads as `meta["BLOCK"]`.
        """
        try:
            value = self._evaluate(node, meta or {})
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return None
        if isinstance(value, int | float):
            return value if abs(value) < _MAX_MAGNITUDE else None
        return value if isinstance(value, tuple) else None

    def _evaluate(self, node: ast.expr, meta: dict[str, ast.expr]) -> Any:
        """Evaluate one node. An unknown name or operand raises an error that `value` catches."""
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return number
            case ast.Name(id=name):
                if isinstance(self._expressions[name], ast.Lambda):
                    return self.value(self._expressions[name], meta) if meta else None
                if name not in self._values:
                    self._values[name] = None  # This makes a circular definition unknown.
                    self._values[name] = self.value(self._expressions[name])
                return self._values[name]
            case ast.Tuple(elts=elements) | ast.List(elts=elements):
                if any(isinstance(element, ast.Starred) for element in elements):
                    return UNKNOWN_SIZES
                return tuple(self.value(element, meta) for element in elements)
            case ast.Lambda(body=body):
                return self.value(body, meta) if isinstance(body, ast.Tuple) else None
            case ast.Subscript(slice=ast.Constant(value=str() as key)):
                return self.value(meta[key])
            case ast.Subscript(value=sequence, slice=ast.Constant(value=int() as index)):
                return self.value(sequence)[index - self._first_index]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self.value(operand, meta)
            case ast.BinOp(left=left, op=operation, right=right):
                first = self.value(left, meta)
                second = self.value(right, meta)
                if isinstance(first, tuple) or isinstance(second, tuple):
                    return None
                if isinstance(operation, ast.Pow | ast.LShift) and second > _MAX_EXPONENT:
                    return None
                return _OPERATORS[type(operation)](first, second)
            case ast.Call(args=arguments, keywords=[]):
                function = _FUNCTIONS[_called_name(node)]
                return function(*(self.value(argument, meta) for argument in arguments))
        return None


def _is_host_function(function: ast.FunctionDef) -> bool:
    """Return whether a function is host code, judging by its lack of a `jit` decorator.

    Only a host function can hold a launch, so only its parameters can shadow the launch's names.
    """
    return not any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)


def _called_name(call: ast.Call) -> str:
    """Return the called function's name without its module: "cdiv" for `triton.cdiv(a, b)`."""
    return ast.unparse(call.func).rpartition(".")[2]


def _as_sizes(value: Any) -> Sizes:
    """Convert an evaluated grid or block to axis sizes. A non-integer axis is unknown."""
    sizes = value if isinstance(value, tuple) else (value,)
    if value is None or not 1 <= len(sizes) <= 3:
        return UNKNOWN_SIZES
    return tuple(size if isinstance(size, int) else None for size in sizes)


def _statements(text: str) -> Iterator[ast.stmt]:
    """Yield the text's statements. If it is mixed with prose, yield those that parse alone."""
    text = re.sub(r"(?m)^[ \t]*(>>>|\.\.\.) ", "", text).replace("…", "...")
    if statements := _parse(textwrap.dedent(text)):
        yield from statements
        return
    lines = text.splitlines()
    start = 0
    while start < len(lines):
        end = _end_of_statement(lines, start)
        source = "\n".join(lines[start:end]).strip()
        parsed = _parse(f"{source} pass" if source.endswith(":") else source)
        yield from parsed
        start = end if parsed else start + 1


def _end_of_statement(lines: list[str], start: int) -> int:
    """Return the index after the line that closes all the brackets opened from line `start`."""
    depth = 0
    for end, line in enumerate(lines[start : start + _MAX_STATEMENT_LINES], start + 1):
        depth += line.count("(") + line.count("[") - line.count(")") - line.count("]")
        if depth <= 0:
            return end
    return start + 1


def _parse(source: str) -> list[ast.stmt]:
    """Parse Python source, and return no statements if it is invalid."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
