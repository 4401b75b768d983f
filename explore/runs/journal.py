"""The points that a sweep has finished since its file was last written, a line each.

Writing the whole file for every point would take n² in time.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from explore.formats.documents import file_content
from explore.runs.file import RunFile
from explore.runs.reading import unchecked_run
from explore.tuning.point import Point

# A point's number among the sweep's tells whether the file has taken it in since.
_LINE = TypeAdapter(tuple[int, Point])


def journal_of(run: Path) -> Path:
    return run.with_suffix(".points")


def append_points(run: Path, first: int, points: Sequence[Point]) -> None:
    with open(journal_of(run), "ab", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
        file.writelines(_LINE.dump_json(line) + b"\n" for line in enumerate(points, first))
        file.flush()
        os.fsync(file.fileno())


def _with_journal(file: RunFile, run: Path) -> RunFile:
    if not file.sweep or file.sweep.finished:
        return file
    points = list(file.sweep.points)
    # A kill may have cut the last line short.
    with suppress(FileNotFoundError, ValidationError), journal_of(run).open("rb") as lines:
        for number, point in map(_LINE.validate_json, lines):
            if number == len(points):
                points.append(point)
    return file.model_copy(update={"sweep": file.sweep.model_copy(update={"points": points})})


def whole_content(path: Path) -> bytes:
    """Of any file, but a run's takes in its journal."""
    content = file_content(path)
    if not journal_of(path).exists():
        return content
    return _with_journal(unchecked_run(content), path).as_bytes()
