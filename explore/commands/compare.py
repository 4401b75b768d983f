"""`gridstride compare`."""

import re
import sys
from dataclasses import asdict
from typing import Any

import click

from gridstride.explore.commands.terminal.options import ANSWER_IS_NO, json_flag
from gridstride.explore.commands.terminal.output import (
    MOST_ROWS,
    print_first,
    print_json,
    remark,
    say,
)
from gridstride.explore.runs.catalogue import Catalogue
from gridstride.explore.runs.comparison import compare
from gridstride.explore.runs.pair import Pair
from gridstride.explore.runs.store import Store
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.units import counted

UNDECIDED = 2


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--fail-above",
    metavar="N%",
    help="Exit with 1 if B is clearly slower than A by more than this, or is no longer right, "
    "and with 2 if the runs cannot decide.",
)
@json_flag
def command(a: str, b: str, fail_above: str | None, as_json: bool) -> None:
    """Compare run B with run A. Each is an id, a name, or any file that can be imported."""
    allowed = None if fail_above is None else share_of(fail_above)
    catalogue = Catalogue(Store.of_owner())
    comparison = compare(catalogue.open_reference(a), catalogue.open_reference(b))
    regressions = [] if allowed is None else comparison.regressions(allowed)
    doubts = [] if allowed is None or regressions else comparison.doubts(allowed)
    pairs = comparison.worst_first()
    if as_json:
        print_json(
            {
                "ok": not regressions and not doubts,
                "undecided": doubts,
                "notes": comparison.notes,
                "finding": comparison.finding,
                "sources": [file.provenance for file in (comparison.a, comparison.b)],
                "matched": list(map(_pair_json, pairs)),
                "regressions": [pair.label for pair in regressions],
                "only_in_a": comparison.unmatched[0],
                "only_in_b": comparison.unmatched[1],
            }
        )
    else:
        say(comparison.finding)
        print_first([pair.row() for pair in pairs[:MOST_ROWS]], len(pairs))
        say("\n".join(comparison.notes))
        if allowed is not None and not doubts:
            first = f", first {regressions[0].label}" if regressions else ""
            say(f"{counted(len(regressions), 'regression')} above {100 * allowed:g}%{first}.")
    if doubts:
        remark(f"These runs cannot decide whether B is slower. {' '.join(doubts)}")
    sys.exit(ANSWER_IS_NO if regressions else UNDECIDED if doubts else 0)


def share_of(text: str) -> float:
    if not (match := re.fullmatch(r"\s*(\d{1,6}(?:\.\d{1,6})?)\s*(%?)\s*", text, re.ASCII)):
        raise InputError(f"--fail-above cannot be {quoted(text)}. Give a percentage, such as 5%.")
    if not match[2] and 0 < float(match[1]) < 1:
        raise InputError(
            f"--fail-above {match[1]} could be a share or a percentage. Write it with a %."
        )
    return float(match[1]) / 100


def _pair_json(pair: Pair) -> dict[str, Any]:
    a, b = (latency and latency.value for latency in pair.shown)
    ratio = pair.ratio and asdict(pair.ratio)
    return {
        "configuration": pair.label,
        "a_us": a,
        "b_us": b,
        "ratio": ratio,
        "verdict": pair.verdict,
    }
