"""Kernels' names, from what a compiler or a profiler gives to what a person can read."""

import ctypes
import ctypes.util
import re
from functools import cache, lru_cache
from typing import Any

_LONGEST = 20_000  # characters that are looked at
_TOKEN = re.compile(
    r"\(anonymous namespace\)|(?<!\w)<unnamed>|unnamed>|\{lambda|->|[<>(){}]|[A-Za-z_]\w*|::|\S"
)
# These launch somebody else's functor, whose name says more than theirs.
_WRAPPERS = re.compile(
    r"elementwise_kernel|^reduce_kernel$|^multi_tensor_apply|^(device_)?[kK]ernel2?$"
)
_PLUMBING = re.compile(
    r"gpu_|[AB]?(Unary|Binary)Functor|ReduceOp$|func_wrapper|TensorList|Tensor(Iterator|Info)|"
    r"(Trivial)?OffsetCalculator|(Load|Store)With|(array|Array|operator|void|const|unsigned|signed|"
    r"bool|char|short|int|long|float|double|true|false|Half|BFloat16|u?l+|u)$"
)


@cache
def _demangler() -> Any:
    """The C++ runtime's own, where there is one."""
    for name in ("stdc++", "c++abi", "c++"):
        if path := ctypes.util.find_library(name):
            demangle = ctypes.CDLL(path)["__cxa_demangle"]
            demangle.restype = ctypes.c_void_p
            return demangle
    return None


@lru_cache(maxsize=4096)
def demangled(symbol: str) -> str:
    if not (
        symbol.startswith("_Z") and symbol.isascii() and len(symbol) < _LONGEST and _demangler()
    ):
        return symbol
    if not (address := _demangler()(symbol.encode(), None, None, None)):
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


@lru_cache(maxsize=4096)
def readable_name(symbol: str) -> str:
    """Without its type, namespaces and parameters, but with the functor that a wrapper runs."""
    tokens = _TOKEN.findall(demangled(symbol)[:_LONGEST])
    if "(" not in tokens and "<" not in tokens:
        return demangled(symbol)[:200]
    name, inner, depth = "", list[str](), 0
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token == "(" and not depth and name:
            break
        depth += (token in ("<", "(", "{", "{lambda")) - (token in (">", ")", "}"))
        if token.isidentifier() and following != "::":
            if depth <= 0:
                name, inner = token, []
            else:
                inner.append(token)
    functor = next((each for each in inner if len(each) > 2 and not _PLUMBING.match(each)), "")
    name = f"{name}<{functor}>" if functor and _WRAPPERS.search(name) else name
    return (name or symbol)[:200]


def spelt_name(symbol: str) -> str:
    """As source would name it: with its namespaces and template arguments."""
    text, depth = demangled(symbol).replace("(anonymous namespace)::", ""), 0
    for at, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if character == "(" and not depth:
            text = text[:at]
            break
    return re.sub(r"_INTERNAL_\w+::|_GLOBAL__N_\w+::", "", text).removeprefix("void ")


COMMUNICATION, LIBRARY = "communication", "library"
_ON_PURPOSE = {  # by names that only libraries give, since a user's own `sgemm` wants judging
    COMMUNICATION: re.compile(r"\b(?:[nr]ccl|msccl|nvshmem)|cross_device_reduce"),
    LIBRARY: re.compile(
        r"\b(?:ampere|volta|turing|maxwell|pascal|sm\d+)_\w*(?:gemm|cudnn|conv)|xmma|nvjet|cutlass|"
        r"cublas|\bCijk_|triton_tem|\bgem[mv](?:x|2[NT]|N?S[NP]|k1)|splitKreduce|flash_[fb]wd|"
        r"\bflash::|fmha|cudnn.*(?:sdpa|fprop|grad|conv|gemm|scudnn)|implicit_convolve|winograd|"
        r"\b[wd]grad(?:2d)?_(?:alg|engine|grouped)|[pP]ersistent|deep_gemm|marlin|fused_moe_kernel|"
        r"\bmagma_|gemm_largek|\bfft[12]d_|epilogue::impl"
    ),
}


@lru_cache(maxsize=4096)
def purpose_of(name: str) -> str:
    """Why its grid is as it is, if a library chose that. Its parameters' types say nothing."""
    bare = demangled(name)[:_LONGEST]
    for _ in range(12):
        bare = re.sub(r"<[^<>]*>|\([^()]*\)", "", bare)
    bare = f"{bare} {readable_name(name)}"
    return next((kind for kind, names in _ON_PURPOSE.items() if names.search(bare)), "")
