"""NVRTC needs no GPU, so every kernel is compiled here for every architecture."""

import pytest

from kernels.dtypes import DTYPES
from kernels.registers import table
from kernels.specs import ARCHITECTURES

pytest.importorskip("cuda.bindings", reason="NVRTC has no build for this system")

from kernels.gpu import check, launcher, timer
from kernels.gpu.nvrtc import compile_entries, nvrtc_version
from kernels.gpu.register_table import build_table


def test_every_kernel_compiles_and_the_register_table_is_current():
    built = build_table()
    assert built["architectures"][0] == 75
    assert built["architectures"][-1] == 120
    assert built["registers"].keys() == table()["registers"].keys(), "run `make registers`"
    if nvrtc_version() != table()["nvrtc"]:
        pytest.skip(f"all compiled, but the table's counts are NVRTC {table()['nvrtc']}'s")
    assert built == table(), "run `make registers`"


def test_every_kernel_can_take_1024_threads():
    assert max(map(max, table()["registers"].values())) <= 64


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_kernels_around_a_measurement_compile(architecture):
    checks = sorted({entry for dtype in DTYPES.values() for entry in check.entries_for(dtype)})
    for source, entries in (
        (check.SOURCE, checks),
        (timer.SOURCE, timer.ENTRIES),
        (launcher.UPLOAD_SOURCE, ["upload"]),
    ):
        assert list(compile_entries(source, entries, architecture).registers) == list(entries)
