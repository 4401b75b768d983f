"""Check that the planted cases, their kernels and the recording agree with each other."""

import json
import re

import pytest

from gridstride.kernels.planning.sources import UserProgram
from gridstride.kernels.runtime.user_programs import compile_user_program
from tests.kernels.simulator.planted.cases import FOLDER, RECORDING, load_cases

CASES = load_cases()


@pytest.mark.parametrize("file", sorted(path.name for path in FOLDER.glob("*.cu")))
def test_every_kernel_compiles_and_has_a_case_with_its_arguments(file):
    program = UserProgram(((file, (FOLDER / file).read_text()),), ())
    result = compile_user_program(program, 90)
    assert result.cubin, result.log
    signatures = re.findall(r"\.entry (\w+)\(([^)]*)\)", result.ptx)
    compiled = {(kernel, parameters.count(".param")) for kernel, parameters in signatures}
    cases = [case for case in CASES.values() if case.file == file]
    assert compiled == {(case.kernel, len(case.make_arguments())) for case in cases}


def test_every_bug_has_marked_lines_and_a_corrected_twin():
    for case in CASES.values():
        if case.expected:
            assert CASES[f"{case.name}_fixed"].expected == ""
            assert case.bug_lines or case.expected == "illegal_launch", case.name


def test_the_recording_covers_every_case():
    assert json.loads(RECORDING.read_text())["cases"].keys() == CASES.keys()
