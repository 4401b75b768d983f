"""Extra inputs and probes expose wrong functions, and leave correct ones alone."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

from gridstride import tune
from gridstride.kernels.targets.function import guarded_copies

pytestmark = pytest.mark.usefixtures("store", "untimed")

BFLOAT16 = ml_dtypes.bfloat16


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def tuned(args, options=None, **variants):
    def function(*args, variant):
        return variants[variant](*args)

    return tune(function, args, {"variant": list(variants)}, **options or {})


def rejected(args, options=None, **variants):
    table = tuned(args, options, **variants).table()
    return set(table.variant[table.status != "ok"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="These arguments are PyTorch's.")


def accumulate(x, out):
    out += x.sum(0)


def overwrite(x, out):
    out[:] = x.sum(0)


@pytest.mark.parametrize("options", [{}, {"reference": lambda x, out: x.sum(0)}])
def test_a_configuration_may_rely_on_a_zeroed_accumulator(options):
    args = normal(256, 64), np.zeros(64, np.float32)
    assert rejected(args, options, accumulate=accumulate, overwrite=overwrite) == set()


def test_zeros_are_a_real_input_if_the_reference_reads_them():
    args = normal(256, 64), np.zeros(64, np.float32)
    options = {"reference": lambda x, out: out + x.sum(0)}
    assert rejected(args, options, accumulate=accumulate, overwrite=overwrite) == {"overwrite"}


def test_zeros_are_a_real_input_if_the_baseline_does_more_than_add_to_them():
    def momentum(gradient, state):
        state[:] = 0.9 * state + gradient

    def forgetful(gradient, state):
        state[:] = gradient

    args = normal(500), np.zeros(500, np.float32)
    assert rejected(args, momentum=momentum, forgetful=forgetful) == {"forgetful"}


def test_a_function_may_leave_part_of_a_zeroed_output_alone():
    def lower_triangle(x, out):
        indices = np.tril_indices(64)
        out[indices] = x[indices]

    args = normal(64, 64), np.zeros((64, 64), np.float32)
    assert rejected(args, {"reference": lambda x, out: np.tril(x)}, only=lower_triangle) == set()


def test_a_maximum_or_minimum_that_starts_at_zero_or_skips_an_end_is_rejected():
    for extreme in (np.max, np.min):
        assert rejected(
            (normal(5000),),
            correct=extreme,
            from_zero=lambda x, extreme=extreme: extreme(x, initial=0),
            skips_first=lambda x, extreme=extreme: extreme(x[1:]),
            skips_last=lambda x, extreme=extreme: extreme(x[:-1]),
        ) == {"from_zero", "skips_first", "skips_last"}


def test_two_inputs_get_different_large_ends():
    def huber(a, b):
        distance = abs(a - b)
        return np.where(distance < 1, distance**2 / 2, distance - 0.5)

    args = normal(2000) / 20, normal(2000, seed=1) / 20
    assert rejected(args, huber=huber, squared=lambda a, b: (a - b) ** 2 / 2) == {"squared"}


def step(rate, decay=0.0):
    def update(weights, gradient):
        weights[:] = weights.astype(float) * (1 - decay) - rate * gradient.astype(float)

    return update


@pytest.mark.parametrize(("dtype", "rate"), [(BFLOAT16, 1e-3), (np.float32, 1e-6)])
def test_a_small_update_with_the_wrong_sign_or_size_is_rejected(dtype, rate):
    args = normal(4096, dtype=dtype), (normal(4096, seed=1) / 100).astype(dtype)
    wrong = rejected(args, correct=step(rate), flipped=step(-rate), doubled=step(2 * rate))
    assert wrong == {"flipped", "doubled"}


def test_a_missing_weight_decay_is_rejected():
    args = normal(4096), normal(4096, seed=1) / 100
    assert rejected(args, correct=step(1e-3, 1e-5), no_decay=step(1e-3)) == {"no_decay"}


@pytest.mark.parametrize("hidden", [0, -np.inf])
def test_a_mask_stays_a_mask(hidden):
    is_shown = normal(48, 48, seed=1) > 0
    mask = np.where(is_shown, 0 if hidden else 1, hidden).astype(np.float32)
    assert not rejected(
        (normal(48, 48), mask),
        arithmetic=np.add if hidden else np.multiply,
        selecting=lambda x, mask: np.where(mask == hidden, np.float32(hidden), x),
    )


def test_an_identity_matrix_does_not_hide_a_transpose():
    args = normal(48, 48), np.eye(48, dtype=np.float32)
    assert rejected(args, correct=np.matmul, transposed=lambda a, b: a @ b.T) == {"transposed"}


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_a_short_16_bit_vector_may_round_in_another_order(dtype):
    def exact(a, b):
        return (0.9 * a.astype(float) + 0.1 * b.astype(float)).astype(dtype)

    def stepwise(a, b):
        return (0.9 * a.astype(float)).astype(dtype) + (0.1 * b.astype(float)).astype(dtype)

    args = (normal(4096) / 10).astype(dtype), normal(4096, seed=1, dtype=dtype)
    assert rejected(args, exact=exact, stepwise=stepwise) == set()


def test_an_output_that_cancels_to_exactly_zero_still_has_a_tolerance():
    def centred(x):
        return x - np.cumsum(x, 1)[:, -1:] / x.shape[1]

    options = {"reference": lambda x: x - x.astype(float).mean(1, keepdims=True)}
    assert rejected((np.full((8, 1024), 0.3, np.float32),), options, centred=centred) == set()


def test_a_count_that_stays_the_same_does_not_cost_the_baseline_its_place():
    assert rejected(
        (normal(1000),),
        overflows=lambda x: (abs(x) > 65504).sum(),
        positives=lambda x: (x > 0).sum(),
    ) == {"positives"}


def test_the_result_says_when_another_configuration_became_the_baseline():
    x = normal(500)
    stored = 2 * x
    result = tuned((x,), stale=lambda x: stored.copy(), fresh=lambda x: 2 * x)
    assert result.best == {"variant": "fresh"}
    assert "configuration variant=fresh as the expected output" in " ".join(repr(result).split())


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_lock_is_never_handed_over_already_taken(is_watched, monkeypatch):
    if not is_watched:  # as on a GPU
        monkeypatch.setattr(guarded_copies, "watched_memory", lambda size: None)
    seen = set()

    def locking(x, lock):
        seen.update(lock.tolist())
        return 2 * x

    assert rejected((normal(100), np.zeros(4, np.int32)), only=locking) == set()
    assert seen == {0}


def test_an_append_counter_always_starts_at_zero(torch):
    starts = set()

    def compact(x, count):
        starts.add(int(count[0]))
        out, kept = torch.zeros(len(x)), x[x > -0.5].contiguous()
        ctypes.memmove(out.data_ptr(), kept.data_ptr(), 4 * len(kept))
        count += len(kept)
        return out

    args = torch.from_numpy(normal(1000)), torch.zeros(1, dtype=torch.int32)
    assert rejected(args, first=compact, second=compact) == set()
    assert starts == {0}


def test_an_array_that_is_mapped_from_a_file_never_gets_test_values(tmp_path):
    mapped = np.memmap(tmp_path / "x.bin", np.float32, "w+", shape=500)
    mapped[:] = original = normal(500)
    was_intact = []

    def doubling(x):
        was_intact.append(np.array_equal(mapped, original))
        return 2 * x

    tuned((np.asarray(mapped),), only=doubling)
    assert was_intact
    assert all(was_intact)


def test_the_result_says_when_a_read_only_file_could_not_be_varied(tmp_path):
    normal(500).tofile(tmp_path / "x.bin")
    mapped = np.memmap(tmp_path / "x.bin", np.float32, "r")
    assert "check_inputs" in repr(tuned((mapped,), only=lambda x: np.array(2 * x)))


def test_a_reference_may_write_its_output_through_a_closure():
    x, out = normal(500), np.zeros(500, np.float32)

    def reference(*_):
        out[:] = 2 * x

    assert rejected(
        (x, out),
        {"reference": reference},
        correct=lambda x, out: np.multiply(x, 2, out=out),
        tripled=lambda x, out: np.multiply(x, 3, out=out),
    ) == {"tripled"}


def test_an_array_may_be_passed_twice():
    x = normal(100)
    assert rejected((x, x), product=np.multiply, total=np.add) == {"total"}


def test_a_model_may_share_weights_and_an_optimizer_may_be_an_argument(torch):
    lstm = torch.nn.LSTM(8, 8)
    assert rejected((lstm, torch.randn(5, 2, 8)), only=lambda model, x: model(x)[0]) == set()
    linear = torch.nn.Linear(8, 8)
    optimizer = torch.optim.Adam(linear.parameters())
    linear(torch.randn(4, 8)).sum().backward()
    optimizer.step()
    assert rejected((optimizer,), only=lambda optimizer: optimizer.step()) == set()


def test_more_outputs_do_not_take_more_probes():
    def calls_for(count):
        calls = []

        def doubling(arrays):
            calls.append(1)
            for array in arrays:
                array *= 2

        tuned(([normal(50, seed=seed) for seed in range(count)],), only=doubling)
        return len(calls)

    assert calls_for(40) == calls_for(10)


@pytest.mark.parametrize(("dtype", "seed"), [("bfloat16", 0), ("float16", 3)])
def test_attention_gradients_may_round_their_output_as_flash_attention_does(torch, dtype, seed):
    def query_gradient(rounded):
        def gradient(*args):
            q, k, v, upstream = (tensor.float() for tensor in args)
            weights = (q @ k.mT / 8 + torch.full((16, 16), -1e9).triu(1)).softmax(-1)
            output = rounded(rounded(weights) @ v)
            scores = weights * (upstream @ v.mT - (upstream * output).sum(-1, keepdim=True))
            return (rounded(scores) @ k / 8).to(args[0].dtype)

        return gradient

    torch.manual_seed(seed)
    args = [torch.randn(256, 16, 64).to(getattr(torch, dtype)) for _ in range(4)]
    flash = query_gradient(lambda tensor: tensor.to(args[0].dtype).float())
    assert rejected(args, exact=query_gradient(lambda tensor: tensor), flash=flash) == set()


def test_one_row_that_is_3_percent_high_is_rejected_in_a_large_array():
    def one_high_row(x):
        result = x.astype(float)
        result[700] *= 1.03
        return result.astype(BFLOAT16)

    args = (normal(1024, 1024, dtype=BFLOAT16),)
    assert rejected(args, correct=np.copy, high=one_high_row) == {"high"}
