"""Integer rounding, and formatting of sizes, times and counts for display."""

from collections.abc import Iterable, Sequence


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def format_bytes(count: float) -> str:
    """Format a byte count in decimal units, such as `1.5 MB`."""
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:.0f} B"


def format_latency(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{microseconds / 1e6:,.2f} s"
    if microseconds >= 1e3:
        return f"{microseconds / 1e3:.2f} ms"
    if microseconds >= 10:
        return f"{microseconds:.1f} µs"
    return f"{microseconds:.2f} µs"


def format_percent(share: float) -> str:
    """Format a fraction as a percentage, without rounding it to 0% or up to 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    if share < 1:
        share = min(share, 0.99)
    return f"{share:.0%}"


def count_noun(count: int, noun: str) -> str:
    """Format a count with its noun in the singular or plural, such as `2 launches`."""
    if count == 1:
        return f"1 {noun}"
    suffix = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{suffix}"


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Join words as in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_dimensions(sizes: Iterable[int]) -> str:
    """Format sizes as a product, such as `1,024 × 2 × 1`."""
    return " × ".join(f"{size:,}" for size in sizes)
