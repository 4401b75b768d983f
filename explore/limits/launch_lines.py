"""Reading how a file launches a kernel from its `<<<>>>` lines, without running anything."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from gridstride.explore.limits.host_code import read_cpp
from gridstride.explore.limits.launch_code import LaunchLine, Sizes
from gridstride.explore.workloads.inference.observed import ObservedLaunch
from gridstride.kernels.names import unqualified_function_name
from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.planning.specs import Dim3, three_axes

# A launch in a function such as `launch(float* x, int n)` is evaluated with these values of `n`.
_ASSUMED_SIZES = (64, 256, 4096)
_MIN_BLOCKS = 4


def observe_launch_lines(code: str, kernel: str, constants: Knobs) -> list[ObservedLaunch]:
    """Return the launches to try for a kernel, which are none if the file does not launch it.

    The first has only the values that the file states. If its grid or block is unknown, a second
    launch may follow, in which the file's unknown integers have an assumed value.
    """
    text = "".join(f"#define {name} {value}\n" for name, value in constants.items()) + code
    lines = _lines_of(text, kernel)
    if not lines:
        return []
    index = max(range(len(lines)), key=lambda index: _completeness(lines[index]))
    launches = [_as_observed(lines[index], has_assumed_sizes=False)]
    if launches[0].grid and launches[0].block:
        return launches
    for size in _ASSUMED_SIZES:
        assumed = _lines_of(text, kernel, size)[index : index + 1]
        launch = _as_observed(assumed[0], has_assumed_sizes=True) if assumed else None
        if launch and launch.grid and math.prod(launch.grid) >= _MIN_BLOCKS:
            smaller = _lines_of(text, kernel, size - 1)[index : index + 1]
            rounds_down = any(line.grid != assumed[0].grid for line in smaller)
            return [*launches, replace(launch, rounds_down=rounds_down)]
    return launches


def launched_instance(code: str, kernel: str, instances: Sequence[str]) -> str:
    """Return the instance of a template that the file launches first, or else `kernel` itself."""
    candidates = [name for name in instances if name.startswith(f"{kernel}<")]
    for line in _lines_of(code, kernel) if len(candidates) > 1 else ():
        for name in candidates:
            if _has_arguments(name, line):
                return name
    return candidates[0] if candidates else kernel


def _lines_of(code: str, kernel: str, assumed_integer: int | None = None) -> list[LaunchLine]:
    name = unqualified_function_name(kernel)
    if "<<<" not in code:
        return []
    try:
        lines = read_cpp(code, assumed_integer).launch_lines
    except RecursionError:
        return []
    return [line for line in lines if line.kernel == name and _has_arguments(kernel, line)]


def _has_arguments(instance: str, line: LaunchLine) -> bool:
    """Return whether a template's instance has each number that the line gives as an argument."""
    arguments = instance.partition("<")[2].split(",")
    for text, value in zip(arguments, line.template_arguments, strict=False):
        number = re.match(r"\s*(-?\d+)", text)
        if number and value is not None and int(number[1]) != value:
            return False
    return True


def _completeness(line: LaunchLine) -> tuple[bool, int]:
    """Return a key that ranks lines by a known grid and block, and then by known arguments."""
    has_sizes = None not in (*line.grid, *line.block)
    return has_sizes, sum(argument is not None for argument in line.arguments)


def _as_observed(line: LaunchLine, has_assumed_sizes: bool) -> ObservedLaunch:
    return ObservedLaunch(
        origin="launch_line",
        grid=_as_dim3(line.grid),
        block=_as_dim3(line.block),
        shared=line.shared,
        arguments=line.arguments,
        has_assumed_sizes=has_assumed_sizes,
    )


def _as_dim3(sizes: Sizes) -> Dim3 | None:
    x, y, z = three_axes(sizes)
    return (x, y, z) if x and y and z else None
