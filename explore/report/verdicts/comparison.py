"""The verdict on a comparison of two runs, A (the baseline) and B."""

from collections import Counter

from gridstride.explore.report.report import count_metric
from gridstride.explore.report.verdict import Tone, Verdict
from gridstride.explore.runs.comparison import RunComparison
from gridstride.kernels.units import count_noun


def comparison_verdict(comparison: RunComparison) -> Verdict:
    """Say whether run B is worse or better than run A, and count the configurations of each."""
    counts = Counter(pair.verdict for pair in comparison.pairs)
    matched = count_noun(len(comparison.pairs), "configuration")
    undecided_count = counts["undecided"] + counts["no interval"] + counts["no latency"]
    tone: Tone
    if comparison.changed_output_note:
        tone = "bad"
        headline = "Run B gives different output from run A."
    elif comparison.different_sizes_note:
        tone = "unknown"
        headline = "The two runs have different problem sizes."
    elif counts["broke"]:
        tone = "bad"
        headline = (
            f"Run B fails in {counts['broke']:,} of {matched}. Run A was correct in each of those "
            "cases."
        )
    elif counts["slower"]:
        tone = "warning"
        headline = f"Run B is slower than run A in {counts['slower']:,} of {matched}."
    elif counts["faster"]:
        tone = "good"
        headline = f"Run B is faster than run A in {counts['faster']:,} of {matched}."
    elif undecided_count:
        tone = "unknown"
        headline = f"The result is undecided in {undecided_count:,} of {matched}."
    else:
        tone = "good"
        headline = "There is no clear difference in speed between the two runs."
    metrics = [
        count_metric("matched", "Matched configurations", len(comparison.pairs)),
        count_metric("faster", "Faster in B", counts["faster"]),
        count_metric("slower", "Slower in B", counts["slower"]),
    ]
    return Verdict(tone, headline, metrics, comparison.finding, comparison.notes)
