"""Stands in for the GPU's worker, so that what is built on it can be tested without one.

Its latencies follow the estimates' own model, with other constants than fitting starts from.
"""

import random

import numpy as np

from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker import messages
from gridstride.explore.execution.worker.lock import DeviceLock
from gridstride.explore.limits.cuda_errors import MISALIGNED
from gridstride.explore.limits.prediction import SUCCESS, Prediction
from gridstride.explore.model.costs import KernelCosts, gpu_breakdown
from gridstride.explore.model.demands import count_demands
from gridstride.kernels.costs.device import DeviceCosts
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.geometry import ProbeResult
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.runtime.statistics import Interval, median_interval
from gridstride.kernels.runtime.timeline import BLOCK_RECORD, build_timeline
from gridstride.kernels.targets.op.target import OpTarget
from gridstride.kernels.targets.source.planning import CURRENT_VERSION

SPEC = GpuSpec("Pretend 9", (9, 0), 100, 2048, 32, 228 * 1024, 232_448, 1024)
DEVICE = DeviceCosts(copy_rate=2e6, cache_rate=3e6, block=9e-4)
KERNEL = KernelCosts(launch=2.0, wait=0.35)


def true_latency(plan):
    if plan.kernel.name == CURRENT_VERSION:
        return 30 + 2e4 / plan.blocks + 1e-3 * plan.blocks + 200 / plan.block_threads
    return float(sum(gpu_breakdown(count_demands(plan), DEVICE, KERNEL).values()))


class PretendQueue:
    lock = DeviceLock()

    def __init__(self, spec=SPEC, latency=true_latency, noise=0.01):
        self.spec, self.latency, self.noise = spec, latency, noise
        self.random, self.requests = random.Random(0), []

    def info(self, cancelled=None):
        return messages.DeviceInfo(
            spec=self.spec, identity="", versions={"driver": "0"}, libraries=[]
        )

    def ask(self, request, expected, cancelled, on_step=None):
        self.requests.append(request)
        match request:
            case messages.Batch():
                us = 1 + request.target.bytes_moved / DEVICE.copy_rate
                copy = Interval(us, us, us) if request.with_copy else None
                return messages.BatchReply(
                    points=[self._timed(request, each, copy) for each in request.candidates]
                )
            case messages.CaptureRequest():
                raise InputError("A pretend GPU captures nothing.")
            case messages.TraceRequest():
                plan = OpTarget(request.workload).plan(request.choice, self.spec)
                records, order = np.zeros(plan.blocks, BLOCK_RECORD), np.arange(plan.blocks)
                records["start"], records["end"], records["sm"] = order, order + 900, order % 100
                return messages.TraceReply(timeline=build_timeline(plan, records))
        status = Prediction(self.spec, request.probe).status
        launched = status in (SUCCESS, MISALIGNED.status)
        answer = ProbeResult(SUCCESS, status) if launched else ProbeResult(status)
        return messages.ProbeReply(answer=answer)

    def ahead_of(self, cancelled):
        return 0

    def keep_spare(self):
        pass

    def replace_worker(self):
        pass

    def close(self):
        pass

    def _plan(self, request, choice: KernelChoice):
        return request.target.plan(choice, self.spec)

    def _timed(self, request, choice, copy):
        truth = self.latency(self._plan(request, choice))
        if isinstance(truth, Point):
            return truth
        # Noise, and now and then a hiccup.
        samples = tuple(
            truth * self.random.lognormvariate(0, self.noise) * (1 + (self.random.random() < 0.02))
            for _ in range(request.sampling.rounds or 41)
        )
        more = {"stopped": "tight interval", "host_us": 5.0, "copy": copy}
        return Point(latency_us=median_interval(samples), samples_us=samples, **more)
