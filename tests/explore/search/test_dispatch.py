import json
import math
import runpy
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import gridstride
from gridstride.explore.execution.executor import WorkerExecutor
from gridstride.explore.model.forecast import describe_forecast
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.search.gaussian_process import GaussianProcessOptimizer
from gridstride.explore.search.measuring import measure
from gridstride.explore.search.sizes import read_sizes
from gridstride.explore.workloads.kernel_file import description_to_toml
from gridstride.kernels.errors import InputError
from tests.kernels.targets.describing import saxpy
from tests.pages.driving import figures_of, finish, opened, press, text_of
from tests.terminal import answer, refusal

pytestmark = pytest.mark.usefixtures("store")


def by_size(plan):
    """The best block is 64 below 2¹⁴, 256 below 2²⁰, and else 1,024."""
    size = plan.call.elements
    best = 64 if size < 2**14 else 256 if size < 2**20 else 1024
    return 10 + abs(math.log2(plan.block_threads / best))


def test_a_rule_has_the_fewest_ranges_and_its_exports_agree(pretend_gpu, tmp_path):
    pretend_gpu.latency, pretend_gpu.noise = by_size, 0.002
    (file := tmp_path / "k.toml").write_text(
        description_to_toml(saxpy(sweep={"block": "64,256,1024"}))
    )
    result = answer("tune --sizes 2^10..2^22 --export", out := tmp_path / "out", file)
    assert [item["setting"]["block"] for item in result["ranges"]] == [64, 256, 1024]
    assert max(item["slowdown"] for item in result["sizes"]) < 1.03
    assert sum(item["tested"] for item in result["sizes"]) >= 12
    assert json.loads((out / "dispatch.json").read_text())["ranges"] == result["ranges"]
    setting_for = runpy.run_path(out / "dispatch.py")["setting_for"]
    expected = {1: 64, 12_000: 64, 2**14: 256, 2**19: 256, 2**20: 1024, 2**30: 1024}
    assert {size: setting_for(size)["block"] for size in expected} == expected
    checks = "".join(f"static_assert(setting_for({k}).block == {x});" for k, x in expected.items())
    code = (out / "dispatch.h").read_text() + checks
    subprocess.run(
        ["g++", "-std=c++17", "-fsyntax-only", "-xc++", "-"], input=code.encode(), check=True
    )
    assert answer("runs show", result["run"])["points"]


def test_an_ops_rule_gives_its_caps_per_sm(pretend_gpu):
    result = answer("tune fill --shape 2^20 --search grid-cap=1/sm,8/sm --sizes 2^14,2^26")
    assert {"blocks_per_sm", "block", "grain"} <= result["ranges"][-1]["setting"].keys()
    assert result["ranges"][-1]["setting"]["blocks_per_sm"] != 1


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("4096", "from 2 to 64"),
        ("9..3", "empty range"),
        ("0..8", "Start from 1"),
        ("rows=1,2", "Name the size"),
    ],
)
def test_bad_sizes(pretend_gpu, sizes, message):
    assert message in refusal("tune fill --shape 99 --sizes", sizes)


def test_a_functions_rule_never_picks_what_is_wrong_at_that_size(tmp_path):
    def doubling(x, way):
        return (
            np.array([2 * item for item in x]) if way == "slow" else 2 * np.resize(x[:500], len(x))
        )

    def arguments(size):
        return (np.arange(size, dtype=float),)

    knobs = {"way": ["slow", "short"]}
    rule = gridstride.tune(doubling, arguments, knobs, sizes=[200, 400, 800, 1600])
    assert (rule(300), rule(600)) == ({"way": "short"}, {"way": "slow"})
    assert "'way': 'short'" in rule.export(tmp_path / "rule.py").read_text()
    with pytest.raises(gridstride.InputError, match="exists"):
        rule.export(tmp_path / "rule.py")
    assert len(rule.plot().data) == len(rule.ranges) == 2
    with pytest.raises(InputError, match="`sizes`"):
        gridstride.tune(doubling, arguments, knobs)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([16, 64], "NOT safe for every size"),
        ([1, 64], "For example, step=64 was incorrect at size=65"),
    ],
)
def test_a_rule_and_its_exports_say_what_skips_a_tail(steps, message, tmp_path):
    def doubling(x, out, step):
        for start in range(0, len(x) // step * step, step):
            out[start : start + step] = 2 * x[start : start + step]

    rule = gridstride.tune(
        doubling,
        lambda n: (1 + np.arange(n, dtype=float), np.zeros(n)),
        {"step": steps},
        sizes=[64, 256],
        reference=lambda x, out: 2 * x,
    )
    assert message in repr(rule)
    assert message in rule.export(tmp_path / "rule.h").read_text()
    assert answer("runs")["runs"][0]["kind"] == "rule"


def test_the_pages_make_a_rule(pretend_gpu):
    page = opened("kernel", example="saxpy", sizes="2^16, 2^18")
    press(page, "Tune")
    finish(page, "custom.job")
    assert "best configuration for each size" in text_of(page)
    assert "setting_for" in page.code[0].value


def test_with_no_gpu_a_rule_is_called_an_estimate(no_gpu):
    page = opened("tune", op="fill", goal="sweep", y="none", sizes="2^16,2^24")
    finish(page, "tune.estimated_rule")
    assert "The model estimates" in text_of(page)
    assert "estimated for" in figures_of(page)[0]


def test_the_optimizer_finds_the_best_of_a_million_under_a_tight_restriction():
    expected, axes = (3, 7, 2, 2, 8, 5), [list(range(10))] * 6
    optimizer, tried = (
        GaussianProcessOptimizer(
            axes, lambda position: position[2] == position[3] and position[0] % 3 == 0, seed=0
        ),
        [],
    )
    while len(tried) < 200:
        for position in optimizer.ask(8):
            tried.append(position)
            optimizer.tell(
                position, None if position[5] == 0 else 1 + math.dist(position, expected)
            )
    assert expected in tried
    assert len(set(tried)) == len(tried)
    assert all(position[2] == position[3] for position in tried)


def test_a_million_configurations_need_a_time_budget(pretend_gpu):
    names = "ABCDEF"
    extra = {"constants": dict.fromkeys(names, 1), "sweep": dict.fromkeys(names, "1..10")}
    description = saxpy(
        **extra,
        shared=" + ".join(f"{x} * 10^{k} / 10" for k, x in enumerate(names)),
        restrictions="A <= B",
    )
    with pytest.raises(InputError, match="give the search a time budget"):
        source_tuning_request(description, pretend_gpu.spec)
    # A adds less than a byte of shared memory, so it changes neither the launch nor its latency.
    pretend_gpu.latency = lambda plan: 5 + sum((plan.knobs[name] - 6) ** 2 for name in "BCDEF")
    run = measure(source_tuning_request(description, pretend_gpu.spec, budget=2))
    assert (run.configurations, run.finished) == (10**6, True)
    assert all(point.values["A"] <= point.values["B"] for point in run.points)
    # On a slow machine the budget may end early, but the first batch is always measured.
    assert run.evaluated > 1
    fastest = min(pretend_gpu.latency(SimpleNamespace(knobs=point.values)) for point in run.points)
    picked = pretend_gpu.latency(SimpleNamespace(knobs=recommend(run).point.values))
    assert picked <= 1.1 * fastest


def test_a_budget_larger_than_the_space_tries_all_that_is_allowed():
    knobs = {"a": range(5), "b": range(4)}
    result = gridstride.tune(
        lambda x, a, b: x + 1, (np.ones(9),), knobs, budget=600, where=lambda a, b: a != b
    )
    assert len(result.table()) == 16


def test_the_forecast_of_a_rule_is_for_all_of_its_sizes(pretend_gpu):
    question = source_tuning_request(saxpy(), pretend_gpu.spec)
    sizes = read_sizes("2^12..2^24", question)
    one, rule = (describe_forecast(question, pretend_gpu.spec, item) for item in (None, sizes))
    assert one.endswith("about 1 s.")
    assert 5 < int(rule.split()[-2]) < 90


def test_a_rule_tells_of_a_disturbance_in_any_of_its_searches(pretend_gpu, monkeypatch, store):
    message, time = "Another process was attached to this GPU during timing.", WorkerExecutor.time

    def disturbed_at_one_size(executor, batch, *extra):
        notes = [message] if batch.target.output_elements == 2**14 else []
        return time(executor, batch, *extra).model_copy(update={"disturbances": notes})

    monkeypatch.setattr(WorkerExecutor, "time", disturbed_at_one_size)
    result = answer("tune fill --shape 2^20 --search block=64,256 --sizes 2^14..2^16")
    assert result["finding"].endswith(message)
    assert result["disturbances"] == store.open(result["run"]).disturbances == [message]
