"""What a program's text says that its compiled code does not: `main`, and parameters' names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from gridstride.kernels.names import demangle_symbol, short_kernel_name

if TYPE_CHECKING:
    from tree_sitter import Node

_MAIN_DEFINITION = re.compile(r"\b(?:int|int32_t|signed|auto|void) main \([^{};]*\{")
_NOT_CODE = (
    "comment",
    "string_literal",
    "raw_string_literal",
    "char_literal",
    "preproc_arg",
    "field_declaration_list",
)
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


def has_main(code: str) -> bool:
    """Return whether CUDA C++ text defines the function `main`."""
    if not re.search(r"\bmain\b", code):
        return False
    # Tokens are compared, because they are right even where a syntax error spoils the tree.
    tokens = " ".join(_tokens(_parse(code)))
    return bool(_MAIN_DEFINITION.search(tokens))


def kernel_parameters(symbol: str, count: int, texts: Sequence[str]) -> list[Parameter]:
    """Describe a kernel's `count` parameters, using its symbol and the program's files.

    A name is "" if the kernel is not in those files, or if its overloads disagree about the name.
    """
    kernel = short_kernel_name(symbol).partition("<")[0]
    candidates = [
        declarations
        for text in texts
        if kernel in text
        for name, is_kernel, declarations in _functions(text)
        if name == kernel and is_kernel and len(declarations) == count
    ]
    compiled_types = _parameter_types(demangle_symbol(symbol))
    parameters = []
    for index in range(count):
        names = {declarations[index][0] for declarations in candidates}
        # An `extern "C"` symbol has no types, and a template's has them only as arguments.
        types = [declarations[index][1] for declarations in candidates[:1]]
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


def _parse(code: str) -> "Node":
    import tree_sitter_cuda
    from tree_sitter import Language, Parser

    parser = Parser(Language(tree_sitter_cuda.language()))
    return parser.parse(code.encode(errors="replace")).root_node


def _tokens(root: "Node") -> Iterator[str]:
    """Yield the tokens of the code, without comments, literal text, macros and class bodies."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type not in _NOT_CODE:
            pending += reversed(node.children)
            if not node.children and (text := _text(node)):
                yield text


@lru_cache(maxsize=32)
def _functions(code: str) -> list[tuple[str, bool, list[tuple[str, str]]]]:
    """List each function definition's name, whether it is a kernel, and its parameters.

    A parameter is a name and a type.
    """
    functions = []
    for declarator in _function_declarators(_parse(code)):
        parameter_list = declarator.child_by_field_name("parameters")
        parameters = [
            _name_and_type(child)
            for child in (parameter_list.named_children if parameter_list else [])
            if child.type.endswith("parameter_declaration")
        ]
        name = _text(declarator.child_by_field_name("declarator")).partition("<")[0]
        heading = _text(declarator.parent).partition("{")[0]
        functions.append((name.strip(), "__global__" in heading, parameters))
    return functions


def _function_declarators(root: "Node") -> Iterator["Node"]:
    """Yield the declarator of each function that has a body, even in text with syntax errors."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == "function_declarator":
            following = node.next_sibling
            while following and following.type == "comment":
                following = following.next_sibling
            if following and following.type in ("compound_statement", "try_statement", "{"):
                yield node
        elif node.type != "field_declaration_list":
            pending += node.children


def _name_and_type(declaration: "Node") -> tuple[str, str]:
    node = declaration.child_by_field_name("declarator")
    stars = ""
    while node and node.type != "identifier":
        if node.type in ("pointer_declarator", "array_declarator"):
            stars += "*"
        node = node.child_by_field_name("declarator") or next(iter(node.named_children), None)
    return _text(node), _text(declaration.child_by_field_name("type")) + stars


def _text(node: "Node | None") -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
