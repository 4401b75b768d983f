"""The Verdict type, which holds what a reader should learn from a result at a glance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gridstride.explore.report.report import Metric

# good:    nothing needs to change
# warning: it works, but it wastes time
# bad:     it fails, or it gives a wrong result
# unknown: it could not be judged in full
# neutral: there is nothing to judge, as in an instruction or a progress message
Tone = Literal["good", "warning", "bad", "unknown", "neutral"]


@dataclass(frozen=True)
class Verdict:
    """A result in brief. Its texts are plain text, in which `code` spans are allowed."""

    tone: Tone
    headline: str  # This is one short sentence. About 80 characters fit on a line.
    metrics: Sequence[Metric] = ()  # Two to four fit beside the next action.
    advice: str = ""  # This text is shown under the headline. It may have several lines.
    details: Sequence[str] = ()  # These paragraphs give the method and the caveats, on request.
    fix: str = ""  # This says how to repair a fault. It follows the advice, with a label.
    saving: str = ""  # This says what the fix would save. It has a line of its own.

    @classmethod
    def from_finding(cls, tone: Tone, finding: str, metrics: Sequence[Metric] = ()) -> "Verdict":
        """Make a verdict whose headline is a finding's first sentence. The rest is its advice."""
        first_sentence, separator, rest = finding.strip().partition(". ")
        return cls(tone, first_sentence + separator.strip(), metrics, rest)

    def with_details(self, *paragraphs: str) -> "Verdict":
        return replace(self, details=[*self.details, *paragraphs])
