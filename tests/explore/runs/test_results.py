import gzip
import json
from pathlib import Path

import pytest

from gridstride.explore.reading import documents
from gridstride.explore.report.plots.sweep import sweep_figure
from gridstride.explore.report.views import default_views
from gridstride.explore.runs.catalogue import read_any_format
from gridstride.kernels.errors import InputError
from tests.explore.runs import samples
from tests.terminal import answer, gridstride, refusal

PUBLIC = Path(__file__).parents[4] / "shared/data/result_files"
public = pytest.mark.skipif(not PUBLIC.exists(), reason="the public sample files are not here")


def sweep_of(document):
    text = document if isinstance(document, str) else json.dumps(document)
    return read_any_format(text.encode(), "results.json")


def test_each_way_that_kernel_tuner_marks_a_failure_stays_visible():
    sweep = sweep_of(samples.CACHE)
    assert [point.status for point in sweep.points] == ["ok", "ok", "failed", "failed", "illegal"]
    assert (sweep.best_us, sweep.source) == (500, "recorded")
    assert sweep.points[0].has_interval
    assert not sweep.points[1].has_interval


@pytest.mark.parametrize(("ending", "records"), [(None, 5), (-1, 5), (-25, 4)])
def test_an_unfinished_cache_gives_its_whole_records(ending, records):
    sweep = sweep_of(samples.unclosed_cache()[:ending])
    assert (len(sweep.points), sweep.finished) == (records, False)


@pytest.mark.parametrize(
    ("unit", "file_unit", "microseconds"),
    [
        ("", "miliseconds", 4000),
        ("Microseconds", None, 4),
        ("s", "milliseconds", 4e6),
        ("", None, 4000),
    ],
)
def test_t4_units_and_invalidity(unit, file_unit, microseconds):
    sweep = sweep_of(samples.t4(unit, file_unit))
    assert sweep.best_us == microseconds
    assert [point.status for point in sweep.points] == ["ok", "wrong", "failed"]
    assert any("names no time unit" in note for note in sweep.imported.notes) == (
        not unit and not file_unit
    )


def test_nvbench_states_that_did_different_work_are_not_ranked_together():
    sweep = sweep_of(samples.nvbench())
    assert sweep.workload_axes == ["benchmark", "Elements"]
    assert [point.status for point in sweep.points] == ["ok", "ok", "ok", "unavailable"]
    assert sweep.points[0].latency_us.half_width == pytest.approx(3.97, abs=0.01)
    assert sweep.ranking.winner_and_ties(("copy", 10)) == [0]


@pytest.mark.parametrize(
    ("axis", "is_knob"),
    [
        ("num_quantiles", False),
        ("Hybrid", False),
        ("NumBlocks", True),
        ("TILE_M", True),
        ("blocksize", True),
    ],
)
def test_an_nvbench_axis_is_a_knob_only_by_a_whole_word(axis, is_knob):
    sweep = sweep_of(json.dumps(samples.nvbench()).replace("BlockSize", axis))
    assert (axis not in sweep.workload_axes) == is_knob


def test_a_cache_with_another_objective_is_read_by_its_times_or_says_that_it_has_none():
    records = {
        "32": {"GFLOP/s": 5, "times": samples.TIMES},
        "64": {"GFLOP/s": "RuntimeFailedConfig", "time": 0.1},
    }
    cache = {"objective": "GFLOP/s", "tune_params_keys": ["block"], "cache": records}
    sweep = sweep_of(cache)
    assert [(p.values["block"], p.status) for p in sweep.points] == [(32, "ok"), (64, "failed")]
    assert sweep.best_us == pytest.approx(2000)
    with pytest.raises(InputError, match="tuned for 'GFLOP/s' and holds no `time`"):
        sweep_of(cache | {"cache": {"32": {"GFLOP/s": 5}}})


@pytest.mark.parametrize("document", [samples.CACHE, samples.t4("ms")], ids=["Kernel Tuner", "T4"])
def test_numbers_written_as_text_are_numbers(document):
    as_text = json.loads(json.dumps(document), parse_float=str, parse_int=str)
    ours, theirs = (
        [(p.values, p.latency_us) for p in sweep_of(x).points] for x in (document, as_text)
    )
    assert ours == theirs


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_a_cache_saved_on_windows_is_read_even_unfinished(encoding):
    text = samples.unclosed_cache().replace("Card", "Carte é").replace("\n", "\r\n")
    sweep = read_any_format(text.encode(encoding), "cache.json")
    assert (sweep.device_name, sweep.best_us) == ("Carte é", 500)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacked file is larger"):
        read_any_format(gzip.compress(b" " * 10**6), "bomb.json.gz")


def test_importing_twice_keeps_one_run_and_its_name(store, tmp_path):
    (file := tmp_path / "cache.json.gz").write_bytes(
        gzip.compress(json.dumps(samples.CACHE).encode())
    )
    first = answer("import", file)
    assert (first["configs"], first["failed"], first["best_us"]) == (5, 3, 500)
    store.rename(first["run"], "mine")
    answer("import", file)
    assert [each.name for each in store.listing().summaries] == ["mine"]
    file.write_text("{}")
    assert "This file is not in a format that can be imported" in refusal("import", file)


@public
@pytest.mark.parametrize(
    ("name", "configs", "failed", "best_us"),
    [
        ("kt_cache_vector_add_A4000.json", 15, 0, 31.8),
        ("kt_cache_unclosed_gemm_A100.json", 1, 0, 34_469),
        ("kt_cache_pnpoly_2080Ti.json.gz", 4092, 370, 8024),
        ("t4_convolution_A6000.json.gz", 2442, 176, 774.7),
        ("t4_ktt_vector_add_2080Ti.json", 4, 0, 53.8),
        ("nvbench_axes_ref.json.gz", 126, 38, 3.06),
        ("nvbench_axes_cmp.json.gz", 126, 38, 3.06),
    ],
)
def test_public_files(store, name, configs, failed, best_us):
    found = answer("import", PUBLIC / name)
    assert (found["configs"], found["failed"]) == (configs, failed)
    assert found["best_us"] == pytest.approx(best_us, rel=0.003)
    sweep = store.open(found["run"])
    assert all(sweep_figure(sweep, view).data for view in default_views(sweep))


@public
def test_the_public_nvbench_pair_compares():
    pair = PUBLIC / "nvbench_axes_ref.json.gz", PUBLIC / "nvbench_axes_cmp.json.gz"
    assert len(answer("compare --fail-above 5%", *pair)["matched"]) == 126


def test_nothing_in_a_file_can_move_the_terminals_cursor(store, tmp_path):
    odd = {"device_name": "A100\x1b]0;title\x07", "kernel_name": "k\r\x08"}
    (file := tmp_path / "cache.json").write_text(json.dumps(samples.CACHE | odd))
    said = [gridstride("import", file), gridstride("runs"), gridstride("compare", file, file)]
    said.append(gridstride("runs show", store.listing().summaries[0].id))
    assert all("A100" in each.output for each in (said[1], said[3]))
    assert all(each.output.replace("\n", "").isprintable() for each in said)


def test_a_heatmaps_labels_are_rounded_once():
    times = {(32, 1): 0.12346, (32, 2): 1.2, (64, 1): 0.01234, (64, 2): 0.5}
    records = {f"{a},{b}": {"a": a, "b": b, "time": time} for (a, b), time in times.items()}
    sweep = sweep_of({"tune_params_keys": ["a", "b"], "cache": records})
    labels = sweep_figure(sweep, default_views(sweep)[0]).data[0]["text"]
    assert labels == [["123 µs", "12.3 µs"], ["1.2 ms", "500 µs"]]
