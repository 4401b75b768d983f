"""Reading a run file, which may be damaged, edited, or from a later gridstride."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from explore.findings import run_finding
from explore.formats.documents import first_problem, parsed, unpacked
from explore.runs.file import FORMAT, VERSION, RunFile
from explore.runs.points import points_of
from explore.runs.summary import summary_of
from explore.tuning.findings import sweep_finding, sweep_summary
from explore.tuning.recommendation import recommend
from explore.tuning.tables import cost_rows
from kernels.errors import InputError
from kernels.statistics import Interval

M = TypeVar("M", bound=BaseModel)

_LONGEST_US = 1e15


def read_run(content: bytes) -> RunFile:
    return checked_run(unchecked_run(content))


def unchecked_run(content: bytes) -> RunFile:
    return read_ours(RunFile, parsed(unpacked(content)), FORMAT, VERSION)


def read_ours(model: type[M], document: Any, name: str, version: int) -> M:
    noun = name.removeprefix("gridstride-")
    if not isinstance(document, dict) or document.get("format") != name:
        raise InputError(f"This is not a gridstride {noun}: its `format` is not `{name}`.")
    if isinstance(found := document.get("version"), int) and found > version:
        raise InputError(
            f"This {noun} has format version {found}, and this gridstride reads up to {version}. "
            "Upgrade gridstride to open it."
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise InputError(f"This {noun} is damaged: {first_problem(error)}.") from None


def checked_run(file: RunFile) -> RunFile:
    """Its parts must also agree with each other, and the proof is that it can be described."""
    with as_damage():
        _check_figures(file)
        _ = file.is_outdated, summary_of("", file).row()
        if file.launch:
            run_finding(file.launch)
        elif sweep := file.sweep:
            _ = sweep_finding(sweep), sweep_summary(sweep), (b := recommend(sweep)) and cost_rows(b)
    return file


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"This run's question cannot be asked. {error}") from None
    except (LookupError, ArithmeticError, ValueError, TypeError, AssertionError):
        raise InputError(
            "This run is damaged: its results do not fit its question. Export it again."
        ) from None


def _check_figures(file: RunFile) -> None:
    points = [*points_of(file), *(file.sweep.references.values() if file.sweep else ())]
    latencies = [point.latency_us for point in points if point.latency_us]
    latencies += [c.copy_us for c in file.launch.calls if c.copy_us] if file.launch else []
    if not all(map(_is_sound, latencies)):
        raise ValueError


def _is_sound(latency: Interval) -> bool:
    return 0 < latency.low <= latency.value <= latency.high < _LONGEST_US
