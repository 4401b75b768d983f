"""Demangling, shortening and classifying the kernel names that compilers and profilers report."""

import ctypes
import ctypes.util
import re
from functools import cache, lru_cache
from typing import Any

_MAX_SYMBOL_LENGTH = 20_000  # Characters beyond this are ignored.
_MAX_NAME_LENGTH = 200
_MAX_BRACKET_DEPTH = 12
# A return type can compare two values, as in `enable_if<((8)>(0)), void>::type`. The sign must not
# be taken for a bracket.
_COMPARISON = re.compile(r"(?<=\))\s*[<>]=?\s*(?=\([^()]*\)\))")
_TOKEN = re.compile(
    r"\(anonymous namespace\)|(?<!\w)<unnamed>|unnamed>|\{lambda|->|[<>(){}]|[A-Za-z_]\w*|::|\S"
)
# These generic kernels run a functor, whose name is more informative than their own.
_WRAPPERS = re.compile(
    r"elementwise_kernel|^reduce_kernel$|^multi_tensor_apply|^(device_)?[kK]ernel2?$"
)
# These template arguments are helper types and keywords, which do not say what a kernel does.
_NOT_A_FUNCTOR = re.compile(
    r"gpu_|[AB]?(Unary|Binary)Functor|ReduceOp$|func_wrapper|TensorList|Tensor(Iterator|Info)|"
    r"(Trivial)?OffsetCalculator|(Load|Store)With|(array|Array|operator|void|const|unsigned|signed|"
    r"bool|char|short|int|long|float|double|true|false|Half|BFloat16|u?l+|u)$"
)


@cache
def _demangler() -> Any:
    """Return the C++ runtime's `__cxa_demangle` function, or None if there is no runtime."""
    for name in ("stdc++", "c++abi", "c++"):
        if path := ctypes.util.find_library(name):
            demangle = ctypes.CDLL(path)["__cxa_demangle"]
            demangle.restype = ctypes.c_void_p
            return demangle
    return None


@lru_cache(maxsize=4096)
def demangle_symbol(symbol: str) -> str:
    """Demangle a C++ symbol. Return it unchanged if it is not mangled or cannot be demangled."""
    is_mangled = symbol.startswith("_Z") and symbol.isascii() and len(symbol) < _MAX_SYMBOL_LENGTH
    if not is_mangled or not _demangler():
        return symbol
    address = _demangler()(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return text


def _signature(symbol: str) -> str:
    """Return a demangled symbol in which the brackets are balanced."""
    return _COMPARISON.sub(" ", demangle_symbol(symbol)[:_MAX_SYMBOL_LENGTH])


def bare_kernel_name(symbol: str) -> str:
    """Return a kernel's name with its namespaces, but with no template arguments or parameters."""
    name = _signature(symbol)
    for _ in range(_MAX_BRACKET_DEPTH):
        name = re.sub(r"<[^<>]*>|\([^()]*\)", "", name)
    return name


@lru_cache(maxsize=4096)
def short_kernel_name(symbol: str) -> str:
    """Return a kernel's short name, without its return type, namespaces or parameters.

    A generic wrapper keeps the name of the functor that it runs, as in
    `vectorized_elementwise_kernel<MulFunctor>`.
    """
    tokens = _TOKEN.findall(_signature(symbol))
    if "(" not in tokens and "<" not in tokens:
        return demangle_symbol(symbol)[:_MAX_NAME_LENGTH]
    name, template_names = _function_and_template_names(tokens)
    functors = [
        identifier
        for identifier in template_names
        if len(identifier) > 2 and not _NOT_A_FUNCTOR.match(identifier)
    ]
    if functors and _WRAPPERS.search(name):
        name = f"{name}<{functors[0]}>"
    return (name or symbol)[:_MAX_NAME_LENGTH]


def _function_and_template_names(tokens: list[str]) -> tuple[str, list[str]]:
    """Return the function's name in a signature, and the identifiers in its template arguments."""
    name = ""
    template_names: list[str] = []
    depth = 0
    for token, next_token in zip(tokens, [*tokens[1:], ""], strict=True):
        if token == "(" and depth == 0 and name:
            break  # The parameter list starts here.
        if token in ("<", "(", "{", "{lambda"):
            depth += 1
        elif token in (">", ")", "}"):
            depth -= 1
        elif token.isidentifier() and next_token != "::":
            if depth <= 0:
                name = token
                template_names = []
            else:
                template_names.append(token)
    return name, template_names


def qualified_kernel_name(symbol: str) -> str:
    """Return a kernel's name as written in source, with its namespaces and template arguments."""
    text = demangle_symbol(symbol).replace("(anonymous namespace)::", "")
    depth = 0
    for position, character in enumerate(text):
        if character == "<":
            depth += 1
        elif character == ">":
            depth -= 1
        elif character == "(" and depth == 0:
            text = text[:position]
            break
    return re.sub(r"_INTERNAL_\w+::|_GLOBAL__N_\w+::", "", text).removeprefix("void ")


def function_name(kernel: str) -> str:
    """Return a kernel's name without its template arguments: `ops::scale<2>` gives `ops::scale`."""
    return kernel.partition("<")[0].strip()


def unqualified_function_name(kernel: str) -> str:
    """Return a kernel's name without its namespaces or its template arguments."""
    return function_name(kernel).rpartition("::")[2].strip()


COMMUNICATION = "communication"
LIBRARY = "library"
# These match only names that libraries use, so that a user's own `sgemm` is still audited.
_CATEGORY_PATTERNS = {
    COMMUNICATION: re.compile(
        r"\b(?:[nr]ccl|msccl|nvshmem)|cross_device_reduce|\bmultimem_|(?:one|two)_?[sS]hot_?[aA]ll|"
        r"(?:(?<![a-z])all|All)_?(?:[rR]educe|[gG]ather)_?(?:[fF]usion|[kK]ernel)|"
        r"[rR]educe_?[sS]catter_?[kK]ernel|(?<![a-z])all_?to_?all|"
        r"\bdeep_ep::|\bint(?:er|ra)node(?:_ll)?::|\buserbuffers_"
    ),
    LIBRARY: re.compile(
        r"\b(?:ampere|volta|turing|maxwell|pascal|sm\d+)_\w*(?:gemm|cudnn|conv)|xmma|nvjet|cutlass|"
        r"cublas|\bCijk_|triton_tem|\bgem[mv](?:x|2[NT]|N?S[NP]|k1)|splitKreduce|flash_[fb]wd|"
        r"\bflash::|fmha|cudnn.*(?:sdpa|fprop|grad|conv|gemm|scudnn)|implicit_convolve|winograd|"
        r"\b[wd]grad(?:2d)?_(?:alg|engine|grouped)|[pP]ersistent|deep_gemm|marlin|fused_moe_kernel|"
        r"\bmagma_|gemm_largek|\bfft[12]d_|epilogue::impl|\bbmm_\w+_t\d+x\d+x\d+|\bmoe::dev::|"
        r"\b(?:tensorrt_llm|flashinfer)::"
    ),
}


@lru_cache(maxsize=4096)
def kernel_category(name: str) -> str:
    """Classify a kernel by its name as COMMUNICATION or LIBRARY, or return "" if it is neither.

    The libraries behind such kernels choose their grids deliberately. Template arguments and
    parameter types are ignored, because a user's kernel can use a library's types.
    """
    text = f"{bare_kernel_name(name)} {short_kernel_name(name)}"
    for category, pattern in _CATEGORY_PATTERNS.items():
        if pattern.search(text):
            return category
    return ""
