"""A mix: the weighted list of workloads for which one configuration is tuned.

Each workload is held as a target, which is a built-in op with its tensors, a CUDA source, a Python
function or a captured graph. A single workload is a mix with one case.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import ConfigDict, Field

from gridstride.explore.workloads.distributions import draw_with_consecutive_seeds
from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.target import Target
from gridstride.kernels.units import count_noun, join_words
from gridstride.kernels.workload import MAX_TENSORS, Workload

MAX_CASES = 1_000
# This limit applies to the shapes of all of a mix's workloads together.
MAX_SHAPES = 10 * MAX_TENSORS


@dataclass(frozen=True)
class Case:
    """One target of a mix, with its weight."""

    __pydantic_config__ = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    # Saved files store the target under the key "workload".
    target: Annotated[Target, Field(alias="workload")]
    weight: float = 1.0
    name: str = ""
    # A recorder or trace may give a reason why PyTorch's grid cap cannot affect the call, such as
    # strided inputs. Reasons that follow from the shapes are in `Call.cap_bypass_reason`.
    beyond_cap: str = ""

    @property
    def label(self) -> str:
        return self.name or self.target.label

    @property
    def workload(self) -> Workload:
        """The op's tensors. Raises InputError if the target is not a built-in op."""
        return self.target.require_workload()

    @property
    def cap_exemption(self) -> str:
        """The reason that PyTorch's grid cap cannot affect this workload, or "" if it can."""
        return self.beyond_cap or self.target.cap_bypass_reason


@dataclass(frozen=True)
class CountedCall:
    """One distinct call of a mix. Calls of a workload with the same shapes are measured once."""

    case_index: int  # This is the index of the call's workload in `Mix.cases`.
    index: int  # This is where the call first appears among that workload's calls.
    target: Target  # This target makes only this one call.
    repeats: int
    # A total counts the call this many times. With several workloads, it is repeats × weight.
    weighted_repeats: float


def heaviest_call_index(calls: Sequence[CountedCall]) -> int:
    """Return the index of the call with the most bytes moved, times its workload's weight.

    That call represents all the others wherever only one can be shown.
    """
    weighted_bytes = [
        call.weighted_repeats / call.repeats * call.target.bytes_moved for call in calls
    ]
    return weighted_bytes.index(max(weighted_bytes))


@dataclass(frozen=True)
class Mix:
    """One or more weighted workloads of the same op."""

    cases: tuple[Case, ...]
    # The notes tell the user what was left out or assumed when the mix was made.
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self.cases) <= MAX_CASES:
            raise InputError(
                f"A mix of workloads must contain between 1 and {MAX_CASES:,} workloads, but this "
                f"mix has {len(self.cases):,}."
            )
        ops = {case.target.op for case in self.cases}
        if len(ops) > 1:
            raise InputError(
                "All the workloads in a mix must use the same op, but this mix uses the ops "
                f"{join_words(sorted(ops))}. Make a separate mix for each op."
            )

    @classmethod
    def of(cls, workload: Workload, draws: int = 1) -> "Mix":
        """Make a mix of an op's workload, or of several draws from its distribution."""
        shape_count = draws * len(workload.shapes)
        if shape_count > MAX_SHAPES:
            raise InputError(
                f"The random draws would produce {shape_count:,} shapes in total, but the limit "
                f"is {MAX_SHAPES:,}. Use fewer draws, or fewer tensors per draw."
            )
        workloads = draw_with_consecutive_seeds(workload, draws)
        return cls(tuple(Case(OpTarget(drawn)) for drawn in workloads))

    @property
    def code_to_review(self) -> list[str]:
        """The stored code that measuring the mix would compile. The user must see it first."""
        return [code for case in self.cases for code in case.target.code_to_review]

    @classmethod
    def of_target(cls, target: Target) -> "Mix":
        """Make a mix that holds only this target."""
        return cls((Case(target),))

    @property
    def op(self) -> str:
        return self.cases[0].target.op

    @property
    def distinct_calls(self) -> int:
        """The number of distinct calls in all the workloads, including calls with no output."""
        return sum(len(case.target.calls) for case in self.cases)

    @property
    def heaviest(self) -> Target:
        """The call that represents the mix wherever only one can be shown."""
        if not self.calls:
            return self.cases[0].target.calls[0].target
        return self.calls[heaviest_call_index(self.calls)].target

    @property
    def weights(self) -> list[float]:
        return [case.weight for case in self.cases]

    @cached_property
    def calls(self) -> list[CountedCall]:
        """The distinct calls of all the workloads, except calls whose output is empty."""
        calls = []
        for case_index, case in enumerate(self.cases):
            weight = case.weight if len(self.cases) > 1 else 1
            for index, target, repeats in case.target.calls:
                if target.output_elements != 0:
                    calls.append(CountedCall(case_index, index, target, repeats, repeats * weight))
        return calls

    def without_cap_exempt(self) -> "Mix":
        """Drop the workloads that PyTorch's grid cap cannot affect, and add a note that says so.

        Raises InputError if no workload would remain.
        """
        remaining = tuple(case for case in self.cases if not case.cap_exemption)
        if not remaining:
            raise InputError(
                "There is nothing to tune, because every call was skipped. PyTorch's grid cap "
                "affects none of the calls, and you chose to skip unaffected calls. Turn that "
                "option off."
            )
        notes = self.notes
        if dropped := len(self.cases) - len(remaining):
            notes += (
                f"gridstride skipped {count_noun(dropped, 'workload')} on which PyTorch's grid "
                "cap has no effect.",
            )
        return Mix(remaining, notes)
