"""Naming a function, and hashing it so that a checkpoint is not reused after its code changes."""

import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

Dependencies = Callable[[Any], list[Any]]

_PLAIN_TYPES = (bool, int, float, complex, str, bytes, type(None))
_MAX_ITEMS = 100  # The rest of a longer tuple is treated as data, and is not hashed.
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def name_of(function: Any) -> str:
    """Return the name to show for a callable. A lambda is named after the function it calls."""
    if isinstance(function, partial):
        return name_of(function.func)
    name = getattr(function, "__name__", None) or type(function).__name__
    if name != "<lambda>":
        return str(name)
    for value in used_by(function):
        called_name = getattr(value, "__name__", name)
        if callable(value) and not isinstance(value, type) and called_name != name:
            return str(called_name)
    return "lambda"


def fingerprint(*values: Any, dependencies: Dependencies | None = None) -> str:
    """Hash these values with the code, constants and globals that they depend on.

    `dependencies` lists what one value depends on. By default it is `usual_dependencies`.
    """
    seen: dict[int, object] = {}
    parts = (
        part for value in values for part in _parts(value, seen, dependencies or usual_dependencies)
    )
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def _parts(value: Any, seen: dict[int, object], dependencies: Dependencies) -> Iterator[object]:
    """Yield the plain values that identify a value and all it uses. An array gives its type."""
    if isinstance(value, _PLAIN_TYPES):
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        yield type(value).__name__
        for dependency in [*dependencies(value), *_wrapped_by(value)]:
            yield from _parts(dependency, seen, dependencies)


def usual_dependencies(value: Any) -> list[Any]:
    """List the objects that decide how a value behaves. A library's own code is left out."""
    match value:
        case tuple():
            return list(value[:_MAX_ITEMS])
        case CodeType():
            return [value.co_code, value.co_names, *value.co_consts]
        case FunctionType() if value.__code__.co_filename.startswith(LIBRARY_FOLDERS):
            return [value.__qualname__, *_closed_over(value)]
        case FunctionType():
            defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
            return [value.__code__, *defaults, *used_by(value)]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, *value.keywords.items()]
        case BuiltinFunctionType():
            return [value.__name__, sys.modules.get(value.__module__ or "")]
        case ModuleType():  # The file's time changes when an extension is rebuilt.
            file = Path(getattr(value, "__file__", None) or "")
            return [value.__name__, file.is_file() and file.stat().st_mtime_ns]
    if type(value).__module__.startswith(("triton", "cupy")):  # It is a kernel or its wrapper.
        return [
            getattr(value, name, None) for name in ("src", "code", "options", "operation", "fn")
        ]
    if callable(value) and not isinstance(value, type):
        return [getattr(type(value), name, None) for name in ("__call__", "forward")]
    return []


def _wrapped_by(value: Any) -> list[Any]:
    """Return the function that a decorator's result wraps, if the value is such a result."""
    wrapped = inspect.getattr_static(value, "__wrapped__", None)
    return [wrapped] if callable(wrapped) else []


def used_by(function: FunctionType) -> list[Any]:
    """Return the values of the closure variables and globals that a function refers to."""
    names = dict.fromkeys(names_in(function.__code__))
    module_globals = function.__globals__
    return [
        *_closed_over(function),
        *(module_globals[name] for name in names if name in module_globals),
    ]


def _closed_over(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has not been assigned yet.
            values.append(cell.cell_contents)
    return values


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in compiled code, including its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
