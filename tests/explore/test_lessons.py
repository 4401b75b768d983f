import pytest

from gridstride.explore.execution.point import Point
from gridstride.explore.execution.worker.messages import BatchReply, DeviceInfo
from gridstride.explore.lessons import LESSONS, restrict, tile
from gridstride.explore.lessons.lesson import LessonControls
from gridstride.explore.lessons.primer import ToyLaunch
from gridstride.explore.lessons.tile import simulate_four_byte_bug
from gridstride.explore.model.causes import with_cause
from gridstride.explore.report.findings import run_finding
from gridstride.explore.request.request import Request
from gridstride.explore.search.measuring import measure
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS, CpuSpec
from gridstride.kernels.runtime.statistics import Interval
from gridstride.kernels.workload import Workload

CPU = CpuSpec("any", 8)


def plans(name, value=None, variant=None, gpu="h100"):
    lesson = LESSONS[name]
    setting = LessonControls(value or lesson.initial_value, variant or lesson.variants[0])
    return lesson.plans(setting, CPU if lesson.device == "cpu" else GPUS[gpu])


def made_up_run(latencies_by_size, copies_us=None):
    class MadeUp:
        device = DeviceInfo(spec=CPU, identity="", versions={}, libraries=[])

        def time(self, batch, on_step):
            size = batch.target.output_elements
            copy = Interval(*[(copies_us or {}).get(size, 1)] * 3)
            return BatchReply(
                points=[
                    Point(
                        latency_us=Interval(us, us * 0.99, us * 1.01),
                        samples_us=(us,) * 9,
                        copy=copy,
                    )
                    for us in (latencies_by_size[size].get(name, 1e4) for name in names)
                ]
            )

    workload = Workload("fill", tuple((size,) for size in latencies_by_size))
    also = dict.fromkeys(next(iter(latencies_by_size.values())), KernelChoice("after"))
    names = list(dict.fromkeys(["after", *also]))
    more = {"with_presets": False, "also": also}
    question = Request.launch(workload, KernelChoice("after"), "cpu", **more)
    return with_cause(measure(question, executor=MadeUp()))


@pytest.mark.parametrize("gpu", ["t4", "h100", "rtx5090"])
def test_the_answers_are_those_in_the_teaching_notes(gpu):
    answers = [lesson.correct_answer(plans(name, gpu=gpu)) for name, lesson in LESSONS.items()]
    assert answers == ["Over nine tenths", "The launch is refused", "32", "One", "The loads"]


# For each lesson, a figure from the plans that its description must give.
DESCRIBED_FIGURE = {
    "cat": lambda plans: plans["after"].blocks,
    "pad": lambda plans: plans["before"].launches[0].rows,
    "tile": lambda plans: len(tile._first_warp_stores(plans["after"]).sectors),
    "grain": lambda plans: plans["after"].blocks,
    "restrict": lambda plans: restrict._listing(plans["after"]).read_only_loads,
}


@pytest.mark.parametrize("name", LESSONS)
def test_every_setting_can_be_drawn_and_described(name):
    lesson = LESSONS[name]
    for value in lesson.slider_values:
        each = plans(name, value, lesson.variants[-1])
        assert list(each) == ["before", "after", "best"]
        assert all(lesson.picture(plan)[0].data for plan in each.values())
        assert f"{DESCRIBED_FIGURE[name](each):,}" in lesson.describe_plans(each)
        assert lesson.asides(each)


@pytest.mark.parametrize(
    ("name", "value", "variant", "sentence"),
    [
        ("cat", 1024, None, "the cap has no effect"),
        ("cat", 2**25, None, "from 6,553,600 blocks to 422,400"),
        ("pad", 65_535, "planes", "within CUDA's limit"),
        ("pad", 65_535, "batches", "65,535 blocks along grid.z"),
        ("pad", 65_536, "planes", "grid.y is 65,536"),
        ("pad", 131_071, "batches", "3 launches, with 65,535 + 65,535 + 1"),
        ("tile", 1, None, "stores are coalesced"),
        ("tile", 1024, None, "old kernel touches 32 sectors to write 32 bytes"),
        ("tile", 1024, None, "new kernel touches 4 sectors to write 128 bytes"),
        ("grain", 4096, None, "uses 1 thread whether the grain is"),
        ("grain", 99_000, None, "1 thread when the grain is 100,000 elements. It uses 4 threads"),
        ("restrict", 512, None, "Without `__restrict__`, 0 loads"),
    ],
)
def test_the_slider_makes_the_effect_appear_and_vanish(name, value, variant, sentence):
    assert sentence in LESSONS[name].describe_plans(plans(name, value, variant))


@pytest.mark.parametrize(
    ("after", "sentence", "shows"),
    [(5, "2.0× faster", True), (10.1, "not clearly different", False), (20, "2.0× slower", False)],
)
def test_a_lesson_says_when_the_expected_speedup_is_missing(after, sentence, shows):
    lesson = LESSONS["grain"]
    description = lesson.describe_effect(made_up_run({1: {"before": 10, "after": after}}))
    assert sentence in description
    assert ("no clear speed-up" not in description) == shows


def test_the_grain_lesson_finds_the_size_at_which_threads_become_faster():
    lesson, pairs = LESSONS["grain"], {100: (1, 5), 1000: (3, 5), 5000: (6, 6), 9000: (12, 7)}
    run = made_up_run({n: {"one thread": a, "all cores": b} for n, (a, b) in pairs.items()})
    assert "up to 1,000 elements, 8 threads are slower" in lesson.describe_sweep(run)
    assert "9,000 elements or more" in lesson.describe_sweep(run)


def test_no_crossing_is_claimed_that_the_chart_does_not_show():
    lesson, pairs = (
        LESSONS["grain"],
        {100: (1, 5), 5000: (9, 6), 9000: (12, 8000), 90_000: (90, 50)},
    )
    run = made_up_run({n: {"one thread": a, "all cores": b} for n, (a, b) in pairs.items()})
    assert "too noisy" in lesson.describe_sweep(run)


def test_many_shapes_on_the_cpu_are_not_blamed_on_the_smallest():
    latencies = {10: {"after": 0.5}, 10**7: {"after": 900}}
    run = made_up_run(latencies, {10: 0.4, 10**7: 950})
    assert run.cause == "it is limited only by memory bandwidth"
    assert run.totals[run.chosen].share_of_copy == pytest.approx(1.06, abs=0.01)
    assert "only by memory bandwidth" in run_finding(run)


def test_assuming_four_bytes_is_right_only_for_four_bytes():
    assert list(simulate_four_byte_bug("int32").values())[2:] == ["0%", "0 of 360", "0"]
    assert simulate_four_byte_bug("float16")["bytes written past the end"] == "180"
    assert simulate_four_byte_bug("float64")["bytes never written"] == "360 of 720"
    assert all(
        simulate_four_byte_bug(name)["incorrect elements"] != "0%" for name in ("uint8", "int64")
    )


def test_restrict_does_nothing_on_a_struct_member():
    assert "compiler ignores" in LESSONS["restrict"].asides(plans("restrict"))[1].text


def test_the_toy_gpu_runs_in_waves_and_strides():
    assert ToyLaunch().write_steps[::8].tolist() == [1, 1, 2, 2, 3]
    assert ToyLaunch(cap=2).writers["block"][::8].tolist() == [0, 1, 0, 1, 0]
    assert (ToyLaunch(cap=1).write_steps.max(), ToyLaunch(block=4, grain=3).blocks) == (5, 4)
