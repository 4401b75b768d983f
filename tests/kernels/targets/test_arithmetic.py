from fractions import Fraction

import pytest

from gridstride.kernels.errors import InputError
from gridstride.kernels.targets.source.expressions import evaluate_expression, evaluate_integer

NAMES = {"n": 1000, "block": 256}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(n + block - 1) / block", 4),
        ("ceil(n / block)", 4),
        ("n / block * block", 768),
        ("ceil(n / (block * 2)) * 4", 8),
        ("2^24 + (1 << 4) + (n >> 3) + n % 7", 2**24 + 16 + 125 + 6),
        ("min(n, block, 300) - max(1, -2)", 255),
        ("1e6", 10**6),
        ("1024ull", 1024),
    ],
)
def test_c_and_mathematical_notation_are_evaluated(text, value):
    assert evaluate_integer(text, NAMES) == value


def test_a_float_scalar_is_exact():
    assert evaluate_expression("1 / 3 + 0.5f", NAMES, exact=True) == Fraction(5, 6)


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("m * 2", "`m` has no value"),
        ("n / 0", "divides by zero"),
        ("9^9^9", "too large"),
        ("1e999", "too large"),
        ("n * 0.3333", "not a whole number"),
        ("1,024", "not arithmetic"),
        ("n.real", "not supported"),
        ("__import__('os')", "not supported"),
        ("(" * 300, "longer than"),
    ],
)
def test_invalid_expressions_are_rejected(text, fragment):
    with pytest.raises(InputError, match=fragment):
        evaluate_integer(text, NAMES)


def test_a_float_literal_makes_a_division_exact_even_through_a_name():
    names = NAMES | {
        "two": evaluate_expression("2.0f", {}),
        "million": evaluate_expression("1e6", {}),
    }
    assert evaluate_expression("1.0f / n", names) == Fraction(1, 1000)
    assert evaluate_expression("-two * 2 / 3", names) == Fraction(-4, 3)
    assert evaluate_expression("million / 3", names) == 333_333
