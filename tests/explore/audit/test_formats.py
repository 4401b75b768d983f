"""The forms of Nsight's CSV files, and the files that are not profiles at all."""

import gzip
import json
import re
from pathlib import Path

import pytest

from gridstride.explore.audit.formats import read_profile
from gridstride.explore.workloads import EXAMPLES
from gridstride.kernels.errors import InputError
from tests.explore.audit.test_reading import summary
from tests.terminal import gridstride as command

RECORDED = Path(__file__).with_name("recorded")
TESTS = Path(__file__).parents[2]

# This follows the output of `nsys stats --report cuda_gpu_trace --format csv`, version 2026.1.
GPU_TRACE = """\
Processing [report.sqlite] with [reports/cuda_gpu_trace.py]...
Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),\
Bytes (MB),Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,GreenCtx,Strm,Name
1000,661398,2,,,,,,,,,,4.194,6337.593,Pinned,Device,Tesla T4 (1),1,,7,[CUDA memcpy Host-to-Device]
1134711990,89728,3,4096,2,1,256,1,1,32,0.000,0.049,,,,,Tesla T4 (1),1,,7,"void k<float, 4>(int)"
1134911990,3728,4,8,1,1,256,1,1,16,0.000,0.000,,,,,Tesla T4 (1),1,,7,small
"""
IN_MICROSECONDS = (
    GPU_TRACE.replace("(ns)", "(us)")
    .replace("1134711990,89728", "1134711.990,89.728")
    .replace("1134911990,3728", "1134911.990,3.728")
)
SUMMARY = "Time (%),Total Time (ns),Instances,Avg (ns),Name\n60.0,600,2,300.0,k\n"


def in_german(text):
    return re.sub(r",(?! )", ";", text).replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        GPU_TRACE,
        IN_MICROSECONDS,
        in_german(IN_MICROSECONDS),
        in_german(GPU_TRACE).replace("89728", "89.728").replace("4096", "4.096"),
        GPU_TRACE.replace("SMem (MB)", "SMem (B)").replace("0.049", "49152").replace("0.000", "0"),
        GPU_TRACE.replace("SMem (MB)", "SMem (KiB)").replace("0.049", "48.00"),
        re.sub(r",(?! )", "\t", GPU_TRACE).replace('"', ""),
        f"{SUMMARY}\n{GPU_TRACE}\nProcessing [report.sqlite] with [other.py]...\n{SUMMARY}",
    ],
)
def test_the_gpu_trace_of_nsys_stats_reads_alike_in_every_form(text):
    result = summary(text.encode())
    assert (result["launches"], result["cards"]) == (2, ["T4"])
    kernels = {kernel["label"]: kernel for kernel in result["kernels"]}
    assert kernels["k"]["total_us"] == pytest.approx(89.728)
    launch = [kernels["k"][key] for key in ("grid", "block", "registers", "shared")]
    assert launch == [(4096, 2, 1), (256, 1, 1), 32, 49_152]


def test_a_gpu_trace_of_an_unknown_gpu_asks_for_the_gpu():
    assert "--gpu" in summary(GPU_TRACE.replace("Tesla T4", "Graphics Device").encode())["finding"]


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (GPU_TRACE[:-20], "ends before the kernel's name"),
        (GPU_TRACE.replace("1134711990", "1.13471E+11"), "At launch 1: .*'Start'"),
        (IN_MICROSECONDS.replace("(us)", "(sec)"), "rounded too much"),
        (GPU_TRACE.replace("Duration (ns)", "Duration"), "known unit|'Duration'"),
        (
            "Start (us),Duration (us),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Name\n0,1.234,1,1,1,1,1,1,k",
            "1.234",
        ),
    ],
)
def test_a_gpu_trace_is_refused_rather_than_misread(text, expected_text):
    with pytest.raises(InputError, match=expected_text):
        read_profile(text.encode())


def only_labels(text):
    return re.sub(r' \(\w+_[\w.]+\)"', '"', text)


def only_names(text):
    return re.sub(r'"[^"]* \((\w+_[\w.]+)\)"', r'"\1"', text)


@pytest.mark.parametrize("naming", [str, only_labels, only_names])
def test_all_of_nsight_computes_details_read_like_its_header_metrics(naming):
    text = gzip.decompress((RECORDED / "full_all_label_name.csv.gz").read_bytes()).decode()
    result = summary(naming(text).encode())
    assert (result["launches"], round(result["kernel_us"], 1)) == (8, 548.2)
    assert result["kernels"] == summary(RECORDED / "full_details.csv.gz")["kernels"]


def xla_trace(process):
    name = {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": process}}
    return json.dumps({"traceEvents": [name, {"ph": "X", "name": "fusion", "ts": 0, "dur": 5}]})


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        (xla_trace("/device:GPU:0"), "TensorFlow or JAX.*nsys profile"),
        (xla_trace("/job:localhost/replica:0/task:0/cpu:0 Compute"), "TensorFlow or JAX"),
        ('\n\x8f\x12\x0e/host:metadata"', "TensorFlow or JAX"),
        (SUMMARY, "Nsight Systems summary.*cuda_gpu_trace"),
        ("Start (ns),Duration (ns),Name,Result,CorrID\n", "other than `cuda_gpu_trace`"),
        (" Start (ns)  Duration (ns)  CorrId  GrdX  GrdY\n", "text table.*--format csv"),
        ('"Process ID","Kernel Name","CC","Invocations","Average"\n', "Compute summary"),
        ('"Kernel Name","k",\n"Address","Source"\n', "source or session page"),
        ("  k (8, 1, 1)x(32, 1, 1), Context 1, Stream 7, Device 0\n", "as text.*--csv"),
        ("Name    Self CPU %      Self CPU\n", "summary table.*export_chrome_trace"),
        ("==21== Profiling result:\n", "nvprof"),
        (TESTS / "explore/runs/version_2/own.json", "saved gridstride run.*gridstride import"),
        ('{"format": "gridstride-mix", "op": "cat"}', "mix.*gridstride tune"),
        ('{"tune_params_keys": ["block"]}', "Kernel Tuner.*gridstride import"),
    ],
)
def test_another_format_is_named_with_what_to_do(content, expected_text):
    with pytest.raises(InputError, match=expected_text):
        read_profile(content.encode() if isinstance(content, str) else content)


def test_the_results_of_an_audit_are_recognized(tmp_path):
    export = tmp_path / "audit.csv"
    result = command("audit", EXAMPLES / "profiled_step.json.gz", "--json", "--export", export)
    for content in (result.stdout.encode(), export):
        with pytest.raises(InputError, match="result of an audit"):
            read_profile(content)
