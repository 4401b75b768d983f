"""The `Advice` class, which the audit's rules return for each change that they suggest."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Advice:
    """One change to make to a profiled program.

    Attributes:
        kind: Its key in the JSON output.
        action: What to do, as an imperative sentence without its full stop.
        evidence: What in the profile suggests the change.
        saving_us: The estimated wall time that it saves in one step.
        code: The lines to paste, or "".
        caveat: What to check when making the change, or "".
        is_upper_bound: Whether `saving_us` is the most that could be saved, not a likely saving.
    """

    kind: str
    action: str
    evidence: str
    saving_us: float
    code: str = ""
    caveat: str = ""
    is_upper_bound: bool = False
