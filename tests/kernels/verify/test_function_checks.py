"""What `tune` does around its checks: extra inputs, guarded copies, and what it reports."""

from types import SimpleNamespace

import numpy as np
import pytest

from gridstride import InputError, tune
from tests.explore.api.test_tune import values, wrong_ones
from tests.kernels.verify.kernel_cases import past_the_end, remembering

pytestmark = pytest.mark.usefixtures("store", "untimed")

EITHER = {"cheats": [False, True]}
CHEAT = {(True,)}


def reason(result):
    (text,) = filter(None, result.table().reason)
    return text


@pytest.mark.parametrize("order", [[False, True], [True, False]])
@pytest.mark.parametrize("returns", ["a copy", "the same array", "in an argument"])
def test_a_stored_answer_is_wrong_even_if_it_comes_first(order, returns):
    stored = []

    def doubling(x, out, cheats):
        stored[:] = stored or [2 * x]
        answer = stored[0] if cheats else 2 * x
        if returns == "in an argument":
            out[:] = answer
            return None
        return answer.copy() if returns == "a copy" else answer

    assert wrong_ones(tune(doubling, (values(), values(seed=1)), {"cheats": order})) == CHEAT


def test_an_output_argument_is_found_although_everything_is_zero():
    def doubling(x, out, cheats):
        out[:] = x if cheats else 2 * x

    result = tune(doubling, (np.zeros(500), np.zeros(500)), EITHER)
    assert wrong_ones(result) == CHEAT
    assert reason(result).startswith(
        "The output is correct on the given inputs but wrong on random inputs."
    )


def test_an_update_in_place_is_found_although_the_given_values_need_none():
    def rectifying(x, cheats):
        if not cheats:
            x[x < 0] = 0

    assert wrong_ones(tune(rectifying, (abs(values()),), EITHER)) == CHEAT


def test_a_reference_that_returns_a_stored_answer_still_serves():
    x = abs(values())
    expected = 2 * x

    def doubling(x, way):
        return {"sum": x + x, "product": 2 * x, "abs": 2 * abs(x)}[way]

    result = tune(doubling, (x,), {"way": ["sum", "product", "abs"]}, reference=lambda x: expected)
    assert wrong_ones(result) == {("abs",)}


def test_a_reference_may_close_over_an_argument():
    x, y = values(), values(seed=1)
    result = tune(lambda x, y, cheats: x + y + cheats, (x, y), EITHER, reference=lambda x, _: x + y)
    assert wrong_ones(result) == CHEAT
    assert np.array_equal([x, y], [values(), values(seed=1)])


def test_a_function_may_write_through_a_closure_and_is_told_what_that_costs():
    x, out = values(), 2 * values()

    def doubling(_x, _out, cheats):
        out[: 100 if cheats else None] = 2 * x[: 100 if cheats else None]

    result = tune(doubling, (x, out), EITHER)
    assert wrong_ones(result) == CHEAT
    assert "could not be checked for writes out of bounds" in repr(result)
    assert np.array_equal(out, 2 * values())


def test_a_function_that_raises_outside_its_domain_passes_and_the_run_says_so():
    def solving(a, b, way):
        lower = np.linalg.cholesky(a)
        return np.linalg.solve(lower, b) if way else np.linalg.inv(lower) @ b

    result = tune(solving, (np.eye(20) + 0.1, np.ones(20)), {"way": [0, 1]})
    assert not wrong_ones(result)
    (note,) = result.run.remarks
    assert note.endswith("As a result, a was checked only on the given values times a constant.")


def bucket(edges, x, cheats):
    return (edges <= x[:, None]).sum(1) if cheats else np.searchsorted(edges, x, "right")


def test_the_caller_can_supply_the_extra_inputs():
    args, others = [(np.sort(values(50, seed=seed)), values(seed=seed + 1)) for seed in (0, 2)]
    assert "check_inputs" in reason(tune(bucket, args, EITHER))
    assert not wrong_ones(tune(bucket, args, EITHER, check_inputs=[others]))


def test_supplied_inputs_may_have_other_integers():
    stored = remembering(np.bincount)()
    result = tune(
        lambda x, cheats: stored(x) if cheats else np.bincount(x),
        (np.arange(99) % 9,),
        EITHER,
        check_inputs=[(np.arange(99) ** 3 % 9,)],
    )
    assert wrong_ones(result) == CHEAT


@pytest.mark.parametrize(
    ("check_inputs", "said"),
    [
        ((values(), 2), "list of argument tuples"),
        (
            [(values(7), 2)],
            r"`x` is float32 \[7\]\. In `args`, the same argument is float32 \[5000\]",
        ),
        ([(values(), 3)], "`by` is 3. In `args`, the same argument is 2"),
        ([(values(),)], "`by` is missing"),
    ],
)
def test_supplied_inputs_must_fit_the_arguments(check_inputs, said):
    with pytest.raises(InputError, match=said):
        tune(lambda x, by, cheats: by * x, (values(), 2), EITHER, check_inputs=check_inputs)


def test_integer_inputs_keep_their_values_and_the_run_says_that_nothing_else_was_tried():
    seen = set()
    result = tune(lambda x, cheats: seen.add(x.tobytes()) or x + 1, (np.arange(99),), EITHER)
    assert seen == {np.arange(99).tobytes()}
    assert "checked only on the inputs that you passed" in repr(result)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_integer_output_that_holds_the_answer_is_found_however_it_is_written(library):
    convert = pytest.importorskip("torch").from_numpy if library == "torch" else np.asarray

    def both(x, counts, halved, cheats):
        assert np.array_equal(counts, np.arange(999))
        if not cheats:
            address = np.asarray(halved).ctypes.data
            np.ctypeslib.ctypes.memmove(address, (np.arange(999) // 2).tobytes(), 999 * 8)
        return 2 * x

    args = [convert(array) for array in (values(), np.arange(999), np.arange(999) // 2)]
    assert wrong_ones(tune(both, args, EITHER)) == CHEAT


@pytest.mark.parametrize("order", [[False, True], [True, False]])
@pytest.mark.parametrize(
    ("view", "offset"),
    [
        (lambda whole: whole[:30], 30 * 40),  # just past the end
        (lambda whole: whole[:, :20], 20),  # in the gap after a row
        (lambda whole: whole[:, ::2], 1),
        (lambda whole: whole[:30, 3], 30 * 40),  # a row too far
    ],
)
def test_a_write_outside_a_view_is_wrong_and_never_reaches_the_callers_array(order, view, offset):
    def doubling(x, out, cheats):
        out[...] = 2 * x
        if cheats:
            np.lib.stride_tricks.as_strided(out, (offset + 1,), (4,))[offset] = 7

    whole = values((60, 40), seed=1)
    result = tune(doubling, (view(values((60, 40))), view(whole)), {"cheats": order})
    assert wrong_ones(result) == CHEAT
    assert reason(result).startswith("The call wrote 4 bytes just outside out.")
    assert np.array_equal(whole, values((60, 40), seed=1))


def test_copies_keep_strides_alignment_sharing_and_flags():
    def outline(holder, pair, cheats=None):
        arrays = holder.x, *pair
        facts = [(x.shape, x.strides, x.ctypes.data % 256, x.flags.writeable) for x in arrays]
        seen.add((*facts, pair[0].ctypes.data - holder.x.ctypes.data))
        return 2 * pair[1]

    seen, whole, frozen = set(), values((60, 40)), values()
    frozen.flags.writeable = False
    args = SimpleNamespace(x=(x := whole[1::2, ::-3].T)), (whole[3:, 1:], frozen)
    outline(*args)
    tune(outline, args, EITHER)
    assert len(seen) == 1
    assert args[0].x is x


@pytest.mark.parametrize("allocates", [False, True])
def test_pytorchs_tensors_are_guarded_and_get_their_own_memory_back(allocates):
    torch = pytest.importorskip("torch")

    def doubling(x, given, cheats):
        out = torch.empty_like(x) if allocates else given
        if cheats:
            past_the_end(out)[-1] = 7
        return torch.mul(x, 2, out=out)

    whole = torch.zeros(2000)
    view = whole[:1000]
    assert wrong_ones(tune(doubling, (torch.randn(1000), view), EITHER)) == CHEAT
    assert (view.data_ptr(), whole.any()) == (whole.data_ptr(), False)


def test_nans_are_called_nans():
    result = tune(lambda x, cheats: np.where(cheats & (x > 3), np.nan, x), (values(),), EITHER)
    assert f", {np.count_nonzero(values() > 3)} are NaN." in reason(result)
    assert "never written" not in reason(result)


@pytest.mark.parametrize(("error", "is_narrow"), [(1e-3, True), (0.1, False)])
def test_when_every_configuration_misses_narrowly_it_suggests_an_rtol(error, is_narrow):
    asked = lambda x, k: x * np.float32(1 + error), (values(),), {"k": [0, 1]}
    result = tune(*asked, reference=lambda x: x * 1)
    assert result.best is None
    assert ("the tolerance may be too tight" in repr(result)) == is_narrow
    if is_narrow:
        assert tune(
            *asked, reference=lambda x: x * 1, rtol=result.run.points[0].sufficient_rtol
        ).best
