"""The cp.async instructions. A copy reaches shared memory only when its thread waits for it."""

from dataclasses import dataclass, field

import numpy as np

from gridstride.kernels.simulator.access import MemoryOperand
from gridstride.kernels.simulator.instructions.operands import reader, split_reader
from gridstride.kernels.simulator.instructions.unsupported import unsupported
from gridstride.kernels.simulator.lanes import Lanes
from gridstride.kernels.simulator.ptx.syntax import Immediate, Instruction, Register
from gridstride.kernels.simulator.registers import BOOL, UINT32, Step, ThreadGroup

_WORD_BYTES = 4


@dataclass
class _Copy:
    operand: MemoryOperand
    lanes: Lanes
    address: tuple[np.ndarray, int]
    words: list[np.ndarray]
    commits_before: np.ndarray


@dataclass
class PendingCopies:
    """A batch's unfinished copies, and the number of groups that each thread has committed."""

    copies: list[_Copy] = field(default_factory=list)
    commits: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.int32))


def _pending(group: ThreadGroup) -> PendingCopies:
    if not group.batch.pending_copies:
        group.batch.pending_copies = PendingCopies()
    return group.batch.pending_copies


def decode_copy(instruction: Instruction) -> Step:
    action = instruction.parts[2]
    last = instruction.operands[-1] if instruction.operands else None
    if action == "commit_group":
        return _commit
    if action == "wait_all":
        return lambda group: _wait(group, -1)
    if action == "wait_group" and isinstance(last, Immediate):
        return lambda group: _wait(group, int(last.value))
    if action in ("ca", "cg"):
        return _start_copy(instruction)
    raise unsupported(instruction)


def _commit(group: ThreadGroup) -> None:
    pending = _pending(group)
    pending.commits = pending.commits + group.lanes.mask


def _wait(group: ThreadGroup, allowed_groups: int) -> None:
    """Finish each thread's copies, except those of its most recent `allowed_groups` groups."""
    pending = _pending(group)
    unfinished = []
    for copy in pending.copies:
        is_due = group.lanes.mask & (pending.commits - copy.commits_before > allowed_groups)
        due, rest = copy.lanes.split(is_due)
        for access in copy.operand.resolve(group.batch, due, *copy.address) if due else ():
            access.store(copy.words)
        if rest:
            copy.lanes = rest
            unfinished.append(copy)
    pending.copies = unfinished


def _start_copy(instruction: Instruction) -> Step:
    location = instruction.location
    destination, source, size, *rest = instruction.operands
    assert isinstance(size, Immediate)
    width = int(size.value)
    read_destination = split_reader(destination, location)
    read_source = split_reader(source, location)
    load = MemoryOperand(instruction, "load", width, "global", is_strong=False)
    load_byte = MemoryOperand(instruction, "load", 1, "global", is_strong=False)
    store = MemoryOperand(instruction, "store", width, "shared", is_strong=False)
    if "L2::cache_hint" in instruction.parts:
        rest.pop()
    # The optional operand is the number of bytes to read, or a predicate that says to read none.
    limit = rest[0] if rest else size
    is_predicate = isinstance(limit, Register) and limit.size == 0
    read_limit = reader(limit, BOOL if is_predicate else UINT32, location)

    def start(group: ThreadGroup) -> None:
        batch = group.batch
        sizes = np.where(read_limit(group), 0, width) if is_predicate else read_limit(group)
        base, offset = read_source(group)
        words = [np.zeros((1, 1), UINT32)] * (width // _WORD_BYTES)
        whole, partial = group.lanes.split(sizes >= width)
        for access in load.resolve(batch, whole, base, offset) if whole else ():
            access.report_if_undefined(min(width, 8))
            pairs = zip(access.load(UINT32), words, strict=True)
            words = [np.where(access.lanes.mask, new, old) for new, old in pairs]
            access.count()
        for position in range(width if partial else 0):
            reading, _ = partial.split(sizes > position) if partial else (None, None)
            for access in (
                load_byte.resolve(batch, reading, base, offset + position) if reading else ()
            ):
                (byte,) = access.load(np.dtype(np.uint8))
                if position == 0:
                    access.count()
                word, shift = divmod(position, _WORD_BYTES)
                shifted = byte.astype(UINT32) << (8 * shift)
                words[word] = words[word] | np.where(access.lanes.mask, shifted, np.uint32(0))
        pending = _pending(group)
        address = read_destination(group)
        # The copy may land at any time from now on, so it races with reads that came before it.
        for access in store.resolve(batch, group.lanes, *address):
            access.prepare_write([])
        pending.copies.append(_Copy(store, group.lanes, address, words, pending.commits))

    return start
