"""JAX arrays get one message, and its advice gives an honest time."""

import time

import numpy as np
import pytest

from gridstride import InputError, measure, regrid, tune
from tests.explore.api.test_tune import values, wrong_ones

pytestmark = pytest.mark.usefixtures("store")
DELAY_SECONDS = 0.005


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Other tests share the GPU.
    return pytest.importorskip("jax", reason="JAX is optional")


@pytest.fixture
def slow_product(jax):
    """Return a function whose result is ready only after a known delay."""

    def delayed(x):
        time.sleep(DELAY_SECONDS)
        return x

    @jax.jit
    def slow_product(x):
        product = x @ x
        return jax.pure_callback(delayed, jax.ShapeDtypeStruct(x.shape, x.dtype), product)

    return slow_product


def test_every_function_gives_the_same_message(jax):
    x = jax.numpy.ones(8)
    calls = [
        lambda: measure(lambda x: 2 * x, x),
        lambda: tune(lambda x, k: 2 * x, (x,), {"k": [1, 2]}),
        lambda: regrid(lambda x: 2 * x, x),
        lambda: regrid(lambda: 2 * x),
    ]
    messages = set()
    for call in calls:
        with pytest.raises(InputError, match="`x` is a JAX array") as raised:
            call()
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.parametrize("in_closure", [True, False])
def test_measure_waits_for_the_result(jax, slow_product, in_closure):
    on_host = values((200, 200)).astype(np.float32)
    x = jax.numpy.asarray(on_host)
    call = (lambda: {"y": slow_product(x)},) if in_closure else (slow_product, on_host)
    result = measure(*call, seconds=0.1)
    assert min(result.samples_us) > 1e6 * DELAY_SECONDS
    assert "through JAX" in result.provenance


def test_tune_checks_the_result_and_waits_for_it(jax, slow_product):
    x = jax.numpy.asarray(values((200, 200)))

    def scaled(x, scale):
        return slow_product(scale * x)

    result = tune(lambda **config: scaled(x, **config), (), {"scale": [1, 2]})
    assert wrong_ones(result) == {(2,)}
    assert result.latency_us > 1e6 * DELAY_SECONDS


def test_a_numpy_function_is_timed_as_usual_beside_jax(jax):
    assert "JAX" not in measure(np.sqrt, np.ones(100), seconds=0.05).provenance
