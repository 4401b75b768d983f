"""What is installed where: on Windows, on a hosted notebook, and in CI."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from gridstride.kernels.runtime.nvcc import NVCC_INSTALL_HINT

ROOT = Path(__file__).parents[1]


def on_windows(before, program):
    """Run a program that finds itself on Windows, once other libraries have been imported."""
    windows = "import sys; sys.platform = 'win32'; sys.modules['resource'] = None"
    command = [sys.executable, "-P", "-c", "\n".join([before, windows, program])]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("words", [["doctor"], ["run", "fill", "--shape", "9"], ["app", "--help"]])
def test_on_windows_the_command_asks_for_wsl(words):
    program = f"sys.argv[1:] = {words}; runpy.run_module('gridstride', run_name='__main__')"
    done = on_windows("import runpy, subprocess, tempfile, ctypes, uuid", program)
    assert (done.returncode, "WSL" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_on_windows_each_python_function_asks_for_wsl():
    program = """
import gridstride
for name in ("tune", "measure", "regrid", "check", "audit"):
    try:
        getattr(gridstride, name)
    except gridstride.DeviceError as error:
        print(error)
"""
    assert on_windows("", program).stdout.count("needs WSL") == 5


@pytest.mark.parametrize("script", ["app.py", "pages/limits.py"])
def test_on_windows_the_app_asks_for_wsl_even_through_a_deep_link(script):
    before = (
        "from streamlit.testing.v1 import AppTest\n"
        "AppTest.from_string('import streamlit as st; st.error(1)', default_timeout=60).run()"
    )
    program = f"""
app = AppTest.from_file({str(ROOT / script)!r}, default_timeout=60)
for _ in range(2):  # a reload says it again
    print(app.run().error[0].value, len(app.exception))
"""
    assert len(re.findall(r"needs WSL.* 0\n", on_windows(before, program).stdout)) == 2


def test_streamlit_is_held_to_the_minor_version_that_the_pages_are_tested_with():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    (allowed,) = (Requirement(line).specifier for line in lines if line.startswith("streamlit"))
    tested = Version(version("streamlit"))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}.0" not in allowed


def test_the_hint_for_nvcc_installs_the_packages_of_the_nvcc_extra():
    lines = (ROOT / "requirements-nvcc.txt").read_text().splitlines()
    extra = [Requirement(line) for line in lines if not line.startswith("#")]
    hinted = dict(re.findall(r'"([\w-]+)==(\d+)\.\*"', NVCC_INSTALL_HINT))
    assert set(hinted) == {requirement.name for requirement in extra}
    for requirement in extra:
        assert hinted[requirement.name] in requirement.specifier


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_ci_installs_pytorch_and_triton_before_it_tests(tmp_path):
    targets = re.findall(r"^make (\S+)", (ROOT / ".ci/run").read_text(), re.M)
    command = ["make", "--dry-run", f"VENV={tmp_path}", *targets]
    before_tests = subprocess.check_output(command, cwd=ROOT, text=True).partition("bin/pytest")[0]
    files = re.findall(r"pip install .*--requirement (\S+)", before_tests)
    lines = [line for file in files for line in (ROOT / file).read_text().splitlines()]
    assert {"torch", "triton"} <= {Requirement(x).name for x in lines if not x.startswith("#")}


@pytest.mark.install
@pytest.mark.parametrize(
    ("hosts_builds", "kept"),
    [
        (["cupy-cuda13x"], "cupy-cuda13x"),
        (["cupy-cuda12x==14.0.1"], "cupy-cuda12x"),
        (["cupy-cuda13x", "cupy-cuda12x"], "cupy-cuda13x"),
    ],
    ids=["CUDA 13", "CUDA 12", "both"],
)
def test_the_notebook_leaves_one_working_cupy(hosts_builds, kept, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    uv = Path(sys.executable).with_name("uv"), "--system-certs", "--quiet"
    python = tmp_path / "host/bin/python"
    run(*uv, "venv", "--python", sys.executable, "host")
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    not_cuda = [line for line in lines if line[:1].isalpha() and "darwin" not in line]
    # uv is much faster than the notebook's pip, which is left only the CUDA packages to choose.
    run(*uv, "pip", "install", "--python", python, "pip", "ipython", *not_cuda)
    for build in hosts_builds:
        run(*uv, "pip", "install", "--python", python, "--no-deps", build)
    (tmp_path / "gridstride").symlink_to(ROOT)
    cells = json.loads((ROOT / "examples/tuning.ipynb").read_text())["cells"]
    (cell,) = (cell for cell in cells if cell["id"] == "install")
    (tmp_path / "cell.ipy").write_text("".join(cell["source"]))
    run(python, "-m", "IPython", "cell.ipy")

    listed = json.loads(run(*uv[:2], "pip", "list", "--python", python, "--format=json"))
    builds = {x["name"]: x["version"][:4] for x in listed if x["name"].startswith("cupy")}
    assert builds == {kept: "14.2"}
    asked = "import cupy; print(cupy.cuda.driver.get_build_version() // 1000)"
    assert f"cupy-cuda{run(python, '-c', asked).strip()}x" == kept
    example = ROOT / "examples/saxpy.toml"
    compiled = run(python.with_name("gridstride"), "compile", "--gpu", "t4", "--json", example)
    assert json.loads(compiled)["ok"]
