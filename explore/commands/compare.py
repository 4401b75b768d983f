"""`gridstride compare`: compare two runs' latencies, and optionally fail on a regression."""

import re
import sys
from dataclasses import asdict
from typing import Any

import click

from gridstride.explore.commands.terminal.options import EXIT_FAILURE, EXIT_UNDECIDED, json_flag
from gridstride.explore.commands.terminal.output import (
    MAX_ROWS,
    print_json,
    print_status,
    print_text,
    print_truncated_table,
)
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.comparison import compare
from gridstride.explore.runs.pair import PointPair
from gridstride.explore.runs.store import Store
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.units import count_noun


@click.command(short_help="Compare the latencies of two runs.")
@click.argument("a")
@click.argument("b")
@click.option(
    "--fail-above",
    metavar="N%",
    help="Exit with status 1 if run B is clearly more than N% slower than run A. Also exit with "
    "status 1 if the output was correct in A but is not in B. Exit with status 2 if the "
    "comparison is inconclusive.",
)
@json_flag
def command(a: str, b: str, fail_above: str | None, as_json: bool) -> None:
    """Compare run B with the baseline run A, configuration by configuration.

    A and B are each a run's id, a run's name, or a file that `gridstride import` can read.
    """
    allowed_slowdown = None if fail_above is None else parse_fail_above(fail_above)
    catalogue = Catalogue(Store.of_owner())
    comparison = compare(catalogue.open_reference(a), catalogue.open_reference(b))
    regressions = []
    undecided_reasons = []
    if allowed_slowdown is not None:
        regressions = comparison.regressions(allowed_slowdown)
        if not regressions:
            undecided_reasons = comparison.reasons_undecided(allowed_slowdown)
    pairs = comparison.worst_first()
    if as_json:
        print_json(
            {
                "ok": not regressions and not undecided_reasons,
                "undecided": undecided_reasons,
                "notes": comparison.notes,
                "finding": comparison.finding,
                "sources": [run.original_provenance for run in (comparison.a, comparison.b)],
                "matched": list(map(_pair_json, pairs)),
                "regressions": [pair.label for pair in regressions],
                "only_in_a": comparison.unmatched[0],
                "only_in_b": comparison.unmatched[1],
            }
        )
    else:
        print_text(comparison.finding)
        print_truncated_table([pair.row() for pair in pairs[:MAX_ROWS]], len(pairs))
        print_text("\n".join(comparison.notes))
        if allowed_slowdown is not None and not undecided_reasons:
            print_text(_describe_regressions(regressions, allowed_slowdown))
    if regressions:
        sys.exit(EXIT_FAILURE)
    if undecided_reasons:
        reasons = " ".join(undecided_reasons)
        print_status(f"These runs do not show whether B is slower than A. {reasons}")
        sys.exit(EXIT_UNDECIDED)


def _describe_regressions(regressions: list[PointPair], allowed_slowdown: float) -> str:
    """Return a sentence that counts the regressed configurations and names the first one."""
    count = count_noun(len(regressions), "regression")
    summary = f"Found {count} above the {100 * allowed_slowdown:g}% threshold."
    if not regressions:
        return summary
    return f"{summary} The first regression is in the configuration '{regressions[0].label}'."


def parse_fail_above(text: str) -> float:
    """Parse a percentage such as "5%" or "5", and return it as a fraction."""
    match = re.fullmatch(r"\s*(\d{1,6}(?:\.\d{1,6})?)\s*(%?)\s*", text, re.ASCII)
    if not match:
        raise InputError(f"--fail-above cannot be {quoted(text)}. Give a percentage, such as 5%.")
    number, percent_sign = match.groups()
    if not percent_sign and 0 < float(number) < 1:
        raise InputError(
            f"--fail-above {number} could be a fraction or a percentage. Write the percentage with "
            "a % sign."
        )
    return float(number) / 100


def _pair_json(pair: PointPair) -> dict[str, Any]:
    """Return one configuration's latencies in runs A and B, and their ratio, as JSON."""
    latency_a, latency_b = pair.displayed_latencies
    return {
        "configuration": pair.label,
        "a_us": latency_a.value if latency_a else None,
        "b_us": latency_b.value if latency_b else None,
        "ratio": asdict(pair.ratio) if pair.ratio else None,
        "verdict": pair.verdict,
    }
