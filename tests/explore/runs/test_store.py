import errno
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from gridstride.explore.execution.jobs import Progress
from gridstride.explore.execution.worker.process import CancelledError
from gridstride.explore.request.request import Request
from gridstride.explore.runs.autosave import SavedRun, measure_and_save
from gridstride.explore.runs.catalogue import Catalogue, read_any_format
from gridstride.explore.runs.file import read_run, relabel_as_recorded, serialize_run
from gridstride.explore.runs.store import Store
from gridstride.explore.search.measuring import measure
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.workload import Workload
from tests.explore.runs import samples
from tests.terminal import answer, gridstride, refusal

VERSION_1 = Path(__file__).with_name("version_1")
LAUNCH = "run fill --shape 5000 --device cpu --alone"
IMPORTED = read_any_format(json.dumps(samples.CACHE).encode(), "cache.json")


def test_a_launch_is_kept_with_its_samples_and_never_reopens_as_live(store):
    found = answer(LAUNCH, "--name", "first\ntry")
    file = store.open(found["run"])
    assert (found["source"], file.source, file.name) == ("measured", "recorded", "first try")
    assert len(file.totals["best"].samples_us) == found["samples"]
    assert list(file.kernel_hashes) == ["openmp"]
    assert not file.changed_kernels
    assert answer("runs show", "first try")["latency_us"] == found["latency_us"]


def test_listing_filtering_naming_repeating_and_deleting(store):
    run = answer(LAUNCH)["run"]
    assert gridstride("runs name", run[:5], "baseline").exit_code == 0
    again = answer("runs again baseline")["run"]
    assert [each["id"] for each in answer("runs --filter", "FILL baseline")["runs"]] == [again, run]
    assert (
        answer("runs show baseline")["latency_us"]
        == store.open(run).totals["best"].latency_us.value
    )
    store.rename(again, "baseline")
    assert "could be any of 2 runs" in refusal("runs delete baseline")
    assert gridstride("runs delete", run, typed="n\n").exit_code == 1
    assert gridstride("runs delete", run, typed="y\n").exit_code == 0
    assert [each.id for each in store.listing().summaries] == [again]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-40], "not valid JSON"),
        (lambda text: text.replace('"version":2', '"version":4'), "format version 4"),
        (lambda text: text.replace('"chosen":"best"', '"chosen":"x"'), "names one of its points"),
        (lambda text: text.replace('"op":"fill"', '"op":"x"'), "no op named"),
    ],
)
def test_a_damaged_or_newer_file_is_named_skipped_and_left_alone(store, damage, message):
    good, bad = answer(LAUNCH)["run"], answer(LAUNCH)["run"]
    store.listing()  # so that the sound file's summary is cached
    path = store.folder / f"{bad}.json"
    path.write_text(damaged := damage(path.read_text()))
    listing = store.listing()
    assert [each.id for each in listing.summaries] == [good]
    assert path.name in listing.problems[bad]
    assert message in listing.problems[bad]
    assert path.read_text() == damaged
    assert gridstride("runs delete --yes", bad).exit_code == 0
    assert not store.listing().problems


def test_a_full_disk_is_reported_with_the_result_and_spoils_nothing(store, monkeypatch):
    earlier = answer(LAUNCH)["run"]

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    result = gridstride(LAUNCH)
    assert "`best` preset took" in result.stdout
    assert "could not be saved: No space left" in result.stderr
    assert "No space left" in refusal("runs name", earlier, "new")
    assert [path.name for path in store.folder.iterdir()] == [f"{earlier}.json"]


def test_two_processes_saving_at_once_lose_nothing(store):
    store.save("seed", IMPORTED)
    program = (
        "from gridstride.explore.runs.store import *; s = Store.of_owner(); f = s.open('seed')\n"
        "for _ in range(40): s.save(new_id(), f); s.save('seed', f); assert not "
        "s.listing().problems"
    )
    savers = [subprocess.Popen([sys.executable, "-c", program]) for _ in range(2)]
    assert [each.wait() for each in savers] == [0, 0]
    assert len(store.listing().summaries) == 81


def test_a_killed_sweep_keeps_its_finished_points(store):
    line = "tune fill --shape 4000000 --device cpu --sweep size=3000000..4000000:2000"
    with subprocess.Popen(
        [sys.executable, "-m", "gridstride", *line.split()], stderr=subprocess.DEVNULL
    ) as sweep:
        while len(seen := _points(store)) < 3:
            assert sweep.poll() is None
            time.sleep(0.05)
        sweep.send_signal(signal.SIGKILL)
    assert {repr(point) for point in seen} <= {repr(point) for point in _points(store)}
    assert not store.listing().summaries[0].finished


def _points(store):
    return [point for each in store.listing().summaries for point in store.open(each.id).points]


def test_a_visitor_reaches_only_their_own_runs(store):
    one, two = Store.of_visitor("a" * 48), Store.of_visitor("../..")
    for name, each in (("owners", store), ("ones", one), ("twos", two)):
        each.save(name, IMPORTED)
    assert [each.id for each in one.listing().summaries] == ["ones"]
    assert len(store.listing().summaries) == 3
    for other in ("owners", "twos", "../../owners", "*"):
        with pytest.raises(InputError, match="no run"):
            one.delete(other)


def test_saving_again_keeps_a_new_name_and_does_not_undo_a_deletion(store):
    kept = SavedRun(IMPORTED, store)
    kept.update()
    store.rename(kept.id, "mine")
    kept.update()
    assert store.open(kept.id).name == "mine"
    store.delete(kept.id)
    kept.update()
    assert (store.listing().summaries, kept.problem) == ([], "This run was deleted.")


def test_two_peoples_imports_of_one_file_have_ids_of_their_own(store):
    for each in (store, Store.of_visitor("a" * 48)):
        Catalogue(each).import_file(json.dumps(samples.CACHE).encode(), "cache.json")
    assert len({each.id for each in store.listing().summaries}) == 2


@pytest.mark.parametrize("kind_of_run", ["launch", "sweep"])
def test_a_saved_kernel_is_shown_and_needs_confirmation_to_run(kind_of_run, pretend_gpu, tmp_path):
    run = read_run((VERSION_1 / "own.json").read_bytes())
    if kind_of_run == "launch":
        mix = run.request.mix
        request = Request(mix=mix, choice=KernelChoice(), device="gpu", goal="launch")
        run = relabel_as_recorded(measure(request))
    (file := tmp_path / "run.json").write_bytes(serialize_run(run))
    result = gridstride("runs again", file, typed="n\n")
    assert (result.exit_code, "__global__" in result.stderr) == (1, True)


def test_a_date_that_cannot_be_listed_is_refused():
    content = (VERSION_1 / "imported.json").read_bytes()
    late = json.loads(content) | {"saved": "9999-12-31T23:59:59-23:00"}
    with pytest.raises(InputError, match="damaged"):
        read_any_format(json.dumps(late).encode(), "run.json")


def test_a_cancelled_launch_keeps_its_finished_shapes(store):
    workload = Workload("fill", ((10,), (3000,), (2000,), (3000,)))
    progress = Progress()
    progress.listener = lambda _, doing: "shape 3 of" in doing and progress.cancelled.set()
    question = Request.launch(workload=workload, choice=KernelChoice(), device="cpu", libraries=[])
    with pytest.raises(CancelledError):
        measure_and_save(question, store, "mine", progress)
    (summary,) = store.listing().summaries
    run = store.open(summary.id)
    assert summary.name == "Cut short: mine"
    assert run.request.workload.shapes == ((3000,), (3000,), (2000,))
    assert [(c.index, c.repeats, c.target.output_elements) for c, _ in run.by_call()] == [
        (0, 2, 3000),
        (2, 1, 2000),
    ]
    assert run.totals["best"].latency_us


def test_a_deleted_run_can_be_restored_for_a_month(store):
    for name in "abc":
        store.save(name, IMPORTED)
    store.delete("a"), store.delete("b")
    os.utime(store.deleted()["a"], (0, time.time() - 31 * 86_400))
    store.delete("c")
    assert "No deleted run has the id" in refusal("runs restore a")
    assert gridstride("runs restore b").exit_code == 0
    assert [each.id for each in store.listing().summaries] == ["b"]


def test_importing_again_repairs_a_truncated_import(store, tmp_path):
    (file := tmp_path / "cache.json").write_text(json.dumps(samples.CACHE))
    (store.folder / f"{answer('import', file)['run']}.json").write_text("{")
    assert store.open(answer("import", file)["run"]).best_us == 500


def test_a_name_that_is_too_long_is_refused_before_anything_runs(store):
    for line in (f"{LAUNCH} --name", "tune fill --shape 9 --device cpu --name"):
        assert "has 201 characters, but the limit is 200" in refusal(line, "n" * 201)
    assert not store.listing().summaries
    run = answer(LAUNCH, "--name", "n" * 200)["run"]
    assert "has 201 characters" in refusal("runs name", run, "n" * 201)
    assert store.open(answer("runs again", run)["run"]).name.endswith("n… (again)")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_launch_that_is_ended_from_outside_keeps_its_finished_shapes(store, ending):
    line = "run fill --distribution uniform --count 1000 --size 3000000 --device cpu --alone"
    command = [sys.executable, "-m", "gridstride", *line.split()]
    heeding = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # even if we are under nohup
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heeding) as launch:
        while not (seen := store.listing().summaries):
            assert launch.poll() is None
            time.sleep(0.05)
        # Slurm signals every process of a job.
        workers = psutil.Process(launch.pid).children() if ending == signal.SIGTERM else []
        for process in (*workers, launch):
            process.send_signal(ending)
    (summary,) = store.listing().summaries
    assert (seen[0].running, summary.running, summary.name) == (True, False, "Cut short")
    assert {each.status for each in store.open(summary.id).totals.values()} == {"ok"}


def test_an_export_is_written_though_nobody_reads_the_output(store, tmp_path):
    line = f"tune fill --shape 200000 --device cpu --export {tmp_path}"
    closed, output = os.pipe()
    os.close(closed)
    subprocess.run(
        [sys.executable, "-m", "gridstride", *line.split()],
        stdout=output,
        stderr=output,
        check=False,
    )
    os.close(output)
    assert (tmp_path / "tuning.json").stat().st_size
