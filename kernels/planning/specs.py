"""Device specifications, and a table of known GPUs for planning on a machine that has none.

The table is in the TOML file of the same name.
"""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from gridstride.kernels.errors import InputError, quoted

Dim3 = tuple[int, int, int]
_Size = TypeVar("_Size", bound=int | None)

WARP_SIZE = 32
SECTOR_BYTES = 32
CACHE_LINE_BYTES = 128
PORTABLE_CLUSTER_BLOCKS = 8


def three_axes(sizes: Iterable[_Size]) -> tuple[_Size | int, _Size | int, _Size | int]:
    """Return the x, y and z sizes of a grid or block. As in CUDA's `dim3`, an omitted axis is 1."""
    padded: list[_Size | int] = [*sizes, 1, 1]
    return padded[0], padded[1], padded[2]


@dataclass(frozen=True)
class CpuSpec:
    name: str
    cores: int

    @property
    def is_plausible(self) -> bool:
        """Whether the core count is plausible. A spec that was read from a file may be damaged."""
        return 0 < self.cores < 2**20


@dataclass(frozen=True)
class GpuSpec:
    """A GPU's launch limits and resources. Shared memory sizes are in bytes.

    A block may use `shared_default` bytes, or `shared_opt_in` if its kernel opts in. The system
    uses a further `shared_reserved` bytes for each block.
    """

    name: str
    capability: tuple[int, int]
    sms: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    shared_opt_in: int
    shared_reserved: int
    shared_default: int = 49_152
    max_grid: Dim3 = (2**31 - 1, 65_535, 65_535)
    max_block: Dim3 = (1024, 1024, 64)
    max_threads: int = 1024
    registers_per_sm: int = 65_536
    registers_per_block: int = 65_536
    parameter_bytes: int = 32_764
    # Each of the remaining fields is 0 if it is unknown.
    memory_bytes: int = field(default=0, compare=False)
    gigabytes_per_second: float = field(default=0, compare=False)
    megahertz: float = field(default=0, compare=False)
    l2_bytes: int = field(default=0, compare=False)

    @property
    def is_plausible(self) -> bool:
        """Whether the limits are plausible. A spec that was read from a file may be damaged."""
        counts = (
            self.sms,
            self.threads_per_sm // WARP_SIZE,
            self.blocks_per_sm,
            self.registers_per_sm,
        )
        return all(0 < value < 2**32 for value in (*counts, *self.max_grid, *self.max_block))

    @property
    def architecture(self) -> int:
        """The compute capability as one number, such as 86 for 8.6."""
        return 10 * self.capability[0] + self.capability[1]

    @property
    def capability_text(self) -> str:
        """The compute capability as it is usually written, such as "8.6"."""
        major, minor = self.capability
        return f"{major}.{minor}"

    @property
    def register_files(self) -> int:
        """The number of register files among which an SM divides its warps."""
        return 2 if self.capability == (6, 0) else 4

    @property
    def shared_unit(self) -> int:
        """The granularity, in bytes, with which shared memory is allocated to a block."""
        return 128 if self.capability >= (8, 0) else 256

    @property
    def max_cluster_blocks(self) -> int:
        """The largest cluster size, including non-portable sizes, or 1 without cluster support."""
        if row := _CAPABILITY_ROWS.get(self.capability_text):
            return row.max_cluster_blocks
        return PORTABLE_CLUSTER_BLOCKS if self.capability >= (9, 0) else 1


DeviceSpec = GpuSpec | CpuSpec


def require_gpu(device: DeviceSpec) -> GpuSpec:
    """Return the device if it is a GPU, or raise InputError."""
    if isinstance(device, CpuSpec):
        raise InputError(f"This operation needs a GPU, but {device.name} is a CPU. Choose a GPU.")
    return device


def sm_or_core_count(device: DeviceSpec) -> int:
    """Return the number of SMs in a GPU, or of cores in a CPU."""
    return device.cores if isinstance(device, CpuSpec) else device.sms


_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_IGNORED_WORDS = {"NVIDIA", "GEFORCE", "TESLA", "GPU", "GENERATION", "GRAPHICS", "WITH", "DESIGN"}
_OPTIONAL_WORDS = {"RTX", "GTX", "JETSON", "BLACKWELL"}  # A name may leave these out.
_CAPABILITY = re.compile(
    r"(?:(?:sm|compute)[ _]?(\d{1,2})(\d)|(?:cc|compute capability|sm_?)? ?(\d{1,2})\.(\d))[af]?",
    re.I | re.A,
)
_WITH_SMS = re.compile(r"(.+?)[ ,(]+(\d{1,4}) SMs?( assumed)?\)?", re.I | re.A)
MAX_SMS = 9_999


def _table_key(name: str) -> str:
    """Reduce a GPU's name to lowercase letters and digits, such as `rtx3090`."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


class _CapabilityRow(NamedTuple):
    """A row of the TOML file's `capabilities` table."""

    threads_per_sm: int
    blocks_per_sm: int
    shared_kib_per_sm: int
    shared_opt_in: int
    max_cluster_blocks: int
    typical_gpu: str


class _GpuRow(NamedTuple):
    """A row of the TOML file's `gpus` table."""

    capability: str
    sms: int
    memory_gib: int
    gigabytes_per_second: float
    megahertz: float
    l2_megabytes: float
    extra_words: str = ""


_CAPABILITY_ROWS = {name: _CapabilityRow(*row) for name, row in _TABLES["capabilities"].items()}
_GPU_ROWS = {name: _GpuRow(*row) for name, row in _TABLES["gpus"].items()}


def _spec_from_capability(name: str, capability: str, sms: int) -> GpuSpec:
    """Build a spec with the limits of a compute capability, such as "8.6"."""
    row = _CAPABILITY_ROWS[capability]
    major, minor = map(int, capability.split("."))
    return GpuSpec(
        name=name,
        capability=(major, minor),
        sms=sms,
        threads_per_sm=row.threads_per_sm,
        blocks_per_sm=row.blocks_per_sm,
        shared_per_sm=1024 * row.shared_kib_per_sm,
        shared_opt_in=row.shared_opt_in,
        shared_reserved=1024 if major >= 8 else 0,
        registers_per_block=32_768 if capability == "6.2" else 65_536,
        parameter_bytes=32_764 if major >= 7 else 4_096,
    )


def _spec_from_row(name: str, row: _GpuRow) -> GpuSpec:
    return replace(
        _spec_from_capability(name, row.capability, row.sms),
        memory_bytes=row.memory_gib * 2**30,
        gigabytes_per_second=row.gigabytes_per_second,
        megahertz=row.megahertz,
        l2_bytes=int(row.l2_megabytes * 2**20),
    )


GPUS = {_table_key(name): _spec_from_row(name, row) for name, row in _GPU_ROWS.items()}
CAPABILITIES = {
    name: _spec_from_capability(f"sm_{name.replace('.', '')}", name, GPUS[row.typical_gpu].sms)
    for name, row in _CAPABILITY_ROWS.items()
}
DEFAULT_GPU = "h100"
ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)  # The register table covers these.


def _name_words(name: str) -> set[str]:
    """Split a GPU's name into normalized uppercase words, without filler such as NVIDIA."""
    text = re.sub(r"(\d) *GB?\b", r"\1GB", name.upper().replace("MOBILE", "LAPTOP"))
    text = re.sub(r"RTX|GTX|SUPER|(?<=\d)(TI|D\b)", r" \g<0> ", text)
    return set(re.findall(r"[A-Z0-9]+", text)) - _IGNORED_WORDS


@lru_cache(maxsize=256)
def _find_table_key(name: str) -> str | None:
    """Return the key in GPUS that a name refers to, or None if it is unknown or ambiguous.

    A GPU matches if the name has all of its required words and no words that it does not allow.
    Among the matches, the GPU with the most required words wins.
    """
    if _table_key(name) in GPUS:
        return _table_key(name)
    given_words = _name_words(name)
    scores = {}
    for listed_name, row in _GPU_ROWS.items():
        listed_words = _name_words(listed_name)
        required = listed_words - _OPTIONAL_WORDS
        allowed = listed_words | {f"{row.memory_gib}GB", *row.extra_words.split()}
        if required <= given_words <= allowed:
            scores[_table_key(listed_name)] = len(required)
    best_keys = [key for key, score in scores.items() if score == max(scores.values())]
    return best_keys[0] if len(best_keys) == 1 else None


def find_gpu(text: str, sms: int | None = None) -> GpuSpec:
    """Return the spec for a GPU's name or a compute capability, or raise InputError.

    The text may be a name as people or drivers write it, such as `3090` or `Tesla T4`, or a
    capability, such as `sm_86`. It may end with an SM count, as in `8.6, 46 SMs`. The `sms`
    argument overrides any other count.
    """
    name = " ".join(text.split())[:200]
    name = re.sub(r"^GPU \d+: | \(UUID: .*", "", name)  # nvidia-smi adds these.
    name = re.sub(r"^\((\d+), ?(\d)\)", r"\1.\2", name)  # PyTorch prints 8.6 as (8, 6).
    if match := _WITH_SMS.fullmatch(name):
        name, written_sms, is_assumed = match.groups()
        if not sms:
            sms = None if is_assumed else int(written_sms)
    if sms is not None and not 0 < sms <= MAX_SMS:
        raise InputError(f"A GPU must have from 1 to {MAX_SMS:,} SMs, not {sms:,}.")

    if match := _CAPABILITY.fullmatch(name):
        capability = ".".join(filter(None, match.groups()))
        if capability not in CAPABILITIES:
            raise InputError(
                f"{quoted(text)} is not a known compute capability. Use {', '.join(CAPABILITIES)}."
            )
        gpu = CAPABILITIES[capability]
        sm_label = f"{sms} SMs" if sms else f"{gpu.sms} SMs assumed"
        return replace(gpu, name=f"{gpu.name} ({sm_label})", sms=sms or gpu.sms)

    name, is_mig_slice = re.subn(r" MIG \S+$", "", name)
    if is_mig_slice and not sms:
        raise InputError(
            "gridstride needs the SM count of this MIG slice, because a slice has only part of the "
            "GPU. Add the count after the name, as in `…, 14 SMs`."
        )
    key = _find_table_key(name)
    if not key:
        raise InputError(
            f"{quoted(text)} does not identify a known GPU. The most similar GPU names are "
            f"{_similar_names(name)}. You can also give an NVIDIA compute capability (6.0 or "
            "later) and an SM count, as in `8.6, 46 SMs`."
        )
    gpu = GPUS[key]
    if sms is None or sms == gpu.sms:
        return gpu
    return replace(gpu, name=f"{gpu.name} ({sms} SMs)", sms=sms)


def _similar_names(name: str) -> str:
    """Return the four known GPU names that are most like this one, separated by commas."""
    from difflib import SequenceMatcher

    words = _name_words(name)
    tokens = re.findall(r"[A-Z0-9]+", name.upper())
    compact_name = "".join(token for token in tokens if token not in _IGNORED_WORDS).lower()

    def similarity(key: str) -> float:
        common_words = words & (_name_words(GPUS[key].name) - _OPTIONAL_WORDS)
        return len(common_words) + SequenceMatcher(None, compact_name, key).ratio()

    closest_keys = sorted(GPUS, key=similarity, reverse=True)[:4]
    return ", ".join(GPUS[key].name for key in closest_keys)


def canonical_gpu_name(gpu: GpuSpec) -> str:
    """Return a GPU's key in GPUS, whatever its driver calls it, or its own name if it is unlisted.

    It counts as listed only if its compute capability and SM count also match the table.
    """
    key = _find_table_key(gpu.name)
    if key and GPUS[key].capability == gpu.capability and GPUS[key].sms == gpu.sms:
        return key
    return gpu.name


def published_spec(gpu: GpuSpec) -> GpuSpec:
    """Return the GPU's spec in GPUS, which has its published bandwidth, clock and memory.

    A GPU that is not listed is returned unchanged.
    """
    return GPUS.get(canonical_gpu_name(gpu), gpu)
