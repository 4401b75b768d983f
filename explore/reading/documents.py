"""Read text and JSON files that fit in memory, whether plain or gzipped.

A file that is unreadable, damaged or too large raises InputError with a message for the user.
"""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gridstride.kernels.errors import InputError, describe_validation_error
from gridstride.kernels.units import format_bytes

MAX_BYTES = 256_000_000  # This limit applies both before and after decompression.
_MAX_KEY_LENGTH = 40  # Longer keys are truncated in error messages.


def decode_text(content: bytes) -> str:
    """Decode text that an editor or a spreadsheet saved as UTF-8, UTF-16 or Windows-1252."""
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    if content in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""  # UnicodeDammit would log an empty result as a failure to decode.
    from bs4 import UnicodeDammit  # It is slow to import, and most files are UTF-8.

    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_file_bytes(path: Path) -> bytes:
    """Read a file's bytes. Raise InputError if it is unreadable or larger than `MAX_BYTES`."""
    try:
        with path.open("rb") as file:
            _check_size(path.stat().st_size)
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def is_gzipped(first_bytes: bytes) -> bool:
    return first_bytes.startswith(b"\x1f\x8b")


@contextmanager
def translate_gzip_errors() -> Iterator[None]:
    """Turn a decompression error inside the `with` block into an InputError."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("The gzip file is damaged or cut short. Copy it again.") from None


def decompress_if_gzipped(content: bytes) -> bytes:
    """Decompress `content` if it is gzipped. Raise InputError if it exceeds `MAX_BYTES`."""
    _check_size(len(content))
    if not is_gzipped(content):
        return content
    with translate_gzip_errors():
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    _check_size(len(content), unpacked=True)
    return content


def decompress_text(content: bytes) -> str:
    """Decompress `content` if it is gzipped, and decode it as text."""
    return decode_text(decompress_if_gzipped(content))


def parse_json(text: str | bytes) -> Any:
    """Parse JSON, or raise InputError with the position of the syntax error.

    Pass bytes only for files that gridstride wrote, which are UTF-8. Decode other files first.
    """
    if not text.strip():
        raise InputError("The file is empty. Choose another file.")
    try:
        # Kernel names and stack traces often hold raw control characters, which strict JSON bans.
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        position = f"line {error.lineno:,}, column {error.colno:,}"
        is_at_end = error.pos >= len(error.doc.rstrip())
        advice = (
            "The file may have been cut short."
            if is_at_end
            else "Correct the JSON syntax on that line."
        )
        raise InputError(f"The file is not valid JSON: {problem} at {position}. {advice}") from None
    except UnicodeDecodeError:
        raise InputError("The file is not JSON text and may be damaged. Copy it again.") from None
    except (RecursionError, ValueError):
        raise InputError(
            "The file cannot be read: its JSON either nests too deeply or contains a number that "
            "is too long."
        ) from None


def describe_invalid_document(error: ValidationError) -> str:
    """Describe a validation error's first problem as a clause: the field's path, then the fault.

    The path looks like `points[3].status`. It is "it" if the whole document is at fault.
    """
    problem = error.errors()[0]
    path = ""
    for part in problem["loc"]:
        if isinstance(part, int):
            path += f"[{part}]"
        elif part != "[key]":
            path += f".{part[:_MAX_KEY_LENGTH]}"
    return f"{path.removeprefix('.') or 'it'} {describe_validation_error(problem)}"


def _check_size(size: int, unpacked: bool = False) -> None:
    if size > MAX_BYTES:
        file = "unpacked file" if unpacked else "file"
        raise InputError(
            f"The {file} is larger than the limit of {format_bytes(MAX_BYTES)}. Use a smaller "
            "file, such as a trace of fewer steps."
        )
