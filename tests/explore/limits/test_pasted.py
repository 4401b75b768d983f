import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridstride.explore.limits.pasted import LONGEST, read_pasted
from gridstride.kernels.errors import InputError
from tests.terminal import answer, gridstride, refusal

HOST_CODE = """
#define TILE 32
const int rows = 100'000, cols = 4096;  // kernel<<<1, 1>>> once
dim3 block(TILE, TILE);
dim3 grid((cols + block.x - 1) / block.x, rows);
blur<float><<<grid, block, TILE * TILE * sizeof(float), stream>>>(in, out);
"""
NUMBA = """
threads = (16, 16)  # a tile
blocks = (1000 + threads[0] - 1) // threads[0], 70_000
blur[blocks, threads](image)
"""
TWO_KERNELS = """
__global__ void __launch_bounds__(128) __cluster_dims__(2, 1, 1) a(float* x) {}
__global__ __launch_bounds__(512, 2) void b(float* x) {}
auto chosen = b;
chosen<<<3, 256>>>(x);
"""
OPT_IN = "cudaFuncAttributeMaxDynamicSharedMemorySize, 98304"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "kernel<<<dim3(4, 128000), 256, 96 * 1024>>>(…)",
            {"grid": (4, 128_000), "block": (256,), "dynamic_shared": 98_304},
        ),
        (HOST_CODE, {"grid": (128, 100_000), "block": (32, 32), "dynamic_shared": 4096}),
        (
            "ptxas info : Used 168 registers, used 1 barriers, 49152 bytes smem, 400 bytes cmem[0]",
            {"registers": 168, "static_shared": 49_152},
        ),
        (
            "out of resource: shared memory, Required: 131072, Hardware limit: 101376. Reducing",
            {"dynamic_shared": 131_072, "opt_in": True},
        ),
    ],
)
def test_what_a_text_gives_is_read(text, values):
    assert read_pasted(text).values == values


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("dim3 b(32, 32); b.z = 2; k<<<1, b>>>();", "block", None),
        ("size_t s = 64; s += 64; k<<<1, 1, s>>>();", "dynamic_shared", None),
        ("int n = 0; ask(&n); k<<<n, 1>>>();", "grid", None),
        ("#if A\n#define T 1\n#else\n#define T 2\n#endif\nk<<<1, T>>>();", "block", None),
        ("dim3 b = (64, 64); k<<<1, b>>>();", "block", None),
        ("int n = 100; k<<<ceil(n / 256), 256>>>();", "grid", (0,)),
        ("int n = 100; k<<<ceil(n / 256.0), 256>>>();", "grid", (1,)),
        ("#define N 1000+24\nk<<<1, N * 2>>>();", "block", (1048,)),
        ("#define T 256\nvoid __launch_bounds__(T, 2) k(); k<<<1, 512>>>();", "launch_bounds", 256),
        ("// __launch_bounds__(128)\nk<<<1, 256>>>();", "launch_bounds", None),
        ("void __cluster_dims__(2, 1, 1) k(); k<<<3, 256>>>();", "cluster", (2, 1, 1)),
        (
            "set(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); k<<<1, 1, 98304>>>();",
            "opt_in",
            False,
        ),
        ("kernel[(4, 70000), 32](a)", "grid", (4, 70_000)),
        ("k[100, 256, 0, 64 * 1024](a)", "dynamic_shared", 65_536),
        ("k[100, 256, stream](a)", "block", (256,)),
        (NUMBA, "grid", (63, 70_000)),
        (NUMBA, "block", (16, 16)),
        ("n = 1000 / 256\nk[n, 32](a)", "grid", None),
        ("n = 4\nn *= 9\nk[n, 32](a)", "grid", None),
        (f"set(fwd, {OPT_IN}); bwd<<<1, 1, 98304>>>();", "opt_in", None),
        (f"set(fwd, {OPT_IN}); fwd<<<1, 1, 98304>>>(); bwd<<<1, 1, 98304>>>();", "opt_in", None),
        (f"set((void*)k<half, 2>, {OPT_IN}); ns::k<half, 2> <<<1, 1, 98304>>>();", "opt_in", True),
        (f"auto f = &k<2>; set(f, {OPT_IN}); k<2><<<1, 1, 98304>>>();", "opt_in", True),
        ("void __launch_bounds__(128) a() {} void b() {} b<<<1, 256>>>();", "launch_bounds", None),
        (TWO_KERNELS, "launch_bounds", 512),
        (TWO_KERNELS, "cluster", None),
    ],
)
def test_code_is_read_as_c_would_or_left_open(text, name, value):
    assert read_pasted(text).values.get(name) == value


def test_a_part_of_a_launch_is_not_called_legal():
    assert "legal" not in gridstride("check --gpu t4 --text", "k<<<1, 256, bytes>>>()").output
    assert "is legal" in gridstride("check --gpu t4 --text", "k<<<1, 256>>>()").output


def test_a_launch_that_is_pasted_with_its_error_is_not_fine():
    text = "k<<<10, 1024>>>(x);\nCUDA error: too many resources requested for launch"
    assert not answer("check --gpu t4 --text", text, status=1)["ok"]


def test_what_it_does_not_give_is_said():
    found = answer("check --gpu t4 --text", "k<<<(n + 255) / 256, 2048>>>()", status=1)
    assert [each["limit"] for each in found["violations"]] == ["block.x", "block.threads"]
    assert "does not work out" in found["read"][1]
    assert "No grid was given" in found["read"][2]


def test_tritons_limit_names_the_card():
    text = "out of resource: shared memory, Required: 131072, Hardware limit: 101376"
    found = json.loads(gridstride("check --json --text -", typed=text.encode("utf-16")).stdout)
    assert [each["limit"] for each in found["violations"]] == ["shared"]
    assert "sm_86" in found["read"][0]
    assert answer("check --gpu a100 --text", text)["ok"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RuntimeError: CUDA error: invalid configuration argument", "grid.y"),
        ("CUDADriverError: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: too many resources", "registers"),
        ("CudaAPIError: [1] Call to cuLaunchKernel results in CUDA_ERROR_INVALID_VALUE", "shared"),
        ("XlaRuntimeError: INTERNAL: CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", "cooperative"),
        ("cudaErrorInvalidClusterSize", "cluster.grid"),
    ],
)
def test_a_bare_error_gets_its_limits_and_what_to_print(text, cause):
    found = answer("check --text", text, status=1)
    assert cause in found["causes"]
    assert "Print" in found["next"]
    assert found["complete"] is False


def test_what_cannot_be_one_launch_is_refused():
    assert "more than one grid" in refusal("check --text", "a<<<1, 32>>>(); b<<<2, 32>>>();")
    assert "Nothing in the text" in refusal("check --text", "hello")
    assert "past 100,000" in refusal("check --text", "<" * (LONGEST + 1))


_PIECES = ["k<<<", ">>>", "dim3", "(", ")", "{", "}", ",", ";", "1", "0", "-", "/", "<<", "99", " "]
_PIECES += ["int a = ", "a", ".x", "\n#define a ", "sizeof(int)", "1e999", "Used 9 registers"]


@given(st.lists(st.sampled_from(_PIECES), max_size=14).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        assert read_pasted(f"k<<<{text}>>>{text}").notes()
    except InputError:
        assert gridstride("check --text", f"k<<<{text}>>>{text}").exit_code == 2


def test_tritons_tensor_memory_is_told_from_shared_memory():
    text = "OutOfResources: out of resource: tensor memory, Required: 1024, Hardware limit: 512."
    assert "512 columns" in answer("check --text", text, status=1)["next"]


@pytest.mark.parametrize(
    "text",
    [
        "out of resource: shared memoryRequired: 110592Hardware limit: 101376",
        "out of resource: shared memory, Required: 110592, Hardware limitation: 101376",
    ],
)
def test_tritons_older_wordings(text):
    assert read_pasted(text).values["dynamic_shared"] == 110_592


def test_a_fix_does_not_pass_the_stand_in_off_as_the_grid():
    (fix,) = answer("check --gpu", "RTX3090 24G", "--text", "k<<<n, 2048>>>(x);", status=1)["fixes"]
    assert "with the grid multiplied by 2 × 1 × 1" in fix["text"]
