import csv
import gzip
import io
import json
import sqlite3
import tracemalloc
from contextlib import closing
from unittest.mock import ANY

import pandas as pd
import pytest

from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.reading import streams
from gridstride.explore.reading import trace as streaming
from gridstride.explore.report.audit_text import audit_json
from gridstride.explore.report.exports.audit import WRITERS
from gridstride.explore.workloads.mix_file import read_mix
from gridstride.kernels.errors import InputError
from tests.damage import damaged, read_or_refused
from tests.explore.audit.profiles import DETAILS, EXPORT, MODEL, document, kernel, trace
from tests.explore.limits.test_prediction import SAMPLES
from tests.terminal import answer


def outside(name):
    if not (file := SAMPLES / "traces" / name).exists():
        pytest.skip(f"{name} is not part of the repository, and is not beside it")
    return file


def summary(content):
    return audit_json(audit_profile(read_profile(content)))


@pytest.mark.parametrize(
    ("name", "counts", "shares", "expected_text"),
    [
        ("densenet121_train_h100", (2823, 116, 44_989), (0, 0.359), "torch.compile"),
        ("llama_generate_h100", (1701, 95, 17_003), (0, 0.289), "torch.compile"),
        ("hta_alexnet_a100", (79, 16, 10_692), (0, 0.001), "start-up work"),
        ("hta_distributed_v100", (9876, 131, 801_858), (0.313, 0.051), "Communication"),
        ("tracelens_vllm_b200", (768, 29, 10_863), (0.197, ANY), "Let vLLM compile"),
        ("hta_no_device_properties", (1154, 194, 606_519), (0.653, None), "does not describe"),
        ("hta_amd_no_grids", (14, 12, 111), (0, None), "no grids"),
        ("hta_no_kernels", (0, 0, 0), (0, None), "no kernels"),
    ],
)
def test_real_traces(name, counts, shares, expected_text):
    result = answer("audit", outside(f"{name}.json.gz"))
    assert (result["launches"], len(result["kernels"]), round(result["kernel_us"])) == counts
    assert tuple(x and round(x, 3) for x in result["shares"].values()) == shares
    assert expected_text in result["finding"]
    assert all(each["bound_us"] <= each["total_us"] for each in result["kernels"])


@pytest.mark.parametrize("page", ["details", "raw"])
def test_predicted_occupancy_matches_nsight_compute_on_every_row(page):
    file = outside(f"nsight_compute_{page}_h100.csv.gz")
    with gzip.open(file, "rt") as text:
        rows = [each for each in csv.DictReader(text) if each["ID"]]
    reported = [x.get("sm__maximum_warps_per_active_cycle_pct") for x in rows if page == "raw"]
    reported += [x["Metric Value"] for x in rows if x.get("Metric Name") == "Theoretical Occupancy"]
    profile = read_profile(file)
    predicted = {
        x.launch: x.occupancy.fraction for k in audit_profile(profile).kernels for x in k.sites
    }
    launches = [list(profile.launch_ids)[number] for number in profile.launches]
    assert [100 * predicted[each] for each in launches] == pytest.approx(list(map(float, reported)))


@pytest.mark.parametrize(
    "saved",
    [
        lambda x: gzip.compress(json.dumps(x, indent=2).encode()),
        lambda x: json.dumps(x).encode("utf-16"),
        lambda x: (
            json.dumps(x).replace('{"ph', 'null, {"dur": null, "args": {"a": NaN}}, {"ph').encode()
        ),
        lambda x: json.dumps(dict(reversed(x.items())), indent=1).replace("\n", "\r\n").encode(),
        lambda x: (
            json.dumps(x).replace('"kernel"', '"Kernel"').replace("cpu_op", "Operator").encode()
        ),
        lambda x: json.dumps(x).replace("aten::outer", "}, {\n\x01 é").encode("cp1252"),
    ],
)
def test_a_trace_reads_alike_however_it_is_saved_and_split_into_chunks(saved, monkeypatch):
    expected = summary(trace(MODEL * 40))
    monkeypatch.setattr(streams, "CHUNK_SIZE", 3001)
    assert summary(saved(document(MODEL * 40))) == expected
    first = expected["kernels"][1]
    assert (first["operator"], first["source"]) == ("aten::replication_pad1d", "net.py(7): f")


def test_memory_follows_the_launches_and_not_the_file(tmp_path):
    content = document(MODEL)
    content["traceEvents"][:0] = [{"ph": "X", "cat": "cpu_op", "name": "x" * 300}] * 100_000
    (file := tmp_path / "trace.json").write_text(json.dumps(content))
    tracemalloc.start()
    assert len(read_profile(file).launches) == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * streaming.CHUNK_SIZE < file.stat().st_size / 2


def test_nsight_computes_units_are_scaled():
    result = summary(f'{{"loss": 1}}\n{DETAILS}  \n42\n"the end\n'.encode("utf-8-sig"))
    assert (result["kernel_us"], result["cards"]) == (1_200_500, ["sm_86 (46 SMs)"])
    assert (result["kernels"][0]["grid"], result["kernels"][0]["shared"]) == ((8, 2, 1), 49_152)


def test_nsight_computes_raw_page_reads_alike_after_pandas_has_made_its_ids_floats():
    raw = (
        "ID,Kernel Name,Device,CC,launch__grid_size,launch__block_size,gpu__time_duration.sum\n"
        ",,,,,,usecond\n0,scale,1,9.0,64,256,12.5\n"
    )
    again = pd.read_csv(io.StringIO(raw)).to_csv()
    assert ",0.0,scale,1.0," in again
    for text in (again, raw.replace(",", " , ")):
        assert summary(text.encode()) == summary(raw.encode())
    assert summary(raw.encode())["kernel_us"] == 12.5


def test_nsight_systems_gives_the_gpu_that_the_process_saw_and_the_range(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "a b?.sqlite")) as database:
        database.executescript(EXPORT)
    result = summary(file)
    assert result == summary(gzip.compress(file.read_bytes()))
    assert (result["cards"], result["kernel_us"]) == (["Tesla T4"], 50)
    assert (result["kernels"][0]["operator"], result["kernels"][0]["shared"]) == ("aten::sum", 16)
    with pytest.raises(InputError, match="Export it again"):
        read_profile(file.read_bytes()[:5000])
    with closing(sqlite3.connect(file)) as database:
        database.execute("DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL")
    assert "nsys profile -t cuda" in audit_profile(read_profile(file)).limitation


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (b"", "empty"),
        (b'{"op": "cat"}', "not a profile"),
        (trace(MODEL)[:-30], "not valid JSON.*truncated"),
        (gzip.compress(trace(MODEL))[:-30], "cut short"),
        (b"[1, 2]", "not a PyTorch profiler trace"),
        (trace([kernel(dur=-1)]), "impossible times"),
        (b"NVIDIA Tegra Profiler Report", "nsys export"),
        (DETAILS.replace("1,200.50", "6,4,3").encode(), "LC_ALL=C"),
        (DETAILS[:-4].encode(), "middle of a row"),
        (DETAILS.replace("msecond", "").encode(), "cannot be read"),
        (DETAILS.replace("Duration", "Cycles").encode(), "no duration"),
    ],
)
def test_what_cannot_be_read_gets_the_reason(content, expected_text):
    with pytest.raises(InputError, match=expected_text):
        read_profile(content)


def test_a_file_over_two_gigabytes_is_rejected_without_being_read(tmp_path):
    with (file := tmp_path / "trace.json").open("wb") as out:
        out.truncate(streams.MAX_STREAMED_BYTES + 1)
    with pytest.raises(InputError, match=r"over the limit of 2\.0 GB"):
        read_profile(file)


def test_damaged_traces():
    def use(result):
        assert json.dumps(audit_json(result), allow_nan=False)
        assert WRITERS[".md"](result, result)

    whole = document(MODEL[:1])
    for events in (whole["traceEvents"][::-1], whole["traceEvents"][3:]):
        read_or_refused(
            damaged(json.loads(json.dumps(whole | {"traceEvents": events}))),
            lambda each: audit_profile(read_profile(json.dumps(each).encode())),
            use,
            150,
        )


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({}, "record_shapes=True"),
        ({"Input Dims": [[], []]}, "Upgrade PyTorch"),
        ({"Input Dims": [[], []], "Concrete Inputs": ["", "0"]}, "a list of over 30"),
    ],
)
def test_a_mix_explains_why_its_cats_have_no_shapes(arguments, expected_text):
    with pytest.raises(InputError, match=expected_text):
        read_mix(trace([kernel(by=("aten::cat", arguments))]))
