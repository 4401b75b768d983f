"""What a pasted launch, compiler's line or error says. The rest is left open, and said to be."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from gridstride.explore.limits.cuda_errors import CudaError, error_in
from gridstride.explore.limits.host_code import HostCode, numba_as_c
from gridstride.explore.limits.prediction import Prediction
from gridstride.kernels.custom.constants import without_comments
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import split_at_commas
from gridstride.kernels.planning.cards import CAPABILITIES
from gridstride.kernels.units import dimensions

LONGEST = 100_000  # characters


@dataclass
class Pasted:
    values: dict[str, Any] = field(default_factory=dict)  # as `probe_from` takes them
    gpu: str = ""
    read: list[str] = field(default_factory=list)  # in words
    open: list[str] = field(default_factory=list)  # what it mentions, and does not give
    error: CudaError | None = None
    advice: str = ""  # in the words of the tool that printed it

    @property
    def finding(self) -> str:
        """Of a bare error."""
        if not self.error:
            return "It gives no numbers to check."
        limits = ", ".join(self.error.limits)
        causes = f"comes from the limits on {limits}" if limits else "breaks no launch limit"
        return f"“{self.error.name}” {causes}."

    def verdict(self, prediction: Prediction, also_given: Collection[str] = ()) -> str:
        """A launch is not called legal on a part of it."""
        if prediction.ok and not self.is_whole(also_given):
            return (
                f"What was read breaks no limit of the {prediction.gpu.name}, but that is not all "
                "of the launch."
            )
        return prediction.finding

    def is_whole(self, also_given: Collection[str] = ()) -> bool:
        known = {*self.values, *also_given}
        return {"grid", "block"} <= known and not self.error and (not self.open or bool(also_given))

    def notes(self, also_given: Collection[str] = ()) -> list[str]:
        missing = [x for x in ("grid", "block") if x not in {*self.values, *also_given}]
        unchecked = f"No {' or '.join(missing)} was given, so 1 stands in: that is not checked."
        return [
            *([f"Read: {'; '.join(self.read)}."] if self.read else []),
            *self.open,
            *filter(None, [self.advice]),
            *([unchecked] if missing and (self.values or also_given) else []),
        ]

    def take(self, name: str, value: Any) -> None:
        words = dimensions(value) if isinstance(value, tuple) else f"{value:,}"
        if self.values.setdefault(name, value) != value:
            raise InputError(
                f"The text has more than one {_LABELS[name]}. Paste one kernel's lines."
            )
        if (said := f"{_LABELS[name]} {words}") not in self.read:
            self.read.append(said)


_LABELS = {name: name for name in ("grid", "block", "cluster")} | {
    "registers": "count of registers",
    "launch_bounds": "launch bound",
    "static_shared": "static shared memory",
    "dynamic_shared": "dynamic shared memory",
}
_PLAIN = {
    "registers": r"Used (\d{1,9}) registers",
    "static_shared": r"(\d{1,12})(?:\+\d+)? bytes smem|too much shared data \((0x[0-9a-f]{1,12}) "
    "bytes",
    "dynamic_shared": r"shared memory size: (\d{1,12})",
}
_TRITON = re.compile(
    r"out of resource: (shared memory|threads)[,\s]{0,9}Required: (\d{1,12})[,\s]{0,9}"
    r"Hardware limit(?:ation)?: (\d{1,12})|"
    r"(Shared memory) size limit exceeded: requested (\d{1,12}), available: (\d{1,12})"
)
_CROSSED = re.compile(r"(grid|block|cluster) dim(?:ension)?s: (\d{1,12})x(\d{1,12})x(\d{1,12})")
_MARK = re.compile(r"__(launch_bounds|cluster_dims)__\s*\(((?:[^()]|\([^()]*\)){1,200})\)")
_NAME = r"(\w{1,200})(?:<[^;]{0,200}?>)?[\s)]{0,99}"  # of a kernel, with any template arguments
_LAUNCHED = re.compile(rf"\b{_NAME}<<<")
_DECLARED = re.compile(rf"[\w\s]{{0,200}}?\b{_NAME}\(")
_OPT_IN = re.compile(
    rf"(?:\b{_NAME},\s*)?\b\w{{0,30}}MaxDynamicSharedMemorySize\s*"
    r"(?:,((?:[^()]|\([^()]*\)){1,200}))?"
)


def read_pasted(text: str) -> Pasted:
    if len(text) > LONGEST:
        raise InputError(f"The text is past {LONGEST:,} characters. Paste the lines that matter.")
    found = Pasted(error=error_in(text))
    for name, pattern in _PLAIN.items():
        for each in re.finditer(pattern, text):
            found.take(name, int(each[1]) if each[1] else int(each[2], 16))
    for name, *sizes in _CROSSED.findall(text):
        found.take(name, tuple(map(int, sizes)))
    if len(targets := set(re.findall(r"for '(sm_\d{2,3})[af]?'", text))) == 1:
        found.gpu = targets.pop()
        found.read.append(f"the card {found.gpu}")
    for groups in _TRITON.findall(text):
        _take_limit(found, *filter(None, groups))
    _take_code(found, numba_as_c(text) or without_comments(text))
    if not (found.read or found.open or found.error):
        raise InputError(
            "Nothing in the text was understood. Paste a launch such as `k<<<dim3(4, 9), 256>>>`, "
            "ptxas's “Used … registers” line, or the error."
        )
    return found


def _take_limit(found: Pasted, resource: str, required: str, limit: str) -> None:
    if resource == "threads":
        found.advice = "In Triton, lower `num_warps`."
        return found.take("block", (int(required),))
    found.take("dynamic_shared", int(required))
    found.values["opt_in"] = True
    found.advice = "In Triton or XLA, lower `num_stages` or the block sizes."
    cards = [each.name for each in CAPABILITIES.values() if each.shared_opt_in == int(limit)]
    if cards and not found.gpu:
        found.gpu = cards[0]
        found.read.append(
            f"opted in; the card {cards[0]}, as {int(limit):,} is the limit of {', '.join(cards)}"
        )
    elif not cards:
        found.open.append(f"No known card stops at {int(limit):,} bytes. Pick the card.")
    return None


def _take_code(found: Pasted, code: str) -> None:
    parts = [
        pair
        for launch in re.findall(r"<<<(.{1,600}?)>>>", code, re.S)
        for pair in zip(("grid", "block", "dynamic_shared"), split_at_commas(launch), strict=False)
    ]
    launched = set(_LAUNCHED.findall(code))
    for mark in _MARK.finditer(code):
        declared = _DECLARED.match(_MARK.sub("", code[mark.end() : mark.end() + 900]))
        if launched and declared and not _among(declared[1], launched, code):
            continue
        is_bound = mark[1] == "launch_bounds"
        parts.append(
            (mark[1], split_at_commas(mark[2])[0]) if is_bound else ("cluster", f"dim3({mark[2]})")
        )
    if not parts:
        return
    host = HostCode(code)
    for name, part in parts:
        if sizes := host.sizes(part):
            found.take(name, sizes if name in ("grid", "block", "cluster") else sizes[0])
        else:
            said = quoted(" ".join(part.split()))
            found.open.append(f"The {_LABELS[name]} is {said}, which the text does not work out.")
    if re.search(r"(?<!extern )__shared__", code) and "static_shared" not in found.values:
        found.open.append("Its `__shared__` arrays are not added up. Paste ptxas's line too.")
    if asked := _OPT_IN.findall(code):
        _take_opt_in(found, [(k, host.sizes(size)) for k, size in asked], launched, code)


def _take_opt_in(
    found: Pasted, asked: list[tuple[str, tuple[int, ...]]], launched: set[str], code: str
) -> None:
    most = 2**32
    for kernel in sorted(launched):
        own = [sizes for name, sizes in asked if not name or _among(name, {kernel}, code)]
        if not own:
            return found.read.append(f"no opt-in for {quoted(kernel)}, only for another kernel")
        most = min(most, *own[-1], 2**32)
    found.values["opt_in"] = most >= found.values.get("dynamic_shared", 0)
    said = "opted in" if found.values["opt_in"] else f"opted in to only {most:,} bytes"
    return found.read.append(said)


def _among(name: str, kernels: set[str], code: str) -> bool:
    """Under that name, or through a pointer to it."""
    return name in kernels or not kernels.isdisjoint(_aliases(code).get(name, ()))


@lru_cache(maxsize=1)
def _aliases(code: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for one, other in re.findall(r"\b(\w+) ?= ?(?:\([^()]{0,99}\) ?)?&?(?:\w+::)*(\w+)", code):
        found.setdefault(one, set()).add(other)
        found.setdefault(other, set()).add(one)
    return found
