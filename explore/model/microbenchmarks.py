"""The launches of microbenchmarks.cu to which the cost model's `InstructionCosts` are fitted.

Each kernel is launched with many threads, which measures a throughput, and most are also launched
with few, which measures a latency.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gridstride.kernels.planning.knobs import Knobs
from gridstride.kernels.targets.source.description import KernelDescription

KERNELS_FOLDER = Path(__file__).with_name("benchmark_kernels")

_ALL_BLOCKS = (32, 64, 128, 256, 512, 1024)
_SOME_BLOCKS = (64, 256, 1024)
_FEW_THREADS = 2**12
_SOME_THREADS = 2**15
_MANY_THREADS = 2**20
_OPERATIONS = [
    "FMA",
    "LOGIC",
    "MULTIPLY",
    "DOUBLE",
    "SPECIAL",
    "EXP",
    "DIVIDE",
    "ROOT",
    "REMAINDER",
    "SELECT",
]


class BenchmarkKernel(NamedTuple):
    """A described kernel, with the configurations at which it is measured."""

    name: str
    description: KernelDescription
    configs: list[Knobs]


class _Launch(NamedTuple):
    """A kernel of microbenchmarks.cu, with its parameters and its arrays' lengths in floats."""

    kernel: str
    n: int
    iterations: int = 1
    size: int = 1
    inputs: int = 4
    outputs: int = 0  # By default, there is one output for each thread.
    blocks: Sequence[int] = _SOME_BLOCKS


def microbenchmarks() -> list[BenchmarkKernel]:
    """Return every microbenchmark."""
    code = (KERNELS_FOLDER / "microbenchmarks.cu").read_text("utf-8")
    launches = [*_streaming(), *_scattered(), *_cached(), *_arithmetic(), *_on_chip(), *_atomics()]
    return [_describe(launch, code) for launch in launches]


def _describe(launch: _Launch, code: str) -> BenchmarkKernel:
    scalars = {"n": launch.n, "count": launch.iterations, "size": launch.size}
    output = {"dtype": "float32", "length": launch.outputs or launch.n}
    arguments = [
        {"name": "x", "dtype": "float32", "role": "in", "length": launch.inputs},
        {"name": "y", "role": "both", "initial": "zeros", **output},
        *({"name": name, "dtype": "int32", "value": value} for name, value in scalars.items()),
    ]
    description = KernelDescription.model_validate(
        {
            "kernel": launch.kernel,
            "code": code,
            "grid": [f"{launch.n} / block"],
            "start": {"block": launch.blocks[len(launch.blocks) // 2]},
            "arguments": arguments,
            "fixed_inputs": ["x", "y"],
        }
    )
    name = " ".join([launch.kernel, *(f"{name}={value}" for name, value in scalars.items())])
    return BenchmarkKernel(name, description, [{"block": block} for block in launch.blocks])


def _streaming() -> Iterator[_Launch]:
    """Yield launches that read or write each byte once, in order."""
    for n in (2**10, 2**20, 2**24):
        yield _Launch("empty", n, outputs=4, blocks=_ALL_BLOCKS)
    for element, floats in (("float", 1), ("float4", 4)):
        for reads, writes in ((0, True), (1, False), (1, True), (3, True)):
            kernel = f"stream<{element}, {reads}, {str(writes).lower()}>"
            for length in (2**18, 2**21, 2**24):
                inputs = max(reads * length, 4)
                outputs = length if writes else 4
                yield _Launch(kernel, length // floats, 1, 1, inputs, outputs, _ALL_BLOCKS)
    loops = (("float", 1, 1), ("float", 1, 4), ("float", 1, 16), ("float4", 4, 1), ("float4", 4, 4))
    for element, floats, unroll in loops:
        for writes in (False, True):
            kernel = f"stream_in_loop<{element}, {unroll}, {str(writes).lower()}>"
            for n, length in ((_FEW_THREADS, 2**21), (_SOME_THREADS, 2**23), (2**18, 2**24)):
                yield _Launch(kernel, n, length // floats // n, 1, length, length if writes else 4)
    for n in (_FEW_THREADS, _SOME_THREADS, 2**18):
        yield _Launch("sum_in_loop", n, 2**24 // n, inputs=2**24)


def _scattered() -> Iterator[_Launch]:
    """Yield launches whose warps use only part of each sector or cache line."""
    for stride in (2, 8, 16, 32):
        n = 2**25 // stride
        yield _Launch("gather<STRIDED>", n, size=stride, inputs=2**25)
        yield _Launch("scatter<STRIDED>", n, size=stride, inputs=n, outputs=2**25)
    for n, rows in ((2**20, 2**10), (2**24, 2**12), (2**23, 8)):
        yield _Launch("gather<TRANSPOSED>", n, size=rows, inputs=n)
        yield _Launch("scatter<TRANSPOSED>", n, size=rows, inputs=n)
    for table in (2**12, 2**15, 2**18, 2**21, 2**23, 2**24, 2**26):
        yield _Launch("gather<RANDOM>", 2**23, size=table, inputs=table)
    for n, table in ((2**20, 2**20), (2**22, 2**22), (2**24, 2**24), (2**21, 2**25)):
        yield _Launch("scatter<RANDOM>", n, size=table, inputs=n, outputs=table)
    for n, count in ((_FEW_THREADS, 1024), (_SOME_THREADS, 256), (2**18, 64), (2**20, 12)):
        yield _Launch("walk<false>", n, count, inputs=n * count)
        yield _Launch("walk<true>", n, count, inputs=n * count, outputs=n * count)
    for members in (2, 3, 6, 12):
        for reads in ("false", "true"):
            n = 2**21
            yield _Launch(f"structs<{members}, {reads}>", n, inputs=n, outputs=n * members)


def _cached() -> Iterator[_Launch]:
    """Yield launches that read the same data many times, from L1 or from L2."""
    for table in (2**10, 2**22):
        yield _Launch("chase", 2**10, 512, table, inputs=table, outputs=4)
    for n in (2**10, 2**11):
        yield _Launch("chase_in_l2", n, 8, 2**10, inputs=n * 2**10, outputs=4, blocks=(128, 256))
    for element, floats, stride in (("float", 1, 1), ("float4", 4, 1), ("float", 1, 4)):
        kernel = f"reread<{element}, {stride}>"
        for width, count in ((32, 64), (2**12, 64), (2**14 // stride // floats, 256)):
            inputs = width * count * stride * floats
            yield _Launch(kernel, 2**19, count, width, inputs)
    yield _Launch("reread<float, 33>", 2**19, 16, 32, 32 * 16 * 33)
    for block, row in (
        (64, 2**9),
        (64, 2**11),
        (256, 2**12),
        (256, 2**13),
        (256, 2**14),
        (1024, 2**15),
    ):
        yield _Launch("passes", 2**25 // row * block, 3, row, 2**25, 4, [block])
    for taps, step in ((5, 1), (25, 1), (5, 2048), (15, 2048)):
        yield _Launch(f"window<{taps}, {step}>", 2**24, inputs=2**24 + taps * step)


def _arithmetic() -> Iterator[_Launch]:
    """Yield launches that are limited by one kind of instruction, and some that also move data."""
    for operation in _OPERATIONS:
        for chains, n in ((1, _FEW_THREADS), (4, _SOME_THREADS), (4, _MANY_THREADS)):
            count = 64 if n == _MANY_THREADS else 1024
            yield _Launch(f"arithmetic<{operation}, {chains}>", n, count, 1009, outputs=4)
    for n in (_FEW_THREADS, _MANY_THREADS):
        yield _Launch("short_loop", n, 512, outputs=4)
        yield _Launch("independent_terms", n, 512, outputs=4)
    for operations in (16, 48, 96, 192):
        yield _Launch(f"mixed<{operations}>", 2**24, inputs=2**24, blocks=_ALL_BLOCKS)


def _on_chip() -> Iterator[_Launch]:
    """Yield launches that use shared, local or constant memory, shuffles or barriers."""
    for stride, fmas in ((1, 1), (1, 2), (1, 4), (1, 8), (2, 1), (32, 1)):
        for n in (_SOME_THREADS, 2**19):
            yield _Launch(f"shared_loads<{stride}, {fmas}>", n, 512, outputs=4)
    for kernel in ("shared_chase", "shuffles", "barriers<false>", "barriers<true>"):
        for n in (_FEW_THREADS, _MANY_THREADS):
            yield _Launch(kernel, n, 256, outputs=4, blocks=_ALL_BLOCKS)
    for reads in (1, 8, 24):
        for n, count, table in ((2**24, 1, 2**24), (2**17, 64, 2**23), (2**20, 32, 2**20)):
            yield _Launch(f"phases<{reads}>", n, count, table, table, blocks=_ALL_BLOCKS)
    for n in (_FEW_THREADS, _MANY_THREADS):
        for spread in (0, 1):
            yield _Launch("local_array", n, 64, spread, outputs=4)
    for distinct in (1, 4, 32):
        yield _Launch("constant_loads", 2**19, 256, distinct, outputs=4)


def _atomics() -> Iterator[_Launch]:
    """Yield launches of atomics, from all on one address to all on different ones."""
    for element in ("float", "int"):
        cases = [(True, 2**20, 1, bins) for bins in (1, 16, 256, 2**12)]
        cases += [(True, 2**23, 1, 2**16), (True, 2**23, 1, 2**22), (True, 2**22, 32, 1)]
        cases += [(False, 2**22, 1, 32), (False, 2**23, 1, 2**12), (False, 2**23, 1, 2**22)]
        for is_random, n, every, bins in cases:
            kernel = f"global_atomics<{element}, {str(is_random).lower()}>"
            yield _Launch(kernel, n, every, bins, outputs=bins + 1)
        for bins in (1, 16, 1024):
            yield _Launch(f"shared_atomics<{element}>", 2**18, 32, bins, outputs=4)
