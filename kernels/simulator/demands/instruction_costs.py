"""Guessing which machine instructions ptxas makes of each PTX instruction, and how long they take.

Disassembling the real machine code would take far longer than the whole estimate. The numbers here
describe compute capability 7.0 and later, which differ little.
"""

from typing import NamedTuple

from gridstride.kernels.simulator.ptx.syntax import Instruction, Name


class MachineCost(NamedTuple):
    """The machine instructions for a PTX instruction: in all, and by the pipeline that runs them.

    An integer add can run in either of two pipelines, so it counts towards neither.
    """

    issued: float = 0
    latency: float = 0  # The result is ready after this many cycles, apart from cache misses.
    fma: float = 0
    multiply: float = 0  # Integer multiplies share a pipeline with `fma`.
    logic: float = 0
    double: float = 0
    special: float = 0
    # The code has a branch, such as to a slow path, so no other instruction overlaps with it.
    is_serial: bool = False


FREE = MachineCost()
_ADD = MachineCost(1, 4)
_FMA = MachineCost(1, 4, fma=1)
_MULTIPLY = MachineCost(1, 4, multiply=1)
_WIDE_MULTIPLY = MachineCost(1, 6, multiply=2)
_LOGIC = MachineCost(1, 4, logic=1)
_COMPARE = MachineCost(1, 8, logic=1)
_DOUBLE = MachineCost(1, 8, double=1)
_SPECIAL = MachineCost(1, 18, special=1)
_MEMORY = MachineCost(1, 28)
_BRANCH = MachineCost(1, 12, is_serial=True)
_READ_INDEX = MachineCost(1, 24)
# ptxas loads many of the parameters into registers, and uses the others directly as operands.
_PARAMETER = MachineCost(0.7, 0)
_SCALED_SPECIAL = MachineCost(4, 34, fma=2, logic=1, special=1)
_DIVISIONS = {
    ("div", "f32"): MachineCost(10, 58, fma=5, special=2, is_serial=True),
    ("rcp", "f32"): MachineCost(10, 58, fma=3, logic=2, special=1, is_serial=True),
    ("sqrt", "f32"): MachineCost(11, 58, fma=4, logic=2, special=1, is_serial=True),
    ("div", "f64"): MachineCost(18, 120, logic=3, double=8, special=1, is_serial=True),
    ("rcp", "f64"): MachineCost(14, 100, logic=3, double=5, special=1, is_serial=True),
    ("sqrt", "f64"): MachineCost(18, 120, logic=3, double=8, special=1, is_serial=True),
}
_DOUBLE_RSQRT = MachineCost(14, 84, logic=2, double=5, special=1, is_serial=True)
_LONG_DIVISION = MachineCost(80, 300, multiply=40, logic=25, special=3, is_serial=True)
NEW_DIVISOR = MachineCost(20, 130, multiply=7, logic=7, special=3)
KNOWN_DIVISOR = MachineCost(10, 56, multiply=4, logic=5)  # Its reciprocal is already worked out.
FLOATS = {"f16", "f16x2", "bf16", "bf16x2", "f32"}
_WIDE_INTEGERS = {"s64", "u64", "b64"}
BITWISE = {"and", "or", "xor", "not"}
_COUNTING_BITS = {"popc", "clz", "bfind", "brev"}
_TRANSCENDENTAL = {"ex2", "lg2", "sin", "cos", "rsqrt", "tanh"}
_INDEX_REGISTERS = ("%tid", "%ctaid", "%laneid")


def cost_of(instruction: Instruction) -> MachineCost:
    """Return an instruction's cost, if ptxas does not merge it with another."""
    name = instruction.name
    element_type = instruction.parts[-1]
    if instruction.addresses:
        return _memory_cost(instruction)
    if name in ("mov", "cvta"):
        source = instruction.sources[0]
        is_index = isinstance(source, Name) and source.text.startswith(_INDEX_REGISTERS)
        return _READ_INDEX if is_index else FREE
    if name in ("bra", "brx", "call"):
        return _BRANCH if instruction.guard or name != "bra" else FREE
    if name in ("shfl", "match", "redux"):
        return _MEMORY
    if name in ("ret", "exit", "bar", "barrier", "membar", "fence", "cp"):
        return _ADD
    if name == "cvt":
        return _conversion_cost(instruction)
    if element_type == "pred":
        return FREE if name in BITWISE else _LOGIC
    if element_type in FLOATS or element_type == "f64":
        return _float_cost(instruction)
    return _integer_cost(instruction)


def _memory_cost(instruction: Instruction) -> MachineCost:
    if instruction.space == "param" or (instruction.space == "const" and not instruction.reads):
        return _PARAMETER if instruction.space == "param" else FREE
    if instruction.counted_widths is None:
        return _MEMORY
    return _MEMORY._replace(issued=len(instruction.counted_widths))


def _conversion_cost(instruction: Instruction) -> MachineCost:
    target, source = instruction.parts[-2:]
    if "f64" in (target, source) or (source in FLOATS and target not in FLOATS):
        return _SPECIAL
    if target == source == "f32":
        return _FMA if "sat" in instruction.parts else _SPECIAL
    if target in FLOATS or source in FLOATS:
        return _LOGIC
    extends_sign = source[0] == "s" and int(target[1:]) > int(source[1:])
    return _LOGIC if extends_sign else FREE


def _float_cost(instruction: Instruction) -> MachineCost:
    name = instruction.name
    element_type = instruction.parts[-1]
    is_approximate = bool({"approx", "full"} & set(instruction.parts))
    if name in ("neg", "abs"):
        return FREE
    if not is_approximate and (name, element_type) in _DIVISIONS:
        return _DIVISIONS[name, element_type]
    if (name, element_type) == ("rsqrt", "f64") and "ftz" not in instruction.parts:
        return _DOUBLE_RSQRT
    if name in ("sin", "cos"):
        return MachineCost(2, 22, fma=1, special=1)
    if name in _TRANSCENDENTAL or is_approximate:
        # Unless subnormal numbers are flushed, they are scaled up before and down after.
        return _SPECIAL if "ftz" in instruction.parts or name == "tanh" else _SCALED_SPECIAL
    if element_type == "f64":
        return MachineCost(2, 4, logic=2) if name == "selp" else _DOUBLE
    if name in ("add", "sub", "mul", "fma", "mad"):
        return _FMA
    return _COMPARE if name == "setp" else _LOGIC


def _integer_cost(instruction: Instruction) -> MachineCost:
    name = instruction.name
    is_wide = instruction.parts[-1] in _WIDE_INTEGERS
    if name in ("div", "rem"):
        return _LONG_DIVISION if is_wide else NEW_DIVISOR
    if name in ("mul", "mad"):
        if is_wide:
            return MachineCost(4, 12, multiply=4)
        return _MULTIPLY if "lo" in instruction.parts else _WIDE_MULTIPLY
    if name in _COUNTING_BITS:
        return _SPECIAL
    cost = _ADD if name in ("add", "sub", "neg") else _COMPARE if name == "setp" else _LOGIC
    return (
        cost._replace(issued=2, latency=cost.latency + 4, logic=cost.logic + 1) if is_wide else cost
    )
