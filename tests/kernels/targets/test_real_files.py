"""Files as they lie in a repository."""

import pytest

from gridstride.explore.workloads.kernel_file import read_description_file
from gridstride.kernels.errors import InputError
from gridstride.kernels.files import cache_folder
from gridstride.kernels.runtime import compiling, user_programs
from gridstride.kernels.runtime.compiling import compile_cached, compile_in_parallel
from gridstride.kernels.runtime.nvcc import find_nvcc
from gridstride.kernels.targets.source.building import build_kernel, check_constants_have_effect
from gridstride.kernels.targets.source.source_unit import SourceUnit, source_for_config
from tests.kernels.targets.describing import SAXPY, saxpy
from tests.terminal import answer, gridstride, refusal

needs_nvcc = pytest.mark.skipif(not find_nvcc(), reason="needs a toolkit's nvcc, or the extra")

PROGRAM = """
#include <algorithm>
#include <time.h>
#include <helpers.h>
#include "../detail/sizes.cuh"
namespace demo {
__constant__ float taps[TAPS];
template <class T, unsigned BLOCK_SIZE>
__global__ void smooth(T* d_Dst, T* d_Src, uint count, int seed) {
  __shared__ T kept[BLOCK_SIZE];
  kept[threadIdx.x] = d_Src[count] * taps[seed];
  __syncthreads();
  *d_Dst = twice(kept[count]);
}
static __global__ void clear(float* x) { *x = 0; }
}
int main() { demo::clear<<<1, 1>>>(nullptr); return std::max(0, int(time(nullptr))); }
"""


@pytest.fixture
def program(tmp_path):
    files = {
        "repo/.git/HEAD": "",
        "repo/Common/helpers.h": "template <class T> __device__ T twice(T x) { return x + x; }",
        "repo/detail/sizes.cuh": '#pragma once\n#include "taps.h"',
        "repo/detail/taps.h": "#define TAPS 9",
        "repo/my $(demo)/smooth.cu": PROGRAM,
    }
    for name, text in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "cp1252", newline="\r\n")
    return path


@needs_nvcc
def test_a_program_with_host_code_lists_its_kernels_and_is_described(program):
    listed = answer("compile --gpu a100", program)["kernels"]
    assert [kernel["name"] for kernel in listed] == ["demo::clear", "demo::smooth<float, 256>"]
    assert all(kernel["registers"] > 0 for kernel in listed)
    assert gridstride("init --gpu a100", program).exit_code == 0
    description = read_description_file(file := program.with_suffix(".toml"))
    assert description.kernel == "demo::smooth<float, block>"
    assert [x.role or x.value for x in description.arguments_and_globals] == [
        "out",
        "in",
        "count",
        "2",
        "in",
    ]
    assert list(description.headers) == ["../detail/sizes.cuh", "../detail/taps.h"]
    assert len(file.read_text().splitlines()) <= 20
    assert answer("compile --gpu a100", file)["static_shared"] == 1024
    assert "exists" in refusal("init", program)
    assert "gridstride init" in refusal("tune", program)


def test_without_nvcc_host_code_names_the_package_to_install(monkeypatch):
    monkeypatch.setattr(user_programs, "find_nvcc", lambda: None)
    monkeypatch.setattr(compiling, "find_nvcc", lambda: None)
    monkeypatch.setattr(compiling, "is_compile_process", lambda: True)  # so that the patches apply
    for code in (f"{SAXPY} int main() {{}}", f"#include <algorithm>\n{SAXPY}"):
        assert "nvidia-cuda-nvcc" in build_kernel(SourceUnit(code, "saxpy"), 86).errors[0].text


def test_undefined_constants_are_guessed_with_a_note_but_a_typo_is_an_error(tmp_path):
    (file := tmp_path / "k.cu").write_text("__global__ void k(int* x) { x[block_size_x] = 1; }")
    assert "block_size_x = 16" in answer("compile --gpu t4", file)["notes"][0]
    assert answer("compile --gpu t4 -Dblock_size_x=4", file)["notes"] == []
    file.write_text("__global__ void k(int* x) {\n x[idx] = 1; }")
    assert answer("compile --gpu t4", file, status=1)["messages"][0]["line"] == 2


@pytest.mark.parametrize("suffix", [pytest.param(".ptx", marks=needs_nvcc), ".cubin"])
def test_ptx_and_cubins(tmp_path, suffix):
    result = compile_cached(SourceUnit(SAXPY).program, 80)
    (file := tmp_path / f"k{suffix}").write_bytes(
        result.ptx.encode() if suffix == ".ptx" else result.cubin
    )
    assert answer("compile --gpu a100", file)["kernels"][0]["registers"] == result.registers[0]
    gridstride("init --gpu a100", file)
    assert answer("compile --gpu rtx3090", described := file.with_suffix(".toml"))["ok"]
    assert answer("compile --gpu h100", described, status=suffix == ".cubin")["ok"] == (
        suffix == ".ptx"
    )
    file.write_bytes(file.read_bytes()[:900])
    assert gridstride("compile --gpu a100", file).exit_code in (1, 2)


DECLARED = {
    "macro": "#define SIZE 8 // the usual",
    "guarded macro": "#ifndef SIZE\n#define SIZE (4 * \\\n 2)\n#endif",
    "constexpr": "constexpr int OTHER = 1, SIZE = OTHER * (4 + 4);",
    "const": "static const unsigned SIZE = 8;",
    "enum": "enum { SIZE = 8 };",
    "nothing": "// #define SIZE 8",
}
SHARING = "__global__ void k(int* x) { __shared__ volatile int s[SIZE]; s[*x] = 1; *x = s[x[1]]; }"


@pytest.mark.parametrize("how", [*DECLARED, "template", "header"])
def test_a_swept_name_takes_effect(how):
    code, kernel, headers = f"{DECLARED.get(how)}\n{SHARING}", "k", ()
    if how == "template":
        code, kernel = f"template <int SIZE = 8> {SHARING}", "k<SIZE>"
    if how == "header":
        code, headers = f'#include "a/b.h"\n{SHARING}', (("a/b.h", DECLARED["macro"]),)
    source = SourceUnit(code, headers=headers).specialize(kernel, {"SIZE": 100})
    assert build_kernel(source, 90).static_shared == 400
    assert source.text.count("\n") == code.count("\n")


@pytest.mark.parametrize(
    ("before", "fragment"),
    [
        ("#define STEP 1\n", "Check the spelling"),
        ("template <int STEP = 1>", "add it to the kernel's name"),
    ],
)
def test_a_swept_constant_with_no_effect_is_rejected(before, fragment):
    fields = {"constants": {"STEP": 1}, "sweep": {"STEP": [1, 2]}}
    kernel = "saxpy<>" if "template" in before else "saxpy"
    with pytest.raises(InputError, match=fragment):
        check_constants_have_effect(
            saxpy(code=before + SAXPY, kernel=kernel, **fields), lambda x: build_kernel(x, 90)
        )
    check_constants_have_effect(
        saxpy(code=SAXPY.replace("a * x", "STEP * x"), **fields), lambda x: build_kernel(x, 90)
    )


def test_a_changed_header_in_a_folder_is_compiled_anew(tmp_path, monkeypatch):
    source = SourceUnit(f"#include <size.h>\n{SHARING}", "k", folders=(str(tmp_path),))
    for moment, size in enumerate((10, 20)):
        monkeypatch.setattr(
            "gridstride.kernels.targets.source.source_unit.monotonic", lambda at=moment: 9 * at
        )
        (tmp_path / "size.h").write_text(f"#define SIZE {size}")
        assert build_kernel(source, 90).static_shared == 4 * size


def test_variants_compile_side_by_side_and_one_may_fail():
    programs = [SourceUnit(SHARING).specialize("k", {"SIZE": size}).program for size in (7, -1)]
    compile_in_parallel(programs, [], 89)
    assert [bool(compile_cached(program, 89).cubin) for program in programs] == [True, False]


@pytest.mark.parametrize(
    "option", ["-ccbin=/bin/sh", "-DX=$(id)", "--run", "-Xcompiler=-fplugin=x"]
)
def test_options_that_could_run_a_program_are_refused(option):
    with pytest.raises(InputError, match="is not allowed"):
        saxpy(options=[option])


@pytest.mark.parametrize(
    "name", ["/etc/x.h", "../" * 7 + "x.h", "a/../../x.h", "kernel.cu", ".ptx"]
)
def test_a_header_cannot_be_written_outside_its_folder(name):
    with pytest.raises(InputError, match="not a valid header path"):
        saxpy(headers={name: ""})


def test_options_reach_the_compiler():
    description = saxpy(code=SAXPY.replace("a * x[i]", "sinf(x[i])"), options="--use_fast_math")
    assert (
        "sin.approx"
        in build_kernel(source_for_config(description, description.starting_knobs), 90).ptx
    )


def test_init_ties_the_block_to_its_constant(tmp_path):
    code = "__global__ void k(int* x) { x[blockIdx.x * block_size_x + threadIdx.x] = 1; }"
    (file := tmp_path / "k.cu").write_text(code)
    gridstride("init --gpu t4", file)
    assert 'block = ["block_size_x"]' in file.with_suffix(".toml").read_text()


def test_init_uses_the_files_template_arguments_or_asks_if_its_guess_fails(tmp_path):
    code = (
        "template <int BLOCK> __global__ void k(float* x) {"
        " __shared__ float s[BLOCK][BLOCK]; s[threadIdx.x][1] = *x; *x = s[1][1]; }"
    )
    (file := tmp_path / "k.cu").write_text(code)
    assert "were guessed as 'k<256>'" in refusal("init --gpu t4", file)
    file.write_text(f"{code}\ntemplate __global__ void k<16>(float*);")
    gridstride("init --gpu t4", file)
    # The file's instance fits only 16 threads, so its argument is recognised as the block size.
    text = file.with_suffix(".toml").read_text()
    assert 'kernel = "k<block>"' in text
    assert "start = { block = 16 }" in text


def test_init_leaves_room_for_n_rows(tmp_path):
    code = "__global__ void rows(const float* x, float* y, int n, int cols) {"
    code += """int row = blockIdx.x;
      for (int i = threadIdx.x; row < n && i < cols; i += blockDim.x)
        y[row * cols + i] = x[row * cols + i]; }"""
    (file := tmp_path / "rows.cu").write_text(code)
    assert gridstride("init", file).exit_code == 0
    assert file.with_suffix(".toml").read_text().count('length = "n * cols"') == 2


def test_an_urgent_compile_does_not_wait_for_background_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSTRIDE_HOME", str(tmp_path))
    *later, now = (SourceUnit(f"{SAXPY}// {n}").specialize("saxpy", {}).program for n in range(300))
    compile_in_parallel([], later, 86)
    compile_in_parallel([now], [], 86)
    assert compile_cached(now, 86).cubin
    assert 0 < len(list(cache_folder("gpu").glob("*.cubin"))) < 200


def test_lines_that_end_in_a_carriage_return_alone_are_read(tmp_path):
    (file := tmp_path / "k.cu").write_text(f"// a comment{SAXPY}", newline="\r")
    assert len(answer("compile --gpu t4", file)["kernels"]) == 1
