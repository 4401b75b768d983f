"""Files that are too large to hold, plain or gzipped, opened as streams."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from gridstride.explore.reading.documents import file_content, is_gzipped, unpacked, unpacking
from gridstride.kernels.errors import InputError
from gridstride.kernels.units import format_bytes

Source = Path | bytes

MAX_STREAMED = 2 * 10**9  # bytes, unpacked
PIECE = 2**20


def rereadable(source: Source) -> Source:
    """A pipe can be read only once, so it is held, up to the limit of other files."""
    return file_content(source) if isinstance(source, Path) and not source.is_file() else source


def held_whole(source: Source) -> bytes:
    """Unpacked, for a reader that cannot take a stream. The limit of other files applies."""
    return unpacked(file_content(source) if isinstance(source, Path) else source)


@contextmanager
def stream_of(source: Source) -> Iterator[BinaryIO]:
    try:
        with (
            unpacking(),
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file,
        ):
            is_packed, size = is_gzipped(file.read(2)), file.seek(0, io.SEEK_END)
            if is_packed:  # it ends with its size modulo 2³², which is never too much
                file.seek(max(size - 4, 0))
                size = int.from_bytes(file.read(), "little")
                size = size if size < 1100 * file.tell() else 0  # else it is cut short
            _check_size(size)
            file.seek(0)
            yield cast("BinaryIO", gzip.GzipFile(fileobj=file)) if is_packed else file
    except OSError as error:
        name = source if isinstance(source, Path) else "The file"
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None


@contextmanager
def text_of(source: Source) -> Iterator[io.TextIOWrapper]:
    with stream_of(source) as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield io.TextIOWrapper(stream, encoding, "replace", newline="")


def pieces_of(source: Source) -> Iterator[str]:
    with text_of(source) as text:
        while piece := text.read(PIECE):
            _check_size(cast("BinaryIO", text.buffer).tell())
            yield piece


def _check_size(size: int) -> None:
    if size > MAX_STREAMED:
        raise InputError(
            f"The file holds more than {format_bytes(MAX_STREAMED)} unpacked, the limit, or is "
            "a gzip that was cut short. Profile fewer steps, or copy it again."
        )
