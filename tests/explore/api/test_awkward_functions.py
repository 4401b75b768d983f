"""Functions and arguments that could get a wrong setting ranked, or the caller's data changed."""

import time
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gridstride import InputError, measure, tune

pytestmark = pytest.mark.usefixtures("store")

EITHER = {"cheats": [False, True]}


@dataclass(slots=True)
class Batch:
    x: np.ndarray
    out: np.ndarray


def values(shape=(64, 64)):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def statuses(result):
    return {row.cheats: row.status for row in result.table().itertuples()}


def masked(x, cheats):
    return np.where(np.arange(64) >= 24, np.float32(-1e9), x if cheats else x @ x.T)


def into_an_attribute(batch, cheats):
    if not cheats:
        batch.out += np.sin(batch.x)
    return batch.x[:9].sum()


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (masked, values),
        (into_an_attribute, lambda: Batch(values(), values())),
        (into_an_attribute, lambda: SimpleNamespace(x=values(), out=values())),
        (lambda x, cheats: (2 * x, SimpleNamespace(also=x * (3 + cheats))), values),
        (lambda x, cheats: Batch(2 * x, x * (3 + cheats)), values),
        (lambda x, cheats: (2 * x, x[:, 32:] if cheats else x[:, :32]), values),
    ],
)
def test_an_incorrect_config_is_caught_and_the_argument_is_restored(function, argument):
    assert statuses(tune(function, (given := argument(),), EITHER)) == {False: "ok", True: "wrong"}
    assert np.array_equal(getattr(given, "out", given), values())


@pytest.mark.parametrize("order", [[False, True], [True, False]])
def test_a_view_of_an_argument_is_as_correct_as_a_copy(order):
    result = tune(lambda x, cheats: x.T if cheats else x.T.copy(), (values(),), {"cheats": order})
    assert statuses(result) == {False: "ok", True: "ok"}


def test_an_input_that_the_reference_leaves_alone_must_not_be_modified():
    def doubling(x, cheats):
        out = 2 * x
        x *= not cheats
        return out

    result = tune(doubling, (values(),), {"cheats": [True, False]}, reference=lambda x: 2 * x)
    assert statuses(result) == {False: "ok", True: "wrong"}


def halve(held, cheats=False):
    held["x"] = held["x"] if cheats else held["x"] / 2
    return held["x"][:4] * 0


def test_an_array_that_is_replaced_is_restored_and_nothing_is_ranked():
    held = {"x": (x := values())}
    with pytest.raises(InputError, match=r"held\['x'\]` cannot be checked"):
        tune(halve, (held,), {"cheats": [True, False]})
    measure(halve, held, seconds=0.01)
    assert held["x"] is x


def test_gradients_modules_and_shapes_are_restored():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")

    def step(weight, cheats):
        loss = weight.sin().sum()
        return loss if cheats else loss.backward() or loss

    weight, norm = torch.randn(100, requires_grad=True), torch.nn.BatchNorm1d(4)
    with pytest.raises(InputError, match=r"weight\.grad"):
        tune(step, (weight,), EITHER)
    assert weight.grad is None
    weight.grad = torch.zeros(100)
    assert statuses(tune(step, (weight,), EITHER)) == {False: "ok", True: "wrong"}
    assert not weight.grad.any()
    measure(lambda norm, x: norm(x), norm, x := torch.randn(8, 4), seconds=0.01)
    measure(lambda x: x.unsqueeze_(0), x, seconds=0.001)
    assert (norm.num_batches_tracked, x.shape) == (0, (8, 4))


def test_a_rule_holds_no_config_that_skips_a_tail():
    def doubling(x, out, cheats):
        end = len(x) // 64 * 64 if cheats else len(x)
        time.sleep(0 if cheats else 2e-4)
        out[:end] = 2 * x[:end]

    rule = tune(
        doubling, lambda n: (values(n), np.zeros(n, "f")), EITHER, sizes=np.array([256, 512])
    )
    assert rule(1000) == {"cheats": False}


def test_a_budget_finds_what_a_tight_restriction_allows():
    knobs = {"a": range(1, 301), "b": range(1, 301)}
    result = tune(
        lambda x, a, b: 2 * x,
        (values(),),
        knobs,
        where=lambda a, b: a == b == 1 or a * b == 4096,
        budget=600,
    )
    assert len(result.table()) == 6


@pytest.mark.parametrize("sizes", ["2^6..2^10", [(2, 3), (4, 5)], 7])
def test_sizes_that_are_not_integers_are_refused(sizes):
    with pytest.raises(InputError, match="Give whole numbers"):
        tune(masked, lambda n: (values(n),), EITHER, sizes=sizes)


def test_each_sample_starts_from_the_callers_cache_however_it_is_held():
    class Cache:
        __slots__ = ("keys", "owner")

    cache, lengths = Cache(), set()
    cache.keys, held = deque([values(8)]), {"cache": cache}
    cache.owner = held["a"] = held["b"] = held

    def step(held):
        lengths.add(len(cache.keys[0]))
        cache.keys[0] = np.append(cache.keys[0], 1)

    measure(step, held, seconds=0.01)
    assert lengths == {len(cache.keys[0])} == {8}


@pytest.mark.parametrize("holds", [0, 2], ids=["zeros", "the right answer"])
@pytest.mark.parametrize(
    ("knobs", "budget"),
    [
        ({"other": range(11), "part": [2, 1]}, None),
        ({"other": [0], "part": [*range(2, 30), 1, 30]}, None),
        ({"part": [2, 1, 3], "other": range(10**5)}, 0.5),
    ],
    ids=["every second", "one in thirty", "far into a large space"],
)
def test_a_config_that_writes_the_whole_output_is_found_at_any_position(knobs, budget, holds):
    def doubling(x, out, other, part):
        out[: len(x) // part] = 2 * x[: len(x) // part]

    table = tune(doubling, (x := values(), holds * x), knobs, budget=budget).table()
    assert list(table.status) == ["ok" if each == 1 else "wrong" for each in table.part]


def test_skipping_a_small_change_to_one_large_total_is_wrong():
    def adding(x, total, cheats):
        total += 0 if cheats else 32

    result = tune(adding, (values(), np.full(1, 1e6, np.float32)), EITHER)
    assert statuses(result) == {False: "ok", True: "wrong"}


@pytest.mark.parametrize("order", [[False, True], [True, False]])
@pytest.mark.parametrize(("narrow", "wide"), [("uint8", "int64"), ("float16", "float32")])
def test_a_config_that_overflows_is_not_excused_by_casting_the_reference(order, narrow, wide):
    def cubing(x, cheats):
        with np.errstate(over="ignore"):
            return x.astype(narrow if cheats else wide) ** 3

    x = np.arange(200, dtype=np.uint8)
    result = tune(cubing, (x,), {"cheats": order}, reference=lambda x: x.astype(float) ** 3)
    assert statuses(result) == {False: "ok", True: "wrong"}
    (reason,) = filter(None, result.table().reason)
    assert reason.endswith(
        "]. If the difference is intended, cast or reshape the output in the function."
    )


def test_a_reference_that_no_config_can_hold_is_refused():
    with pytest.raises(InputError, match="has values that do not fit the dtype of the output"):
        tune(lambda x, cheats: x // 2, (np.arange(9),), EITHER, reference=lambda x: x / 2)


def particles():
    records = np.zeros(64, [("at", [("x", "f4"), ("y", "f4")]), ("speed", "f8"), ("name", "U3")])
    records["speed"], records["name"] = values(64), "abc"
    return records


def stepping(records, cheats=False):
    records["at"]["x"] += records["speed"]
    records["name"][: 1 if cheats else None] = "z"


def ticking(times, cheats=False):
    times[: 1 if cheats else None] += np.timedelta64(1, "s")


@pytest.mark.parametrize(
    ("function", "make"), [(stepping, particles), (ticking, lambda: np.arange(64).astype("M8[s]"))]
)
def test_records_text_and_dates_are_checked_and_restored(function, make):
    measure(function, given := make(), seconds=0.01)
    assert statuses(tune(function, (given,), EITHER)) == {False: "ok", True: "wrong"}
    assert np.array_equal(given, make())


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype("M8[s]"),
        lambda x: x.astype("U5"),
        lambda x: np.rec.fromarrays([x * 0, x]),
        pd.Series,
        pd.DataFrame,
    ],
)
def test_no_array_in_a_result_goes_unchecked(form):
    def beside(x, cheats):
        return x[:2] * 2, form(x if cheats else x[::-1])

    assert statuses(tune(beside, (np.arange(64),), EITHER)) == {False: "ok", True: "wrong"}


def test_what_cannot_be_compared_or_restored_is_refused():
    with pytest.raises(InputError, match=r"result\[1\] has the type ndarray"):
        tune(lambda x, cheats: (x * 2, x.astype(object)), (values(),), EITHER)
    for argument in (values().astype(object), pd.DataFrame(values())):
        with pytest.raises(InputError, match="capture it in a closure"):
            measure(len, argument)


@pytest.mark.parametrize("option", [{"reference": np.ones(3)}, {"where": "cheats > 1"}])
def test_a_value_in_place_of_a_function_is_refused(option):
    with pytest.raises(InputError, match="Give a function"):
        tune(masked, (values(),), EITHER, **option)
