"""Writes knob values as Python and JSON.

A value is either written exactly or rejected with an error that names its knob.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gridstride.explore.runs.records.knob_value import NUMPY_SCALARS, KnobValue
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.kernels.errors import InputError, quoted, replace_unprintable
from gridstride.kernels.planning.knobs import Value

Configuration = Mapping[str, KnobValue]
SCALARS = ("none", "bool", "int", "float", "str")


class NotExportableError(Exception):
    """A language cannot express a value. The message is a noun phrase for that value."""


def function_knob_value(run: SweepRun | RuleRun, knob: str, label: Value) -> KnobValue:
    """Return the object that a tuned function received for a knob, given its label in the run."""
    if stored := run.knob_values.get(knob, {}).get(str(label)):
        return stored
    # A launch's knobs hold a float as text. The request's axes hold it as it was given.
    axis = run.request.axes.get(knob, []) if run.request else []
    label = next((listed for listed in axis if str(listed) == str(label)), label)
    if isinstance(label, str):
        # The label could stand for a string, a bool or any other object.
        description = (
            "a value for which an earlier version of gridstride saved only the label "
            f"{quoted(label)}"
        )
        return KnobValue(kind="unknown", text=description)
    return KnobValue.of_scalar(label)


@contextmanager
def naming_knob_on_error(knob: str, language: str) -> Iterator[None]:
    """Turn a NotExportableError into an InputError that names the knob and the fix."""
    try:
        yield
    except NotExportableError as error:
        raise InputError(
            f"The knob {quoted(knob)} cannot be exported as {language}, because one of its "
            f"values is {error}. Tune again. If the knob's values are objects, give numbers or "
            "strings instead, and convert them inside your function."
        ) from None


def not_exportable_error(value: KnobValue) -> NotExportableError:
    """Return the error to raise for a value that the output language cannot express."""
    if value.kind == "unknown":
        return NotExportableError(value.text)
    source = f"`{python_source(value)[:80]}`"
    return NotExportableError(f"{source} (the Python export supports this value)")


def unwrap_numpy_scalar(value: KnobValue) -> KnobValue:
    """Unwrap a NumPy scalar to its plain number. Any other value is returned unchanged."""
    is_scalar = value.kind == "call" and value.text in NUMPY_SCALARS and value.items
    return value.items[0] if is_scalar else value


def comment_lines(lines: list[str], mark: str) -> list[str]:
    """Format lines as a header comment that a user's text cannot break out of.

    `mark` is the comment marker. The first two lines are fixed, because Python reads a source
    encoding from them. No line ends in a backslash or its trigraph, which in C++ would pull the
    next line into the comment.
    """
    texts = (" ".join(replace_unprintable(line).split()).rstrip("\\/ ") for line in lines)
    return [f"{mark} Made by gridstride.", mark, *(f"{mark} {text}" for text in texts)]


def python_dict(configuration: Configuration) -> str:
    """Write a configuration as a Python dict literal."""
    entries = []
    for knob, value in configuration.items():
        with naming_knob_on_error(knob, "Python"):
            entries.append(f"{knob!r}: {python_source(value)}")
    return "{" + ", ".join(entries) + "}"


def python_imports(configurations: list[Configuration]) -> list[str]:
    """Return the import statements that these values need, plus a blank line if any."""
    values = (value for configuration in configurations for value in configuration.values())
    modules = {module for value in values for module in _modules_in(value)} - {"builtins"}
    return [*(f"import {module}" for module in sorted(modules)), ""] if modules else []


def _modules_in(value: KnobValue) -> Iterator[str]:
    """Yield the name of each module that a value refers to, at any depth."""
    if value.kind in ("name", "call"):
        yield value.text.partition(":")[0]
    for part in (*value.items, *value.keywords.values()):
        yield from _modules_in(part)


def python_source(value: KnobValue) -> str:
    """Write a Python expression that rebuilds the value."""
    if value.kind == "unknown":
        raise not_exportable_error(value)
    if value.kind in SCALARS:
        scalar = value.scalar
        is_inf_or_nan = isinstance(scalar, float) and not math.isfinite(scalar)
        return f"float('{scalar}')" if is_inf_or_nan else repr(scalar)
    if value.kind == "dict":
        pairs = (f"{python_source(key)}: {python_source(item)}" for key, item in value.pairs)
        return "{" + ", ".join(pairs) + "}"
    items = [python_source(item) for item in value.items]
    if value.kind == "list":
        return f"[{', '.join(items)}]"
    if value.kind == "tuple":
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
    name = value.text.removeprefix("builtins:").replace(":", ".")
    if value.kind == "name":
        return name
    keywords = [f"{keyword}={python_source(item)}" for keyword, item in value.keywords.items()]
    return f"{name}({', '.join([*items, *keywords])})"


def json_value(value: KnobValue) -> Any:
    """Convert a value to JSON data, in which a tuple becomes an array."""
    value = unwrap_numpy_scalar(value)
    if value.kind in SCALARS:
        if isinstance(value.scalar, float) and not math.isfinite(value.scalar):
            raise not_exportable_error(value)
        return value.scalar
    if value.kind in ("tuple", "list"):
        return [json_value(item) for item in value.items]
    if value.kind == "dict" and all(key.kind == "str" for key, _ in value.pairs):
        return {key.text: json_value(item) for key, item in value.pairs}
    raise not_exportable_error(value)
