import pytest

from gridstride.kernels.names import demangle_symbol, short_kernel_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("saxpy", "saxpy"),
        ("_Z5saxpyIfLi4EEviT_PKS0_PS0_", "saxpy"),
        ("_ZN3ops12_GLOBAL__N_14copyEPfi", "copy"),
        ("void ns::(anonymous namespace)::pool<float, 4>(float const*, int)", "pool"),
        ("std::enable_if<!(false), void>::type inner::gemv<int, 7>(Params<float>)", "gemv"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, "
            "float, float, at::native::MulFunctor<float> >, std::array<char*, 3ul> >(int)",
            "vectorized_elementwise_kernel<MulFunctor>",
        ),
        ("std::enable_if<(((8)>(0)))&&T<half>::ok, void>::type ns::norm<half, 8>(int)", "norm"),
        ("std::enable_if<((8)<(16)), void>::type norm<8>(int)", "norm"),
        ("void unnamed>::copy<unnamed>::Opaque<4>, 1>(T1, T2)", "copy"),
        ("_Znot mangled", "_Znot mangled"),
        ("<<<(", "<<<("),
    ],
)
def test_readable_names(symbol, name):
    assert short_kernel_name(symbol) == name


def test_demangling():
    assert demangle_symbol("_Z5saxpyIfLi4EEviT_PKS0_PS0_").startswith(
        "void saxpy<float, 4>(int, float"
    )
