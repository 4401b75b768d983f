"""Findings from Nsight Compute's hardware counters, and its occupancy limits."""

import csv
import gzip
import io

import pytest

from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.report.audit_text import audit_json
from gridstride.explore.report.verdicts.audit import audit_verdict
from gridstride.kernels.planning.specs import GPUS, find_gpu
from gridstride.kernels.simulator.slow_patterns import PATTERN_TITLES
from tests.explore.audit.test_formats import RECORDED
from tests.explore.audit.test_locales import as_csv, in_locale
from tests.explore.audit.test_reading import summary

SLOW_KERNELS = {
    "strided_copy": ["uncoalesced"],
    "naive_transpose": ["uncoalesced"],
    "tiled_transpose": ["bank_conflicts"],
    "divergent": ["divergence"],
}
FIXED_VERSIONS = {
    "strided_copy": "strided_copy_fixed",
    "naive_transpose": "tiled_transpose_fixed",
    "tiled_transpose": "tiled_transpose_fixed",
    "divergent": "divergent_fixed",
}
CYCLES = {"Elapsed Cycles": "200000", "# SMs": "132"}
SECTORS = "memory_l2_theoretical_sectors_global"


def patterns(result):
    """Map each kernel that has findings from counters to their kinds."""
    kinds = {
        kernel["label"]: [
            item["kind"] for item in kernel["findings"] if item["kind"] in PATTERN_TITLES
        ]
        for kernel in result["kernels"]
    }
    return {label: found for label, found in kinds.items() if found}


def report(*launches):
    """Make a details page. A launch is a kernel's name, its blocks and its metrics."""
    header = ["ID", "Kernel Name", "Block Size", "Grid Size", "CC"]
    rows = [[*header, "Metric Name", "Metric Unit", "Metric Value"]]
    for number, (name, blocks, metrics) in enumerate(launches):
        start = [number, name, "(128, 1, 1)", f"({blocks}, 1, 1)", "9.0"]
        for label, value in ({"Duration": "100"} | metrics).items():
            rows.append([*start, label, "us" if label == "Duration" else "", value])
    return as_csv(rows).encode()


@pytest.mark.parametrize("name", ["full_details", "full_raw", "full_all_label_name"])
def test_each_slow_kernel_gets_its_finding_and_advice_and_no_fixed_kernel_does(name):
    result = summary(RECORDED / f"{name}.csv.gz")
    assert patterns(result) == SLOW_KERNELS
    kinds = [advice["kind"] for advice in result["advice"]]
    assert kinds == ["uncoalesced", "bank_conflicts", "divergence", "uncoalesced"]
    assert "uncoalesced" in result["finding"]
    assert "88% of them are excess" in result["advice"][3]["text"]


def test_a_bound_is_above_what_the_fix_saved_and_not_far_above():
    kernels = {item["label"]: item for item in summary(RECORDED / "full_raw.csv.gz")["kernels"]}
    for slow, fixed in FIXED_VERSIONS.items():
        saved_us = kernels[slow]["total_us"] - kernels[fixed]["total_us"]
        assert saved_us <= kernels[slow]["bound_us"] <= 1.3 * saved_us


@pytest.mark.parametrize("page", ["details", "raw"])
def test_counters_read_alike_in_another_locale(page):
    text = gzip.decompress((RECORDED / f"full_{page}.csv.gz").read_bytes()).decode()
    german = as_csv(in_locale(list(csv.reader(io.StringIO(text))), "German"))
    assert summary(german.encode()) == summary(text.encode())


def test_only_atomics_on_one_element_are_contended():
    assert patterns(summary(RECORDED / "basic_raw.csv.gz")) == {"atomic_sum": ["atomic_contention"]}


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        ({SECTORS: "8000000", f"{SECTORS}_ideal": "1000000"}, ["uncoalesced"]),
        ({SECTORS: "5000000", f"{SECTORS}_ideal": "4000000"}, []),  # This is only misaligned.
        ({SECTORS: "8000", f"{SECTORS}_ideal": "1000"}, []),  # These take too little time.
        ({SECTORS: "8000000", f"{SECTORS}_ideal": "0"}, []),
        ({SECTORS: "8000000", f"{SECTORS}_ideal": "n/a"}, []),
        (
            {
                "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum": "16000000",
                "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "15000000",
            },
            ["bank_conflicts"],
        ),
        ({"memory_l2_theoretical_sectors_local": "9000000"}, ["local_memory"]),
        ({"Local Memory Spilling Requests": "2000000"}, ["local_memory"]),
        ({"Avg. Active Threads Per Warp": "8"}, ["divergence"]),
        ({"Avg. Active Threads Per Warp": "8", "DRAM Throughput": "90"}, []),
    ],
)
def test_a_pattern_is_reported_only_if_it_could_cost_time(metrics, expected):
    assert patterns(summary(report(("k", 21120, CYCLES | metrics)))).get("k", []) == expected


@pytest.mark.parametrize("gpu_metrics", [CYCLES, {}])
def test_a_report_with_a_finding_is_never_called_sound(gpu_metrics):
    slow = "slow", 21120, gpu_metrics | {"Avg. Active Threads Per Warp": "4"}
    long = "long", 21120, gpu_metrics | {"Duration": "900000", "Avg. Active Threads Per Warp": "32"}
    verdict = audit_verdict(audit_profile(read_profile(report(slow, long))))
    assert verdict.tone == "warning"
    assert "divergent" in verdict.headline


def test_a_report_without_counters_says_how_to_get_them():
    metrics = CYCLES | {"Registers Per Thread": "32"}
    verdict = audit_verdict(audit_profile(read_profile(report(("k", 21120, metrics)))))
    assert verdict.tone == "unknown"
    assert "--set full" in verdict.advice


@pytest.mark.parametrize(("blocks", "expected"), [(250, []), (26_400, ["occupancy"])])
def test_the_reports_own_occupancy_limits_are_used(blocks, expected):
    content = report(("k", blocks, {"Block Limit Registers": "2"}))
    audit = audit_profile(read_profile(content), GPUS["h100"])
    assert audit.kernels[0].sites[0].prediction.blocks_per_wave == 264
    (kernel,) = audit_json(audit)["kernels"]
    assert kernel["occupancy"] == 0.125
    assert [finding["kind"] for finding in kernel["findings"]] == expected


@pytest.mark.parametrize(("waves", "gpus"), [("19.29", ["sm_90 (114 SMs)"]), ("0.02", [])])
def test_an_older_reports_sm_count_follows_from_its_waves(waves, gpus):
    limits = {"Warps": "16", "SM": "32", "Registers": "8", "Shared Mem": "32"}
    metrics = {f"Block Limit {name}": blocks for name, blocks in limits.items()}
    blocks = round(float(waves) * 114 * 8)
    assert summary(report(("k", blocks, metrics | {"Waves Per SM": waves})))["cards"] == gpus


@pytest.mark.parametrize(("name", "is_used"), [("H100", True), ("A100", False)])
def test_a_named_gpu_must_have_the_reports_compute_capability(name, is_used):
    report = (
        "ID,Kernel Name,Block Size,Grid Size,CC,Metric Name,Metric Unit,Metric Value\n"
        '0,k,"(128, 1, 1)","(250, 1, 1)",9.0,Duration,us,100\n'
    )
    audit = audit_profile(read_profile(report.encode()), find_gpu(name))
    assert bool(audit.gpus) == is_used
    assert ("9.0" in audit.limitation) != is_used
