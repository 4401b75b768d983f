"""A Python or JSON list of shapes, which may run over several lines."""

import re

from explore.shapes.numbers import read_axes
from kernels.call import Shape

_INNERMOST = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_LIST_OF_LISTS = re.compile(r"\s*(?:\w+\s*=\s*)?[(\[]\s*(?:torch\.Size)?[(\[]")
_PUNCTUATION = re.compile(r"(?:torch\.Size|[\s,()\[\]])*")


def literal_shapes(text: str) -> list[Shape]:
    """Empty unless the text is such a list and nothing else."""
    opening = _LIST_OF_LISTS.match(text)
    if not opening or not text.rstrip(" \t\n,").endswith(("]", ")")):
        return []
    between = _INNERMOST.sub("", text[opening.end() - 1 :])
    if not _PUNCTUATION.fullmatch(between):
        return []
    return [read_axes(inner) for inner in _INNERMOST.findall(text)]
