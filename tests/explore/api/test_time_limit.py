"""The time limit on a launch in `gridstride.tune`, which runs in the caller's own process."""

import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from gridstride import DeviceError, InputError, tune
from gridstride.explore.api import checkpoint, tuner
from gridstride.explore.report.exports.t4 import t4_text
from gridstride.explore.request.request import DEFAULT_TIME_LIMIT
from gridstride.kernels.runtime.sampling import sample_latencies

pytestmark = pytest.mark.usefixtures("store")

LIMIT = 1
KNOBS = {"block": [1, 2, 3]}


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(
        tuner,
        "open_checkpoint",
        lambda key, resume, *_: checkpoint.open_checkpoint(key, resume, LIMIT),
    )


def inputs():
    return (np.random.default_rng(0).normal(size=100),)


def failed_blocks(result):
    return [point.values["block"] for point in result.run.points if point.status == "failed"]


def spin():
    """Loop for far longer than the limit, but not for ever, so that a failing test ends."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(Exception):
            sum(range(100))


def swallow_the_interruption():
    with suppress(BaseException):
        spin()


HANGS = {
    "loop": spin,
    "wait": lambda: threading.Event().wait(30),
    "swallowed": swallow_the_interruption,
}


@pytest.mark.usefixtures("short_limit")
@pytest.mark.parametrize(("hang", "culprit"), [("loop", 1), ("wait", 2), ("swallowed", 2)])
def test_a_configuration_that_never_ends_is_stopped_once_and_the_search_goes_on(hang, culprit):
    calls = Counter()

    def double(x, block):
        calls[block] += 1
        if block == culprit:
            x[:] = 0
            HANGS[hang]()
        return 2 * x

    (x,) = inputs()
    handler = signal.getsignal(signal.SIGVTALRM)
    for _ in range(2):
        result = tune(double, (x,), KNOBS)
        assert failed_blocks(result) == [culprit]
        assert sum(point.status == "ok" for point in result.run.points) == 2
    assert calls[culprit] == 1
    assert t4_text(result.run).count('"invalidity": "timeout"') == 1
    assert np.array_equal(x, *inputs())
    assert signal.getsignal(signal.SIGVTALRM) == handler
    assert not any("watchdog" in thread.name for thread in threading.enumerate())


@pytest.mark.usefixtures("short_limit")
def test_a_loop_is_stopped_outside_the_main_thread_too():
    def double(x, block):
        if block == 2:
            spin()
        return 2 * x

    with ThreadPoolExecutor() as pool:
        assert failed_blocks(pool.submit(tune, double, inputs(), KNOBS).result()) == [2]


@pytest.mark.usefixtures("short_limit")
def test_a_hang_while_timing_ends_the_call_and_is_then_found_and_skipped():
    def double(x, block):
        callers = sys._getframe()
        while callers and callers.f_code is not sample_latencies.__code__:
            callers = callers.f_back
        if block == 2 and callers:
            spin()
        return 2 * x

    for _ in range(2):
        with pytest.raises(DeviceError, match="time limit"):
            tune(double, inputs(), KNOBS)
    assert failed_blocks(tune(double, inputs(), KNOBS)) == [2]


def test_the_limit_is_on_one_call_and_not_on_the_several_that_a_check_makes():
    # The limit follows calls that gridstride's own code makes, so this loop is named as such.
    namespace = {"__name__": "gridstride.check", "function": lambda: time.sleep(0.3)}
    exec("def call(): function()\ndef check(): [call() for _ in range(8)]", namespace)
    with (
        checkpoint.open_checkpoint("key", False, LIMIT) as opened,
        opened.watching({"block": 1}),
    ):
        namespace["check"]()
    assert not opened.faults


@pytest.mark.parametrize("sizes", [None, [64, 128]])
def test_a_higher_limit_brings_back_a_configuration_that_timed_out(sizes):
    is_slow = [True]

    def double(x, block):
        if block == 2 and is_slow[0]:
            spin()
        return 2 * x

    arguments = (lambda size: (np.arange(1.0, size),)) if sizes else inputs()
    assert "after 1 s" in repr(tune(double, arguments, KNOBS, sizes=sizes, time_limit=1))
    is_slow[0] = False
    assert "time limit" not in repr(tune(double, arguments, KNOBS, sizes=sizes, time_limit=9))


@pytest.mark.parametrize("seconds", [0, 3601, "20", float("nan")])
def test_a_limit_out_of_range_is_refused(seconds):
    with pytest.raises(InputError, match="time_limit"):
        tune(lambda x, block: x + 1, inputs(), KNOBS, time_limit=seconds)


def test_the_usual_limit_is_the_documented_one():
    with checkpoint.open_checkpoint("key", resume=False) as opened:
        assert opened._watchdog._seconds == DEFAULT_TIME_LIMIT == 20


UNINTERRUPTIBLE = """
import sys, gridstride
from gridstride.explore.api import checkpoint, tuner
tuner.open_checkpoint = lambda key, resume, *_: checkpoint.open_checkpoint(key, resume, {limit})
{function}
result = gridstride.tune(double, arguments, dict(block=[1, 2, 3]))
print(*(point.values["block"] for point in result.run.points if point.status != "ok"))
"""
# Locking a held mutex waits in native code, through any signal, as waiting for a GPU does.
NATIVE_HANG = """
import ctypes, numpy
arguments = (numpy.arange(1.0, 99),)
def double(x, block):
    mutex = ctypes.create_string_buffer(64)
    for _ in range(1 + (block == 2)):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
    return 2 * x
"""
GPU_HANG = """
import cupy
kernel = cupy.RawKernel('''extern "C" __global__ void k(const float* x, float* y, int block) {
  while (block == 2 && *(volatile const float*)x != 12345.5f) {}
  y[threadIdx.x] = 2 * x[threadIdx.x];
}''', "k")
arguments = cupy.arange(1, 65, dtype="float32"), cupy.zeros(64, "float32")
def double(x, y, block):
    kernel((1,), (64,), (x, y, cupy.int32(block)))
"""


@pytest.mark.faults
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(NATIVE_HANG, id="native"),
        pytest.param(GPU_HANG, id="gpu", marks=pytest.mark.gpu),
    ],
)
def test_a_hang_that_cannot_be_interrupted_says_what_to_do_and_is_skipped_next_time(function):
    command = [sys.executable, "-c", UNINTERRUPTIBLE.format(limit=2, function=function)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as stuck:
        give_up = threading.Timer(60, stuck.kill)
        give_up.start()
        message = next((line for line in stuck.stderr if line.startswith("gridstride:")), "")
        give_up.cancel()
        stuck.kill()
    assert '{"block": 2}' in message
    assert f"kill -9 {stuck.pid}" in message
    assert subprocess.check_output(command, timeout=60).split() == [b"2"]
