from explore.worker.bench import Bench
from explore.worker.messages import Time
from kernels.cpu.device import Cpu
from kernels.op import Choice
from kernels.sampling import Sampling
from kernels.workload import Workload


def test_the_timer_is_told_which_calls_may_pin_the_cache(monkeypatch):
    device, timed = Cpu(), []
    time = device.time
    monkeypatch.setattr(
        device, "time", lambda calls, cold: timed.extend(calls) or time(calls, cold)
    )
    for contender in (Choice(), "NumPy"):
        request = Time(
            workload=Workload("fill", ((99,),)),
            contenders=[contender],
            sampling=Sampling(rounds=1),
            with_copy=False,
        )
        Bench(device).answer(request)
    assert [call.may_pin for call in timed] == [False, True]
