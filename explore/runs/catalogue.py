"""Everything that one user can open: their saved runs, and the runs in recordings.

This module also recognizes the format of a file that is being imported.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from pydantic_core import PydanticSerializationError

from gridstride.explore.reading.documents import decompress_if_gzipped, decompress_text, parse_json
from gridstride.explore.runs.file import (
    FORMAT,
    read_run,
    run_from_document,
    serialize_run,
    truncate_run_name,
)
from gridstride.explore.runs.importers import kernel_tuner, nvbench, t4
from gridstride.explore.runs.journal import read_with_journal
from gridstride.explore.runs.library import RecordingLibrary, save_recording
from gridstride.explore.runs.recording import FORMAT as RECORDING
from gridstride.explore.runs.recording import Recording, recording_from_document
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.explore.runs.records.run import Run
from gridstride.explore.runs.store import Store, content_id
from gridstride.explore.runs.summary import RunSummary, summary_of
from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.units import count_noun


@dataclass(frozen=True)
class Catalogue:
    """A store's runs together with the recorded runs, under one set of ids."""

    store: Store

    @cached_property
    def library(self) -> RecordingLibrary:
        return RecordingLibrary.for_store(self.store)

    def recorded_summaries(self) -> list[RunSummary]:
        """Summarize every run in the recordings."""
        return [summary_of(run_id, run) for run_id, run in self.library.runs.items()]

    def open(self, run_id: str) -> Run:
        return self.library.runs[run_id] if self.is_recorded(run_id) else self.store.open(run_id)

    def is_recorded(self, run_id: str) -> bool:
        """Return whether this is the id of a run in a recording, such as "h100-3"."""
        return "-" in run_id and run_id in self.library.runs

    def file_to_delete(self, run_id: str) -> tuple[str, str] | None:
        """Return the id and a description of the file that deleting this run would remove.

        For a recorded run, that is the whole recording. It returns None if the store has no such
        file, as with a shipped recording.
        """
        file_id = run_id.rpartition("-")[0] if self.is_recorded(run_id) else run_id
        if not self.store.has_file(file_id):
            return None
        visitor = self.store.visitor_of(file_id)
        ownership = f", which belongs to {visitor}" if visitor else ""
        if recording := self.library.recordings.get(file_id):
            runs = count_noun(len(recording.runs), "run")
            return file_id, f"the recording {file_id} of the {recording.gpu.name}, with its {runs}"
        try:
            title = quoted(summary_of(file_id, self.store.open(file_id)).title)
        except InputError:
            return file_id, f"the damaged file {file_id}{ownership}"
        return file_id, f"run {file_id}, {title}{ownership}"

    def import_file(self, content: bytes, file_name: str) -> tuple[str, Run | Recording]:
        """Import a file into the store, and return its id and the run or recording in it."""
        imported = read_any_format(content, file_name)
        # The id depends on the folder, or the owner would see two visitors' copies under one id.
        run_id = content_id(bytes(self.store.folder) + content)
        try:
            if isinstance(imported, Recording):
                save_recording(imported, self.store)
            else:
                self.store.save_if_missing(run_id, imported)
        except OSError as error:
            raise InputError(
                f"The file was read, but could not be saved: {error.strerror}."
            ) from None
        return run_id, imported

    def resolve_id(self, reference: str) -> str:
        """Return the id of the saved run that has this id, name or id prefix.

        The reference is returned unchanged if no run matches. Raises InputError if several do.
        """
        summaries = self.store.listing().summaries
        if not reference:
            return reference
        ids = [summary.id for summary in summaries if reference in (summary.id, summary.name)]
        if not ids:
            ids = [summary.id for summary in summaries if summary.id.startswith(reference)]
        if len(ids) > 1:
            raise InputError(
                f"{quoted(reference)} could be any of {len(ids):,} runs, such as {ids[0]} and "
                f"{ids[1]}. Give a full id."
            )
        return ids[0] if ids else reference

    def open_reference(self, reference: str) -> Run:
        """Open a run named on the command line: by id, id prefix, name or a file's path."""
        path = Path(reference)
        if not path.is_file():
            return self.open(self.resolve_id(reference))
        run = read_any_format(read_with_journal(path), path.name)
        if isinstance(run, Recording):
            raise InputError(
                f"{path.name} is a recording, which holds many runs. Import it, and then pick a "
                "run from `gridstride runs --recordings`."
            )
        return run


_UNKNOWN_FORMAT = (
    "This file is not in a format that can be imported. Use a gridstride run or recording, a "
    "Kernel Tuner cache, a T4 results file or NVBench JSON."
)


def read_any_format(content: bytes, file_name: str) -> Run | Recording:
    """Parse a file in any supported format, and check that it can be saved and reopened."""
    try:
        result = _read_by_format(decompress_text(content), file_name)
        if isinstance(result, Recording):
            return recording_from_document(parse_json(decompress_if_gzipped(result.as_bytes())))
        saved = serialize_run(result)
    except PydanticSerializationError:
        raise InputError(
            "The file has an invalid Unicode escape: a `\\u` escape that is only half of a "
            "surrogate pair. Remove that escape."
        ) from None
    return result if isinstance(result, ImportedRun) else read_run(saved)


def _read_by_format(content: str, file_name: str) -> Run | Recording:
    """Recognize a file's format from its top-level JSON keys, and call that format's reader."""
    try:
        document: Any = parse_json(content)
        is_unfinished = False
    except InputError:
        document = kernel_tuner.parse_unfinished_cache(content)
        if document is None:
            if content.strip() and "{" not in content[:16]:
                raise InputError(_UNKNOWN_FORMAT) from None
            raise
        is_unfinished = True
    keys = document.keys() if isinstance(document, dict) else ()
    name = truncate_run_name(PurePath(file_name).name.removesuffix(".gz").removesuffix(".json"))
    if "format" in keys and document["format"] == RECORDING:
        return recording_from_document(document)
    if "format" in keys and document["format"] == FORMAT:
        return run_from_document(document)
    if "tune_params_keys" in keys:
        return kernel_tuner.read_cache(document, is_unfinished).with_changes(name=name)
    if "benchmarks" in keys and "devices" in keys:
        return nvbench.read_states(document).with_changes(name=name)
    if "results" in keys:
        return t4.read_results(document).with_changes(name=name)
    if "traceEvents" in keys or "workloads" in keys:
        raise InputError(
            "This file holds workloads, not results. Open it on the Tune page, or pass it to "
            "`gridstride tune`."
        )
    raise InputError(_UNKNOWN_FORMAT)
