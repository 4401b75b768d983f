"""Refusing source that asks the compiler about files, with a message that says why.

This check gives clear messages, and is not what keeps files safe: the sandbox does that.
"""

import re
from collections.abc import Iterator
from dataclasses import astuple

from gridstride.explore.coding.exercise import Attempt
from gridstride.explore.coding.grade import Grade

MAX_SOURCE_CHARACTERS = 10_000
MAX_EXPRESSION_CHARACTERS = 200

_BROKEN_CHARACTER = re.compile("[\0\ud800-\udfff]")
_SPLICE = re.compile(r"\\[ \t\f\v]*\n")
_COMMENT_OR_LITERAL = re.compile(
    r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|(?<!\w)'(?:\\.|[^'\\\n])*'?"""
)
_ALLOWED_DIRECTIVE = r"(?:define|undef|if|ifdef|ifndef|elif|else|endif|pragma\s+unroll)\b"
_NO_HEADERS = (
    "Exercises cannot include headers or other files, so remove this line. You do not need a "
    "header for CUDA's built-in functions, the maths functions or printf."
)
# Source is refused with the message of the first pattern that it matches.
_REFUSALS = {
    r"(?:#|%:)\s*(?:include|import|embed)|__has_(?:include|embed)": _NO_HEADERS,
    r"(?:#|%:){2}": "Exercises cannot use token pasting (`##`). Write the name in full.",
    rf"(?:#|%:)(?![^\S\n]*{_ALLOWED_DIRECTIVE})|\b_Pragma\b|\b__pragma\b": (
        "Exercises do not allow this preprocessor directive, so remove it. You can use `#define`, "
        "`#undef`, `#pragma unroll` and conditionals such as `#if`."
    ),
    r"\b(?:asm|__asm|__asm__)\b": (
        "Exercises cannot use inline assembly. Rewrite this line in CUDA C++."
    ),
    r"\?\?[=/]": (
        "Exercises cannot use trigraphs. Write the character that the trigraph stands for, such "
        "as `#` for `??=`."
    ),
    r'\b(?:u8|[uUL])?R"': "Exercises cannot use raw strings. Use an ordinary string.",
}


def screen_attempt(attempt: Attempt) -> Grade | None:
    """Return the grade of an attempt that must not be compiled, or else None."""
    if len(attempt.code) > MAX_SOURCE_CHARACTERS:
        return Grade(
            "refused",
            "The source is too long.",
            f"The source has {len(attempt.code):,} characters, and the limit is "
            f"{MAX_SOURCE_CHARACTERS:,}.",
        )
    if max(map(len, (attempt.grid, attempt.block, attempt.shared_bytes))) > (
        MAX_EXPRESSION_CHARACTERS
    ):
        advice = (
            f"The Grid, Block and Shared fields can each hold at most {MAX_EXPRESSION_CHARACTERS} "
            "characters."
        )
        return Grade("refused", "The text in a launch field is too long.", advice)
    if broken := _BROKEN_CHARACTER.search("\n".join(astuple(attempt))):
        advice = (
            f"The text contains the invalid character U+{ord(broken[0]):04X}. Delete that "
            "character, or press Reset."
        )
        return Grade("refused", "The source or a launch field is not valid text.", advice)
    for line, text in _logical_lines(attempt.code):
        for pattern, message in _REFUSALS.items():
            if re.search(pattern, text):
                return Grade("refused", f"Line {line} is not allowed.", message, {line: message})
    return None


def _logical_lines(code: str) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text, with splices joined and comments and strings emptied."""
    code = re.sub(r"\r\n?", "\n", code)
    # A NUL stands for each line break that is removed, so that the later lines keep their numbers.
    joined = ""
    removed_breaks = 0
    for piece in re.split(rf"({_SPLICE.pattern}|\n)", code):
        if _SPLICE.fullmatch(piece):
            removed_breaks += 1
        elif piece == "\n":
            joined += "\0" * removed_breaks + "\n"
            removed_breaks = 0
        else:
            joined += piece

    def blank(match: re.Match[str]) -> str:
        replacement = " " if match[0].startswith("/") else '""'
        return replacement + "\0" * (match[0].count("\n") + match[0].count("\0"))

    line = 1
    for text in _COMMENT_OR_LITERAL.sub(blank, joined).split("\n"):
        yield line, text.replace("\0", "")
        line += 1 + text.count("\0")
