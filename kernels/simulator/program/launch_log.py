"""Merging a program's repeated launches, so that any number of them takes bounded memory."""

from collections.abc import Hashable
from dataclasses import replace

from gridstride.kernels.simulator.program.results import ProgramLaunch
from gridstride.kernels.simulator.results import LaunchResult

MAX_DISTINCT_LAUNCHES = 200
_MAX_NOTES = 20


class LaunchLog:
    """The distinct launches so far, in the order in which each first ran.

    Past `MAX_DISTINCT_LAUNCHES`, a launch is listed only if its kernel or one of its errors is new.
    `unlisted` counts the others.
    """

    def __init__(self) -> None:
        self.unlisted = 0
        self._launches: dict[Hashable, ProgramLaunch] = {}
        self._seen: set[Hashable] = set()  # This holds each kernel, and each error of each kernel.

    @property
    def launches(self) -> list[ProgramLaunch]:
        return list(self._launches.values())

    def add(self, result: LaunchResult) -> None:
        geometry = result.geometry
        key = result.symbol, geometry.grid, geometry.block, geometry.resources.dynamic_shared
        facts: set[Hashable] = {result.symbol}
        facts.update((result.symbol, error.kind, error.file, error.line) for error in result.errors)
        if earlier := self._launches.get(key):
            self._launches[key] = ProgramLaunch(_merge(earlier.result, result), earlier.count + 1)
        elif len(self._launches) < MAX_DISTINCT_LAUNCHES or not facts <= self._seen:
            self._launches[key] = ProgramLaunch(result, 1)
        else:
            self.unlisted += 1
        self._seen |= facts


def _merge(first: LaunchResult, repeat: LaunchResult) -> LaunchResult:
    """Return the first result, with the errors, notes and fault that only the repeat has."""
    known = {(error.kind, error.file, error.line) for error in first.errors}
    errors = [error for error in repeat.errors if (error.kind, error.file, error.line) not in known]
    notes = [note for note in repeat.notes if note not in first.notes]
    return replace(
        first,
        errors=[*first.errors, *errors],
        notes=[*first.notes, *notes][: max(_MAX_NOTES, len(first.notes))],
        fault=first.fault or repeat.fault,
    )
