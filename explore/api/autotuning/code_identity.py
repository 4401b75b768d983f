"""Hashing an autotuned function, so that a pick is never used for other code."""

import ast
import inspect
import linecache
import sys
import textwrap
from enum import Enum
from functools import partial
from tokenize import TokenError
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridstride.explore.api.autotuning.options import keywords_of, pre_hook_of
from gridstride.explore.api.labels import label_configs
from gridstride.kernels.targets.function.fingerprint import (
    LIBRARY_FOLDERS,
    fingerprint,
    names_in,
    used_by,
    usual_dependencies,
)

if TYPE_CHECKING:
    from gridstride.explore.api.autotuning.autotuned import Autotuned

_MAX_ITEMS = 100  # A longer collection is treated as data, and is not hashed.
_CONSTANT_TYPES = (Enum, np.generic, np.dtype, np.ufunc, type)
_CONSTANT_CLASS_NAMES = ("dtype", "constexpr")  # PyTorch and Triton have these.


class CodeIdentity(NamedTuple):
    """Two hashes of a function with everything that it calls."""

    local: str  # This covers the code that is loaded, its configurations and the checks' options.
    portable: str  # This covers only source text, so it is the same on every machine.


def identify_code(autotuned: "Autotuned") -> CodeIdentity:
    options = autotuned.options
    package = _package_of(autotuned.base_fn)
    code = autotuned.fn, *getattr(autotuned, "heuristics", ())
    local = fingerprint(
        *code,
        repr(label_configs(list(map(keywords_of, autotuned.configs)))),
        *map(pre_hook_of, autotuned.configs),
        repr(
            (autotuned.keys, options.reset_to_zero, options.checking, options.searching.get("cold"))
        ),
        options.reference,
        dependencies=partial(_dependencies, package, False),
    )
    return CodeIdentity(
        local, fingerprint(*code, dependencies=partial(_dependencies, package, True))
    )


def _package_of(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _is_users(value: FunctionType | ModuleType, package: str) -> bool:
    """Return whether code is in the function's own package, or else is not an installed library."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    is_installed = str(getattr(module, "__file__", None)).startswith(LIBRARY_FOLDERS)
    is_library = is_installed or _package_of(value) in (*sys.builtin_module_names, "gridstride")
    return _package_of(value) == package or not is_library


def _dependencies(package: str, as_text: bool, value: Any) -> list[Any]:
    """List what decides a value's behaviour. Unlike the usual list, this includes collections."""
    if isinstance(value, FunctionType):
        if not _is_users(value, package):
            return [value.__qualname__] if as_text else usual_dependencies(value)
        code = _source_text(value) if as_text else value.__code__
        defaults = [value.__defaults__, value.__kwdefaults__]
        return [code, *defaults, *_with_attributes(value, package)]
    if isinstance(value, ModuleType):
        is_extension = str(getattr(value, "__file__", "")).endswith(".so")
        return usual_dependencies(value) if is_extension and not as_text else [value.__name__]
    if isinstance(value, list | dict) and len(value) <= _MAX_ITEMS:
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, _CONSTANT_TYPES) or type(value).__name__ in _CONSTANT_CLASS_NAMES:
        return [getattr(value, "__qualname__", None) or repr(value)]
    if hasattr(type(value), "warmup") and hasattr(value, "fn"):  # It is a Triton kernel.
        return [value.fn, None if as_text else getattr(value, "src", None)]
    return usual_dependencies(value)


def _with_attributes(function: FunctionType, package: str) -> list[Any]:
    """Return what a function uses, including what it reaches as attributes of a user's module."""
    names = list(dict.fromkeys(names_in(function.__code__)))
    used = used_by(function)
    followed = set()
    for value in used:  # The list grows as submodules are found.
        if isinstance(value, ModuleType) and value not in followed and _is_users(value, package):
            followed.add(value)
            used += [vars(value)[name] for name in names if name in vars(value)]
    return used


def _source_text(function: FunctionType) -> str:
    """Return a function's source without its decorators and comments, or "" if there is none."""
    if function.__name__ == "<lambda>":
        return ""
    # `inspect.getsource` would touch every loaded module, and so finish all their lazy imports.
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
    try:
        definition = ast.parse(textwrap.dedent("".join(inspect.getblock(lines)))).body[0]
    except (SyntaxError, IndexError, TokenError):
        return ""
    if not isinstance(definition, ast.FunctionDef):
        return ""
    definition.decorator_list = []
    return ast.unparse(definition)
