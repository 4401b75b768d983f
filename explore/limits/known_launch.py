"""Accumulate what the user has told the checker about a launch, by typing or by pasting text.

Values are stored by field. The fields are the six axes `grid.x` to `block.z`, and the other
parameters that `build_probe` takes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from gridstride.explore.limits.cuda_errors import OVERFLOW, CudaError
from gridstride.explore.limits.parameters import build_probe, parse_axes
from gridstride.explore.limits.prediction import Prediction
from gridstride.kernels.planning.specs import GpuSpec, three_axes

if TYPE_CHECKING:
    from gridstride.explore.limits.pasted import PastedText

AXES = tuple(f"{part}.{axis}" for part in ("grid", "block") for axis in "xyz")
# These are unknown until they are given. The other fields are features that are off until then.
UNKNOWN_UNTIL_GIVEN = (*AXES, "registers", "static_shared", "dynamic_shared")
# These belong to one launch, while the other fields belong to its kernel.
LAUNCH_ARGUMENTS = (*AXES, "dynamic_shared", "cooperative")


@dataclass(frozen=True)
class KnownLaunch:
    """Everything that is known about a launch so far.

    Attributes:
        values: Each field's value. None means that a text mentioned it but did not determine it.
        error: The error that a pasted text reported, if any.
        from_last_launch: The fields that came from the latest pasted launch, and perhaps "error".
            They are discarded when another launch is pasted.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    error: CudaError | None = None
    from_last_launch: frozenset[str] = frozenset()

    def with_typed(self, values: Mapping[str, Any]) -> "KnownLaunch":
        """Return a copy with the values that the user typed.

        They describe a new attempt, so a reported error is dropped. An integer overflow is the
        exception: it stays until the user changes one of the launch's arguments.
        """
        if not values:
            return self
        from_last_launch = self.from_last_launch - values.keys()
        still_overflows = self.error is OVERFLOW and values.keys().isdisjoint(LAUNCH_ARGUMENTS)
        error = OVERFLOW if still_overflows else None
        return KnownLaunch({**self.values, **values}, error, frozenset(from_last_launch))

    def with_flags(self, flags: Mapping[str, Any]) -> "KnownLaunch":
        """Return a copy with the command's flags or the keywords of `gridstride.check`.

        As in `<<<grid, block>>>`, giving only a grid and a block means no dynamic shared memory.
        """
        values = dict(flags)
        for part in ("grid", "block"):
            if values.get(part) is not None:
                values[part] = parse_axes(values[part], part)
        if {"grid", "block"} <= flags.keys() and "dynamic_shared" not in self.values:
            values.setdefault("dynamic_shared", 0)
        return self.with_typed(split_axes(values))

    def with_pasted(self, pasted: "PastedText") -> "KnownLaunch":
        """Return a copy with the values from a pasted text.

        A text with a launch replaces the arguments and the error of the previous pasted launch.
        Any other value that the text does not determine stays as it was.
        """
        pasted_values = split_axes(pasted.values)
        stale = self.from_last_launch if pasted.has_launch else frozenset()
        values = {name: value for name, value in self.values.items() if name not in stale}
        updates = {
            name: value
            for name, value in pasted_values.items()
            if value is not None or values.get(name) is None
        }
        has_dynamic_shared = "dynamic_shared" in pasted_values or values.get("dynamic_shared")
        if pasted.has_launch and not has_dynamic_shared:
            updates["dynamic_shared"] = 0
        earlier_error = None if "error" in stale else self.error
        if pasted.has_launch:
            from_last_launch = frozenset(updates).intersection(LAUNCH_ARGUMENTS) | {"error"}
        else:
            from_last_launch = self.from_last_launch.difference(updates)
        return KnownLaunch(values | updates, pasted.error or earlier_error, from_last_launch)

    def with_launch_arguments(self, shown: Mapping[str, Any]) -> "KnownLaunch":
        """Return a copy in which launch arguments that were never given take the values in `shown`.

        The page calls this after an edit or on opening a link, to adopt what its controls show.
        """
        adopted = {name: shown[name] for name in LAUNCH_ARGUMENTS if name not in self.values}
        return replace(
            self,
            values={**self.values, **adopted},
            from_last_launch=self.from_last_launch.union(adopted),
        )

    @property
    def has_values(self) -> bool:
        return any(value is not None for value in self.values.values())


def split_axes(values: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the grid and the block with one field per axis. An omitted axis is 1."""
    fields = {name: value for name, value in values.items() if name not in ("grid", "block")}
    for part in ("grid", "block"):
        if part in values:
            sizes = (None,) * 3 if values[part] is None else three_axes(values[part])
            fields |= {f"{part}.{axis}": size for axis, size in zip("xyz", sizes, strict=True)}
    return fields


def predict(gpu: GpuSpec, fields: Mapping[str, Any]) -> Prediction:
    """Check a launch of which some fields may be unknown.

    Each unknown field is given its least demanding value, so a limit that is reported as broken
    is broken whatever that field turns out to be.
    """
    values = {name: value for name, value in fields.items() if value is not None}
    unknown = {name for name in UNKNOWN_UNTIL_GIVEN if name not in values}
    for name in ("launch_bounds", "cluster"):
        if name in fields and fields[name] is None:
            unknown.add(name)
    cluster = parse_axes(values["cluster"], "cluster") if values.get("cluster") else (1, 1, 1)
    # The placeholder for an unknown grid is one cluster, since a grid must be a multiple of that.
    for part, placeholders in (("grid", cluster), ("block", (1, 1, 1))):
        values[part] = [
            values.pop(f"{part}.{axis}", max(placeholder, 1))
            for axis, placeholder in zip("xyz", placeholders, strict=True)
        ]
    probe = build_probe(values)
    if not probe.resources.registers:
        unknown.add("registers")
    return Prediction(gpu, probe, frozenset(unknown))


def finding_with_error(prediction: Prediction, error: CudaError | None) -> str:
    """Return the headline for a launch that may have been pasted together with an error.

    If the launch seems legal but is reported to fail, the headline explains the error instead.
    """
    return error.finding if error and prediction.ok else prediction.finding
