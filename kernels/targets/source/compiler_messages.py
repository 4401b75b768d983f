"""Parsing the logs of NVRTC, nvcc and ptxas into messages with a line number and a likely fix."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath

from gridstride.kernels.runtime.nvcc import NVCC_INSTALL_HINT
from gridstride.kernels.runtime.user_programs import SOURCE_FILE_NAME

# The groups are the file, the line number in one of three notations, the severity and the text.
_MESSAGE = re.compile(
    r"^(?:(.*?)(?:\((\d+)\)|:(\d+):\d+|, line (\d+))|ptxas[^:]*?|nvrtc|nvcc)[:;] ?"
    r"(?:catastrophic |fatal )?(error|warning|fatal)[^:]*: (.*)",
    re.M,
)
_ASSEMBLER_ERROR = re.compile(r"(?:ptxas|nvcc) (error|fatal) *: (.*)", re.M)
# Comments and literals are matched too, so that the brackets inside them are skipped.
_BRACKET = re.compile(r"""//.*|/\*[\s\S]*?(?:\*/|\Z)|"(?:\\.|[^"\n])*"?|'.'|[(){}]""")
_OPENING_BRACKETS = {")": "(", "}": "{"}
_NEEDS_NVCC = f"Compiling host code or host headers needs nvcc. {NVCC_INSTALL_HINT}"
# A message gets the hint of the first pattern that it matches.
_HINTS = {
    r"C\+\+20 or later": "Use the compiler option `-std=c++20` in place of any other `-std`.",
    r"cublas\w*\.h": f"This header comes with cuBLAS. {NVCC_INSTALL_HINT}",
    r"(torch|ATen|c10)/": (
        "This header comes with PyTorch, and compiling it needs nvcc. Install PyTorch and nvcc."
    ),
    '"crt/': f"This header comes with nvcc. {NVCC_INSTALL_HINT}",
    r'"u?int\d+_t" is undefined': "Include <cstdint>.",
    '"(INFINITY|NAN|M_PI)" is undefined': "Include <cmath>.",
    r'"(FLT|DBL)_\w+" is undefined': "Include <cfloat>.",
    "JIT mode": _NEEDS_NVCC,
    "Unsupported gpu architecture": (
        "To compile host code or PTX, gridstride needs an nvcc that supports this GPU. GPUs "
        "older than sm_75 need the "
        "nvcc from CUDA 12. Put a suitable nvcc on the PATH, or provide only the kernel's source."
    ),
    "No such file": "Provide that header too, or add its folder to the include path.",
    "cannot open source file": (
        "If the missing header is one of your own files, provide it together with the source. "
        f"{_NEEDS_NVCC}"
    ),
    r'"([A-Z][A-Z\d_]+|\w*(?i:block|tile|unroll|vector)\w*)" is undefined': (
        "If the undefined name is a constant that you want to tune, add the name and a value to "
        "the kernel's constants."
    ),
    "too much shared data": (
        "To use more than 48 KiB, declare the array `extern __shared__` and set the dynamic shared "
        "memory size."
    ),
}
# Compilers report these as the file when an error is in the code that we append to name the kernel.
_KERNEL_NAME_FILES = ("the kernel's name", "__nv_name_map")
_MAX_ERRORS = 20
_MAX_MESSAGE_LENGTH = 300


@dataclass(frozen=True)
class CompilerMessage:
    """A compiler error or warning."""

    line: int | None  # The line in the user's source, or None if the message is about another file.
    is_error: bool
    text: str
    # A message about another file has that file's path, as the compiler gave it, and its line.
    other_file: str = ""
    other_line: int | None = None

    def __str__(self) -> str:
        return f"Line {self.line:,}: {self.text}" if self.line else self.text


def parse_log(log: str) -> list[tuple[str, CompilerMessage]]:
    """Return each message in a compiler's log, paired with the file that it is about.

    The source lines that the log quotes are left out, because an #include could expose any file.
    """
    messages = []
    for file, *line_notations, severity, text in _MESSAGE.findall(log):
        line = int("".join(line_notations)) if file else None
        message = CompilerMessage(line, severity != "warning", _with_hint(text))
        if file != SOURCE_FILE_NAME:
            message = replace(message, line=None, other_file=file, other_line=line)
        messages.append((file, message))
    for _, text in _ASSEMBLER_ERROR.findall(log):
        messages.append(("", CompilerMessage(None, True, _with_hint(text))))
    return messages


def split_errors(log: str) -> list[str]:
    """Return each error in a log, together with the lines of context that follow it."""
    matches = [*_MESSAGE.finditer(log), *_ASSEMBLER_ERROR.finditer(log)]
    starts = sorted(match.start() for match in matches)
    entries = [log[start:end] for start, end in pairwise([*starts, len(log)])]
    return [entry for entry in entries if any(message.is_error for _, message in parse_log(entry))]


def compile_errors(log: str, code: str, kernel: str) -> tuple[CompilerMessage, ...]:
    """Return the errors to show for a failed compile of `code`.

    If the first error is in the user's source, all errors in that source are returned, up to a
    limit. Otherwise only the first is, with an explanation.
    """
    last_line = code.rstrip().count("\n") + 1
    log = log.replace("At end of source:", f"{SOURCE_FILE_NAME}({last_line}):")
    errors = [(file, message) for file, message in parse_log(log) if message.is_error]
    if not errors:
        return (CompilerMessage(None, True, "The compiler gave no reason."),)
    file, first = errors[0]
    if first.line:
        in_source = [message for _, message in errors if message.line]
        return tuple(in_source[:_MAX_ERRORS])
    if file in _KERNEL_NAME_FILES:
        if unclosed := _find_unclosed_bracket(code):
            return (unclosed,)
        first_sentence, _, _ = first.text.partition(". ")
        text = (
            f"`{kernel}` does not name exactly one `__global__` function in this source "
            f"({first_sentence}). "
            "Check the name. If the kernel is a template, give all of its template arguments, as "
            "in `saxpy<float>`."
        )
    elif file:
        return (replace(first, text=f"In {PurePath(file).name}: {first.text}"),)
    else:
        text = first.text
    return (CompilerMessage(None, True, text),)


def _find_unclosed_bracket(code: str) -> CompilerMessage | None:
    """Return an error for a `(` or `{` that is never closed, if there is one.

    The compiler notices this only after the end of the source, so it cannot name the line.
    """
    open_offsets: dict[str, list[int]] = {"(": [], "{": []}
    for match in _BRACKET.finditer(code):
        token = match[0]
        if token in open_offsets:
            open_offsets[token].append(match.start())
        elif token in _OPENING_BRACKETS:
            offsets = open_offsets[_OPENING_BRACKETS[token]]
            if offsets:
                offsets.pop()
    for bracket, offsets in open_offsets.items():
        if offsets:
            line = code.count("\n", 0, offsets[-1]) + 1
            return CompilerMessage(line, True, f"This `{bracket}` is never closed.")
    return None


def _with_hint(text: str) -> str:
    """Shorten a compiler's message, and append the fix if it is a known error."""
    text, _, _ = text.strip().partition(". Consider using")
    text = text[:_MAX_MESSAGE_LENGTH].rstrip(".")
    for pattern, hint in _HINTS.items():
        if re.search(pattern, text):
            return f"{text}. {hint}"
    return f"{text}."
