"""Compiling a Triton kernel's configurations for GPUs that are not there."""

import os
from functools import cache

import numpy as np
import pytest

import gridstride
from gridstride import InputError, check_configs
from gridstride.explore.api.config_checking.launch import Launch

triton = pytest.importorskip("triton", "3.6", "Triton is optional")
torch = pytest.importorskip("torch", reason="PyTorch is optional")

from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from tests.explore.api.config_checking import triton_kernels as kernels  # noqa: E402

DEEP_PIPELINE = triton.Config({"BLOCK": 64, "BLOCK_K": 64}, num_stages=8)
AUTOTUNERS = pytest.mark.parametrize("library", [triton, gridstride], ids=["triton", "gridstride"])


@pytest.fixture(autouse=True)
def _triton_cache(request, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(request.config.cache.mkdir("triton")))


def meta(*shape, dtype=torch.float16):
    return torch.empty(shape or (256, 256), dtype=dtype, device="meta")


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes]


def statuses(result):
    return result.table().groupby("gpu").status.agg(list).to_dict()


def test_the_verdict_names_the_gpu_on_which_nothing_fits():
    kernel = triton.autotune([DEEP_PIPELINE], key=["n"])(kernels.product)
    result = check_configs(kernel, meta(), meta(), meta(), 256, gpus=["sm_86", "a100"])
    assert (result.ok, bool(result), result.failing_gpus) == (False, False, ["RTX 3090"])
    assert repr(result).startswith("No configuration of product fits the RTX 3090.\n")
    assert "<table" in result._repr_html_()
    too_large, fitting = result.table().itertuples()
    assert (too_large.status, too_large.shared_limit) == ("shared memory", 101_376)
    assert fitting.fits
    assert fitting.shared_bytes == 7 * 2 * 64 * 64 * 2


def test_arguments_are_specialized_as_on_a_gpu():
    def shared_bytes(x, n=256):
        result = check_configs(kernels.product, x, x, x, n, configs=[DEEP_PIPELINE], gpus="a100")
        return result.table().shared_bytes.item()

    aligned = shared_bytes(meta())
    assert shared_bytes(meta(999)[8:]) == aligned
    assert shared_bytes(torch.from_numpy(np.zeros(999, np.float16)[1:])) == aligned
    assert shared_bytes(meta(999)[1:]) < aligned
    assert shared_bytes(meta(), n=257) < aligned


def test_spills_are_reported():
    config = triton.Config({"BLOCK": 64, "BLOCK_K": 16}, maxnreg=32)
    result = check_configs(kernels.product, *[meta()] * 3, 256, configs=[config], gpus=(8, 0))
    (row,) = result.table().itertuples()
    assert row.fits
    assert row.registers <= 32
    assert row.spill_bytes > 0


def test_every_generation_is_checked_and_a_compile_error_is_reported():
    result = check_configs(kernels.copy, meta(dtype=torch.float8_e4m3fn), meta(), BLOCK=128)
    assert result.failing_gpus == ["T4", "A100", "RTX 3090"]
    table = result.table()
    assert list(table[table.fits].gpu) == ["RTX 4090", "H100", "B200", "RTX 5090"]
    assert "fp8e4nv" in table.reason[0]
    assert table.registers.isna().sum() == 3


@AUTOTUNERS
def test_heuristics_pruning_and_the_compiler_see_each_gpu(library):
    @cache
    def capability():
        return torch.cuda.get_device_capability()

    def prune(configs, named, OUTER, **_):
        assert triton.runtime.driver.active.get_current_target().arch // 10 == capability()[0]
        return configs if capability() >= (9, 0) else configs[:1]

    kernel = triton.heuristics({"INNER": lambda a: a["OUTER"] + a["BLOCK"]})(kernels.expects)
    pruning = {"early_config_prune": prune}
    kernel = library.autotune(blocks(16, 32), key=[], prune_configs_by=pruning)(kernel)
    kernel = triton.heuristics({"OUTER": lambda a: len(a["x"])})(kernel)
    result = check_configs(kernel, meta(), gpus=["a100", "h100"])
    assert statuses(result) == {"A100": ["does not compile", "pruned"], "H100": ["fits", "fits"]}
    assert capability.cache_info().currsize == 0


@AUTOTUNERS
def test_hooks_run_but_nothing_of_the_callers_changes(library):
    x = torch.ones(256, 256)
    source, target = (TensorDescriptor.from_tensor(x, [1, 16]) for _ in range(2))
    configs = blocks(16, 32, pre_hook=kernels.set_block_shapes)
    kernel = library.autotune(configs, key=[])(kernels.copy_tile)
    driver = triton.runtime.driver._active
    caches = dict(kernels.copy_tile.device_caches)
    table = check_configs(kernel, source, target, gpus="h100").table()
    assert table.fits.all()
    assert table.shared_bytes[1] > table.shared_bytes[0]
    assert source.block_shape == [1, 16]
    assert triton.runtime.driver._active is driver
    assert (kernel.cache, kernels.copy_tile.device_caches) == ({}, caches)

    zeroing = blocks(128, pre_hook=lambda named: named["out"].zero_())
    for out in (x, x.clone().share_memory_()):
        assert check_configs(kernels.copy, x, out=out, configs=zeroing, gpus="h100").ok
        assert out.all()


@AUTOTUNERS
def test_an_error_that_tritons_autotuner_would_raise_fails_the_check(library):
    kernel = library.autotune([*blocks(128), *blocks(128, num_ctas=2)], key=[])(kernels.copy)
    result = check_configs(kernel, meta(), meta(), gpus="a100")
    assert statuses(result) == {"A100": ["fits", "does not compile"]}
    assert result.ok == (library is gridstride)


def test_the_second_check_compiles_nothing_and_a_crash_is_reported(monkeypatch):
    def check(*sizes):
        return check_configs(kernels.copy, meta(), meta(), configs=blocks(*sizes), gpus="a100")

    def crash(*_):
        os.write(2, b"LLVM ERROR: Cannot select\n")
        os._exit(134)

    check(128)
    monkeypatch.setattr(Launch, "compile", crash)
    result = check(128, 8)
    assert statuses(result) == {"A100": ["fits", "does not compile"]}
    assert "LLVM ERROR: Cannot select" in repr(result)


@pytest.mark.parametrize(
    ("kernel", "args", "kwargs", "message"),
    [
        (kernels.copy[(1,)], [], {}, "without a grid"),
        (kernels.copy, [meta()], {"BLOCK": 8}, "call is missing 1 .*'out'"),
        (kernels.copy, [meta(), np.ones(8)], {"BLOCK": 8}, "ndarray.*PyTorch tensors"),
        (kernels.copy, [meta()] * 2, {"BLOCK": 8, "num_warp": 4}, "num_warp was"),
        (kernels.copy, [meta()] * 2, {"BLOCK": 8, "configs": blocks(8)}, "also set"),
        (kernels.copy, [], {"configs": []}, "`configs` is empty"),
        (kernels.copy, [], {"configs": {"BLOCK": [8]}}, "must be a list"),
        (kernels.copy, [], {"gpus": []}, "`gpus` is empty"),
        (kernels.copy, [], {"gpus": "z100"}, "known GPU"),
        (
            triton.heuristics({"BLOCK": lambda named: named["x"].max().item()})(kernels.copy),
            [meta()] * 2,
            {},
            "heuristic for `BLOCK`.*on the CPU",
        ),
    ],
)
def test_bad_input_names_its_cause(kernel, args, kwargs, message):
    with pytest.raises(InputError, match=message):
        check_configs(kernel, *args, **{"gpus": "a100"} | kwargs)


def assert_matches_real_launches(kernel, args, on_gpu, configs, cache_folder, monkeypatch):
    """Compare the table with kernels that are compiled afresh, loaded and launched."""
    gpus = [torch.cuda.get_device_capability()]
    table = check_configs(kernel, *args, configs=configs, gpus=gpus).table()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache_folder))
    for config, row in zip(configs, table.itertuples(), strict=True):
        keywords = config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(dict(zip(kernel.arg_names, on_gpu, strict=False)) | keywords)
        if not row.fits:
            with pytest.raises(triton.OutOfResources) as raised:
                kernel[(1,)](*on_gpu, **keywords)
            assert (raised.value.name, raised.value.required) == (row.status, row.shared_bytes)
            assert raised.value.limit == row.shared_limit
            continue
        launched = kernel[(1,)](*on_gpu, **keywords)
        torch.cuda.synchronize()
        real = (launched.metadata.shared, launched.n_regs, launched.n_spills)
        assert (row.shared_bytes, row.registers, row.spill_bytes // 4) == real, config
    # With a GPU in use and the kernel's own caches full, other GPUs still get their own results.
    others = check_configs(kernel, *on_gpu, configs=configs, gpus=[*gpus, "sm_86"]).table()
    assert others[: len(table)].equals(table)
    assert "does not compile" not in set(others.status)


@pytest.mark.gpu
@pytest.mark.parametrize(("offset", "n"), [(0, 256), (1, 256), (8, 257), (0, 1)])
def test_the_table_matches_real_launches(offset, n, tmp_path, monkeypatch):
    configs = [
        DEEP_PIPELINE,
        triton.Config({"BLOCK": 32, "BLOCK_K": 32}, num_warps=2, num_stages=2),
        triton.Config({"BLOCK": 32, "BLOCK_K": 32}, num_warps=2, maxnreg=32),
        triton.Config({"BLOCK": 128, "BLOCK_K": 128}, num_warps=8, num_stages=5),
    ]
    on_gpu = [torch.zeros(2**18, dtype=torch.float16, device="cuda")[offset:] for _ in range(3)]
    args = [meta(2**18)[offset:]] * 3
    assert_matches_real_launches(
        kernels.product, [*args, n], [*on_gpu, n], configs, tmp_path, monkeypatch
    )


@pytest.mark.gpu
def test_the_table_matches_real_launches_with_descriptors(tmp_path, monkeypatch):
    def descriptors(device):
        tensors = [torch.zeros(256, 256, device=device) for _ in range(2)]
        return [TensorDescriptor.from_tensor(tensor, [1, 16]) for tensor in tensors]

    configs = blocks(16, 128, pre_hook=kernels.set_block_shapes)
    assert_matches_real_launches(
        kernels.copy_tile, descriptors("cpu"), descriptors("cuda"), configs, tmp_path, monkeypatch
    )
