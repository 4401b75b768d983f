"""Files that the first release wrote."""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import pytest

from gridstride.explore.model import causes
from gridstride.explore.report.json_output import launch_json
from gridstride.explore.runs.file import read_run, serialize_run
from gridstride.explore.runs.library import RecordingLibrary
from gridstride.explore.runs.records.sweep_run import SweepRun
from gridstride.explore.workloads.mix_file import read_mix
from gridstride.kernels.files import write_atomically
from gridstride.kernels.ops import all_ops
from gridstride.kernels.targets.source.description import KernelDescription
from tests.terminal import answer, gridstride

FOLDER = Path(__file__).with_name("version_1")
RUNS = sorted(FOLDER.glob("*.json"))


def both(name):
    content = (FOLDER / f"{name}.json").read_bytes()
    return json.loads(content), read_run(content)


def plain(value):
    return json.loads(json.dumps(value, default=asdict))


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.stem)
def test_a_run_keeps_its_facts_and_reads_the_same_once_saved_again(path):
    stored, run = both(path.stem)
    old = stored["launch"] or stored["sweep"]
    now = json.loads(serialize_run(run))
    assert [now[key] for key in ("name", "saved")] == [stored["name"], stored["saved"]]
    assert all(now[key] == old[key] for key in ("started", "disturbances", "source"))
    if asked := old["question"]:
        assert now["device"]["spec"].items() >= old["device"]["spec"].items()
        assert now["device"]["versions"] == old["device"]["versions"]
        kept = asked.keys() - {"workload", "mix", "peers", "cold"}
        assert all(now["question"][key] == asked[key] for key in kept)
    assert read_run(serialize_run(run)) == run


@pytest.mark.parametrize("name", ["launch", "cpu"])
def test_a_launch_keeps_every_result_on_every_call(name):
    stored, run = both(name)
    calls = plain(launch_json(run, {})["calls"])
    for call in calls:
        for result in call["results"].values():
            del result["launched"], result["registers"]
    assert calls == stored["launch"]["calls"]
    assert plain(run.request.workload) == stored["launch"]["question"]["workload"]


@pytest.mark.parametrize("name", ["sweep", "mix", "own", "sizes", "imported"])
def test_a_sweep_keeps_every_point_and_today_plans_what_it_launched(name):
    stored, run = both(name)
    old = [*stored["sweep"]["points"], *stored["sweep"]["references"].values()]
    references = run.references if isinstance(run, SweepRun) else {}
    for was, point in zip(old, [*run.points, *references.values()], strict=True):
        moved = {
            "samples_us": [each.samples_us for each in point.by_call if each.samples_us],
            "blocks": point.launched and point.launched.blocks,
            "waves": point.launched and point.launched.waves,
        }
        assert plain({key: moved.get(key, getattr(point, key, None)) for key in was}) == was


def test_presets_still_mean_what_they_did():
    """If this fails, a preset has changed: the migration must then keep its old meaning."""
    _, run = both("launch")
    assert {name: (p.kernels, p.knobs) for name, p in run.totals.items()} == {
        "yours": (["flat"], {"grid_cap": "2/sm", "block": 256, "vector_bytes": 16}),
        "before": (["per_plane"], {"block": 13}),
        "after": (["per_plane_chunked"], {}),
        "best": (["flat"], {"grid_cap": "none", "block": 256, "vector_bytes": 16}),
    }
    assert not both("cpu")[1].changed_kernels


def test_a_users_kernel_keeps_its_description():
    stored, run = both("own")
    (case,) = stored["sweep"]["question"]["mix"]["cases"]
    added = dict.fromkeys(
        KernelDescription.model_fields.keys() - case["workload"]["settings"], True
    )
    added["arguments"] = {"__all__": {"fold", "to", "offset", "alignment"}}
    assert (
        run.request.target.require_description().model_dump(mode="json", exclude=added)
        == case["workload"]["settings"]
    )
    assert not run.changed_kernels


def test_a_cut_off_sweep_opens_with_its_journal(store):
    stored, whole = both("sweep")
    first, *rest = stored["sweep"]["points"]
    stored["sweep"] |= {"finished": False, "points": [first]}
    store.folder.mkdir()
    (store.folder / "cut.json").write_text(json.dumps(stored))
    lines = (json.dumps(line) + "\n" for line in enumerate(rest, 1))
    (store.folder / "cut.points").write_text("".join(lines))
    assert store.open("cut").points == whole.points


def test_importing_a_recording_says_that_its_kernels_have_changed(store):
    said = gridstride("import", FOLDER / "others/recording.json.gz").output
    assert "before these kernels changed" in " ".join(said.split())


def test_a_recording_opens_and_is_fitted_again(store):
    content = (FOLDER / "others/recording.json.gz").read_bytes()
    write_atomically(store.folder / "recordings/pretend.json.gz", content)
    stored, library = json.loads(gzip.decompress(content)), RecordingLibrary.for_store(store)
    assert "pretend" in library.recordings, library.problems
    recording = json.loads(gzip.decompress(library.recordings["pretend"].as_bytes()))
    assert all(recording[key] == stored[key] for key in ("made", "listings"))
    assert [run["name"] for run in recording["runs"]] == [run["name"] for run in stored["runs"]]
    assert recording["runs"][0]["timelines"] == stored["runs"][0]["timelines"] != {}
    assert len(recording["driver_answers"]) == len(stored["driver_answers"])
    assert recording["calibration"]["fitted_to"] == stored["calibration"]["fitted_to"]
    assert answer("estimate fill --shape 2^26 --gpu", "pretend 9")["source"] == "estimated"


def test_a_mix_opens():
    first, second = read_mix((FOLDER / "others/mix.json").read_bytes()).cases
    assert (first.name, first.weight, first.workload.shapes) == (
        "dense block",
        3,
        ((64, 512), (64, 32)),
    )
    assert (second.workload.dtype, second.workload.alignment, second.cap_exemption) == (
        "float16",
        2,
        "Strided.",
    )


@pytest.mark.parametrize("line", ["run", "tune --sweep block"])
def test_a_new_run_reads_the_same_after_its_preset_and_the_model_change(
    pretend_gpu, store, monkeypatch, line
):
    run_id = answer(f"{line} cat --distribution giants --preset after")["run"]
    before = (
        answer("runs show", run_id),
        store.open(run_id).plan_of(store.open(run_id).points[1]).knobs,
    )
    presets = all_ops()["cat"].gpu_presets
    monkeypatch.setitem(presets, "after", presets["best"])
    monkeypatch.setattr(causes, "rough_parts_us", None)
    run = store.open(run_id)
    assert (answer("runs show", run_id), run.plan_of(run.points[1]).knobs) == before
