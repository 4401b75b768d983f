"""Which registers are live, and which instructions a value depends on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from gridstride.kernels.simulator.ptx.control_flow import BasicBlock
from gridstride.kernels.simulator.ptx.syntax import Instruction, register_names

# The carry flag of `add.cc` is kept as a predicate register with this name.
CARRY = "carry#"


class Definitions:
    """The instructions that write each register. Their order and their branches are ignored."""

    def __init__(self, instructions: Iterable[Instruction]) -> None:
        self._by_register: dict[str, list[Instruction]] = defaultdict(list)
        for instruction in instructions:
            for name in instruction.writes:
                self._by_register[name].append(instruction)

    def of(self, name: str) -> list[Instruction]:
        return self._by_register.get(name, [])

    def backward_slice(
        self, names: Iterable[str], follow: Callable[[Instruction], bool] = lambda _: True
    ) -> list[Instruction]:
        """Return the instructions that these registers depend on.

        An instruction for which `follow` is false is included, but its own sources are not.
        """
        found: dict[Instruction, None] = {}
        unvisited = list(names)
        while unvisited:
            for instruction in self.of(unvisited.pop()):
                if instruction not in found:
                    found[instruction] = None
                    unvisited += instruction.reads if follow(instruction) else ()
        return list(found)


def live_registers(
    blocks: list[BasicBlock], extra_reads: Mapping[BasicBlock, Iterable[str]]
) -> dict[BasicBlock, set[str]]:
    """Return the registers that are live at the start of each block.

    The registers in `extra_reads` are treated as if that block read them.
    """
    live: dict[BasicBlock, set[str]] = {}
    written: dict[BasicBlock, set[str]] = {}
    for block in blocks:
        live[block] = {CARRY, *extra_reads.get(block, ())}
        written[block] = set()
        for instruction in block.instructions:
            live[block] |= instruction.reads - written[block]
            written[block] |= instruction.writes

    has_changed = True
    while has_changed:
        has_changed = False
        for block in reversed(blocks):
            size_before = len(live[block])
            for successor in block.successors:
                live[block] |= live[successor] - written[block]
            has_changed |= len(live[block]) > size_before
    return live


def dead_after_each(block: BasicBlock, live: Mapping[BasicBlock, set[str]]) -> list[frozenset[str]]:
    """Return, for each instruction of a block's body, the registers that it uses last."""
    needed = set().union(*(live[successor] for successor in block.successors))
    if block.terminator:
        needed |= block.terminator.reads
    dead = []
    for instruction in reversed(block.body):
        dead.append((instruction.reads | instruction.writes) - needed)
        needed -= instruction.writes
        needed |= instruction.reads
    return dead[::-1]


def index_instructions(instructions: list[Instruction]) -> set[Instruction]:
    """Return the instructions whose results flow into an address, a branch or a call."""
    uses: list[str] = []
    for instruction in instructions:
        if instruction.name == "bra" or (instruction.name, instruction.space) == ("st", "param"):
            uses += instruction.reads
        else:
            uses += register_names(instruction.addresses)
    return set(Definitions(instructions).backward_slice(uses))
