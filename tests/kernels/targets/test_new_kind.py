"""A new kind of target, defined only in this file, can be tuned, saved and reported on."""

from dataclasses import dataclass

import numpy as np
import pytest

from gridstride.explore.execution.executor import LocalExecutor
from gridstride.explore.execution.worker.bench import Bench
from gridstride.explore.report.exports import EXPORTS
from gridstride.explore.request.request import Request
from gridstride.explore.runs.store import Store, new_id
from gridstride.explore.search.measuring import measure
from gridstride.explore.workloads.mix import Mix
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.dtypes import ALL_DTYPES
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.targets.prepared import PreparedTarget
from gridstride.kernels.targets.target import PreparableTarget
from gridstride.kernels.verify.arrays import CheckedArray
from gridstride.kernels.verify.launch import BoundCall, check_call


@dataclass(frozen=True)
class ChunkedCopy(PreparableTarget):
    """Copies an array in chunks, and forgets the last one unless the chunk size divides it."""

    length: int

    kind = "chunked_copy"
    name = "chunked copy"

    def settings(self):
        return {"length": self.length}

    @classmethod
    def from_stored(cls, stored):
        return cls(stored.settings["length"])

    def prepare(self, device):
        return PreparedCopy(device, self.length)


class PreparedCopy(PreparedTarget):
    def __init__(self, device, length):
        super().__init__(device)
        self.source = np.random.default_rng(0).integers(0, 256, length, np.uint8)
        self.output = device.allocate(length)
        self.arrays = [
            CheckedArray("out", "out", ALL_DTYPES["uint8"], self.output, self.source, [])
        ]

    def check(self, variant):
        chunk = variant.knobs["chunk"]

        def copy():
            for start in range(0, len(self.source) - chunk + 1, chunk):
                self.output[start : start + chunk] = self.source[start : start + chunk]

        return check_call(self.device, BoundCall(copy, self.arrays))


@pytest.fixture(scope="module")
def run():
    request = Request(
        mix=Mix.of_target(ChunkedCopy(2**16)),
        choice=KernelChoice(knobs={"chunk": 16}),
        device="cpu",
        axes={"chunk": [16, 4096, 60_000]},
    )
    return measure(request, executor=LocalExecutor(Bench(HostDevice())))


def test_it_is_tuned_and_its_wrong_configuration_is_rejected(run):
    points = {point.values["chunk"]: point for point in run.points}
    statuses = {chunk: point.status for chunk, point in points.items()}
    assert statuses == {16: "ok", 4096: "ok", 60_000: "wrong"}
    assert points[60_000].latency_us is None


def test_it_is_saved_and_opens_as_the_same_target(run):
    store, run_id = Store.of_owner(), new_id()
    store.save(run_id, run)
    reopened = store.open(run_id)
    assert reopened.request.target == ChunkedCopy(2**16)
    assert reopened.points == run.points


@pytest.mark.parametrize("export", ["html", "csv", "t4"])
def test_it_is_reported_on(run, export):
    report = EXPORTS[export].content(run).decode()
    assert "chunk" in report
    assert "4096" in report.replace(",", "")
