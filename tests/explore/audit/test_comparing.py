"""Comparing two profiles."""

import csv

import pytest

import gridstride
from gridstride.explore.audit.analysis import audit_profile
from gridstride.explore.audit.comparison import compare_audits
from gridstride.explore.audit.formats import read_profile
from gridstride.explore.report.audit_report import audit_report
from tests.explore.audit.profiles import kernel, operator, trace
from tests.terminal import answer, refusal

SIZES = (64, 128, 256, 512)


def launches(blocks, sizes=None, dur=50):
    """Launch one kernel with each number of blocks, on an input of each size if any are given."""
    callers = [operator("aten::relu", [[size]]) for size in sizes or ()] or [None] * len(blocks)
    return [
        kernel("k", (count, 1, 1), dur=dur, by=by)
        for count, by in zip(blocks, callers, strict=True)
    ]


def audit_of(kernels):
    return audit_profile(read_profile(trace(kernels)))


def compared(earlier, later):
    (change,) = compare_audits(audit_of(earlier), audit_of(later))
    pairs = [(item.before.probe.blocks, item.after.probe.blocks) for item in change.launch_changes]
    return change.status, sorted(pairs)


DOUBLED = "changed", [(64, 128), (128, 256), (256, 512), (512, 1024)]


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        (launches(SIZES, SIZES), launches((1024, 512, 256, 128), SIZES[::-1]), DOUBLED),
        (launches(SIZES), launches((128, 256, 512, 1024)), DOUBLED),
        (launches(SIZES, SIZES), launches((128, 256, 512, 1024)), DOUBLED),
        (launches(SIZES) * 2, launches((128, 256, 512, 1024)) * 3, DOUBLED),
        (launches(SIZES), launches((64, 128, 128, 128)), ("changed", [(256, 128), (512, 128)])),
        (launches((1, 2), (8, 9)), launches((2, 1), (8, 9)), ("changed", [(1, 2), (2, 1)])),
        (launches((1, 2), (8, 9)), launches((1, 5), (8, 99)), ("other_shapes", [])),
        (launches(SIZES), launches((7, 128, 256)), ("unpaired", [])),
        (launches(SIZES), launches(SIZES[::-1]) * 2, ("same", [])),
    ],
)
def test_launches_are_paired_only_if_they_do_the_same_work(earlier, later, expected):
    assert compared(earlier, later) == expected


@pytest.fixture
def files(tmp_path):
    """One kernel's grid doubles, another takes much longer, and a third disappears."""
    earlier = [*launches([64], [64]), kernel("slower", dur=10), kernel("gone")]
    later = [*launches([128], [64], dur=49), kernel("slower", dur=9000)]
    (tmp_path / "old.json").write_bytes(trace(earlier))
    (tmp_path / "=new.json").write_bytes(trace(later))
    return tmp_path / "=new.json", tmp_path / "old.json"


def test_changed_launches_come_first_and_are_named(files):
    later, earlier = files
    result = answer("audit", later, "--against", earlier)
    assert [change["name"] for change in result["changes"]] == ["k", "slower", "gone"]
    (change,) = result["changed_launches"]
    assert (change["shapes"], change["launches"]) == ("[64]", 1)
    assert (change["before"]["grid"], change["after"]["mean_us"]) == ([64, 1, 1], 49)
    assert "changed for k, out of the 2 kernels" in repr(gridstride.audit(later, against=earlier))


@pytest.mark.parametrize("suffix", ["csv", "html", "md"])
def test_every_export_has_the_changed_launches_and_names_both_files(files, suffix):
    later, earlier = files
    export = later.with_name(f"out.{suffix}")
    gridstride.audit(later, against=earlier).export(export)
    text = export.read_text("utf-8-sig")
    for expected in ("64 blocks of 256, 32 registers → 128 blocks", "=new.json", "old.json"):
        assert expected in text
    if suffix == "csv":
        first, _, gone = csv.DictReader(text.splitlines())
        assert (first["name"], first["file"]) == ("k", "'=new.json")
        assert (gone["launches"], gone["earlier_us"]) == ("0", "100.0")


def test_times_and_grids_sort_by_value():
    report = audit_report(audit_of(launches([2048], dur=9000)), audit_of(launches([64])), 10)
    numbers = {
        (table.id, column.key): column.number(table.records[0])
        for table in report.shown_tables
        for column in table.columns
    }
    for table in ("changes", "changed_launches"):
        assert (numbers[table, "before_us"], numbers[table, "after_us"]) == (50, 9000)
    assert numbers["kernels", "launch"] == 2048


def test_an_unreadable_earlier_profile_is_named_as_the_cause(files):
    later, earlier = files
    earlier.write_text("hello")
    assert "The earlier profile (--against)" in refusal("audit", later, "--against", earlier)
