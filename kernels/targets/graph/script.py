"""Writing a script that repeats a regridded call on random arrays, to attach to a bug report."""

import ast
import inspect
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from types import FunctionType, ModuleType
from typing import Any

from gridstride.kernels.targets.function.fingerprint import name_of
from gridstride.kernels.targets.function.libraries import Layout, library_of, map_leaves
from gridstride.kernels.targets.graph.library_calls import LibraryChoice, RandomArgument


class _Code(str):
    """Source text whose repr is that text, so that it can sit inside a list that is printed."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def script_for_function(function: Callable[..., Any], args: Sequence[Any]) -> str:
    """Return a script that regrids this function on random arrays like these arguments."""
    libraries: set[str] = set()

    def code(value: Any) -> Any:
        if not (library := library_of(value)):
            return value
        layout = library.layout(value)
        libraries.add(library.name)
        below = _integer_bound(value, layout)
        if not layout.is_contiguous:
            return _Code(_strided_array_code(layout, below))
        return _Code(
            _array_code(library.name, layout.dtype_name, RandomArgument(layout.shape, below))
        )

    arguments = map_leaves(tuple(args), code)
    return _script(function, arguments, libraries)


def _integer_bound(array: Any, layout: Layout) -> int:
    """Return one more than an integer array's largest value, or 0 for an array of floats."""
    if layout.dtype_name.startswith(("float", "bfloat", "complex")):
        return 0
    if not all(layout.shape):
        return 1
    # PyTorch has no `max` for some unsigned types.
    integers = array.long() if hasattr(array, "long") else array
    return max(int(integers.max()) + 1, 1)


def script_for_library_call(choice: LibraryChoice) -> str:
    """Return a script that regrids one of the library calls that the app offers."""
    library = choice.call.library.name

    def code(argument: RandomArgument) -> _Code:
        return _Code(_array_code(library, "int64" if argument.below else choice.dtype, argument))

    return _script(choice.call.function, map_leaves(choice.arguments, code), {library})


def _array_code(library: str, dtype: str, argument: RandomArgument) -> str:
    """Return an expression that makes a random contiguous array on the GPU."""
    shape = tuple(argument.shape)
    if library == "torch":
        values = f"randint({argument.below:d}, {shape}" if argument.below else f"randn({shape}"
        return f'torch.{values}, dtype=torch.{dtype}, device="cuda")'
    values = (
        f"integers({argument.below:d}, size={shape})" if argument.below else f"normal(size={shape})"
    )
    return f'{library}.asarray(numpy.random.default_rng().{values}, "{dtype}")'


def _strided_array_code(layout: Layout, below: int) -> str:
    """Return an expression that makes a random array with this layout's strides."""
    library = layout.library.name
    itemsize = layout.dtype.itemsize
    flat = _array_code(
        library, layout.dtype_name, RandomArgument((layout.span[1] // itemsize,), below)
    )
    if library == "torch":
        element_strides = tuple(stride // itemsize for stride in layout.strides)
        return f"{flat}.as_strided({layout.shape}, {element_strides})"
    return f"{library}.lib.stride_tricks.as_strided({flat}, {layout.shape}, {layout.strides})"


def _argument_code(value: Any) -> str:
    """Return an argument's source text. In a list, consecutive equal items are written once."""
    if not isinstance(value, list):
        return repr(value)
    lines = []
    for text, equal_items in groupby(map(repr, value)):
        count = len(list(equal_items))
        item = text if count == 1 else f"*({text} for _ in range({count}))"
        lines.append(f"        {item},\n")
    return "[\n" + "".join(lines) + "    ]"


def _script(function: Callable[..., Any], arguments: Sequence[Any], libraries: set[str]) -> str:
    """Assemble the imports, constants, function, arguments and final call into one script."""
    definition, function_name, outer_values = _definition(function)
    modules = {name: name for name in ("gridstride", *libraries)}
    if libraries - {"torch"}:
        modules["numpy"] = "numpy"
    constants = {}
    missing = []
    for name, value in outer_values.items():
        if isinstance(value, ModuleType):
            modules[name] = value.__name__
        elif isinstance(value, int | float | str | tuple | None):
            constants[name] = value
        elif name not in modules:
            missing.append(name)
    imports = [
        f"import {module}" if alias == module else f"import {module} as {alias}"
        for alias, module in modules.items()
    ]
    argument_lines = "".join(f"    {_argument_code(argument)},\n" for argument in arguments)
    parts = [
        "\n".join(sorted(imports)),
        "\n".join(f"{name} = {value!r}" for name, value in constants.items()),
        f"# To be filled in: {', '.join(missing)}." if missing else "",
        definition,
        f"args = (\n{argument_lines})",
        f"print(gridstride.regrid({function_name}, *args))",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _definition(function: Callable[..., Any]) -> tuple[str, str, dict[str, Any]]:
    """Return a function's source, the name that the source gives it, and the outer values it uses.

    Annotations and decorators are removed. The source is empty if it cannot be found, or if the
    function is a library's own.
    """
    name = name_of(function)
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    if package in ("torch", "cupy") and getattr(sys.modules[package], name, None) is function:
        return "", f"{package}.{name}", {package: sys.modules[package]}
    node = _syntax_tree_of(function)
    if not node:
        return "", "call", {"call": function}
    closure = inspect.getclosurevars(function)
    used_names = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
    outer_values = {**closure.globals, **closure.nonlocals}
    used = {name: value for name, value in outer_values.items() if name in used_names}
    if isinstance(node, ast.Lambda):
        return f"call = {ast.unparse(node)}", "call", used
    node.decorator_list = []
    node.returns = None
    for parameter in node.args.args:
        parameter.annotation = None
    return ast.unparse(node), node.name, used


def _syntax_tree_of(function: Any) -> ast.Lambda | ast.FunctionDef | None:
    """Find a function's definition in its source file, by its name, line and parameters."""
    if not isinstance(function, FunctionType):
        return None
    try:
        lines, _ = inspect.findsource(function)
        tree = ast.parse("".join(lines))
    except (OSError, TypeError, SyntaxError):
        return None
    code = function.__code__
    for node in ast.walk(tree):
        if not isinstance(node, ast.Lambda | ast.FunctionDef):
            continue
        first_line = node.lineno - len(getattr(node, "decorator_list", ()))
        parameters = tuple(parameter.arg for parameter in node.args.args)
        if (
            getattr(node, "name", "<lambda>") == code.co_name
            and first_line <= code.co_firstlineno <= node.lineno
            and parameters == code.co_varnames[: code.co_argcount]
        ):
            return node
    return None
