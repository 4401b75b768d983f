"""The limits on what the server saves for each person."""

import os
import time
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from gridstride.kernels.errors import InputError
from gridstride.pages.widgets import drafts, saved_work
from gridstride.pages.widgets.saved_work import Quota, SavedWork
from tests.pages.driving import opened

TEXT = TypeAdapter(str)
SMALL = Quota(typed=20_000, one_upload=10_000, all_uploads=25_000)


def small_work(secret):
    return replace(SavedWork.of_visitor(secret), quota=SMALL)


def test_text_past_the_quota_is_refused_and_nothing_is_lost():
    work = small_work("a")
    work.write("first", "x" * 15_000)
    with pytest.raises(InputError):
        work.write("second", "y" * 15_000)
    assert work.read("first", TEXT) == "x" * 15_000
    work.write("first", "z" * 19_000)  # the value that it replaces does not count
    small_work("b").write("second", "y" * 15_000)


def test_tiny_values_count_as_the_disk_blocks_that_they_fill():
    work = small_work("a")
    for number in range(4):
        work.write(f"key.{number}", "")
    with pytest.raises(InputError):
        work.write("one more", "")


def test_uploads_evict_only_the_oldest_uploads_of_visitors():
    SavedWork.of_owner().write_upload("file", "owners", b"o")
    small_work("a").write("answer", "42")
    for secret in "abc":
        small_work(secret).write_upload("file", f"{secret}\n.csv", b"\n" * 9000)
        os.utime(small_work(secret).folder / "file.upload", (ord(secret), ord(secret)))
    assert small_work("a").read_upload("file") is None
    assert small_work("b").read_upload("file") == ("b\n.csv", b"\n" * 9000)
    assert small_work("a").read("answer", TEXT) == "42"
    assert SavedWork.of_owner().read_upload("file") == ("owners", b"o")


def test_an_upload_that_is_too_large_does_not_leave_the_previous_one_to_be_restored():
    work = small_work("a")
    work.write_upload("file", "old", b"x")
    with pytest.raises(InputError):
        work.write_upload("file", "new", b"x" * 10_001)
    assert work.read_upload("file") is None


def test_new_visitors_displace_only_expired_work(monkeypatch):
    monkeypatch.setattr(saved_work, "MAX_VISITORS", 2)
    long_ago = time.time() - (saved_work.VISITOR_EXPIRY_DAYS + 1) * 86_400
    for secret in ("returns", "gone"):
        small_work(secret).write("answer", "42")
    with pytest.raises(InputError):
        small_work("new").write("answer", "42")
    for secret in ("returns", "gone"):
        os.utime(small_work(secret).folder, (long_ago, long_ago))
    small_work("returns").mark_visited()
    small_work("new").write("answer", "42")
    answers = [small_work(secret).read("answer", TEXT) for secret in ("returns", "gone", "new")]
    assert answers == ["42", None, "42"]


def test_other_accounts_cannot_read_saved_work():
    work = SavedWork.of_owner()
    work.write("../source", "secret")
    (file,) = work.folder.iterdir()
    assert [path.stat().st_mode & 0o77 for path in (file, work.folder)] == [0, 0]


def save_kernel(code):
    page = opened("kernel")
    page.session_state["custom.code"] = code
    page.run()


@pytest.mark.parametrize(
    "damage", [b"", b"\xff\xfe", b"[]", b'{"texts": 3}', b"[" * 100_000], ids=range(5)
)
def test_a_damaged_draft_is_passed_over(damage):
    save_kernel("// sound")
    (SavedWork.of_owner().folder / "draft.kernel.0badc0de.json").write_bytes(damage)
    page = opened("kernel", draft="0badc0de")
    assert page.session_state["custom.code"] == "// sound"


def test_only_the_latest_drafts_are_kept(monkeypatch):
    monkeypatch.setattr(drafts, "MAX_DRAFTS", 2)
    for number in range(3):
        save_kernel(f"// {number}")
    work = SavedWork.of_owner()
    saved = [work.read(key, TypeAdapter(dict)) for key in work.keys("draft.")]
    assert [draft["texts"]["code"] for draft in saved] == ["// 2", "// 1"]
