"""The checks on a user's kernel, with NumPy standing in for the kernel."""

import ctypes
import io

import numpy as np
import pytest

from gridstride.explore.workloads.kernel_file import load_array_files
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.runtime.cpu.device import CpuDevice
from gridstride.kernels.targets.source.target import SourceTarget
from tests.kernels.targets.describing import SAXPY, saxpy

N = 100_000


def tensors(body, description=None):
    """`body` is given x, y and the threads launched. Both arrays run on into their guards."""

    def bind(plan, at):
        x, y = (
            np.ctypeslib.as_array((ctypes.c_float * (N + 8)).from_address(int(a)))
            for a in at.inputs
        )
        return lambda: body(x, y, plan.blocks * plan.block_threads)

    device = CpuDevice()
    device.spec, device.bind = GPUS["h100"], bind
    device.bind_copy = lambda source, target: lambda: np.copyto(target, source)
    target = SourceTarget(description or saxpy())
    made = target.prepare(device)
    made.target = target
    made.take_references()
    return made


def check(made, **knobs):
    verified = made.check(made.target.variant(KernelChoice(knobs=knobs), GPUS["h100"]))
    runnable, fault = verified.runnable, verified.failure
    return runnable, fault or None


def looping(x, y, threads):
    y[:N] += 2 * x[:N]


def test_an_in_place_array_is_restored_for_every_launch():
    seen = []
    made = tensors(lambda x, y, threads: (seen.append(y[0]), looping(x, y, threads)))
    runnable, fault = check(made, grid_cap=4)
    runnable.reset()
    runnable.enqueue()
    assert fault is None
    assert seen[-2:] == [seen[0]] * 2


def test_a_kernel_with_no_loop_is_wrong_under_a_cap_and_told_why():
    def one_each(x, y, threads):
        y[: min(threads, N)] += x[: min(threads, N)]

    made = tensors(one_each, saxpy(code=SAXPY.replace("i += gridDim.x * blockDim.x", "i = n")))
    assert check(made, block=64)[1] is None
    assert "no grid-stride loop" in check(made, grid_cap=4)[1]


def test_a_copy_past_the_end_is_caught_though_it_copies_a_guard():
    made = tensors(lambda x, y, _: np.copyto(y[: N + 2], x[: N + 2]), saxpy({"y": {"role": "out"}}))
    assert check(made)[1].startswith("The call wrote 8 bytes just outside y")


def test_a_changed_input_is_named():
    assert (
        "but x is an input" in check(tensors(lambda x, y, _: (looping(x, y, 0), x[:1].fill(9))))[1]
    )


@pytest.mark.parametrize(("rtol", "right"), [(None, True), (1e-6, False)])
def test_the_tolerance_is_the_stated_one(rtol, right):
    def drifting(x, y, threads):
        y[:N] = (y[:N] + x[:N]) * (1 + 2e-5 * (threads < N))

    assert (check(tensors(drifting, saxpy(rtol=rtol)), grid_cap=4)[1] is None) == right


@pytest.mark.parametrize(
    ("body", "role", "said"),
    [
        (lambda x, y, _: None, "both", "changed none of its arrays"),
        (lambda x, y, _: y[:10].fill(1), "out", "never writes 99,990 of"),
        (looping, "out", "set the array's role to `both`"),
    ],
)
def test_a_baseline_that_cannot_be_trusted_is_refused(body, role, said):
    with np.errstate(all="ignore"), pytest.raises(InputError, match=said):
        tensors(body, saxpy({"y": {"role": role}}))


@pytest.mark.parametrize(("factor", "right"), [(2, True), (3, False)])
def test_an_npy_file_takes_the_baselines_place(store, factor, right):
    np.save(file := io.BytesIO(), 1.0 + factor * np.arange(N).reshape(100, -1))
    description = saxpy({"x": {"initial": "index"}, "y": {"initial": 1, "expected": "y.npy"}})
    fault = check(tensors(looping, load_array_files(description, lambda _: file.getvalue())))[1]
    assert fault is None if right else "from y.npy" in fault


def test_a_pickled_array_is_refused(store):
    np.save(file := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="of numbers"):
        load_array_files(saxpy({"y": {"expected": "y.npy"}}), lambda _: file.getvalue())


def test_skipping_an_update_that_is_smaller_than_the_tolerance_is_still_wrong():
    def decay(x, y, threads):
        y[: min(threads, N)] *= 1 - 1e-5

    made = tensors(decay, saxpy({"x": {"role": "scratch"}}))
    assert check(made, block=64)[1] is None
    assert "were not updated" in check(made, grid_cap=4)[1]


def test_a_baseline_that_overflows_is_refused():
    with pytest.raises(InputError, match="`y` holds only infinities or NaNs"):
        tensors(lambda x, y, _: y[:N].fill(np.inf))
