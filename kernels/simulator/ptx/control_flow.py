"""A function's basic blocks and loops, in the order that makes diverged threads meet again.

The simulator always runs the waiting block with the lowest position. Blocks are therefore ordered
so that each comes after all that lead to it. A loop's blocks are adjacent, and every back edge goes
through one empty block at the loop's end, where threads wait for each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from gridstride.kernels.errors import InputError
from gridstride.kernels.simulator.ptx.syntax import (
    Function,
    Instruction,
    Label,
    Location,
    Name,
)

WARP_COLLECTIVES = {"shfl", "vote", "match", "redux"}
_EXITS = {"ret", "exit", "trap"}
# Threads may have to wait at these instructions, or go different ways, so each one ends a block.
_TERMINATORS = {"bra", "brx", "call", "bar", "barrier", *_EXITS, *WARP_COLLECTIVES}


@dataclass(eq=False)
class BasicBlock:
    """Instructions that run in sequence. A conditional branch has its target as first successor."""

    body: list[Instruction] = field(default_factory=list)
    terminator: Instruction | None = None
    successors: list["BasicBlock"] = field(default_factory=list)
    position: int = 0
    loop: "Loop | None" = None  # This is the innermost loop that holds the block.
    starts: "Loop | None" = None  # This is set on the empty block before a loop.
    ends: "Loop | None" = None  # This is set on the empty block at a loop's end.

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.body, self.terminator] if self.terminator else self.body

    @cached_property
    def reachable(self) -> set["BasicBlock"]:
        """The blocks that can run after this one."""
        found: set[BasicBlock] = set()
        unvisited = list(self.successors)
        while unvisited:
            block = unvisited.pop()
            if block not in found:
                found.add(block)
                unvisited += block.successors
        return found


@dataclass(eq=False)
class Loop:
    """A loop's blocks, including those of the loops inside it."""

    parent: "Loop | None"
    blocks: list[BasicBlock] = field(default_factory=list)

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    def contains(self, block: BasicBlock) -> bool:
        return self.blocks[0].position <= block.position <= self.blocks[-1].position

    @cached_property
    def exit_branches(self) -> list[Instruction]:
        """The branches that can leave the loop."""
        inside = set(self.blocks)
        return [
            block.terminator
            for block in self.blocks
            if block.terminator and not inside.issuperset(block.successors)
        ]

    @property
    def location(self) -> Location:
        """The line of the loop's condition, or of its first instruction if it has none."""
        return min(branch.location for branch in self.exit_branches or self.instructions)


def build_blocks(function: Function) -> list[BasicBlock]:
    """Split a function into its reachable blocks, in scheduling order with the entry first."""
    entry = _split_into_blocks(function)
    blocks = _order([entry, *entry.reachable], entry, None)
    del entry.reachable  # Ordering has added blocks.
    for position, block in enumerate(blocks):
        block.position = position
    return blocks


def _without_guards(function: Function) -> Iterator[Instruction | Label]:
    """Yield the statements, with each predicated instruction replaced by a branch around it."""
    for number, statement in enumerate(function.statements):
        if isinstance(statement, Label) or not statement.guard or statement.name == "bra":
            yield statement
            continue
        label = f"skip#{number}"
        opposite = replace(statement.guard, negated=not statement.guard.negated)
        yield Instruction("bra", (Name(label),), statement.location, opposite)
        yield replace(statement, guard=None)
        yield Label(label)
    yield Instruction("ret", (), function.instructions[-1].location)


def _split_into_blocks(function: Function) -> BasicBlock:
    """Link a function's basic blocks, and return the entry, which is never a branch's target."""
    blocks = [BasicBlock()]
    labelled: dict[str, BasicBlock] = {}
    for statement in _without_guards(function):
        if isinstance(statement, Label):
            if blocks[-1].body or len(blocks) == 1:
                blocks.append(BasicBlock())
            labelled[statement.name] = blocks[-1]
        elif statement.name in _TERMINATORS:
            blocks[-1].terminator = statement
            blocks.append(BasicBlock())
        else:
            blocks[-1].body.append(statement)

    for position, block in enumerate(blocks[:-1]):
        block.position = position
        labels = _branch_labels(block.terminator, function)
        if unknown := set(labels) - labelled.keys():
            raise InputError(f"The PTX branches to {min(unknown)}, which is not defined.")
        block.successors = [labelled[label] for label in labels]
        ending = block.terminator
        if not ending or ending.guard or not (labels or ending.name in _EXITS):
            block.successors.append(blocks[position + 1])
    return blocks[0]


def _branch_labels(instruction: Instruction | None, function: Function) -> list[str]:
    if not instruction or instruction.name not in ("bra", "brx"):
        return []
    target = instruction.operands[-1]
    assert isinstance(target, Name)
    return function.branch_tables.get(target.text, [target.text])


def _order(blocks: list[BasicBlock], entry: BasicBlock, loop: Loop | None) -> list[BasicBlock]:
    """Order the blocks of a function, or of one loop whose back edges have been redirected."""
    ordered: list[BasicBlock] = []
    for component in _components_in_order(set(blocks), entry):
        header = component[0]
        if len(component) == 1 and header not in header.successors:
            header.loop = loop
            ordered.append(header)
            continue
        inner = Loop(loop)
        start = BasicBlock(successors=[header], loop=loop, starts=inner)
        end = BasicBlock(successors=[header], loop=inner, ends=inner)
        _redirect(component, header, end)
        _redirect(ordered, header, start)
        inner.blocks = [*_order(component, header, inner), end]
        ordered += [start, *inner.blocks]
    return ordered


def _redirect(blocks: list[BasicBlock], old: BasicBlock, new: BasicBlock) -> None:
    for block in blocks:
        block.successors = [new if target is old else target for target in block.successors]


def _components_in_order(blocks: set[BasicBlock], entry: BasicBlock) -> list[list[BasicBlock]]:
    """Return the strongly connected components in topological order, by Kosaraju's algorithm.

    The first block of each component is the one through which it is first reached.
    """
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}

    def visit(block: BasicBlock) -> tuple[BasicBlock, Iterator[BasicBlock]]:
        inside = [target for target in block.successors if target in blocks]
        for target in inside:
            predecessors[target].append(block)
        return block, iter(sorted(inside, key=lambda target: -target.position))

    finished = []
    visited = {entry}
    stack = [visit(entry)]
    while stack:
        block, targets = stack[-1]
        target = next((target for target in targets if target not in visited), None)
        if target:
            visited.add(target)
            stack.append(visit(target))
        else:
            finished.append(block)
            stack.pop()

    components = []
    for root in reversed(finished):
        if root not in visited:
            continue
        visited.remove(root)
        component = [root]
        for member in component:
            newly_found = [
                block for block in dict.fromkeys(predecessors[member]) if block in visited
            ]
            visited.difference_update(newly_found)
            component += newly_found
        components.append(component)
    return components
