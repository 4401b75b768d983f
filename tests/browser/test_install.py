"""Installed outside the checkout, and without any CUDA package, as on macOS."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from benchmarks.browsing import run_app_server
from gridstride.explore.commands.doctor import Installation, diagnose_cuda
from gridstride.explore.lessons import LESSONS
from gridstride.pages.widgets.navigation import TITLES
from tests.browser.driving import expect, expect_every_chart_drawn, press

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[2]


def output(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def uv(*words, cwd):
    return output(Path(sys.executable).with_name("uv"), "--system-certs", *words, cwd=cwd)


def install(folder, *words):
    uv("pip", "install", "--quiet", "--python", "bin/python", *words, cwd=folder)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    uv("venv", "--quiet", "--python", sys.executable, ".", cwd=folder)
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    install(folder, *(line for line in lines if line[:1].isalpha() and "darwin" not in line))
    # This builds the wheel from the source distribution, so a file that either one lacks is missed.
    uv("build", "--quiet", "--out-dir", "dist", ROOT, cwd=folder)
    install(folder, "--no-deps", *folder.glob("dist/*.whl"))
    return folder / "bin/gridstride"


def test_only_gridstride_is_installed_and_a_git_url_gives_the_same_files(installed, tmp_path):
    """So that what is shown below of the wheel holds for both."""
    (wheel,) = installed.parents[1].glob("dist/*.whl")
    files = set(zipfile.ZipFile(wheel).namelist())
    assert {name.partition("/")[0].partition("-")[0] for name in files} == {"gridstride"}
    assert not list(installed.parents[1].glob("lib/*/site-packages/cupy*"))
    from_git = ["--no-deps", "--target", tmp_path, f"git+{ROOT.as_uri()}"]
    install(installed.parents[1], *from_git)
    found = {str(f.relative_to(tmp_path)) for f in tmp_path.glob("gridstride/**/*") if f.is_file()}
    assert found == {name for name in files if name.startswith("gridstride/")}


def resolved(folder, *requirements):
    (folder / "in.txt").write_text("\n".join(requirements))
    flags = ["--quiet", "--no-header", "--no-annotate", "--python-platform=x86_64-manylinux_2_28"]
    text = uv("pip", "compile", *flags, "--python", sys.executable, "in.txt", cwd=folder)
    return dict(line.split("==") for line in text.split())


@pytest.mark.parametrize(
    "version", ["2.6", "2.8", "2.9", "2.10", "2.11", ""], ids=lambda v: v or "newest"
)
def test_it_resolves_beside_pytorch_and_leaves_its_cuda_packages_as_they_were(version, tmp_path):
    """Only metadata is fetched."""
    torch = f"torch=={version}.*" if version else "torch"
    alone = resolved(tmp_path, torch)
    together = resolved(tmp_path, torch, (ROOT / "requirements.txt").read_text())
    theirs = {k: v for k, v in alone.items() if k.startswith(("torch", "triton", "nvidia", "cuda"))}
    assert theirs.items() <= together.items()
    assert together["cupy-cuda12x"].startswith("14.2.")
    # Of each, the newest is the one that is found.
    nvrtc, headers = (
        max(v for k, v in together.items() if k.startswith(f"nvidia-cuda-{name}")).split(".")[:2]
        for name in ("nvrtc", "runtime")
    )
    assert nvrtc == headers
    here = Installation("linux", (13, 0), together, ".".join(nvrtc))
    assert not any(check.fix for check in diagnose_cuda(here))


def test_commands_work_from_any_folder(installed, tmp_path):
    (tmp_path / "kernels.py").write_text("raise SystemExit('the wrong kernels')")
    ran, estimated = (
        json.loads(output(installed, job, "pad", "--shape", "4,64,64", "--json", cwd=tmp_path))
        for job in ("run", "estimate")
    )
    assert (ran["verified"], ran["source"], estimated["source"]) == (True, "measured", "estimated")


@pytest.mark.parametrize("name", TITLES)
def test_each_page_is_served_as_a_first_deep_link_even_with_no_compiler(installed, visit, name):
    query = {"lessons": "?chapter=restrict", "kernel": "?example=saxpy"}.get(name, "")
    with run_app_server(program=[installed], CXX="no-such-compiler") as fresh:
        page = visit(name + query, owner=True, at=fresh)
        if name == "kernel":
            expect(page.locator(".st-key-verdict-top")).to_contain_text("gridstride doctor")
            return
        if name == "exercises":
            press(page, "Check")
            expect(page.get_by_text("gridstride doctor")).to_be_visible()
            return
        if name == "lessons":
            press(page, LESSONS["restrict"].answers[0])
            expect(page.get_by_text("ld.global.nc").first).to_be_visible()
        expect_every_chart_drawn(page)
        expect(page.get_by_role("link", name="Runs")).to_be_visible()
