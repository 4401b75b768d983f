"""`autotune` on Triton kernels. Without a GPU, Triton's interpreter runs the launches."""

import warnings

import pytest

import gridstride
from gridstride import autotune

torch = pytest.importorskip("torch", reason="PyTorch is optional")
triton = pytest.importorskip("triton", reason="Triton is optional")
tl = triton.language
Config = triton.Config

pytestmark = [pytest.mark.usefixtures("store"), pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        from triton.runtime.interpreter import InterpretedFunction

        from tests.explore.api.test_triton_compiles import Driver

        def interpret(kernel, *args, **kwargs):
            return InterpretedFunction(kernel.fn).run(*args, **kwargs)

        monkeypatch.setattr(triton.JITFunction, "run", interpret)
        monkeypatch.setattr(triton.runtime.driver, "_active", Driver())
    return request.param


def scale_rows(x, out, width, factor, BLOCK: tl.constexpr, IS_EVEN: tl.constexpr = False):
    """This handles only the first BLOCK elements of a row."""
    offsets = tl.program_id(0) * width + tl.arange(0, BLOCK)
    if IS_EVEN:
        tl.store(out + offsets, factor * tl.load(x + offsets))
    else:
        mask = tl.arange(0, BLOCK) < width
        tl.store(out + offsets, factor * tl.load(x + offsets, mask), mask)


def add_into(x, total, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, offsets < n)
    tl.store(total + offsets, tl.load(total + offsets, offsets < n) + values, offsets < n)


def blocks(*sizes, **options):
    return [Config({"BLOCK": size}, **options) for size in sizes]


def grid_for(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def scaler(kernel):
    def scale(x):
        out = torch.empty_like(x)
        kernel[(len(x),)](x, out=out, width=x.shape[1], factor=3.0)
        return out

    return scale


EVEN = {"IS_EVEN": lambda args: args["width"] == args["BLOCK"]}


def test_a_wrong_configuration_is_skipped_under_heuristics(device):
    kernel = autotune(blocks(32, 64, 128), ["width"])(
        triton.heuristics(EVEN)(triton.jit(scale_rows))
    )
    x = torch.randn(3, 64, device=device)
    with pytest.warns(RuntimeWarning, match="skipped 1 of 3 .*BLOCK=32"):
        torch.testing.assert_close(scaler(kernel)(x), 3 * x)
    assert kernel.best_config.kwargs["BLOCK"] >= 64


def test_heuristics_may_be_outside_the_decorator(device):
    tuned = autotune(blocks(64, 128), ["width"])(triton.jit(scale_rows))
    kernel = triton.heuristics({"IS_EVEN": lambda args: False})(tuned)
    x = torch.randn(3, 50, device=device)
    torch.testing.assert_close(scaler(kernel)(x), 3 * x)


def test_pruning_may_replace_configurations_and_rank_them(device):
    def prune(configs, named_args, **kwargs):
        assert (len(named_args["x"]), kwargs["width"]) == (3, 50)
        return [*configs[1:], *blocks(256)]

    pruning = {"early_config_prune": prune, "perf_model": lambda BLOCK, **_: -BLOCK, "top_k": 2}
    kernel = autotune(blocks(32, 64, 128), ["width"], pruning)(triton.jit(scale_rows))
    x = torch.randn(3, 50, device=device)
    torch.testing.assert_close(scaler(kernel)(x), 3 * x)
    assert kernel.best_config.kwargs["BLOCK"] in (128, 256)


def restoring_hooks():
    saved = {}

    def pre_hook(args, reset_only=False):
        saved["total"] = args["total"].clone()

    return {
        "pre_hook": pre_hook,
        "post_hook": lambda args, exception: args["total"].copy_(saved["total"]),
    }


@pytest.mark.parametrize(
    ("options", "config_options", "kept"),
    [
        ({"restore_value": ["total"]}, {}, [1, 1]),
        (restoring_hooks(), {}, [1, 1]),
        ({"reset_to_zero": ["total"]}, {}, [0, 1]),
        ({}, {"pre_hook": lambda args: args["total"].zero_()}, [0, 0]),
    ],
)
def test_hooks_leave_what_they_leave_in_triton(device, options, config_options, kept):
    x = torch.randn(300, device=device)
    for _process in range(2):  # The second kernel reads the first one's pick from the disk.
        kernel = autotune(blocks(128, 256, **config_options), ["n"], **options)(
            triton.jit(add_into)
        )
        for start in kept:
            total = torch.ones_like(x)
            kernel[grid_for(300)](x, total, 300)
            torch.testing.assert_close(total, x + start)


def make_differentiable(scale):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return scale(x)

        @staticmethod
        def backward(context, gradient):
            return scale(gradient.t().contiguous()).t()

    return Scale.apply


@pytest.mark.parametrize("is_compiled", [False, True])
def test_forward_and_backward_are_each_tuned(device, is_compiled):
    kernel = autotune(blocks(64, 128), ["width"])(triton.jit(scale_rows))
    scale = make_differentiable(scaler(kernel))

    def loss(x):
        return scale(x).square().sum()

    x = torch.randn(5, 7, device=device, requires_grad=True)
    (compiled(loss, device) if is_compiled else loss)(x).backward()
    torch.testing.assert_close(x.grad, 18 * x)
    assert len(kernel.cache) == 2


def compiled(function, device, **options):
    torch.compiler.reset()
    backend = (
        "inductor" if device == "cuda" else "aot_eager"
    )  # The CPU's Inductor is slow to start.
    return torch.compile(function, backend=backend, **{"fullgraph": True} | options)


def test_one_compiled_graph_gets_a_checked_pick_for_each_size(device):
    kernel = autotune(blocks(32, 64, 128), ["width"])(
        triton.heuristics(EVEN)(triton.jit(scale_rows))
    )
    scale = scaler(kernel)
    function = compiled(lambda x: scale(x + 1) - 3, device, dynamic=True)
    for width in (20, 50, 100):
        x = torch.randn(3, width, device=device)
        with warnings.catch_warnings(action="ignore"):
            torch.testing.assert_close(function(x), 3 * x)
        assert kernel.best_config.kwargs["BLOCK"] >= width


@pytest.mark.parametrize("hook", [None, lambda args: None])
def test_a_compiled_launch_updates_its_argument_with_the_picks_grid(device, hook):
    kernel = autotune(blocks(32, 256, pre_hook=hook), ["n"])(triton.jit(add_into))

    def add(x, total):
        kernel[grid_for(len(x))](x, total, len(x))
        return total * 2

    function = compiled(add, device, fullgraph=not hook)
    for n in (300, 500):
        x = torch.randn(n, device=device)
        total = torch.ones_like(x)
        torch.testing.assert_close(function(x, total), 2 * (x + 1))
        torch.testing.assert_close(total, x + 1)


@pytest.mark.parametrize("decorator", [autotune, triton.autotune])
def test_tune_takes_an_autotuned_kernel_and_a_list_of_configs(device, decorator):
    plain = triton.jit(scale_rows)
    kernel = decorator(blocks(32, 64), ["width"])(triton.heuristics(EVEN)(plain))
    x = torch.randn(3, 64, device=device)
    args = x, torch.empty_like(x), 64, 3.0

    def wrapper(x, out, width, factor, BLOCK):
        plain[(3,)](x, out, width, factor, BLOCK)

    for function, knobs, block in [
        (kernel[(3,)], None, 64),
        (kernel[(3,)], {"BLOCK": [16, 128]}, 128),
        (plain[(3,)], blocks(16, 256), 256),
        (wrapper, blocks(16, 256), 256),
    ]:
        assert gridstride.tune(function, args, knobs).best["BLOCK"] == block


def test_tune_shows_outer_heuristics_to_pruning_and_hooks(device):
    pruning = {"early_config_prune": lambda configs, _, **kwargs: configs[kwargs["IS_EVEN"] :]}
    configs = blocks(128, 64, pre_hook=lambda args: args["IS_EVEN"])
    tuned = triton.autotune(configs, [], pruning)(triton.jit(scale_rows))
    kernel = triton.heuristics({"IS_EVEN": lambda args: args["width"] == 64})(tuned)
    x = torch.randn(3, 64, device=device)
    table = gridstride.tune(kernel[(3,)], (x, torch.empty_like(x), 64, 3.0)).table()
    assert list(zip(table.BLOCK, table.status, strict=True)) == [(64, "ok")]


def test_an_autotuned_kernel_may_be_launched_by_a_function_that_is_being_tuned(device):
    scale = scaler(autotune(blocks(64, 128), ["width"])(triton.jit(scale_rows)))
    outer = autotune([{"copies": 1}, {"copies": 2}], [])(lambda x, copies: scale(x))
    x = torch.randn(3, 50, device=device)
    torch.testing.assert_close(outer(x), 3 * x)


@pytest.mark.gpu
def test_a_capture_launches_once_and_uses_any_earlier_pick():
    kernel = autotune(blocks(128, 256), ["n"])(triton.jit(add_into))
    x = torch.randn(300, device="cuda")
    for is_tuned in (False, True):
        total = torch.zeros_like(x)
        graph = torch.cuda.CUDAGraph()
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            torch.cuda.graph(graph),
        ):
            kernel[grid_for(300)](x, total, 300)
        assert any("capture" in str(warning.message) for warning in caught) != is_tuned
        graph.replay()
        torch.testing.assert_close(total, x)
        kernel[grid_for(300)](x, total, 300)
        kernel.cache.clear()


@pytest.mark.gpu
def test_compiled_cuda_graphs_give_correct_results():
    scale = scaler(autotune(blocks(32, 64, 128), ["width"])(triton.jit(scale_rows)))
    function = compiled(lambda x: scale(x + 1) - 3, "cuda", mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(3, 50, device="cuda")
        with warnings.catch_warnings(action="ignore"):
            torch.testing.assert_close(function(x), 3 * x)


def product(a, b, out, K: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * K + inner[None, :])
        total += tl.dot(left, tl.load(b + inner[:, None] * 128 + rows[None, :]))
    tl.store(out + rows[:, None] * 128 + rows[None, :], total)


@pytest.mark.gpu
def test_a_configuration_that_cannot_fit_is_skipped_silently():
    configs = [*blocks(256, num_stages=6), *blocks(32, 64)]
    kernel = autotune(configs, [])(triton.jit(product))
    a = torch.randn(128, 2048, device="cuda", dtype=torch.float16)
    b = torch.randn(2048, 128, device="cuda", dtype=torch.float16)
    out = torch.empty(128, 128, device="cuda")
    kernel[(1,)](a, b, out, 2048)
    assert kernel.best_config.kwargs["BLOCK"] < 256
    torch.testing.assert_close(out, a.float() @ b.float(), rtol=1e-2, atol=1e-2)


def add_rows(first_row, out, stride, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.load(first_row + offsets) + tl.load(first_row + stride + offsets))


def test_a_view_may_point_into_the_rest_of_its_tensor(device):
    kernel = autotune(blocks(32, 64), [])(triton.jit(add_rows))
    rows = torch.randn(2, 2**22, device=device)
    out = torch.empty(64, device=device)
    kernel[grid_for(64)](rows[0, :64], out, rows.stride(0))
    torch.testing.assert_close(out, rows[:, :64].sum(0))


@pytest.mark.gpu
def test_a_step_may_be_tuned_while_its_backward_pass_tunes_in_another_thread():
    scale = make_differentiable(
        scaler(autotune(blocks(64, 128), ["width"])(triton.jit(scale_rows)))
    )

    @autotune([{"unused": 1}, {"unused": 2}], [])
    def gradient(x, unused):
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(scale(leaf).square().sum(), leaf)[0]

    x = torch.randn(5, 7, device="cuda")
    torch.testing.assert_close(gradient(x), 18 * x)
