"""The reports on a simulated program: one for each distinct launch, and a summary."""

from dataclasses import replace
from typing import Any

from gridstride.explore.report.launch_estimate import estimate_launch
from gridstride.explore.report.problems import messages_table
from gridstride.explore.report.report import Report, make_notes
from gridstride.explore.report.simulation_report import (
    Sources,
    error_json,
    launch_json,
    provenance,
    simulation_report,
)
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.kernels.planning.specs import GpuSpec
from gridstride.kernels.simulator.program import ProgramResult
from gridstride.kernels.units import count_noun


def program_reports(
    result: ProgramResult, gpu: GpuSpec, sources: Sources, library: RecordingLibrary
) -> list[Report]:
    """Return a report for each distinct launch, in the order of their first runs, and a summary."""
    reports = []
    for launch in result.launches:
        estimate = estimate_launch(launch.result, gpu, library)
        report = simulation_report(launch.result, gpu, sources, estimate, launch.count)
        # The summary says once where the figures came from.
        notes = [note for note in report.notes if not note.text.startswith(provenance(gpu))]
        reports.append(replace(report, notes=notes))
    summary = Report(
        title="Summary",
        finding=_verdict(result),
        notes=[*make_notes("warning", result.notes), *make_notes("remark", [provenance(gpu)])],
        tables=[messages_table("errors", "Errors in the host code", result.errors)],
    )
    return [*reports, summary]


def _error_count(result: ProgramResult) -> int:
    return len(result.errors) + sum(len(launch.result.errors) for launch in result.launches)


def _verdict(result: ProgramResult) -> str:
    launches = sum(launch.count for launch in result.launches)
    errors = _error_count(result)
    slow = sum(bool(launch.result.findings) for launch in result.launches)
    found = (
        f"{count_noun(errors, 'error')} {'was' if errors == 1 else 'were'}"
        if errors
        else "no errors were"
    )
    made = count_noun(launches, "launch")
    sentences = [f"The program made {made}, and {found} found."]
    if result.stopped:
        sentences = [
            result.stopped,
            f"The program had started {made}, and {found} found up to that point.",
        ]
    if result.copied_unwritten_memory:
        sentences.append(
            "The program's output may be wrong, because the program copied back device memory that "
            "nothing had written. See the warning below."
        )
    if slow:
        sentences.append(f"There is advice above on speeding up {count_noun(slow, 'launch')}.")
    if result.exit_status and result.exit_status > 0:
        sentences.append(f"The program itself failed, with exit status {result.exit_status}.")
    return " ".join(filter(None, sentences))


def program_json(result: ProgramResult, gpu: GpuSpec, library: RecordingLibrary) -> dict[str, Any]:
    """Return what `gridstride simulate --json` prints for a whole program."""
    return {
        "ok": not _error_count(result) and result.exit_status == 0,
        "source": "simulated",
        "gpu": gpu.name,
        "stdout": result.stdout,
        "stderr": result.stderr,
        "exit_status": result.exit_status,
        "stopped": result.stopped or None,
        "errors": [error_json(error) for error in result.errors],
        "notes": result.notes,
        "copied_unwritten_memory": result.copied_unwritten_memory,
        "launches": [
            launch_json(launch.result, estimate_launch(launch.result, gpu, library), launch.count)
            for launch in result.launches
        ],
    }
