"""The real Triton's compiler and caches, with a stand-in for the driver that would need a GPU."""

import os
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from gridstride import tune
from gridstride.explore.api import checkpoint, tuner
from gridstride.kernels.targets.function import triton_precompile

triton = pytest.importorskip("triton", reason="Triton is optional")
tl = triton.language

pytestmark = pytest.mark.usefixtures("store")

BLOCKS = [1, 2, 4, 8]


class Driver:
    """Loads and launches nothing, for an A100."""

    utils = SimpleNamespace(
        get_device_properties=lambda _: {"max_shared_mem": 2**16},
        load_binary=lambda *_: (None, 1, 32, 0, 1024),
    )

    def get_current_device(self):
        return 0

    def get_current_stream(self, _device):
        return 0

    def get_current_target(self):
        return triton.backends.compiler.GPUTarget("cuda", 80, 32)

    def launcher_cls(self, _source, _metadata):
        return lambda *_: None


def add(count, BLOCK: tl.constexpr):
    count + tl.arange(0, BLOCK)


@pytest.fixture
def launch(monkeypatch, tmp_path):
    """A function that launches a kernel which has never been compiled, on one compiler thread."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", Driver())
    monkeypatch.setattr(triton_precompile, "cpu_spec", lambda: SimpleNamespace(cores=1))
    kernel = triton.jit(add)

    def launch(x, BLOCK):
        kernel[(1,)](len(x), BLOCK=BLOCK)
        return 2 * x

    return launch


def before_each_compile(monkeypatch, action):
    make_ir = triton.compiler.ASTSource.make_ir

    def delayed(*args, **options):
        action()
        return make_ir(*args, **options)

    monkeypatch.setattr(triton.compiler.ASTSource, "make_ir", delayed)


def reasons(function, blocks=BLOCKS):
    result = tune(function, (np.arange(1.0, 99),), {"BLOCK": blocks})
    return {point.values["BLOCK"]: point.reason for point in result.run.points}


@pytest.mark.parametrize("presses", [1, 2])
@pytest.mark.parametrize("waiting_in", ["result", "as_completed"])
def test_after_ctrl_c_during_the_compiles_no_configuration_fails(
    launch, monkeypatch, waiting_in, presses
):
    """Ctrl-C comes while it waits for the first compile, or for the rest."""
    compiles = []

    def press_ctrl_c():
        compiles.append(threading.current_thread())
        if len(compiles) == (1 if waiting_in == "result" else 2):
            for _ in range(presses):
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)

    before_each_compile(monkeypatch, press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        reasons(launch)
    compiles[0].join()
    assert len(compiles) < len(BLOCKS)  # the others were cancelled, and not waited for
    assert reasons(launch) == dict.fromkeys(BLOCKS, "")


def test_a_configuration_that_does_not_compile_gives_tritons_reason(launch):
    found = reasons(launch, [3, 4])
    assert "power of 2" in found[3]
    assert not found[4]


@pytest.mark.parametrize("compiles_ahead", [True, False])
def test_compiling_does_not_count_against_the_time_limit(launch, monkeypatch, compiles_ahead):
    monkeypatch.setattr(
        tuner, "open_checkpoint", lambda key, *_: checkpoint.open_checkpoint(key, False, 1.5)
    )
    if not compiles_ahead:
        monkeypatch.setattr(checkpoint, "compile_ahead", lambda _: False)
    before_each_compile(monkeypatch, lambda: time.sleep(3))

    def launch_twice(x, BLOCK):  # the first launch waits for its compile in the second pass
        launch(x, BLOCK)
        return launch(x, BLOCK)

    assert reasons(launch_twice, [4]) == {4: ""}
