"""Nsight Compute's CSV, as other locales write it and as spreadsheets save it again."""

import csv
import gzip
import io
import re

import pandas as pd
import pytest

from gridstride.explore.audit.formats import read_profile
from gridstride.kernels.errors import InputError
from tests.explore.audit.test_reading import outside, summary

# The thousands separator, the decimal mark, and the digits in each group but the last.
LOCALES = {
    "C": ("", ".", 3),
    "German": (".", ",", 3),
    "German, ungrouped": ("", ",", 3),
    "French": ("\u202f", ",", 3),
    "French, older": ("\u00a0", ",", 3),
    "Swedish": (" ", ",", 3),
    "Swiss": ("\u2019", ".", 3),
    "Swiss, older": ("'", ".", 3),
    "Swiss French": ("\u2019", ",", 3),
    "Indian": (",", ".", 2),
}
DURATION, SHARED = "gpu__time_duration.sum", "launch__shared_mem_per_block_static"


def localized(cell, locale):
    if not (number := re.fullmatch(r"([\d,]+)(?:\.(\d+))?", cell)):
        return cell
    separator, mark, group = LOCALES[locale]
    digits = re.sub(rf"(?<=\d)(?=(\d{{{group}}})*\d{{3}}$)", separator, number[1].replace(",", ""))
    return f"{digits}{mark}{number[2]}" if number[2] else digits


def in_locale(rows, locale):
    """Only metrics follow the locale: an ID and a compute capability do not."""
    is_metric = [name == "Metric Value" or "_" in name for name in rows[0]]
    return [
        [
            localized(cell, locale) if follows else cell
            for cell, follows in zip(row, is_metric, strict=False)
        ]
        for row in rows
    ]


def as_csv(rows, delimiter=",", quoting=csv.QUOTE_ALL):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    return text.getvalue()


def page_of(page, *launches):
    """Each launch is a list of metrics, and each metric is a name, a unit and a value."""
    header = ["ID", "Kernel Name", "CC"]
    if page == "details":
        return [[*header, "Metric Name", "Metric Unit", "Metric Value"]] + [
            [str(number), "k", "9.0", *metric]
            for number, metrics in enumerate(launches)
            for metric in metrics
        ]
    names, units, _ = zip(*launches[0], strict=True)
    return [[*header, *names], ["", "", "", *units]] + [
        [str(number), "k", "9.0", *(value for _, _, value in metrics)]
        for number, metrics in enumerate(launches)
    ]


def durations_us(rows):
    return list(read_profile(as_csv(rows).encode()).durations_us)


METRICS = [
    (DURATION, "ns", "1,289,728"),
    ("launch__grid_size", "", "4,096"),
    ("launch__block_size", "", "1,024"),
    (SHARED, "Kbyte/block", "49.15"),
    ("launch__sm_count", "SM", "132"),
]
SAVED = {
    "by ncu": lambda rows: as_csv(rows).encode(),
    "with semicolons": lambda rows: as_csv(rows, ";", csv.QUOTE_MINIMAL).encode("utf-8-sig"),
    "with tabs": lambda rows: as_csv(rows, "\t", csv.QUOTE_MINIMAL).encode("utf-16"),
    "on Windows": lambda rows: as_csv(rows, ";").replace("\u202f", "\u00a0").encode("cp1252"),
    "from one column": lambda rows: as_csv([[x] for x in as_csv(rows).splitlines()], ";").encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("page", ["details", "raw"])
@pytest.mark.parametrize("locale", LOCALES)
def test_every_locale_gives_the_same_launch(locale, page, saved):
    found = summary(SAVED[saved](in_locale(page_of(page, METRICS), locale)))
    (kernel,) = found["kernels"]
    assert found["kernel_us"] == pytest.approx(1289.728)
    assert (kernel["grid"], kernel["block"]) == ((4096, 1, 1), (1024, 1, 1))
    assert (kernel["shared"], found["cards"]) == (49_152, ["sm_90 (132 SMs)"])


@pytest.mark.parametrize("page", ["details", "raw"])
@pytest.mark.parametrize("locale", ["German", "French", "Swiss", "Indian"])
def test_a_real_file_reads_alike_in_every_locale(locale, page):
    file = outside(f"nsight_compute_{page}_h100.csv.gz")
    with gzip.open(file, "rt") as text:
        rows = list(csv.reader(text))
    assert summary(as_csv(in_locale(rows, locale)).encode()) == summary(file)


@pytest.mark.parametrize("page", ["details", "raw"])
@pytest.mark.parametrize(
    ("unit", "value", "other", "expected_us"),
    [
        ("ns", "89.728", ("a__b", "%", "3,25"), 89.728),
        ("ns", "89.728", ("a__b", "", "7"), 89.728),  # nanoseconds are whole
        ("nsecond", "89,728", ("a__b", "", "7"), 89.728),
        ("us", "6,432", ("a__b", "%", "0,125"), 6.432),
        ("us", "6,432", ("a__b", "%", "3.25"), 6432),
        ("us", "6.432", ("a__b", "", "1.980.000"), 6432),
        ("us", "6.432", ("launch__grid_size", "", "4,096"), 6.432),
        ("us", "6,432", (SHARED, "Kbyte/block", "49,152"), 6.432),  # no block has 49 MB
        ("us", "6.43", ("launch__tpc_enabled", "", "0,1"), 6.43),  # a list
        ("us", "6.432000", ("a__b", "", "1.980.000"), 6.432),  # printed without the locale
        ("ns", "1,5E+09", ("a__b", "", "7"), 1_500_000),
    ],
)
def test_other_values_tell_what_a_separator_means(page, unit, value, other, expected_us):
    rows = page_of(page, [(DURATION, unit, value), other])
    assert durations_us(rows) == pytest.approx([expected_us])


def test_a_later_launch_can_tell_what_the_first_one_means():
    rows = page_of("raw", [(DURATION, "us", "6,432")], [(DURATION, "us", "2,5")])
    assert durations_us(rows) == [6.432, 2.5]


@pytest.mark.parametrize("page", ["details", "raw"])
@pytest.mark.parametrize(
    ("unit", "value", "other", "named"),
    [
        ("us", "6.432", "7", ["6.432", "6432"]),
        ("us", "6,432", "1 024", ["6.432", "6432"]),
        # A spreadsheet in another locale took these for numbers, and wrote them back changed.
        ("us", "6.432.000", "1,980,000", ["6.432.000", "1,980,000"]),  # was 6.432000
        ("us", "6.432.000", "0.014540", ["6.432.000", "0.014540"]),
        ("ns", "89.72", "3,25", ["89.72"]),  # was 89.720
        ("ns", "89,72", "7", ["89,72"]),  # was 89,720
        ("us", "Jun 43", "7", ["Jun 43"]),  # was 6.43
    ],
)
def test_an_ambiguous_or_changed_value_is_named_with_the_fix(page, unit, value, other, named):
    with pytest.raises(InputError, match="LC_ALL=C ncu") as refusal:
        durations_us(page_of(page, [(DURATION, unit, value), ("a__b", "", other)]))
    assert all(text in str(refusal.value) for text in named)


def test_pandas_can_save_it_again_with_decimal_commas():
    rows = page_of("details", [(DURATION, "us", "6.43")], [(DURATION, "us", "2")])
    table = pd.read_csv(io.StringIO(as_csv(rows))).astype({"ID": float})
    assert list(read_profile(table.to_csv(sep=";", decimal=",").encode()).durations_us) == [6.43, 2]


@pytest.mark.parametrize("locale", LOCALES)
def test_a_launch_whose_id_has_a_separator_is_not_dropped(locale):
    rows = page_of("details", [(DURATION, "us", "2")], [(DURATION, "us", "3")])
    rows[-1][0] = localized("1000", locale)
    assert durations_us(rows) == [2, 3]
