"""Every supported opcode form gives the answers that a real GPU gives."""

from functools import reduce
from operator import attrgetter

import numpy as np
import pytest

from gridstride.kernels.simulator.arithmetic.arrays import as_unsigned
from tests.kernels.simulator.differential.instructions import (
    RECORDED_RANDOM_CASES,
    Instruction,
    all_instructions,
    recordable_instructions,
    run_instructions_on_gpu,
)
from tests.kernels.simulator.differential.recording import RECORD_COMMAND, recorded_answers
from tests.kernels.simulator.differential.tolerances import are_close, tolerance_of
from tests.kernels.simulator.differential.values import seeded_random

NAMES = sorted({instruction.form.name for instruction in recordable_instructions()})
LIVE_RANDOM_CASES = 2000


def split_answer(instruction, answer, case_count):
    """Return the bits of each result in a GPU's answer."""
    fields = [("", f"u{dtype.itemsize}", case_count) for dtype in instruction.operation.results]
    [record] = np.frombuffer(answer, np.dtype(fields))
    return list(record)


def describe_mismatches(instruction, sources, expected):
    """Simulate 2-D sources, and return a line for each result that is not the expected bits."""
    tolerance = tolerance_of(instruction.form)
    results = instruction.simulate(sources)
    assert tuple(result.dtype for result in results) == instruction.operation.results
    lines = []
    for result, measured in zip(results, expected, strict=True):
        assert result.ndim == 2
        assert not any(np.may_share_memory(result, source) for source in sources)
        simulated = as_unsigned(result)
        matches = simulated == measured
        if tolerance:
            matches |= are_close(instruction.form.type, simulated, measured, *tolerance)
        if not matches.all():
            arrays = np.broadcast_arrays(simulated, measured, *map(as_unsigned, sources))
            ours, theirs, *inputs = (hex(array[~matches][0]) for array in arrays)
            lines.append(f"{instruction.name} of {inputs} gave {ours}, and the GPU {theirs}")
    return lines


def read_only_rows(arrays, cases):
    rows = [array[None, cases] for array in arrays]
    for row in rows:
        row.flags.writeable = False
    return rows


def find_mismatches(instruction, answer, random_count):
    """Compare all cases at once, and then some in smaller groups.

    Operations take shortcuts when a source is uniform, or when no element is a special case. Only
    the smaller groups reach those.
    """
    sources = instruction.sources(random_count)
    case_count = len(sources[0])
    expected = split_answer(instruction, answer, case_count)

    def compare(cases, uniform_source=None):
        rows = read_only_rows(sources, cases)
        if uniform_source is not None:
            rows[uniform_source] = rows[uniform_source][:, :1]
        return describe_mismatches(instruction, rows, read_only_rows(expected, cases))

    lines = compare(slice(None))
    # Comparisons are most of the forms, and they have no shortcuts of their own.
    if instruction.form.name not in ("set", "setp"):
        for case in seeded_random(instruction.name).choice(case_count, 12):
            lines += compare([case])
            index = case % len(sources)
            bits = as_unsigned(sources[index])
            lines += compare(bits == bits[case], uniform_source=index)
    return lines[:1]


def test_exactly_the_supported_forms_are_recorded():
    supported = {instruction.name for instruction in recordable_instructions()}
    assert supported == set(recorded_answers()["instructions"]), f"Run `{RECORD_COMMAND}`."


@pytest.mark.parametrize("name", NAMES)
def test_instruction_matches_the_recorded_gpu(name):
    answers = recorded_answers()["instructions"]
    mismatches = []
    for instruction in recordable_instructions():
        if instruction.form.name == name:
            answer = answers[instruction.name]
            mismatches += find_mismatches(instruction, answer, RECORDED_RANDOM_CASES)
    assert mismatches == []


@pytest.mark.gpu
def test_instructions_match_this_gpu():
    answers = run_instructions_on_gpu(LIVE_RANDOM_CASES)
    mismatches = []
    for instruction in recordable_instructions():
        mismatches += find_mismatches(instruction, answers[instruction.name], LIVE_RANDOM_CASES)
    assert mismatches == []


def newer_instructions(ptx_type):
    """The recorded GPU lacks these forms, so they are compared with forms that it has."""
    newer = [instruction for instruction in all_instructions() if instruction.needs_sm_100]
    return [instruction for instruction in newer if instruction.form.type == ptx_type]


@pytest.mark.parametrize("instruction", newer_instructions("f32"), ids=attrgetter("opcode"))
def test_three_way_extreme_equals_two_recorded_steps(instruction):
    pairwise = Instruction(instruction.opcode.replace(".abs", ""), 1, 2)
    sources = [source[None] for source in instruction.sources(RECORDED_RANDOM_CASES)]
    operands = map(np.abs, sources) if instruction.form.has("abs") else sources
    expected = reduce(lambda a, b: pairwise.simulate([a, b])[0], operands)
    assert describe_mismatches(instruction, sources, [as_unsigned(expected)]) == []


@pytest.mark.parametrize("instruction", newer_instructions("f32x2"), ids=attrgetter("opcode"))
def test_pair_of_floats_equals_two_recorded_answers(instruction):
    single = Instruction(instruction.opcode.removesuffix("x2"), 1, instruction.source_count)
    pairs = [source.view(np.uint64)[None] for source in single.sources(RECORDED_RANDOM_CASES)]
    expected = np.frombuffer(recorded_answers()["instructions"][single.name], np.uint64)
    assert describe_mismatches(instruction, pairs, [expected]) == []
