"""What is read from a program's text, which needs no compiler."""

import pytest

from gridstride.kernels.runtime.source_text import kernel_parameters
from gridstride.kernels.simulator.program import has_main


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("int main() { k<<<1, 2>>>(); }", True),
        ("auto main(int, char**) -> int {}", True),
        ("int\nmain(void) // start\n{ return 0; }", True),
        ("int main() try {} catch (...) {}", True),
        ("#ifndef LIBRARY\n__host__ int main() {}\n#endif", True),
        ("int main() { missing_semicolon() }", True),
        ("int main() { if (unclosed) {", True),
        ("// int main() {}\n/* int main() {} */", False),
        ('const char* text = "int main() {}";', False),
        ("int main();", False),
        ("struct App { int main() { return 0; } };", False),
        ("__global__ void main_kernel() {} void domain() {}", False),
    ],
)
def test_has_main(code, expected):
    assert has_main(code) is expected


@pytest.mark.parametrize(
    ("symbol", "code", "expected"),
    [
        (
            "_Z1kIdEvPKT_P6float4P4NodePPi",
            "template <class T> __global__ void __launch_bounds__(64)\n"
            "k(const T* __restrict__ x, float4 v[], Node* node, int** rows) {}",
            [("x", 8), ("v", 16), ("node", 0), ("rows", 8)],
        ),
        (
            "k",
            'extern "C" __global__ void k(const unsigned char* image, half2* h, int n = 1) {}',
            [("image", 1), ("h", 4), ("n", 0)],
        ),
        (
            "_Z1kPfi",
            "__global__ void k(float* a, int n) {} __global__ void k(int* b, int n) {}",
            [("", 4), ("n", 0)],
        ),
        ("_Z1kPfi", "void k(float* host, int n) {}", [("", 4), ("", 0)]),
    ],
)
def test_parameters_get_their_names_and_element_sizes(symbol, code, expected):
    parameters = kernel_parameters(symbol, len(expected), [code])
    assert [(parameter.name, parameter.element_bytes) for parameter in parameters] == expected
