"""The launch parameters that the C++, Python and Julia readers extract from pasted code."""

from dataclasses import dataclass, field
from typing import Any

Sizes = tuple[int | None, ...]  # There are one to three axes, and an unknown one is None.
UNKNOWN_SIZES: Sizes = (None, None, None)


@dataclass(frozen=True)
class ExtractedParameter:
    """One launch parameter that was found in code, such as the grid or the launch bounds."""

    name: str  # This is a parameter name that `build_probe` accepts.
    value: Any  # This is None if the code does not determine the value.
    source: str = ""  # This is the expression that the value came from.


@dataclass(frozen=True)
class LaunchLine:
    """One `kernel<<<grid, block, shared>>>(arguments)`. Whatever is unknown is None."""

    kernel: str
    template_arguments: tuple[float | None, ...]
    grid: Sizes
    block: Sizes
    shared: int | None
    arguments: tuple[float | None, ...]


@dataclass
class LaunchCode:
    """Everything that was extracted from one piece of code."""

    parameters: list[ExtractedParameter] = field(default_factory=list)
    has_launch: bool = False
    overflows: list[str] = field(default_factory=list)  # Each is a message about an overflow.
    remarks: list[str] = field(default_factory=list)
    launch_lines: list[LaunchLine] = field(default_factory=list)

    def add(self, name: str, value: Any, source: str = "") -> None:
        """Record a parameter's value, and its source expression with whitespace collapsed."""
        self.parameters.append(ExtractedParameter(name, value, " ".join(source.split())))
