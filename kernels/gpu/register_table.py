"""Compiles every kernel for every architecture. `make registers` runs this to rewrite the table."""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from kernels.gpu.nvrtc import compile_entries, nvrtc_version
from kernels.ops import all_ops
from kernels.registers import TABLE_FILE
from kernels.specs import ARCHITECTURES


def build_table() -> dict[str, Any]:
    kernels = [kernel for op in all_ops().values() for kernel in op.gpu_kernels]
    sources = {entry: kernel.source for kernel in kernels for entry in kernel.entries()}
    # One entry at a time, as the worker compiles them: neighbours can change a kernel's code.
    with ProcessPoolExecutor() as pool:
        registers = dict(zip(sources, pool.map(_registers, sources.values(), sources), strict=True))
    return {"nvrtc": nvrtc_version(), "architectures": list(ARCHITECTURES), "registers": registers}


def _registers(source: Path, entry: str) -> list[int]:
    return [compile_entries(source, [entry], each).registers[entry] for each in ARCHITECTURES]


if __name__ == "__main__":
    a_line_per_entry = json.dumps(build_table()).replace("], ", "],\n").replace(': {"', ': {\n"')
    TABLE_FILE.write_text(f"{a_line_per_entry}\n", encoding="utf-8")
