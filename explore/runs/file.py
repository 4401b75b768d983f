"""Reading and writing a run's JSON file.

A file may be damaged, edited by hand, or written by an older or newer gridstride. Reading migrates
old format versions and validates the result, and reports any problem as an InputError.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from gridstride.explore.execution.point import Point
from gridstride.explore.reading.documents import (
    decompress_if_gzipped,
    describe_invalid_document,
    parse_json,
)
from gridstride.explore.request.axes import LAUNCH_AXIS
from gridstride.explore.request.request import Request
from gridstride.explore.runs.records.base import MAX_NAME_LENGTH, BaseRun
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.native import NativeRun
from gridstride.explore.runs.records.rule_run import RuleRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.runs.version_2 import migrate_saved_rule
from gridstride.kernels.errors import InputError, replace_unprintable
from gridstride.kernels.planning.specs import CpuSpec, DeviceSpec

FORMAT = "gridstride-run"
VERSION = 3  # This is the latest version. Only dispatch rules use it, and other runs use version 2.
_MAX_LATENCY_US = 1e15
_MAX_WEIGHT = 1e15
_MAX_ERROR_FACTOR = 1e6
AnyRun = TypeVar("AnyRun", bound=BaseRun)
_POINTS = TypeAdapter(list[Point])


def relabel_as_recorded(run: AnyRun) -> AnyRun:
    """Relabel a measured run as recorded, because saved figures are no longer live."""
    return run.with_changes(source="recorded") if run.source == "measured" else run


def serialize_run(run: BaseRun) -> bytes:
    """Serialize a run as JSON. The points come last, without the fields that have defaults."""
    head = relabel_as_recorded(run).model_dump_json(exclude={"points"}).removesuffix("}").encode()
    return b'%s,"points":%s}\n' % (head, _POINTS.dump_json(run.points, exclude_defaults=True))


def read_run(content: bytes) -> Run:
    """Parse and validate the contents of a run's file, which may be compressed."""
    return run_from_document(parse_json(decompress_if_gzipped(content)))


def run_from_document(document: Any) -> Run:
    """Build a validated run from its parsed JSON, migrating it from an older format if needed."""
    with report_as_damaged("run"):
        version = check_format_version(document, FORMAT, VERSION)
        if version == 1:
            # This import is slow, because the migration also loads the latency model.
            from gridstride.explore.runs.version_1 import migrate_run_document, resolve_presets

            migrated = validate_run(_typed_run(migrate_run_document(document)), version=1)
            return validate_run(resolve_presets(migrated))
        if version == 2:
            return validate_run(migrate_saved_rule(_typed_run(document)))
        return validate_run(RuleRun.model_validate(document))


def type_name_of(run: Any) -> str:
    """Return the class name of a run, or of the run in a version 2 document."""
    if isinstance(run, BaseRun):
        return type(run).__name__
    request = run.get("question") if isinstance(run, dict) else None
    if not isinstance(request, dict):
        return "ImportedRun"
    return "LaunchRun" if request.get("goal") == "launch" else "SweepRun"


def _typed_run(document: dict[str, Any]) -> LaunchRun | SweepRun | ImportedRun:
    """Parse a version 2 document as whichever type of run it holds."""
    _check_origin(document.get("question"), document.get("device"), document.get("imported"))
    match type_name_of(document):
        case "LaunchRun":
            return LaunchRun.model_validate(document)
        case "SweepRun":
            return SweepRun.model_validate(document)
    return ImportedRun.model_validate(document)


def _check_origin(request: object, device: object, imported: object) -> None:
    """Check that a run either is imported or has a request and a device, but not both."""
    _require(bool(imported) != bool(request and device), "either `question` or `imported`")
    _require(bool(request) == bool(device), "both a `device` and a `question`, or neither")


def check_format_version(document: Any, name: str, latest: int) -> object:
    """Return a document's format version, or raise InputError if this release cannot read it.

    `name` is the expected value of the document's `format`, and `latest` is the newest version
    known.
    """
    noun = name.removeprefix("gridstride-")
    if not isinstance(document, dict) or document.get("format") != name:
        raise InputError(f"This is not a gridstride {noun}: its `format` is not `{name}`.")
    version = document.get("version", 1)
    if isinstance(version, int) and version > latest:
        raise InputError(
            f"This {noun} has format version {version}, but this gridstride reads only versions up "
            f"to {latest}. Upgrade gridstride to open it."
        )
    return version


@contextmanager
def report_as_damaged(noun: str) -> Iterator[None]:
    """Turn the errors that a malformed document causes into "This `noun` is damaged: ..."."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        raise InputError(f"This {noun} is damaged: {describe_invalid_document(error)}.") from None
    except (LookupError, ArithmeticError, TypeError, AttributeError):
        raise InputError(f"This {noun} is damaged: parts of it are missing or invalid.") from None
    except ValueError as error:
        raise InputError(f"This {noun} is damaged: {error}.") from None


def validate_run(run: AnyRun, version: int = VERSION) -> AnyRun:
    """Check that a run's fields are consistent, and return it labelled as recorded.

    Raises ValueError if they are not. Nothing is compared with the current kernels, so an old run
    stays valid. `version` is the format version that the run was read from.
    """
    points = list(run.points)
    if isinstance(run, SweepRun):
        points += run.references.values()
    _require({*run.workload_axes} <= {*run.axes}, "every workload axis listed in `axes`")
    _require(
        all(map(_has_valid_timings, points)),
        "only positive latencies, and no latency for a point without correct output",
    )
    if isinstance(run, SweepRun | RuleRun):
        factors = run.error_band or ()
        _require(
            all(0 < factor < _MAX_ERROR_FACTOR for factor in factors), "a positive `error_band`"
        )
    if isinstance(run, LaunchRun):
        _require(
            all(timeline.is_valid for timeline in run.timelines.values()), "complete `timelines`"
        )
    _ = run.saved.astimezone()  # This raises if the date is out of range.
    if isinstance(run, RuleRun):
        _check_rule(run)
    if isinstance(run, NativeRun):
        _check_request(run.request, run.spec)
        _check_results(run, points, version)
    else:
        has_calls = any(point.calls or point.cases_us for point in points)
        _require(not has_calls, "a `question` that describes its calls")
        are_timed = all(point.latency_us for point in points if point.status == "ok")
        _require(are_timed, "a latency for every point with correct output")
    return relabel_as_recorded(run)


def _check_request(request: Request, device: DeviceSpec) -> None:
    """Check that a stored request is valid and matches the device that it ran on."""
    on_cpu = isinstance(device, CpuSpec)
    _require(on_cpu == (request.device == "cpu"), "the kind of device that was requested")
    _require(device.is_plausible, "a device with positive limits")
    _ = request.mix.calls  # This raises if the op does not accept the workloads.
    _require(all(0 < weight < _MAX_WEIGHT for weight in request.mix.weights), "positive weights")


def _check_rule(rule: RuleRun) -> None:
    """Check that a dispatch rule's axes, sizes, ranges and request agree with each other."""
    _check_origin(rule.request, rule.device, rule.imported)
    size_name, *knobs = rule.axes
    _require(
        knobs and rule.workload_axes == [size_name],
        "`axes` that list a size first and then the knobs",
    )
    _require(len({*rule.axes}) == len(rule.axes), "distinct `axes`")
    _require(all([*point.values] == rule.axes for point in rule.points), "a value on each axis")
    ends = [size_range.last for size_range in rule.ranges]
    sizes = [*rule.sizes, *ends, *(point.values[size_name] for point in rule.points)]
    _require(all(isinstance(size, int) and 0 < size < 2**63 for size in sizes), "positive sizes")
    _require(
        rule.finished == bool(rule.ranges), "`ranges` if it is finished, and no `ranges` otherwise"
    )
    _require(ends == sorted({*ends}), "`ranges` in order of size")
    has_all_knobs = all([*size_range.configuration] == knobs for size_range in rule.ranges)
    _require(has_all_knobs, "a value for each knob in each range")
    if rule.finished:
        _require(
            {*(rule.tested or ())} < {*rule.by_size},
            "points at the sizes that the rule was fitted to and tested at",
        )
    if rule.request and rule.device:
        request = rule.request
        _check_request(request, rule.device.spec)
        _require(
            rule.sizes and knobs == [*request.axes], "`sizes`, and the same axes as its `question`"
        )
        is_search = request.goal != "launch" and len(request.mix.cases) == 1
        _require(is_search, "a `question` that describes a search on one workload")
    else:
        _require(rule.finished and rule.imported and rule.imported.notes, "its result in `notes`")


def _check_results(run: NativeRun, points: list[Point], version: int) -> None:
    """Check that the points of a launch or a sweep are complete results for its request."""
    request = run.request
    is_launch = isinstance(run, LaunchRun)
    workload_count = len(request.mix.cases)
    expected_axes = [LAUNCH_AXIS] if is_launch else [*request.axes]
    _require(is_launch == (request.goal == "launch"), "a `goal` that matches its type of run")
    _require(run.workload_axes == request.workload_axes, "the same workload axes as its `question`")
    _require(run.axes == expected_axes, "the same axes as its `question`")
    _require(all([*point.values] == run.axes for point in run.points), "a value on each axis")
    if isinstance(run, LaunchRun):
        _require(run.chosen in run.totals, "a `chosen` that names one of its points")
        _require(
            workload_count <= 1 and not request.axes, "only one workload, because it is a launch"
        )

    expected_cases = workload_count if workload_count > 1 else 0
    for point in points:
        if point.status != "ok" and not is_launch:
            continue
        call_count = len(request.mix_at(point.values).calls)
        has_every_call = len(point.by_call) == max(call_count, 1)
        is_duplicate = point.alike and not point.calls
        _require(has_every_call or is_duplicate, "an outcome for each call")
        if point.status != "ok":
            continue
        parts = (point, *point.calls)
        if call_count:
            is_timed = all(part.latency_us for part in parts)
            _require(is_timed, "a latency for every point with correct output")
        else:
            _require(is_launch and not point.latency_us, "no latency for an empty output")
        _require(len(point.cases_us) == expected_cases, "a latency for each workload")
        has_launches = all(part.launched for part in parts)
        _require(has_launches or is_launch or version == 1, "a record of what each point launched")


def _has_valid_timings(point: Point) -> bool:
    """Return whether all of a point's times are positive and finite, with intervals in order."""
    if point.status != "ok" and point.latency_us:
        return False
    # An empty workload in a mix has an interval of zeros.
    if any(not case.high and (case.low or case.value) for case in point.cases_us):
        return False
    nonempty_cases = (case for case in point.cases_us if case.high)
    intervals = filter(None, (point.latency_us, point.copy, *nonempty_cases))
    times_us = (*point.samples_us, point.host_us or 1)
    return (
        all(0 < time.low <= time.value <= time.high < _MAX_LATENCY_US for time in intervals)
        and all(0 < time_us < _MAX_LATENCY_US for time_us in times_us)
        and all(map(_has_valid_timings, point.calls))
    )


def _require(condition: object, expected: str) -> None:
    if not condition:
        raise ValueError(f"it should have {expected}")


def clean_run_name(name: str) -> str:
    """Return a user's name for a run as one printable line. Raises InputError if too long."""
    line = _one_line(name)
    if len(line) > MAX_NAME_LENGTH:
        raise InputError(
            f"The name has {len(line):,} characters, but the limit is {MAX_NAME_LENGTH}. Shorten "
            "it."
        )
    return line


def truncate_run_name(name: str, ending: str = "") -> str:
    """Return a generated name plus `ending`, truncating the name with "…" if it is too long."""
    line = _one_line(name)
    max_length = MAX_NAME_LENGTH - len(ending)
    if len(line) > max_length:
        line = f"{line[: max_length - 1]}…"
    return line + ending


def _one_line(name: str) -> str:
    return " ".join(replace_unprintable(name).split())
