"""Reading from CUDA C++ text what compiled code does not record, such as parameters' names.

The text is read as tree-sitter's tokens, which are right even where a syntax error spoils the tree.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from gridstride.kernels.names import demangle_symbol, short_kernel_name

if TYPE_CHECKING:
    from tree_sitter import Node

_MAIN_DEFINITION = re.compile(r"\b(?:int|int32_t|signed|auto|void) main \([^{};]*\{")
_NOT_CODE = ("comment", "string_literal", "raw_string_literal", "char_literal", "preproc_arg")
_ATTRIBUTES = ("__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__attribute__")
_OPENING = ("(", "[", "<")
_CLOSING = {")": 1, "]": 1, ">": 1, ">>": 2}
_UNNAMED = ("void", "int", "unsigned", "long", "short", "char", "bool", "float", "double", "const")
# These limits keep the search fast on very large or malformed source.
_MAX_HEADING_TOKENS = 2000
_MAX_BODY_TOKENS = 20_000
_MAX_NESTING = 64
_SCALAR_BYTES = {
    r"bool|(?:(?:un)?signed )?char|uchar|u?int8_t|__nv_fp8_e\dm\d": 1,
    r"(?:unsigned )?short|ushort|u?int16_t|(?:__)?half|(?:__)?nv_bfloat16": 2,
    r"(?:unsigned )?int|unsigned|uint|u?int32_t|float|(?:__)?half2|(?:__)?nv_bfloat162": 4,
    r"(?:unsigned )?long(?: long)?|u?longlong|ulong|u?int64_t|size_t|double": 8,
}


@dataclass(frozen=True)
class Parameter:
    """A kernel's parameter. `element_bytes` is the size of what it points to, or 0 if unknown."""

    name: str
    element_bytes: int


@dataclass(frozen=True)
class Declared:
    """A parameter of a function or a template, as the source declares it."""

    name: str
    type: str
    default: str = ""


@dataclass(frozen=True)
class KernelText:
    """A kernel as the source declares it. `body` has its tokens, with a space between each two."""

    name: str  # This includes its namespaces.
    parameters: tuple[Declared, ...]
    template_parameters: tuple[Declared, ...]
    body: str


def has_main(code: str) -> bool:
    """Return whether CUDA C++ text defines the function `main`."""
    if not re.search(r"\bmain\b", code):
        return False
    tokens = " ".join(_tokens(code, skipped=(*_NOT_CODE, "field_declaration_list")))
    return bool(_MAIN_DEFINITION.search(tokens))


def kernel_parameters(symbol: str, count: int, texts: Sequence[str]) -> list[Parameter]:
    """Describe a kernel's `count` parameters, using its symbol and the program's files.

    A name is "" if the kernel is not in those files, or if its overloads disagree about the name.
    """
    kernel = short_kernel_name(symbol).partition("<")[0]
    candidates = [
        found.parameters
        for text in texts
        if kernel in text
        for found in find_kernels(text)
        if found.name.rpartition("::")[2] == kernel
        and found.body
        and len(found.parameters) == count
    ]
    compiled_types = _parameter_types(demangle_symbol(symbol))
    parameters = []
    for index in range(count):
        names = {declarations[index].name for declarations in candidates}
        # An `extern "C"` symbol has no types, and a template's has them only as arguments.
        types = [declarations[index].type for declarations in candidates[:1]]
        if len(compiled_types) == count:
            types = [compiled_types[index]]
        element_bytes = _element_bytes(types[0]) if types else 0
        parameters.append(Parameter(names.pop() if len(names) == 1 else "", element_bytes))
    return parameters


def _parameter_types(signature: str) -> list[str]:
    """Return the types in the last parentheses of a demangled signature."""
    types = []
    depth = 0
    end = len(signature) - 1
    for position in reversed(range(len(signature))):
        character = signature[position]
        depth += (character in ")>}") - (character in "(<{")
        if (character, depth) in ((",", 1), ("(", 0)):
            types.append(signature[position + 1 : end].strip())
            end = position
        if depth == 0:
            break
    return types[::-1]


def _element_bytes(pointer_type: str) -> int:
    """Return the size of the scalar or vector that a type points to, or 0 for any other type."""
    bare = re.sub(r"\b(?:const|volatile|restrict|__restrict(?:__)?)\b", "", pointer_type)
    element, star, _ = " ".join(bare.split()).rpartition("*")
    element = element.strip()
    if element.endswith("*"):
        return 8
    for pattern, size in _SCALAR_BYTES.items():
        if star and re.fullmatch(pattern, element):
            return size
    for pattern, size in _SCALAR_BYTES.items():
        if match := re.fullmatch(rf"(?:{pattern})([1-4])", element):
            return size * int(match[1])
    return 0


def parse_cuda(code: str) -> "Node":
    """Parse CUDA C++ text, which may have syntax errors, and return its syntax tree's root."""
    import tree_sitter_cuda
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_cuda.language()))
    return parser.parse(code.encode(errors="replace")).root_node


def _tokens(code: str, skipped: Sequence[str] = _NOT_CODE) -> Iterator[str]:
    """Yield the tokens of the code, without comments, literal text and preprocessor lines."""
    directive_row = -1
    pending = [parse_cuda(code)]
    while pending:
        node = pending.pop()
        if node.type in skipped:
            continue
        pending += reversed(node.children)
        if node.children or not (text := text_of(node).strip()):
            continue
        if text.startswith("#"):
            directive_row = node.start_point[0]
        if node.start_point[0] != directive_row:
            yield text


@lru_cache(maxsize=32)
def find_kernels(code: str) -> tuple[KernelText, ...]:
    """List the declarations and definitions of `__global__` functions, in the source's order."""
    if "__global__" not in code:
        return ()
    tokens = list(_tokens(code))
    kernels = []
    scopes: list[str] = []  # Each open brace has an entry: its namespace, or "" if it has none.
    start = 0  # The current statement starts here.
    for position, token in enumerate(tokens):
        if token == "__global__":
            prefix = tokens[max(start, position - _MAX_HEADING_TOKENS) : position]
            if kernel := _read_kernel(tokens, position, prefix, scopes[:_MAX_NESTING]):
                kernels.append(kernel)
        elif token == "{":
            heading = tokens[start:position]
            is_namespace = "namespace" in heading
            scopes.append(
                "".join(heading[heading.index("namespace") + 1 :]) if is_namespace else ""
            )
        elif token == "}" and scopes:
            scopes.pop()
        if token in ("{", "}", ";", "__global__"):
            start = position + 1
    return tuple(kernels)


def _read_kernel(
    tokens: list[str], position: int, prefix: list[str], scopes: list[str]
) -> KernelText | None:
    """Read the kernel whose `__global__` is at `position`, after the tokens in `prefix`."""
    end = position + 1
    while end < len(tokens) and tokens[end] not in ("{", ";", "__global__"):
        end += 1
    heading = tokens[position + 1 : min(end, position + _MAX_HEADING_TOKENS)]
    depth = 0
    for index, token in enumerate(heading):
        if token == "(" and depth == 0 and index and heading[index - 1] not in _ATTRIBUTES:
            break
        depth += (token == "(") - (token == ")")
    else:
        return None
    name = heading[index - 1]
    if not name.isidentifier():  # This is a specialization, or an instantiation, of a template.
        return None
    template_parameters: tuple[Declared, ...] = ()
    if "template" in prefix:
        template_parameters = _read_list(prefix[prefix.index("template") + 2 :])
        if not template_parameters:
            return None
    qualified_name = "::".join(filter(None, [*scopes, name]))
    body = _read_body(tokens[end : end + _MAX_BODY_TOKENS])
    return KernelText(qualified_name, _read_list(heading[index + 1 :]), template_parameters, body)


def _read_list(tokens: Sequence[str]) -> tuple[Declared, ...]:
    """Read a list of parameters, given the tokens after its opening bracket."""
    items: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        was_outside = depth == 0
        depth += (token in _OPENING) - _CLOSING.get(token, 0)
        if depth < 0:
            break
        if token == "," and depth == 0:
            items.append([])
        elif was_outside and token == "[":
            items[-1].insert(-1, "*")
        elif was_outside and depth == 0:
            items[-1].append(token)
    declared = [_read_parameter(item) for item in items if item and item != ["void"]]
    # A parameter that is declared in both branches of an #ifdef appears twice.
    unique = {item.name or index: item for index, item in enumerate(declared)}
    return tuple(unique.values())


def _read_parameter(tokens: list[str]) -> Declared:
    default = ""
    if "=" in tokens:
        default = " ".join(tokens[tokens.index("=") + 1 :])
        tokens = tokens[: tokens.index("=")]
    if len(tokens) > 1 and tokens[-1].isidentifier() and tokens[-1] not in _UNNAMED:
        return Declared(tokens[-1], " ".join(tokens[:-1]), default)
    return Declared("", " ".join(tokens), default)


def _read_body(tokens: Sequence[str]) -> str:
    """Return the braced block that the tokens start with, or "" if there is none."""
    depth = 0
    for index, token in enumerate(tokens):
        depth += (token == "{") - (token == "}")
        if depth == 0:
            return " ".join(tokens[: index + 1]) if index else ""
    return " ".join(tokens)


@lru_cache(maxsize=32)
def member_names(code: str) -> tuple[str, ...]:
    """Return the names of the data members of all the structs and classes in the code."""
    names = []
    pending = [parse_cuda(code)]
    while pending:
        node = pending.pop()
        if node.type == "field_identifier":
            names.append(text_of(node))
        elif node.type not in ("function_declarator", "compound_statement"):
            pending += reversed(node.children)
    return tuple(dict.fromkeys(names))


def text_of(node: "Node | None") -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
