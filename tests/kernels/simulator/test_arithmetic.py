"""How opcodes are looked up, and what operations promise about array shapes and rounding."""

from fractions import Fraction

import numpy as np
import pytest

from gridstride.kernels.simulator.arithmetic import find_operation
from gridstride.kernels.simulator.arithmetic.arrays import as_unsigned
from tests.kernels.simulator.differential.instructions import Instruction, all_instructions
from tests.kernels.simulator.differential.values import seeded_random


@pytest.mark.parametrize(
    ("opcode", "result_count", "source_count"),
    [
        ("add.rn.fancy.f32", 1, 2),
        ("add.rn.rz.f32", 1, 2),
        ("add.ftz.f64", 1, 2),
        ("add.sat.u32", 1, 2),
        ("add.f32.f32", 1, 2),
        ("add.rn.f32.bf16", 1, 2),
        ("add.s32", 1, 3),
        ("add.s32", 2, 2),
        ("add", 1, 2),
        ("fma.f32", 1, 3),
        ("fma.rn.oob.f16", 1, 3),
        ("setp.lt.and.s32", 1, 2),
        ("cvt.s32.f32", 1, 1),
        ("cvt.rs.f16x2.f32", 1, 3),
        ("vadd4.u32.u32.u32", 1, 3),
    ],
)
def test_an_unknown_form_is_unsupported(opcode, result_count, source_count):
    assert find_operation(opcode, result_count, source_count) is None


def test_modifiers_may_come_in_any_order():
    [result] = Instruction("mul.sat.ftz.rn.f32", 1, 2).simulate([np.float32([[3]])] * 2)
    assert result.tolist() == [[1]]


def test_sources_of_different_shapes_broadcast():
    random = seeded_random("shapes")
    shapes = [(1, 1), (3, 1), (1, 5)]
    for number, instruction in enumerate(all_instructions()):
        sources = [
            random.choice(cases, shapes[(number + index) % len(shapes)])
            for index, cases in enumerate(instruction.sources(0))
        ]
        results = instruction.simulate(sources)
        expanded = instruction.simulate(np.broadcast_arrays(*sources))
        for result, expected in zip(results, expanded, strict=True):
            assert (as_unsigned(result) == as_unsigned(expected)).all(), instruction.name


@pytest.mark.parametrize("sum_exponent", [-1074, -1050, -1022, -1000, -900, 0, 1015])
def test_double_multiply_add_is_exact_at_every_exponent(sum_exponent):
    random = seeded_random("fma")
    count = 500
    a_exponents = sum_exponent // 2 + random.randint(-480, 480, count)
    b_exponents = sum_exponent - a_exponents
    c_exponents = np.minimum(sum_exponent + random.randint(-110, 60, count), 1020)
    exponents = np.stack([a_exponents, b_exponents, c_exponents])
    a, b, c = np.ldexp(random.uniform(-2, 2, exponents.shape), exponents)
    [result] = Instruction("fma.rn.f64", 1, 3).simulate([a[None], b[None], c[None]])
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a, b, c, strict=True)]
    assert result[0].tolist() == [float(value) for value in exact]
