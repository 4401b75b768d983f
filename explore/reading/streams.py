"""Stream files that may be too large to hold in memory, whether plain or gzipped."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from gridstride.explore.reading.documents import (
    decompress_if_gzipped,
    is_gzipped,
    read_file_bytes,
    translate_gzip_errors,
)
from gridstride.kernels.errors import InputError
from gridstride.kernels.units import format_bytes

FileSource = Path | bytes  # A source is a file's path, or its content if it was uploaded.

MAX_STREAMED_BYTES = 2 * 10**9  # This limit is in bytes, after decompression.
CHUNK_SIZE = 2**20
_MAX_GZIP_RATIO = 1100  # Deflate cannot compress by more than about 1,032 to 1.


def make_rereadable(source: FileSource) -> FileSource:
    """Return a source that can be read more than once.

    A pipe can be read only once, so it is read into memory, under the limit for in-memory files.
    """
    if isinstance(source, Path) and not source.is_file():
        return read_file_bytes(source)
    return source


def read_into_memory(source: FileSource) -> bytes:
    """Return the whole decompressed content, for a reader that cannot take a stream.

    The limit for in-memory files applies, which is lower than `MAX_STREAMED_BYTES`.
    """
    return decompress_if_gzipped(read_file_bytes(source) if isinstance(source, Path) else source)


@contextmanager
def open_binary(source: FileSource) -> Iterator[BinaryIO]:
    """Open a source as a stream of decompressed bytes.

    Raise InputError if it is unreadable, damaged or larger than `MAX_STREAMED_BYTES`.
    """
    try:
        with (
            translate_gzip_errors(),
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
        ):
            is_compressed = is_gzipped(file.read(2))
            file_size = file.seek(0, io.SEEK_END)
            _check_size(_declared_gzip_size(file, file_size) if is_compressed else file_size)
            file.seek(0)
            yield cast("BinaryIO", gzip.GzipFile(fileobj=file)) if is_compressed else file
    except OSError as error:
        name = source if isinstance(source, Path) else "The file"
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None


def _declared_gzip_size(file: BinaryIO, file_size: int) -> int:
    """Return a lower bound on a gzip file's decompressed size.

    The last four bytes hold that size modulo 2³². If they give an impossible size, the file was
    cut short, and the result is 0.
    """
    file.seek(max(file_size - 4, 0))
    declared_size = int.from_bytes(file.read(), "little")
    return declared_size if declared_size < _MAX_GZIP_RATIO * file_size else 0


@contextmanager
def open_text(source: FileSource) -> Iterator[io.TextIOWrapper]:
    """Open a source as UTF-8, UTF-16 or UTF-32 text. Invalid bytes become U+FFFD."""
    with open_binary(source) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield io.TextIOWrapper(stream, encoding, "replace", newline="")


def read_chunks(source: FileSource) -> Iterator[str]:
    """Yield a source's text, `CHUNK_SIZE` characters at a time."""
    with open_text(source) as text:
        while chunk := text.read(CHUNK_SIZE):
            _check_size(cast("BinaryIO", text.buffer).tell())
            yield chunk


def _check_size(size: int) -> None:
    if size > MAX_STREAMED_BYTES:
        raise InputError(
            "The file's uncompressed size is over the limit of "
            f"{format_bytes(MAX_STREAMED_BYTES)}. Profile fewer steps. A truncated gzip file can "
            "also report a wrong size, so if your profile is smaller than the limit, copy the file "
            "again."
        )
