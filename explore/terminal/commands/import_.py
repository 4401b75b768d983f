"""`gridstride import`."""

from pathlib import Path

import click

from explore.findings import run_finding
from explore.recordings.recording import Recording
from explore.runs.catalogue import Catalogue
from explore.runs.journal import whole_content
from explore.runs.points import points_of
from explore.runs.store import Store
from explore.runs.summary import summary_of
from explore.terminal.options import json_flag
from explore.terminal.output import print_json
from explore.tuning.findings import sweep_finding, sweep_summary


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_flag
def command(file: Path, as_json: bool) -> None:
    """Keep a run, a recording, a Kernel Tuner cache, T4 results or NVBench JSON."""
    run_id, found = Catalogue(Store.of_owner()).take_in(whole_content(file), file.name)
    files = found.runs if isinstance(found, Recording) else [found]
    points = [point for each in files for point in points_of(each)]
    answer: dict[str, object] = {
        "configs": len(points),
        "failed": sum(not point.latency_us for point in points),
        "best_us": min((p.latency_us.value for p in points if p.latency_us), default=None),
        "source": "recorded",
    }
    if isinstance(found, Recording):
        answer |= {"run": None, "device": found.gpu.name}
        said = [
            f"Kept a recording of the {found.gpu.name}: {len(files)} runs, and its calibration."
        ]
    else:
        answer |= {"run": run_id, "device": summary_of(run_id, found).device}
        said = [run_finding(found.launch)] if found.launch else []
        if sweep := found.sweep:
            notes = sweep.imported.notes if sweep.imported else []
            said = [sweep_finding(sweep), sweep_summary(sweep), *notes]
        said.append(f"Latencies {found.result.provenance}. Saved as run {run_id}.")
    print_json(answer) if as_json else click.echo("\n".join(said))
