"""Setting a swept constant in C++ source, whether it is a macro, a const, an enum or an alias.

A `-D` option cannot override a declaration, so the declared value is replaced in the text.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

from gridstride.kernels.errors import InputError

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\n])*"', re.DOTALL)
_TEMPLATE_PARAMETERS = re.compile(r"\btemplate\s*<((?:[^<>;{}]|<[^<>;{}]*>){0,2000})>")
_FLOAT_LITERAL = re.compile(r"-?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?([fF]?)")


@lru_cache(maxsize=64)
def without_comments(text: str) -> str:
    """Replace comments and string literals with spaces, keeping all offsets and line numbers."""
    return _COMMENT_OR_STRING.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


@lru_cache(maxsize=4096)
def _value_spans(name: str, text: str) -> tuple[tuple[int, int], ...]:
    """Return the start and end offsets of the value in each declaration of `name`, in order."""
    if name not in text:
        return ()
    # The default of a template parameter is not a declaration to rewrite.
    code = _TEMPLATE_PARAMETERS.sub(lambda match: " " * len(match[0]), without_comments(text))
    term = r"(?:[^,;(){}]|\((?:[^()]|\([^()]*\))*\))+"
    patterns = (
        # #define NAME value
        rf"^[ \t]*#[ \t]*define[ \t]+{name}[ \t]+((?:\\\n|[^\n])*\S)",
        # const int NAME = value;
        rf"\b(?:const|constexpr|using|enum)\b[^;()#]{{0,200}}?\b{name}\s*=(?!=)\s*({term})[,;}}]",
        # const int NAME{value};
        rf"\b(?:const|constexpr)\b[^;()#]{{0,200}}?\b{name}\s*\{{([^{{}};]*)\}}",
        # enum { NAME }, which gives an empty span
        rf"\benum\b[^;(){{]{{0,80}}\{{(?:[^{{}}]{{0,2000}},)?\s*{name}\b()\s*[,}}]",
        # typedef value NAME;
        rf"\btypedef\s+([\w: ]+?)\s+{name}\s*;",
    )
    spans = [match.span(1) for pattern in patterns for match in re.finditer(pattern, code, re.M)]
    return tuple(sorted(spans))


@lru_cache(maxsize=4096)
def constant_usage(name: str, texts: tuple[str, ...]) -> str:
    """Return how the source files use a name, which decides how to set it.

    - "rewritten": they declare it with a value, which must be replaced.
    - "parameter": it is a parameter of a template or a function.
    - "defined": they use it without declaring it, so it needs a #define.
    - "unused": they never mention it.
    """
    if any(_value_spans(name, text) for text in texts):
        return "rewritten"
    code = "\n".join(without_comments(text) for text in texts if name in text)
    types = r"int|unsigned|uint|long|short|bool|\w+_t|float|class|typename"
    if re.search(rf"\b(?:{types})\s+{name}\s*[,)>=;]", code):
        return "parameter"
    return "defined" if re.search(rf"\b{name}\b", code) else "unused"


def declared_values(name: str, texts: Iterable[str]) -> list[str]:
    """Return the value that each declaration of a constant in these source files gives it."""
    return [text[start:end].strip() for text in texts for start, end in _value_spans(name, text)]


def rewrite_constants(text: str, values: Mapping[str, str]) -> str:
    """Return the source with new values in its constants' declarations, keeping line numbers."""
    edits = []
    for name, value in values.items():
        _check_single_constant(name, text)
        edits += [(span, value) for span in _value_spans(name, text)]
    # Editing from the end keeps the earlier offsets valid.
    for (start, end), value in sorted(edits, reverse=True):
        old_value = text[start:end]
        newlines = "\n" * old_value.count("\n")
        text = text[:start] + _replacement(old_value, value) + newlines + text[end:]
    return text


def _replacement(old_value: str, new_value: str) -> str:
    """Return the text to write over a declared value. A float literal stays a float."""
    if not old_value:  # This is an enumerator with no explicit value.
        return f" = {new_value}"
    float_literal = _FLOAT_LITERAL.fullmatch(old_value.strip("() "))
    if float_literal and new_value.lstrip("-").isdigit():
        suffix = float_literal[1]
        return f"{new_value}.0{suffix}"
    return new_value


def _check_single_constant(name: str, text: str) -> None:
    """Raise InputError if two different constants share this name.

    Declarations with different values count as one constant if the preprocessor picks between them.
    """
    for (start, end), (next_start, next_end) in pairwise(_value_spans(name, text)):
        values_differ = text[start:end].split() != text[next_start:next_end].split()
        are_alternatives = re.search(r"^\s*#\s*(el|define)", text[end:next_start], re.M)
        if values_differ and not are_alternatives:
            line = text.count("\n", 0, start) + 1
            next_line = text.count("\n", 0, next_start) + 1
            raise InputError(
                f"{name} is declared with different values on lines {line} and {next_line}. A "
                "sweep would change both declarations. Rename one of the two constants."
            )
