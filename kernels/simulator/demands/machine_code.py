"""Guessing how ptxas rearranges a function: what it merges, predicates and unrolls."""

from collections import Counter
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property

from gridstride.kernels.simulator.decoded import DecodedFunction
from gridstride.kernels.simulator.demands.instruction_costs import (
    BITWISE,
    FLOATS,
    FREE,
    KNOWN_DIVISOR,
    NEW_DIVISOR,
    cost_of,
)
from gridstride.kernels.simulator.ptx.control_flow import WARP_COLLECTIVES, BasicBlock, Loop
from gridstride.kernels.simulator.ptx.dataflow import Definitions, index_instructions
from gridstride.kernels.simulator.ptx.syntax import Immediate, Instruction, Register

_MAX_PREDICATED_INSTRUCTIONS = 10
_MAX_UNROLLED_INSTRUCTIONS = 50
# ptxas merges an instruction in each value into a following one in the key.
_MERGED_INTO = {
    "add": {"add", "sub", "shl", "mul"},
    "sub": {"add", "sub"},
    "shl": {"cvt"},
    **dict.fromkeys(BITWISE, BITWISE),
}


@dataclass(eq=False)
class Region:
    """Basic blocks that become one run of machine code, within which ptxas reorders freely."""

    blocks: list[BasicBlock]
    # If the region is a whole loop that ptxas unrolls, this is the block before that loop.
    unrolled_loop_start: BasicBlock | None = None

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    @property
    def ending(self) -> Instruction | None:
        return self.blocks[-1].terminator


class MachineCode:
    """A function's regions, and the cost of each of its instructions."""

    def __init__(self, function: DecodedFunction) -> None:
        self.costs = {instruction: cost_of(instruction) for instruction in function.instructions}
        self.indexing = index_instructions(function.instructions)
        self._share_reciprocals(function)
        uses = Counter(name for item in function.instructions for name in item.reads)
        for block in function.blocks:
            for producer, consumer in _merged_pairs(block, uses):
                if producer.name == "mul":
                    self.costs[consumer] = self.costs[producer]
                self.costs[producer] = FREE
        self.regions = list(self._find_regions(function.blocks))
        for region in self.regions:
            for block in region.blocks[:-1]:
                if block.terminator and block.terminator.name == "bra":
                    self.costs[block.terminator] = FREE
            loop = region.blocks[0].loop
            if loop and loop.instructions == region.instructions and _is_unrolled(loop, function):
                region.unrolled_loop_start = function.blocks[loop.blocks[0].position - 1]

    def without(self, removed: Collection[Instruction]) -> "MachineCode":
        """Return a copy in which some instructions cost nothing."""
        code = copy(self)
        code.costs = self.costs | dict.fromkeys(removed, FREE)
        return code

    def _share_reciprocals(self, function: DecodedFunction) -> None:
        """Charge for the reciprocal of an integer divisor only once."""
        divisors = set()
        for block in function.blocks:
            for instruction in block.body:
                if self.costs[instruction] == NEW_DIVISOR:
                    divisor = instruction.sources[1]
                    if divisor in divisors or _is_loop_invariant(divisor, block):
                        self.costs[instruction] = KNOWN_DIVISOR
                    divisors.add(divisor)

    def _find_regions(self, blocks: list[BasicBlock]) -> Iterator[Region]:
        entrances = Counter(target for block in blocks for target in block.successors)
        first = 0
        while first < len(blocks):
            last = first
            while following := self._next_in_region(blocks[last], blocks, entrances):
                last = following.position
            yield Region(blocks[first : last + 1])
            first = last + 1

    def _next_in_region(
        self, block: BasicBlock, blocks: list[BasicBlock], entrances: Counter[BasicBlock]
    ) -> BasicBlock | None:
        """Return the next block that always runs after this one, if no real branch comes between.

        ptxas replaces a branch around a few instructions by predicates on those instructions.
        """
        end = block.position
        inside: Counter[BasicBlock] = Counter()
        predicated = 0.0
        for current in blocks[block.position :]:
            if current is not block:
                if current.loop is not block.loop or inside[current] < entrances[current]:
                    return None
                if current.position == end:
                    return None if current.starts or current.ends else current
                predicated += sum(self.costs[item].issued for item in current.body)
            ending = current.terminator
            is_plain = not ending or ending.name in ("bra", *WARP_COLLECTIVES)
            is_too_long = predicated > _MAX_PREDICATED_INSTRUCTIONS
            if current.starts or current.ends or not is_plain or is_too_long:
                return None
            inside.update(current.successors)
            end = max([end, *(target.position for target in current.successors)])
        return None


def _is_unrolled(loop: Loop, function: DecodedFunction) -> bool:
    """Return whether ptxas unrolls a loop, as it does a small one that counts by a constant."""
    instructions = loop.instructions
    is_forbidden = any(item.forbids_unrolling for item in instructions)
    is_small = len(instructions) <= _MAX_UNROLLED_INSTRUCTIONS
    if is_forbidden or not is_small or not function.loops[loop].has_fixed_count:
        return False
    conditions = [name for branch in loop.exit_branches for name in branch.reads]
    counting = Definitions(instructions).backward_slice(conditions)
    steps = [item.sources[-1] for item in counting if item.reads & item.writes]
    return all(isinstance(step, Immediate) for step in steps)


def _is_loop_invariant(operand: object, block: BasicBlock) -> bool:
    if isinstance(operand, Immediate):
        return True
    if not block.loop or not isinstance(operand, Register):
        return False
    return not any(operand.name in item.writes for item in block.loop.instructions)


def _merged_pairs(
    block: BasicBlock, uses: Counter[str]
) -> Iterator[tuple[Instruction, Instruction]]:
    """Yield the pairs of integer instructions that become one, such as a shift and an add."""
    producers: dict[str, Instruction] = {}
    for instruction in block.body:
        if instruction.parts[-1] in FLOATS or instruction.parts[-1] == "f64":
            continue
        candidates = (producers.get(name) for name in sorted(instruction.reads) if uses[name] == 1)
        mergeable = _MERGED_INTO.get(instruction.name, ())
        producer = next((item for item in candidates if item and item.name in mergeable), None)
        if producer:
            yield producer, instruction
        if not producer or producer.name == "cvt":
            producers.update(dict.fromkeys(instruction.writes, instruction))
