"""Parsing PTX text.

PTX is a flat list of statements, so regular expressions are enough. A function's body is parsed
only when it is first needed, because a module can hold hundreds of kernels.
"""

import math
import re
from collections import ChainMap
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gridstride.kernels.errors import InputError, quoted
from gridstride.kernels.simulator.ptx.locations import LineTracker, SourceFiles, find_source_files
from gridstride.kernels.simulator.ptx.syntax import (
    Address,
    Function,
    Immediate,
    Instruction,
    Label,
    Location,
    Name,
    Operand,
    OperandList,
    Register,
    Variable,
    type_bytes,
)

_NO_UNROLL = re.compile(r'\.pragma\s+"nounroll"')
_IGNORED = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?\*/|\.section\s[^{]*\{[^}]*\}', re.S)
_FUNCTION_OR_VARIABLE = re.compile(
    r"\.(?:entry|func)\s*(?:\.attribute\s*\([^)]*\)+\s*)?(?:\((?P<returns>[^)]*)\))?\s*"
    r"(?P<name>[\w$]+)\s*(?:\((?P<parameters>[^)]*)\))?"
    r"(?P<attributes>(?:\.pragma[^;]*;|[^{;])*)(?P<end>[{;])"
    r"|(?P<variable>\.(?:global|const|shared)\b[^;]*);"
)
_STATEMENT = re.compile(
    r"\s*(?:(?P<brace>[{}])|(?P<loc>\.loc\s[^\n]*)|(?P<label>[\w$%]+)\s*:(?!:)|(?P<text>[^;]*);)"
)
_INSTRUCTION = re.compile(r"(?:@(!?\s*[\w$%]+)\s+)?([\w.:]+)\s*(.*)", re.S)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s][^,]*")
_BRACE = re.compile("[{}]")
_DECLARED_NAME = re.compile(r"([\w$%]+)\s*((?:\[\s*\d*\s*\]\s*)*)$")
_DECLARATION_STARTS = (".local", ".shared", ".param")


def parse_number(text: str) -> int | np.floating:
    """Parse an integer, a decimal float, or the bits of a float such as 0f3F800000."""
    if text[:2].lower() == "0f":
        return np.uint32(int(text[2:], 16)).view(np.float32)
    if text[:2].lower() == "0d":
        return np.uint64(int(text[2:], 16)).view(np.float64)
    if re.fullmatch(r"-?0[0-7]+U?", text):
        return int(text.rstrip("U"), 8)
    if re.fullmatch(r"-?(0[xX][\da-fA-F]+|0[bB][01]+|\d+)U?", text):
        return int(text.rstrip("U"), 0)
    return np.float64(text)


def _parse_variable(declaration: str) -> Variable:
    """Parse a declaration such as `.shared .align 4 .b8 tile[4096]`."""
    head, _, initializer = declaration.partition("=")
    words = re.findall(r"\.(\w+)", head)
    declared = _DECLARED_NAME.search(head.strip())
    if not declared:
        raise InputError(f"The PTX declaration {quoted(declaration)} could not be read.")
    element_type = next((word for word in words if type_bytes(word)), "b64")
    lengths = [int(length or 0) for length in re.findall(r"\[\s*(\d*)", declared[2])]
    lengths += [int(word[1]) for word in words if word in ("v2", "v4")]
    size = type_bytes(element_type) * math.prod(lengths)
    stated = re.search(r"\.align\s+([1-9]\d*)", head)
    alignment = int(stated[1]) if stated else type_bytes(element_type)
    return Variable(declared[1], words[0], size, element_type, initializer, alignment)


def _parse_parameters(text: str | None) -> list[Variable]:
    return [_parse_variable(item) for item in (text or "").split(",") if item.strip()]


def _blank_out(match: re.Match[str]) -> str:
    """Replace ignored text by its line breaks, so that line numbers stay the same."""
    return "\n" * match[0].count("\n") or " "


class PtxModule:
    """The variables and functions in a PTX text.

    If the PTX has no line information for `source_files`, locations are lines of the PTX itself.
    """

    def __init__(self, ptx: str, source_files: Collection[str] = ()) -> None:
        self._files = find_source_files(ptx, source_files)
        self._text = _IGNORED.sub(_blank_out, _NO_UNROLL.sub(".pragma nounroll", ptx))
        self._unparsed_bodies: dict[str, tuple[int, int]] = {}
        self.variables: dict[str, Variable] = {}
        self.declarations: dict[str, Function] = {}
        position = 0
        while match := _FUNCTION_OR_VARIABLE.search(self._text, position):
            position = match.end()
            if match["variable"]:
                variable = _parse_variable(match["variable"])
                self.variables[variable.name] = variable
                continue
            name = match["name"]
            if name not in self._unparsed_bodies:
                parameters = _parse_parameters(match["parameters"])
                returns = _parse_parameters(match["returns"])
                self.declarations[name] = Function(name, parameters, returns, match["attributes"])
            if match["end"] == "{":
                position = self._closing_brace(match.end())
                self._unparsed_bodies[name] = match.end(), position

    def function(self, name: str) -> Function:
        """Return a function with its body parsed."""
        if span := self._unparsed_bodies.get(name):
            # A body that cannot be parsed must leave no half-filled function behind.
            function = replace(
                self.declarations[name], statements=[], variables=[], branch_tables={}
            )
            _BodyParser(function, self.variables, self._files).parse(self._text, *span)
            self.declarations[name] = function
            del self._unparsed_bodies[name]
        return self.declarations[name]

    def _closing_brace(self, start: int) -> int:
        depth = 1
        for brace in _BRACE.finditer(self._text, start):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return brace.start()
        raise InputError("The PTX ends in the middle of a function. Compile it again.")


class _BodyParser:
    """Fills in one function's statements.

    Inline assembly and calls declare names inside braces, and the same names recur. Each such
    register or label gets the number of its scope as a suffix.
    """

    def __init__(
        self, function: Function, module_variables: dict[str, Variable], files: SourceFiles | None
    ) -> None:
        self._function = function
        self._lines = LineTracker(files) if files else None
        own = {item.name: item for item in (*function.parameters, *function.returns)}
        self._names: ChainMap[str, Operand] = ChainMap({}, dict(own), dict(module_variables))
        self._suffixes = [""]
        self._forbids_unrolling = False

    def parse(self, text: str, start: int, end: int) -> None:
        statements = list(_STATEMENT.finditer(text, start, end))
        labels = self._labels_by_scope(statements)
        ptx_line = text.count("\n", 0, start) + 1
        for number, match in enumerate(statements):
            first_character = match.start(match.lastgroup or 0)
            ptx_line += text.count("\n", start, first_character)
            start = first_character
            if match["brace"] == "{":
                self._suffixes.append(f"#{number}")
                own_labels = {name: Name(f"{name}#{number}") for name in labels[number]}
                self._names = self._names.new_child(dict(own_labels))
            elif match["brace"]:
                self._suffixes.pop()
                self._names = self._names.parents
            elif match["label"]:
                self._function.statements.append(Label(match["label"] + self._suffixes[-1]))
            elif match["loc"]:
                if self._lines:
                    self._lines.follow(match["loc"])
            elif match["text"].startswith("."):
                self._declare(match["text"])
            elif match["text"]:
                instruction = self._instruction(match["text"], ptx_line)
                if self._forbids_unrolling:
                    instruction = replace(instruction, forbids_unrolling=True)
                    self._forbids_unrolling = False
                self._function.statements.append(instruction)

    @staticmethod
    def _labels_by_scope(statements: list[re.Match[str]]) -> dict[int, list[str]]:
        """Map the position of each opening brace to the labels directly inside it."""
        labels: dict[int, list[str]] = {}
        open_scopes: list[list[str]] = [[]]
        for number, match in enumerate(statements):
            if match["brace"] == "{":
                labels[number] = []
                open_scopes.append(labels[number])
            elif match["brace"]:
                open_scopes.pop()
            elif match["label"]:
                open_scopes[-1].append(match["label"])
        return labels

    def _declare(self, text: str) -> None:
        if registers := re.match(r"\.reg\s*\.(\w+)\s*(.*)", text, re.S):
            size = type_bytes(registers[1])
            # `%r<8>` declares %r0 to %r7, and is stored once under the key `%r<`.
            for name in re.findall(r"([\w$%]+<?)(?:\d+>)?", registers[2]):
                self._names[name] = Register(self._suffixes[-1], size)
        elif text.startswith(_DECLARATION_STARTS):
            variable = _parse_variable(text)
            self._names[variable.name] = variable
            self._function.variables.append(variable)
        elif text.startswith(".pragma nounroll"):
            self._forbids_unrolling = True
        elif text.startswith(".branchtargets"):
            label = self._function.statements.pop()
            assert isinstance(label, Label)
            self._function.branch_tables[label.name] = re.findall(r"[\w$]+", text)[1:]

    def _instruction(self, text: str, ptx_line: int) -> Instruction:
        match = _INSTRUCTION.fullmatch(text.strip())
        if not match:
            raise InputError(f"The PTX statement {quoted(text)} could not be read.")
        guard = self._operand(match[1]) if match[1] else None
        assert guard is None or isinstance(guard, Register)
        operands = self._operands(match[3])
        lines = self._lines
        if not lines:
            return Instruction(match[2], operands, Location("", ptx_line), guard)
        return Instruction(
            match[2], operands, lines.location, guard, lines.has_own_line, lines.is_library_code
        )

    def _operands(self, text: str) -> tuple[Operand, ...]:
        return tuple(self._operand(item.strip()) for item in _OPERAND.findall(text))

    def _operand(self, text: str) -> Operand:
        first = text[0]
        if first in "{(":
            return OperandList(self._operands(text[1:-1]))
        if first == "[":
            return self._address(text[1:-1])
        if "|" in text:
            return OperandList(self._operands(text.replace("|", ",")))
        if first == "!":
            operand = self._operand(text[1:].strip())
            return replace(operand, negated=True) if isinstance(operand, Register) else Name(text)
        if first.isdigit() or first == "-":
            try:
                return Immediate(parse_number(text))
            except ValueError:
                return Name(text)  # The simulator refuses this operand if it is ever used.
        if text == "WARP_SZ":
            return Immediate(32)
        declared = self._names.get(text) or self._names.get(text.rstrip("0123456789") + "<")
        if isinstance(declared, Register):  # The stored name is the suffix of its scope.
            return Register(text + declared.name, declared.size)
        return declared or Name(text)

    def _address(self, text: str) -> Operand:
        match = re.fullmatch(r"\s*([\w$%]+)\s*(?:\+\s*(-?\w+)\s*)?", text)
        if not match:
            return Name(text)
        return Address(self._operand(match[1]), int(parse_number(match[2] or "0")))
