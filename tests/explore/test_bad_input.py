"""Given damaged input, every reader either raises InputError or returns a usable result."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import strategies as st

from gridstride.explore.report.codegen import code_formats_for
from gridstride.explore.report.exports import EXPORTS
from gridstride.explore.report.json_output import launch_json, sweep_json
from gridstride.explore.report.run_report import run_report
from gridstride.explore.report.run_tables import about_table, run_list_table
from gridstride.explore.report.sweep_tables import mix_table
from gridstride.explore.request.axes import AXES, MAX_POINTS
from gridstride.explore.request.source_request import source_tuning_request
from gridstride.explore.request.value_lists import read_values
from gridstride.explore.runs.catalogue import read_any_format
from gridstride.explore.runs.comparison import compare
from gridstride.explore.runs.file import read_run, run_from_document, serialize_run
from gridstride.explore.runs.records.launch_run import LaunchRun
from gridstride.explore.runs.records.recommendation import recommend
from gridstride.explore.runs.summary import summary_of
from gridstride.explore.workloads import EXAMPLES
from gridstride.explore.workloads.kernel_file import (
    description_to_toml,
    read_description,
    read_description_file,
    validate_description,
)
from gridstride.explore.workloads.mix_file import mix_to_json, read_mix
from gridstride.explore.workloads.plans import plan_workload
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops.op import KernelChoice
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.targets.source.expressions import evaluate_expression
from gridstride.pages.widgets.kernel_form import description_from_form, form_from_description
from tests.damage import ODD_TEXTS, damaged, read_or_refused
from tests.explore.runs import samples
from tests.explore.workloads.test_mixes import MIX, cat

VERSION_1 = Path(__file__).with_name("runs") / "version_1"
RESULTS = {
    "Kernel Tuner": samples.CACHE,
    "T4": samples.t4("ms"),
    "NVBench": samples.nvbench(),
    **{file.stem: json.loads(file.read_bytes()) for file in sorted(VERSION_1.glob("*.json"))},
}
RESULTS |= {
    f"{name}, version 2": json.loads(serialize_run(run_from_document(RESULTS[name])))
    for name in ("launch", "mix", "own")
}
MIXES = {"mix": MIX, "trace": {"traceEvents": [cat([[2, 3], [2, 5]], "1"), cat([[4], [4]], at=5)]}}
TRANSPOSE = read_description_file(EXAMPLES / "transpose.toml")
H100 = GPUS["h100"]


def use_run(run):
    run_list_table([summary_of("id", run)]).text_rows()
    report = run_report(run).with_table(about_table(run))
    assert report.finding
    assert all(table.text_rows() for table in report.shown_tables)
    assert all(picture.draw() for picture in report.pictures)
    assert serialize_run(read_run(serialize_run(run))) == serialize_run(run)
    assert all(EXPORTS[name].content(run) for name in ("csv", "t4"))
    if isinstance(run, LaunchRun):
        launch_json(run, {})
    else:
        sweep_json(run, True)
        if (best := recommend(run)) and still_plans(best):
            assert all(each.generate(best) for each in code_formats_for(best))
    if run.points:
        assert not compare(run, run).regressions(0)


def still_plans(best):
    try:
        return best.plan
    except InputError:
        return None


@pytest.mark.parametrize("name", RESULTS)
def test_results(name):
    def read(document):
        return read_any_format(json.dumps(document).encode(), "results.json")

    read_or_refused(damaged(RESULTS[name]), read, use_run, 80)


@pytest.mark.parametrize("name", MIXES)
def test_mixes(name):
    def use(mix):
        assert len(mix_table(mix).text_rows()) == len(read_mix(mix_to_json(mix).encode()).cases)
        assert plan_workload(mix.heaviest.workload, KernelChoice(), H100).per_call

    read_or_refused(damaged(MIXES[name]), lambda d: read_mix(json.dumps(d).encode()), use, 200)


def use_request(request):
    assert request.axes
    description = request.target.require_description()
    again = read_description(description_to_toml(description).encode(), lambda _: None)
    assert again.starting_knobs == description.starting_knobs


def test_kernel_descriptions():
    documents = damaged(tomllib.loads(description_to_toml(TRANSPOSE)))
    read_or_refused(
        documents, lambda d: source_tuning_request(validate_description(d), H100), use_request, 300
    )


def test_the_kernel_form():
    def read(typed):
        field, start, text = typed
        return source_tuning_request(
            description_from_form(form_from_description(TRANSPOSE) | {field: start + text}, {}),
            H100,
        )

    fields = sorted(form_from_description(TRANSPOSE).keys() - {"arguments"})
    typed = st.tuples(*map(st.sampled_from, (fields, ["", "TILE = ", "rows = "], ODD_TEXTS)))
    read_or_refused(typed, read, use_request, 300)


def made_of(*words):
    return st.lists(st.sampled_from(words), max_size=9).map("".join)


def test_size_arithmetic():
    def use(value):
        assert abs(value) < 2**1100

    texts = made_of(*"n0179+-*/%^(),. ", "<<", "ceil(", "min(", "1e9", "999", "f", "\0", "\n")
    read_or_refused(texts, lambda text: evaluate_expression(text, {"n": 1000}), use, 1000)


def test_values_to_sweep():
    def use(values):
        assert 1 <= len(values) <= MAX_POINTS

    texts = made_of(*"019,:^-. ", "..", "/sm", "none", "1e9", "²")
    typed = st.tuples(st.sampled_from([*AXES, "TILE"]), texts)
    read_or_refused(typed, lambda pair: read_values(*pair), use, 500)
