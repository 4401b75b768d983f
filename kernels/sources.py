"""Kernel source files, and the headers that they include."""

import hashlib
import re
from functools import cache
from pathlib import Path

INCLUDE = Path(__file__).with_name("include")


@cache
def headers_of(source: Path) -> tuple[Path, ...]:
    found: dict[Path, None] = {}
    for name in re.findall(r'^#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE):
        header = source.with_name(name) if source.with_name(name).exists() else INCLUDE / name
        found |= dict.fromkeys((header, *headers_of(header)))
    return tuple(found)


@cache
def fingerprint(source: Path, *settings: object) -> str:
    """Changes whenever the source, a header or one of the build's settings does."""
    texts = [file.read_text(encoding="utf-8") for file in (source, *headers_of(source))]
    return hashlib.sha256(repr((texts, settings)).encode()).hexdigest()[:32]
