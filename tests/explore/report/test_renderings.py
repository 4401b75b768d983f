"""A terminal, a page, Python and an HTML file all show the same report of a run."""

import html
import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from gridstride.explore.api.display import ReportDisplay
from gridstride.explore.report.run_report import run_report
from gridstride.explore.runs.catalogue import read_any_format
from gridstride.explore.runs.file import read_run
from gridstride.explore.runs.records.imported_run import ImportedRun
from gridstride.kernels.runtime.statistics import Interval
from tests.explore.runs import samples
from tests.pages.driving import opened, tables_of, text_of
from tests.terminal import gridstride

STORED = Path(__file__).parents[1] / "runs"
FILES = {
    "launch": "version_1/cpu.json",
    "sweep": "version_2/sweep.json",
    "mix": "version_1/mix.json",
    "import": "version_2/imported.json",
    "rule": "version_2/rule_op.json",
}
RUN_ID = "0123456789ab"


def stored_run(name):
    return read_run((STORED / FILES[name]).read_bytes())


def squeezed(text):
    """Drop what the renderings lay out differently: white space, escapes and code marks."""
    return re.sub(r"[\s`\\]", "", text)


def text_in_html(source):
    return html.unescape(re.sub(r"<script.*?</script>|<[^>]*>", "", source, flags=re.DOTALL))


def text_on_page(report):
    page = opened("runs", run=RUN_ID)
    for table in report.tables:
        page.session_state[f"{table.id}-{RUN_ID}"] = True  # which unfolds it
        page.session_state[f"{table.id}-launch"] = True
        page.session_state[f"{table.id}-rule"] = True
    page.run()
    texts = [text_of(page), *(f"{metric.label}: {metric.value}" for metric in page.metric)]
    texts += [block.label for block in page.expander]
    for columns in tables_of(page).values():
        texts += map("".join, zip(*columns.values(), strict=True))
    return " ".join(texts)


@pytest.mark.parametrize("name", FILES)
def test_every_rendering_has_the_same_finding_notes_and_tables(name, store):
    store.save(RUN_ID, stored_run(name).with_changes(disturbances=["The GPU was throttled."]))
    run = store.open(RUN_ID)
    report = run_report(run)
    result = ReportDisplay(partial(run_report, run))
    plain_texts = {"terminal": gridstride("runs show", RUN_ID).stdout, "repr": repr(result)}
    rich_texts = {
        "page": text_on_page(report),
        "notebook": text_in_html(result._repr_html_()),
        "file": text_in_html(gridstride("export --format html", RUN_ID).stdout),
    }
    assert report.metrics
    assert report.shown_tables
    for rendering, text in (plain_texts | rich_texts).items():
        expected = [*report.note_texts(), "The GPU was throttled."]
        metrics = report.metrics
        if rendering == "page":
            # A page lays the finding out in parts, and leaves this count to the summary.
            expected += re.split(r"[.:] ", report.finding)
            metrics = [metric for metric in metrics if metric.id != "evaluated"]
        else:
            expected.append(report.finding)
        expected += [f"{metric.label}: {metric.text}" for metric in metrics]
        for table in report.shown_tables:
            if table.prominence != "appendix" or rendering in rich_texts:
                expected += [table.title, *map("".join, [table.headings, *table.text_rows(20)])]
        shown = squeezed(text)
        assert [part for part in expected if squeezed(part) not in shown] == [], rendering


def test_a_table_keeps_the_types_of_its_values():
    run = stored_run("sweep")
    table = run_report(run).table("all")
    assert table.values("latency_us") == [point.latency_us.value for point in run.points]
    assert table.values("samples") == [point.samples for point in run.points]
    assert all(isinstance(value, Interval) for value in table.values("interval_us"))


def test_a_knob_may_have_the_same_name_as_a_column(store):
    cache = json.dumps(samples.CACHE).replace("block_size_x", "mean")
    run = read_any_format(cache.encode(), "cache.json")
    assert isinstance(run, ImportedRun)
    report = run_report(run)
    tied = report.table("tied")
    assert tied.headings.count("mean") == 2
    assert (tied.values("axis:mean"), tied.values("latency_us")) == ([64], [500])
    store.save(RUN_ID, run)
    assert squeezed("".join(tied.text_rows()[0])) in squeezed(text_on_page(report))


def test_printing_a_report_imports_neither_plotly_nor_pandas(store):
    program = (
        "import sys; from gridstride.cli import main; "
        f"main(['runs', 'show', {str(STORED / FILES['sweep'])!r}], standalone_mode=False); "
        "assert not {'plotly', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
