"""Running each supported opcode form on the same cases, on a GPU and in the simulator."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pytest

from gridstride.kernels.simulator.arithmetic import Form, find_operation, supported_forms
from tests.kernels.simulator.differential.values import source_values

RECORDED_RANDOM_CASES = 100
FORMS_PER_KERNEL = 40
# `lop3` takes its table as an immediate, so each of these is a separate instruction.
LOOKUP_TABLES = (0x01, 0x1A, 0x80, 0x96, 0xCA, 0xE8, 0xFE)
HALF_TYPES = ("f16", "f16x2", "bf16", "bf16x2")


@dataclass(frozen=True)
class Instruction:
    opcode: str
    result_count: int
    source_count: int
    immediate: int | None = None  # the last source, where that cannot be a register

    @property
    def name(self):
        name = f"{self.opcode} {self.result_count} {self.source_count}"
        return name if self.immediate is None else f"{name} {self.immediate}"

    @cached_property
    def form(self):
        return Form.parse(self.opcode, self.result_count, self.source_count)

    @property
    def operation(self):
        return find_operation(self.opcode, self.result_count, self.source_count)

    @property
    def needs_sm_100(self):
        """Pairs of f32, and extremes of three floats, are newer than the GPU that is recorded."""
        is_three_way_extreme = self.form.name in ("min", "max") and self.source_count == 3
        return is_three_way_extreme or self.form.type == "f32x2"

    @cached_property
    def source_kinds(self):
        dtypes = self.operation.sources[: None if self.immediate is None else -1]
        return tuple(self._kind(dtype) for dtype in dtypes)

    def _kind(self, dtype):
        if dtype.kind == "b":
            return "b1"
        if self.form.type in HALF_TYPES:
            return self.form.type
        return f"{'f' if dtype.kind == 'f' else 'b'}{8 * dtype.itemsize}"

    def sources(self, random_count):
        """Return an array of cases for each source operand, in the operand's dtype."""
        rows = list(source_values(self.source_kinds, random_count))
        if self.immediate is not None:
            rows.append(np.full_like(rows[0], self.immediate))
        pairs = zip(rows, self.operation.sources, strict=True)
        return [row.astype(f"u{dtype.itemsize}").view(dtype) for row, dtype in pairs]

    def simulate(self, sources):
        """Return a list of the simulator's results for 2-D sources."""
        with np.errstate(all="ignore"):
            results = self.operation.compute(*sources)
        return list(results) if isinstance(results, tuple) else [results]


@cache
def all_instructions():
    instructions = []
    for opcode, result_count, source_count in supported_forms():
        for immediate in LOOKUP_TABLES if opcode == "lop3.b32" else [None]:
            instructions.append(Instruction(opcode, result_count, source_count, immediate))
    return instructions


def recordable_instructions():
    return [instruction for instruction in all_instructions() if not instruction.needs_sm_100]


def _register(dtype, name):
    """Return the name of a register that holds this dtype. `kernel_ptx` declares them."""
    return f"%p_{name}" if dtype.kind == "b" else f"%b{8 * dtype.itemsize}_{name}"


def _instruction_ptx(instruction):
    """Return PTX that runs one instruction, and stores each result in the next row of output."""
    operation = instruction.operation
    sources = [_register(dtype, f"s{index}") for index, dtype in enumerate(operation.sources)]
    results = [_register(dtype, f"d{index}") for index, dtype in enumerate(operation.results)]
    if instruction.immediate is not None:
        sources[-1] = str(instruction.immediate)
    operands = ["|".join(results[: instruction.result_count]), *sources[: instruction.source_count]]
    lines = [f"{instruction.opcode} {', '.join(operands)};"]
    if operation.reads_carry:
        lines.insert(0, f"selp.b32 %flag, 1, 0, {sources[-1]}; add.cc.u32 %flag, %flag, -1;")
    if operation.writes_carry:
        lines.append(f"addc.u32 %flag, 0, 0; setp.ne.u32 {results[-1]}, %flag, 0;")
    for register, dtype in zip(results, operation.results, strict=True):
        if dtype.kind == "b":
            lines.append(f"selp.b32 %flag, 1, 0, {register}; st.global.b8 [%out], %flag;")
        else:
            lines.append(f"st.global.b{8 * dtype.itemsize} [%out], {register};")
        lines.append("add.u64 %out, %out, %row_bytes;")
    return "\n".join(lines)


def kernel_ptx(name, instructions):
    """Return a kernel in which each block runs one case of instructions that share their sources.

    Its arrays have a row for each source or result, and 8 bytes for each case.
    """
    lines = [
        f".visible .entry {name}(.param .u64 sources, .param .u64 results) {{",
        ".reg .pred %p_s<5>, %p_d<2>; .reg .b32 %flag; .reg .b64 %in, %out, %offset, %row_bytes;",
        *(f".reg .b{width} %b{width}_s<5>, %b{width}_d<2>;" for width in (8, 16, 32, 64)),
        "mov.u32 %flag, %nctaid.x; mul.wide.u32 %row_bytes, %flag, 8;",
        "mov.u32 %flag, %ctaid.x; mul.wide.u32 %offset, %flag, 8;",
        "ld.param.u64 %in, [sources]; add.u64 %in, %in, %offset;",
        "ld.param.u64 %out, [results]; add.u64 %out, %out, %offset;",
    ]
    for index in range(len(instructions[0].source_kinds)):
        dtype = instructions[0].operation.sources[index]
        register = _register(dtype, f"s{index}")
        if dtype.kind == "b":
            lines.append(f"ld.global.b32 %flag, [%in]; setp.ne.u32 {register}, %flag, 0;")
        else:
            lines.append(f"ld.global.b{8 * dtype.itemsize} {register}, [%in];")
        lines.append("add.u64 %in, %in, %row_bytes;")
    return "\n".join([*lines, *map(_instruction_ptx, instructions), "ret; }"])


def group_into_kernels(instructions):
    """Return {kernel name: instructions}. Few large kernels compile faster than many small ones."""
    by_kinds = defaultdict(list)
    for instruction in instructions:
        by_kinds[instruction.source_kinds].append(instruction)
    groups = [
        similar[start : start + FORMS_PER_KERNEL]
        for similar in by_kinds.values()
        for start in range(0, len(similar), FORMS_PER_KERNEL)
    ]
    return {f"group_{index}": group for index, group in enumerate(groups)}


def module_ptx(kernels, architecture=90):
    header = f".version 8.8\n.target sm_{architecture}\n.address_size 64"
    return "\n".join([header, *(kernel_ptx(name, group) for name, group in kernels.items())])


def load_ptx_on_gpu(ptx):
    import cupy

    if int(cupy.cuda.Device().compute_capability) < 90:
        pytest.skip("The differential tests need a GPU of compute capability 9.0 or later.")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "module.ptx")
        file.write_text(ptx)
        module = cupy.RawModule(path=str(file))
        module.compile()
    return module


def run_instructions_on_gpu(random_count):
    """Return {instruction name: the bytes of its results, one result after another}."""
    import cupy

    kernels = group_into_kernels(recordable_instructions())
    module = load_ptx_on_gpu(module_ptx(kernels))
    answers = {}
    for name, group in kernels.items():
        sources = cupy.asarray(source_values(group[0].source_kinds, random_count), order="C")
        case_count = sources.shape[1]
        results = cupy.zeros((2 * len(group), case_count), np.uint64)
        module.get_function(name)((case_count,), (1,), (sources, results))
        rows = iter(results.get())
        for instruction in group:
            answers[instruction.name] = b"".join(
                next(rows).astype(f"u{dtype.itemsize}").tobytes()
                for dtype in instruction.operation.results
            )
    return answers
