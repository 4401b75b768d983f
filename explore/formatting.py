"""Formatters for latencies, ratios and their sources, shared by the pages and the terminal."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.units import format_dimensions, format_latency

Row = dict[str, str]  # One table row, which maps each column heading to the cell's text.
Source = Literal["measured", "recorded", "estimated"]


def format_provenance(
    source: Source, device: str, when: datetime | None = None, how: str = ""
) -> str:
    """Say where latencies came from, as in `recorded on H100, 2025-01-31, cold L2`.

    The first word is always the source, because charts choose their style from it.
    """
    preposition = "for" if source == "estimated" else "on"
    day = f"{when:%Y-%m-%d}" if when and source == "recorded" else ""
    return ", ".join(filter(None, [f"{source} {preposition} {device}", day, how]))


def format_versions(versions: Mapping[str, str]) -> str:
    """Format software versions as a list, such as `CUDA 12.4, CuPy 13.3`."""
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def cache_state(device: str, cold: bool) -> str:
    """Name the state of the cache during timing. Only a GPU's L2 cache is ever flushed."""
    return "cold L2" if device == "gpu" and cold else "warm"


def format_ratio(ratio: float) -> str:
    """Format a ratio of at least 1, as a percentage (`4.0%`) if small and else as a factor."""
    if ratio < 1.1:
        return f"{ratio - 1:.1%}"
    if ratio < 2:
        return f"{ratio:,.2f}×"
    if ratio < 100:
        return f"{ratio:,.1f}×"
    return f"{ratio:,.0f}×"


def describe_difference(latency: Interval, other: Interval) -> str | None:
    """Compare a latency with another, as in `3.5× faster` or `2.0% slower`.

    Return None if there is no clear difference.
    """
    if not latency.differs_from(other):
        return None
    ratio = max(latency.value, other.value) / min(latency.value, other.value)
    return f"{format_ratio(ratio)} {'faster' if latency.value < other.value else 'slower'}"


def format_interval(interval: Interval) -> str:
    """Format the bounds of a latency interval, as in `1.2 – 1.4 µs`."""
    low = format_latency(interval.low)
    high = format_latency(interval.high)
    unit_suffix = high[high.index(" ") :]
    return f"{low.removesuffix(unit_suffix)} – {high}"


def format_latency_with_interval(latency: Interval) -> str:
    """Format a latency, followed by its confidence interval in brackets if it has one."""
    if not latency.half_width:
        return format_latency(latency.value)
    return f"{format_latency(latency.value)} ({format_interval(latency)})"


def format_ratio_with_interval(ratio: Interval) -> str:
    """Format a ratio and its confidence interval, as in `1.50× (1.45 – 1.55)`."""
    return f"{ratio.value:,.2f}× ({ratio.low:,.2f} – {ratio.high:,.2f})"


def as_sentence(clause: str) -> str:
    """Turn a clause into a sentence, by capitalising it and adding a full stop."""
    return f"{clause[0].upper()}{clause[1:]}."


def format_setting(name: str, value: object) -> str:
    """Format a knob or a size for use in a sentence, as in `block=1024` or `n=65,536`."""
    if isinstance(value, int) and abs(value) >= 10_000:
        return f"{name}={value:,}"
    return f"{name}={value}"


def as_flag(name: str) -> str:
    """Return the command-line flag for a parameter: `time_limit` becomes `--time-limit`."""
    return f"--{name.replace('_', '-')}"


def describe_error_band(band: tuple[float, float] | None) -> str:
    """Explain the model's error band, which bounds measured latency over estimated latency."""
    if not band:
        return (
            "The accuracy of this estimate is unknown, because the latency model was not "
            "calibrated on this GPU."
        )
    low, high = band
    return (
        f"For 90% of launches, the measured latency is between {low:.2f} and {high:.2f} times the "
        "estimated latency."
    )


def format_rounded_latency(microseconds: float, digits: int = 2) -> str:
    """Format a latency to a few significant digits. The default of 2 suits an estimate."""
    value, unit = format_latency(float(f"{microseconds:.{digits}g}")).split()
    return f"{float(value.replace(',', '')):g} {unit}"


def format_latency_for_source(microseconds: float, source: str) -> str:
    """Format a latency. An estimate is rounded, and is prefixed with `about`."""
    is_estimated = source == "estimated"
    return (
        f"about {format_rounded_latency(microseconds)}"
        if is_estimated
        else format_latency(microseconds)
    )


def recorded_prefix(source: Source, device: str, punctuation: str) -> str:
    """Return the prefix that marks a headline as recorded, or "" for any other source.

    It stops a recording from being mistaken for a live measurement. `punctuation` ends the prefix.
    """
    return f"Recorded on {device}{punctuation} " if source == "recorded" else ""


def format_grid_and_block(grid: Sequence[int], block: Sequence[int]) -> str:
    """Describe a launch's grid and block sizes, as in `40 × 2 blocks of 256`."""
    blocks = format_dim3(grid)
    noun = "block" if blocks == "1" else "blocks"
    return f"{blocks} {noun} of {format_dim3(block)}"


def format_dim3(sizes: Sequence[int]) -> str:
    """Format x, y and z sizes, leaving out trailing sizes of 1."""
    if sizes[2] > 1:
        return format_dimensions(sizes[:3])
    if sizes[1] > 1:
        return format_dimensions(sizes[:2])
    return format_dimensions(sizes[:1])


def without_empty_columns(rows: Sequence[Row]) -> list[Row]:
    used = {heading for row in rows for heading, text in row.items() if text}
    return [{heading: text for heading, text in row.items() if heading in used} for row in rows]
