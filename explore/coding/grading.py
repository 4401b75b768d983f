"""Grading an attempt: compiling it, simulating it on each size, and checking the results.

This compiles in the calling process. For a student's code, call it only through `grader_process`.
"""

import math
from dataclasses import replace

import numpy as np

from gridstride.explore.coding.advice import explain_compile_error, explain_kernel_error
from gridstride.explore.coding.exercise import Attempt, Budget, CodingExercise, Sizes
from gridstride.explore.coding.grade import (
    BlockEvidence,
    BugEvidence,
    CellState,
    Grade,
    OutputMap,
    WarpEvidence,
)
from gridstride.explore.coding.launch_expressions import evaluate_launch
from gridstride.explore.coding.measures import Measure
from gridstride.explore.coding.problems import Problem
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.geometry import LaunchGeometry, linear_index
from gridstride.kernels.planning.limits import find_violations
from gridstride.kernels.planning.occupancy import Resources
from gridstride.kernels.planning.sources import Program
from gridstride.kernels.planning.specs import WARP_SIZE, find_gpu
from gridstride.kernels.runtime.cubins import read_cubin
from gridstride.kernels.runtime.nvrtc import CompileResult, compile_with_nvrtc
from gridstride.kernels.runtime.user_programs import SOURCE_FILE_NAME
from gridstride.kernels.simulator.launch import simulate_launch
from gridstride.kernels.simulator.memory import Allocation, DeviceMemory
from gridstride.kernels.simulator.module import LoadedModule
from gridstride.kernels.simulator.results import KernelError, LaunchResult, UnsupportedError
from gridstride.kernels.targets.source.compiler_messages import compile_errors
from gridstride.kernels.units import ceil_div, count_noun, round_up

GPU = find_gpu("h100")

_MAX_THREADS = 20_000_000
_MAX_PRINTED_CHARACTERS = 2_000
_MAX_MAP_SIDE = 256
_MAX_MAP_CELLS = 4_096
_MAX_BLOCKS_DRAWN = 4_096
_MAX_COSTLY_LINES = 3
# Exercises cannot include headers, so these stand in for the names that students expect.
_PRELUDE = """
typedef unsigned int uint;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define FLT_MAX 3.402823466e+38f
#define INFINITY __int_as_float(0x7f800000)
"""
_BUG_HEADLINES = {
    "out_of_bounds": "A thread accesses memory outside an array.",
    "misaligned": "A thread uses a misaligned address.",
    "race": "Two threads race for the same element.",
    "barrier_divergence": "Some threads of a block do not reach a barrier.",
    "uninitialized": "A thread reads memory that nothing has written.",
    "hang": "A loop never ends.",
    "illegal_launch": "The GPU would refuse this launch.",
    "assert": "A thread aborts the kernel.",
}
TOO_SLOW = Grade(
    "too_costly",
    "The kernel took too long to simulate.",
    "The usual causes are an endless loop, too few threads for the work, or far more threads than "
    "elements.",
)


class OutOfTimeError(Exception):
    """Grading has used up its processor time. A signal handler raises this."""


def compile_attempt(exercise: CodingExercise, code: str) -> CompileResult:
    """Compile a source as device code with NVRTC, whatever the text looks like."""
    files = (SOURCE_FILE_NAME, code), ("prelude.h", _PRELUDE)
    program = Program(files, (exercise.kernel,), ("-lineinfo", "--pre-include=prelude.h"))
    return compile_with_nvrtc(program, GPU.architecture)


def grade_attempt(exercise: CodingExercise, attempt: Attempt) -> Grade:
    """Grade an attempt. A bug or a wrong output at any size comes before a missed budget.

    Raises MemoryError if the compiler or the simulator runs out of memory.
    """
    compiled = compile_attempt(exercise, attempt.code)
    if not compiled.cubin:
        return _compile_failure(exercise, attempt, compiled.log)
    grades: list[Grade] = []
    for sizes in exercise.sizes:
        try:
            grade = _grade_size(exercise, attempt, compiled, sizes)
        except OutOfTimeError:
            grade = TOO_SLOW
        except UnsupportedError as error:
            advice = (
                f"The simulator does not support {error.feature}. "
                "This exercise can be solved without that feature."
            )
            marks = {error.location.line: advice} if error.location else {}
            grade = Grade("refused", "The kernel cannot be simulated.", advice, marks)
        grade = replace(grade, sizes=sizes)
        if grade.outcome not in ("solved", "over_budget"):
            return grade
        grades.append(grade)
    over_budget = [grade for grade in grades if grade.outcome == "over_budget"]
    return (over_budget or grades)[-1]


def _compile_failure(exercise: CodingExercise, attempt: Attempt, log: str) -> Grade:
    errors = compile_errors(log, attempt.code, exercise.kernel)
    if errors[0].text.lower().startswith(("out of memory", "memory allocation failure")):
        raise MemoryError
    source_lines = dict(enumerate(attempt.code.split("\n"), start=1))
    # The first error on a line is usually the cause of the others.
    marks = {
        error.line: explain_compile_error(exercise, error.text, source_lines.get(error.line, ""))
        for error in reversed(errors)
        if error.line
    }
    first = errors[0]
    if first.line:
        advice = f"Line {first.line}: {marks[first.line]}"
    elif first.text.startswith(f"`{exercise.kernel}`"):
        advice = f"Define exactly one kernel with this declaration: `{exercise.signature}`."
    else:
        advice = first.text
    return Grade("compile_error", "The kernel does not compile.", advice, marks)


def _grade_size(
    exercise: CodingExercise, attempt: Attempt, compiled: CompileResult, sizes: Sizes
) -> Grade:
    problem = exercise.problem(sizes)
    names = {**sizes, **problem.derived_sizes}
    (symbol,) = compiled.symbols
    kernel = read_cubin(compiled.cubin).kernels[symbol]
    expected_bytes = [4 if isinstance(value, int) else 8 for value in problem.arguments.values()]
    if list(kernel.parameter_bytes) != expected_bytes:
        advice = f"Declare the kernel as `{exercise.signature}`."
        return Grade("compile_error", "The kernel's parameters do not match the exercise.", advice)
    try:
        grid, block, shared_bytes = evaluate_launch(attempt, names)
    except InputError as error:
        return Grade("bad_launch", "The Grid, Block or Shared field is not valid.", str(error))
    resources = Resources(
        registers=kernel.registers,
        static_shared=kernel.static_shared,
        dynamic_shared=shared_bytes,
        launch_bounds=kernel.max_threads or 0,
    )
    geometry = LaunchGeometry(grid, block, resources)
    grade = _check_geometry(geometry) or _grade_launch(
        exercise, problem, compiled, geometry, names, is_largest=sizes == exercise.sizes[-1]
    )
    return replace(grade, launch=geometry)


def _check_geometry(geometry: LaunchGeometry) -> Grade | None:
    """Return the grade of a launch that cannot be simulated, or else None."""
    if violations := find_violations(GPU, geometry):
        # The usual fixes, such as launching twice, are not available to a student.
        error = KernelError("illegal_launch", " ".join(item.cause for item in violations))
        return Grade("bug", _BUG_HEADLINES[error.kind], error.message, bug=BugEvidence(error, 0))
    threads = geometry.blocks * round_up(geometry.block_threads, WARP_SIZE)
    if threads > _MAX_THREADS:
        advice = f"The launch has {threads:,} threads. Launch about one thread per element."
        return Grade("too_costly", "The launch is too large to simulate.", advice)
    return None


def _grade_launch(
    exercise: CodingExercise,
    problem: Problem,
    compiled: CompileResult,
    geometry: LaunchGeometry,
    names: Sizes,
    is_largest: bool,
) -> Grade:
    memory = DeviceMemory()
    module = LoadedModule(compiled.ptx, memory, [SOURCE_FILE_NAME])
    arrays, arguments = _allocate_arguments(problem, memory)
    result = simulate_launch(module, compiled.symbols[0], geometry, arguments, GPU)

    grade = _check_output(problem, arrays[problem.output], result)
    if result.errors:
        has_finished = result.simulated_blocks == geometry.blocks
        output = grade.output if grade and has_finished else None
        grade = replace(_bug_grade(result.errors, arrays), output=output)
    if not grade:
        budgets = [budget for budget in exercise.budgets if is_largest or budget.every_size]
        grade = _check_budgets(budgets, result, names)
    return replace(grade, printed=result.stdout[:_MAX_PRINTED_CHARACTERS])


def _allocate_arguments(
    problem: Problem, memory: DeviceMemory
) -> tuple[dict[str, Allocation], list[bytes]]:
    """Put a problem's arrays in memory. Return them, and the bytes of each kernel argument."""
    arrays = {}
    arguments = []
    for name, value in problem.arguments.items():
        if isinstance(value, int):
            arguments.append(value.to_bytes(4, "little"))
            continue
        like = problem.expected if value is None else value
        array = memory.allocate(like.nbytes, name)
        array.element_bytes = like.itemsize
        if value is not None:
            array.write(0, value.ravel().view(np.uint8))
        arrays[name] = array
        arguments.append(array.address.to_bytes(8, "little"))
    return arrays, arguments


def _bug_grade(errors: list[KernelError], arrays: dict[str, Allocation]) -> Grade:
    errors = [replace(error, message=explain_kernel_error(error.message)) for error in errors]
    # A missing barrier also causes reads of unwritten memory, and the race is what explains them.
    first = min(errors, key=lambda error: error.kind == "uninitialized")
    marks = {}
    for error in [*errors, first]:
        other_line = error.other_location.line if error.other_location else None
        marks.update({line: error.message for line in (error.line, other_line) if line})
    array = arrays.get(first.array)
    length = array.size // array.element_bytes if array else 0
    headline = _BUG_HEADLINES.get(first.kind, "The kernel has a bug.")
    return Grade("bug", headline, first.message, marks, bug=BugEvidence(first, length))


def _check_output(problem: Problem, array: Allocation, result: LaunchResult) -> Grade | None:
    """Return the grade of a wrong output, or None if the output is correct."""
    expected = problem.expected.ravel()
    actual = array.view(expected.dtype)[: expected.size]
    states = np.where(actual == expected, CellState.CORRECT, CellState.WRONG)
    initial = problem.arguments[problem.output]
    if isinstance(initial, np.ndarray):
        states[(actual == initial.ravel()) & (actual != expected)] = CellState.UNWRITTEN
    elif array.initialized is not None:
        is_written = array.initialized[: array.size].reshape(expected.size, -1).all(axis=1)
        states[~is_written] = CellState.UNWRITTEN
    if not states.any():
        return None

    worst = states.max()
    count = int((states == worst).sum())
    index = int(states.argmax())
    element = f"`{problem.output}[{index}]`"
    if problem.expected.ndim == 2:
        row, column = divmod(index, problem.expected.shape[1])
        element += f" (row {row}, column {column})"
    share = f"{count:,} of {count_noun(expected.size, 'output element')}"
    if worst == CellState.WRONG:
        headline = f"{share} {'is' if count == 1 else 'are'} wrong."
        advice = f"{element} is {actual[index]:.9g}, and should be {expected[index]:.9g}."
    else:
        verb = "written" if initial is None else "updated"
        headline = f"{share} {'was' if count == 1 else 'were'} never {verb}."
        advice = (
            f"The first missed element is {element}. Check that the grid is large enough, and "
            "that some thread computes that element's index."
        )
    marks = {
        line.location.line: f"This line writes the output. {advice}"
        for line in result.lines
        if {("global", "store"), ("global", "atomic")} & line.accesses.keys()
    }
    output = _output_map(problem.output, states.reshape(problem.expected.shape))
    return Grade("wrong_output", headline, advice, marks, output=output)


def _output_map(array: str, states: np.ndarray) -> OutputMap:
    if states.ndim == 2 and max(states.shape) <= _MAX_MAP_SIDE:
        rows = tuple("".join(map(str, row)) for row in states.tolist())
        return OutputMap(array, rows, is_matrix=True)
    per_cell = 2 ** math.ceil(math.log2(ceil_div(states.size, _MAX_MAP_CELLS)))
    padded = np.pad(states.ravel(), (0, -states.size % per_cell))
    cells = "".join(map(str, padded.reshape(-1, per_cell).max(axis=1).tolist()))
    width = WARP_SIZE if len(cells) <= 512 else 4 * WARP_SIZE
    rows = tuple(cells[start : start + width] for start in range(0, len(cells), width))
    return OutputMap(array, rows, is_matrix=False, elements_per_cell=per_cell)


def _check_budgets(budgets: list[Budget], result: LaunchResult, names: Sizes) -> Grade:
    measured = {budget.measure_name: budget.measure.value(result) for budget in budgets}
    missed = [
        budget for budget in budgets if not budget.allows(measured[budget.measure_name], names)
    ]
    if not missed:
        solved = Grade("solved", "Solved.", measured=measured)
        # A picture of the blocks says nothing if there is only one.
        measures = [budget.measure for budget in budgets]
        drawable = [item for item in measures if item.space or result.geometry.blocks > 1]
        return _with_evidence(solved, drawable[0], result) if drawable else solved
    measure = missed[0].measure
    costly = [access for access in measure.accesses(result) if access.cost]
    wasteful = [access for access in costly if access.counts.excess > access.cost / 4]
    marks: dict[int, str] = {}
    for access in (wasteful or costly)[:_MAX_COSTLY_LINES]:
        text = f"{measure.label}: the {access.kind} on this line accounts for {access.cost:,.0f}."
        if measure.of_launch:  # A line's cost is then not in the measure's own unit.
            text = missed[0].advice
        marks.setdefault(access.line, text)
    grade = Grade(
        "over_budget",
        f"Correct, but {measure.complaint}.",
        missed[0].advice,
        marks,
        measured=measured,
        missed_budgets=tuple(budget.measure_name for budget in missed),
    )
    return _with_evidence(grade, measure, result)


def _with_evidence(grade: Grade, measure: Measure, result: LaunchResult) -> Grade:
    """Add the data for the picture that explains a measure."""
    for access in measure.accesses(result):
        if access.counts.worst:
            warp = WarpEvidence(access.line, access.space, access.kind, access.counts.worst)
            return replace(grade, warp=warp)
    blocks = result.blocks[:: ceil_div(len(result.blocks), _MAX_BLOCKS_DRAWN)]
    evidence = BlockEvidence(
        tuple(linear_index(block.index, result.geometry.grid) for block in blocks),
        tuple(block.warp_instructions for block in blocks),
        tuple(block.is_idle for block in blocks),
    )
    return replace(grade, blocks=evidence)
