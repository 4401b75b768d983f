"""Timing a function that returns JAX arrays. Nothing here imports JAX.

A JAX call returns before its work is done, and on a GPU it uses a stream that other libraries
cannot reach. So neither the plain host timer nor the CUDA event timer would see that work.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.runtime.device import Enqueue, Runnable, TimerReading


def jax_arrays_in(values: Iterable[Any]) -> list[Any]:
    """Return the JAX arrays among these values, and in the containers that JAX knows."""
    if not (jax := sys.modules.get("jax")):
        return []
    return [leaf for leaf in jax.tree_util.tree_leaves(list(values)) if isinstance(leaf, jax.Array)]


class JaxDevice(HostDevice):
    """Times each call on the host's clock, until the JAX arrays that it returns are ready."""

    def __init__(self, results: Sequence[Any]) -> None:
        """`results` are the JAX arrays that one call returned. They show where JAX runs it."""
        self._jax = sys.modules["jax"]
        super().__init__()
        device = next(iter(results[0].devices()))
        name = self.spec.name if device.platform == "cpu" else device.device_kind
        self.spec = replace(self.spec, name=f"{name} through JAX (host clock)")
        self.versions = {"jax": self._jax.__version__, **self.versions}

    def synchronize(self) -> None:
        self._jax.block_until_ready(self._jax.live_arrays())
        super().synchronize()

    def time(self, calls: Sequence[Runnable], cold: bool) -> list[TimerReading]:
        waiting = [replace(call, enqueue=partial(self._finish, call.enqueue)) for call in calls]
        return super().time(waiting, cold)

    def _finish(self, enqueue: Enqueue) -> None:
        self._jax.block_until_ready(enqueue())
