"""The project's exception types, and helpers for writing their messages.

These messages are shown to the user, so each one names the cause and the fix.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_MAX_LINE_LENGTH = 300
_MAX_QUOTE_LENGTH = 40


class InputError(ValueError):
    """The user's input is invalid and must be changed."""


class NothingRanError(InputError):
    """Every configuration of a user's function raised an exception."""


class DeviceError(RuntimeError):
    """The device is missing, or an operation on it failed."""


class UnavailableError(Exception):
    """A library, such as PyTorch, is missing or cannot run this call."""


class UserFunctionError(Exception):
    """A user's function raised an exception. The device is still usable."""


@contextmanager
def error_context(place: str) -> Iterator[None]:
    """Prefix any InputError raised in the block with `place`, such as a field or a line number."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, shortened and without a final period.

    If the message is empty, return the name of the exception's type.
    """
    lines = str(error).strip().splitlines()
    line = lines[0] if lines else type(error).__name__
    return line[:_MAX_LINE_LENGTH].rstrip(".")


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character, such as a newline or an escape, with a space."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def quoted(text: str) -> str:
    """Quote a user's text for an error message, and truncate it if it is long."""
    if len(text) > _MAX_QUOTE_LENGTH:
        text = f"{text[:_MAX_QUOTE_LENGTH]}…"
    return repr(text)


# The keys are pydantic's error types.
_VALIDATION_PHRASES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key",
    "string_pattern_mismatch": (
        "should contain only letters, digits and underscores, and not start with a digit"
    ),
    "string_too_short": "is empty",
    "too_short": "is empty",
    "string_too_long": "is past the limit of {max_length:,} characters",
    "too_long": "has {actual_length:,} items, past the limit of {max_length:,}",
    "string_type": "should be text",
    "greater_than": "should be above {gt:,}",
    "greater_than_equal": "should be at least {ge:,}",
    "less_than": "should be below {lt:,}",
    "less_than_equal": "should be at most {le:,}",
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "should be a number"),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "should be a whole number"),
    **dict.fromkeys(("list_type", "tuple_type"), "should be a list"),
    **dict.fromkeys(("dict_type", "model_type", "dataclass_type"), "should be a table of keys"),
}


def describe_validation_error(problem: Mapping[str, Any]) -> str:
    """Describe a pydantic validation error as a phrase, such as "should be a number".

    `problem` is an item of `ValidationError.errors()`. The caller supplies the sentence's subject.
    """
    template = _VALIDATION_PHRASES.get(problem["type"])
    if not template:
        return str(problem["msg"]).removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    context = dict(problem.get("ctx", {}))
    # Pydantic stops counting a table's items at the limit, and then gives no length.
    if problem["type"] == "too_long" and context["actual_length"] is None:
        return f"has more than {context['max_length']:,} items, the limit"
    return template.format(**context)
