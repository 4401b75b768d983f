"""Benchmarks print Markdown, ready for docs/performance.md."""

from collections.abc import Mapping, Sequence


def print_table(title: str, rows: Sequence[Mapping[str, str]]) -> None:
    lines = [
        list(rows[0]),
        ["---", *["---:"] * (len(rows[0]) - 1)],
        *(row.values() for row in rows),
    ]
    print(
        f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True
    )


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
