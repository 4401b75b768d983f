"""Extract launch parameters from pasted text: source code, compiler output or an error message.

Messages are matched against the patterns in wordings.toml, each of which is called a wording. Code
goes to the C++, Python and Julia readers. A value that the text does not determine stays unknown.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gridstride.explore.limits.cuda_errors import OVERFLOW, WORDINGS, CudaError, find_error
from gridstride.explore.limits.host_code import read_cpp
from gridstride.explore.limits.launch_code import LaunchCode
from gridstride.explore.limits.python_code import read_julia, read_python
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.numbers import parse_byte_count
from gridstride.kernels.planning.occupancy import MAX_THREAD_REGISTERS, Resources, max_block_threads
from gridstride.kernels.planning.specs import CAPABILITIES, three_axes

MAX_PASTED_LENGTH = 100_000  # This is the most characters that a text may have.

_SIZE_PARAMETERS = ("grid", "block", "cluster")  # These have up to three axes.
_LABELS = {
    "grid": "grid",
    "block": "block",
    "cluster": "cluster",
    "registers": "register count",
    "launch_bounds": "launch bound",
    "static_shared": "static shared memory",
    "dynamic_shared": "dynamic shared memory",
    "max_dynamic_shared": "dynamic shared memory limit",
    "opt_in": "opted in to more shared memory",
    "non_portable": "non-portable clusters allowed",
    "cooperative": "cooperative launch",
}
_PLACEHOLDERS = {
    "NUMBER": r"\d{1,12}",
    "BYTES": r"\d{1,9}(?:\.\d{1,6})? ?(?:[KM]i?B|bytes)?",
    "SIZES": r"\d{1,12}(?: ?[x,] ?\d{1,12}){0,2}",
}


@dataclass
class PastedText:
    """Everything that was extracted from one pasted text.

    Attributes:
        values: The launch parameters. None means that one is mentioned but not determined.
        has_launch: Whether the text holds the code of a launch.
        gpu: The compute capability that the text names or implies, such as "sm_86", or "".
        gpu_reason: A clause that says why that GPU was inferred.
        error: The error that the text reports, if any.
        remarks: Warnings and advice for the user.
    """

    values: dict[str, Any] = field(default_factory=dict)
    has_launch: bool = False
    gpu: str = ""
    gpu_reason: str = ""
    error: CudaError | None = None
    remarks: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """Return messages for the user: a summary of the values that were read, then remarks."""
        descriptions = []
        for name, value in self.values.items():
            is_implicit_zero = name == "static_shared" and not value
            if not _is_unknown(value) and not is_implicit_zero:
                descriptions.append(_describe(name, value))
        summary = [f"Read from the text: {'; '.join(descriptions)}."] if descriptions else []
        return [*summary, *dict.fromkeys(self.remarks)]

    def gpu_note(self, named: str | None) -> str:
        """Say which GPU the text suggests. If the user `named` a GPU, add that it is still used."""
        note = f"The text suggests an {self.gpu} GPU, because {self.gpu_reason}."
        return f"{note} The check still uses the GPU that you chose, {named}." if named else note

    def record(self, name: str, value: Any) -> None:
        """Record a parameter's value, merging its axes with any that were read earlier.

        Raise InputError if it contradicts the earlier value.
        """
        earlier = self.values.get(name)
        if isinstance(value, tuple) and earlier is not None:
            pairs = list(zip(three_axes(earlier), three_axes(value), strict=True))
            conflicts = any(None not in pair and pair[0] != pair[1] for pair in pairs)
            merged = tuple(old if new is None else new for old, new in pairs)
            value = earlier if merged == three_axes(earlier) else merged
        else:
            conflicts = None not in (earlier, value) and earlier != value
        if conflicts:
            raise InputError(
                f"The text has more than one {_LABELS[name]}. Paste the lines of only one kernel."
            )
        self.values[name] = earlier if value is None else value


def read_pasted(text: str) -> PastedText:
    """Extract the launch parameters, the GPU and the error from a text.

    Raise InputError if the text is too long, has none of these, or describes conflicting launches.
    """
    if len(text) > MAX_PASTED_LENGTH:
        raise InputError(
            f"The text is longer than {MAX_PASTED_LENGTH:,} characters. Paste only the relevant "
            "lines."
        )
    text = _clean_text(text)
    pasted = PastedText(error=find_error(text))
    architectures = set(re.findall(r"for '(sm_\d{2,3})[af]?'", text))
    if len(architectures) == 1:
        pasted.gpu = architectures.pop()
        pasted.gpu_reason = "the kernel was compiled for that architecture"
    for wording in WORDINGS["figures"]:
        if "fallback" not in wording:
            _record_matches(pasted, text, wording)
    if re.search(r"Used \d+ registers", text):  # ptxas omits "0 bytes smem".
        pasted.values.setdefault("static_shared", 0)
    _record_code(pasted, _read_code(text))
    for wording in WORDINGS["figures"]:
        if "fallback" in wording and wording["fallback"] not in pasted.values:
            _record_matches(pasted, text, wording)
    if not (pasted.values or pasted.error or pasted.gpu):
        raise InputError(
            "Nothing in the text was understood. Paste a launch such as `k<<<dim3(4, 9), 256>>>`, "
            "the compiler's “Used … registers” line, or an error message."
        )
    return pasted


def _clean_text(text: str) -> str:
    """Remove colour codes and invalid characters, and normalise spaces and line endings."""
    text = re.sub(r"\x1b\[[\d;]*m|[\0\ufeff\ud800-\udfff]", "", text)
    return "\n".join(text.replace("\u00a0", " ").splitlines())


def _read_code(text: str) -> LaunchCode:
    """Read the text as C++ or, if that finds no launch, as Julia or Python."""
    try:
        cpp = read_cpp(text)
        if cpp.has_launch:
            return cpp
        script = read_julia(text) if "@cuda " in text else read_python(text)
    except RecursionError:
        raise InputError("The code is nested too deeply. Paste only the relevant lines.") from None
    script.parameters += cpp.parameters  # A CuPy program holds its kernel's C++ in a string.
    return script


def _record_code(pasted: PastedText, code: LaunchCode) -> None:
    """Merge the parameters found in code into `pasted`, with a remark for each unknown one."""
    pasted.has_launch = code.has_launch
    names_from_messages = set(pasted.values)
    for parameter in code.parameters:
        if parameter.name == "static_shared" and parameter.name in names_from_messages:
            continue  # The compiler's figure is more reliable than a sum of the declarations.
        pasted.record(parameter.name, parameter.value)
    for parameter in code.parameters:
        has_unknown_axis = isinstance(parameter.value, tuple) and None in parameter.value
        is_incomplete = parameter.value is None or has_unknown_axis
        if not is_incomplete or parameter.name in names_from_messages:
            continue
        if not _is_unknown(pasted.values[parameter.name]):
            # Another launch in the text filled the gap, but its value may not apply to this one.
            pasted.values[parameter.name] = parameter.value
        if parameter.source:
            pasted.remarks.append(
                f"The {_LABELS[parameter.name]} is {quoted(parameter.source)}. gridstride cannot "
                "compute that value from the text."
            )
    pasted.remarks += [*code.overflows, *code.remarks]
    if code.overflows:
        pasted.error = OVERFLOW


def _record_matches(pasted: PastedText, text: str, wording: Mapping[str, Any]) -> None:
    """Search the text for one wording's pattern, and record the values of every match."""
    pattern = wording["pattern"]
    for placeholder, expansion in _PLACEHOLDERS.items():
        pattern = pattern.replace(placeholder, expansion)
    matches = [match.groupdict() for match in re.finditer(pattern, text, re.IGNORECASE)]
    size_group = wording.get("largest")
    if size_group and len({groups[size_group] for groups in matches}) > 1:
        matches = [max(matches, key=lambda groups: parse_byte_count(groups[size_group]))]
        pasted.remarks.append(
            "Several kernels need too much shared memory. gridstride checks only the kernel that "
            "needs the most."
        )
    for groups in matches:
        _record_match(pasted, groups, wording)


def _record_match(
    pasted: PastedText, groups: Mapping[str, str], wording: Mapping[str, Any]
) -> None:
    """Record the named groups of one match, and the wording's opt-in and advice."""
    for name, text in groups.items():
        if text is None or name not in _LABELS:
            continue
        if name not in _SIZE_PARAMETERS:
            pasted.record(name, parse_byte_count(text))
        elif groups.get("axis"):
            known_axis = groups["axis"].lower()
            pasted.record(name, tuple(int(text) if axis == known_axis else None for axis in "xyz"))
        else:
            pasted.record(name, tuple(map(int, re.findall(r"\d+", text))))
    if wording.get("opt_in"):
        pasted.record("opt_in", True)
    if "shared_limit" in groups:
        _infer_gpu(pasted, int(groups["shared_limit"]))
    if "thread_limit" in groups:
        _infer_resources(pasted, int(groups["threads"]), int(groups["thread_limit"]))
    if "advice" in wording:
        pasted.remarks.append(wording["advice"])


def _infer_gpu(pasted: PastedText, limit: int) -> None:
    """Infer the GPU from the shared memory limit that an error message reports."""
    names = [gpu.name for gpu in CAPABILITIES.values() if gpu.shared_opt_in == limit]
    if not names:
        pasted.remarks.append(
            f"No known GPU has a shared memory limit of {limit:,} bytes. Choose the GPU yourself."
        )
    elif not pasted.gpu:
        pasted.gpu = names[0]
        pasted.gpu_reason = f"{limit:,} bytes is the shared memory limit of {', '.join(names)}"


def _infer_resources(pasted: PastedText, threads: int, limit: int) -> None:
    """Infer a kernel's registers or launch bounds from an error about too many threads.

    The error says that the block has `threads` threads, and that the kernel allows only `limit`.
    """
    gpu = CAPABILITIES["9.0"]  # Every widely used GPU has the same number of registers per block.
    if limit >= gpu.max_threads:
        pasted.remarks.append(f"The block has {threads:,} threads, but the limit is {limit:,}.")
        return
    pasted.record("block", (threads,))
    for registers in range(MAX_THREAD_REGISTERS, 0, -1):
        if max_block_threads(gpu, Resources(registers)) == limit:
            pasted.record("registers", registers)
            pasted.remarks.append(
                f"The error says that the kernel allows at most {limit:,} threads, and gridstride "
                "inferred the register count from that limit. The register count may be wrong if "
                "the kernel sets `__launch_bounds__`."
            )
            return
    pasted.record("launch_bounds", limit)


def _is_unknown(value: Any) -> bool:
    """Return whether a value is None, or is a tuple whose axes are all None."""
    return value is None or (isinstance(value, tuple) and set(value) == {None})


def _describe(name: str, value: Any) -> str:
    """Format a parameter for the summary, as in "grid 4 × ?". An unknown axis is "?"."""
    if value is True:
        return _LABELS[name]
    sizes = value if isinstance(value, tuple) else (value,)
    formatted_sizes = ["?" if size is None else f"{size:,}" for size in sizes]
    return f"{_LABELS[name]} {' × '.join(formatted_sizes)}"
