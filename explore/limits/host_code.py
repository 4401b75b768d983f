"""Extract launch parameters from pasted CUDA C++, which may be incomplete or mixed with prose.

Statements are interpreted in order. A variable that a loop, a branch or another function may change
becomes unknown (None), so a size is either what the program would compute or is unknown.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from tree_sitter import Node

from gridstride.explore.limits.cpp_syntax import (
    bare_name,
    depth_of,
    descendants,
    field_text,
    first_operand,
    operands,
    tokens,
)
from gridstride.explore.limits.cpp_values import (
    UNSIGNED,
    CppEvaluator,
    CppFunction,
    Macro,
    Number,
    Value,
    apply_operator,
    as_dim3,
    convert,
    number_type,
)
from gridstride.explore.limits.launch_code import UNKNOWN_SIZES, LaunchCode, LaunchLine, Sizes
from gridstride.kernels.errors import quoted
from gridstride.kernels.runtime.source_text import parse_cuda, text_of

_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_BRANCHES = ("if_statement", "switch_statement", "preproc_if", "preproc_ifdef", "lambda_expression")
_ALTERNATIVES = ("else_clause", "case_statement", "preproc_else", "preproc_elif")
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "|=", "^=", "++", "--"}
_KERNEL_ATTRIBUTES = ("__launch_bounds__", "__cluster_dims__")
_MAX_RECOVERED_LAUNCHES = 20
_MAX_TREE_DEPTH = 120
_ATTRIBUTE_LOOKAHEAD = 200  # A kernel's name must come within this many tokens of its attribute.
_CIN_LOOKBACK = 12  # A `>>` counts as input if `cin` is within this many tokens before it.
_LAUNCH_SYNTAX = re.compile(
    rb"(?P<kernel>\w{0,200})(<[^;<>]{0,200}>)?\s{0,9}(?P<chevrons><<<[^;]{1,600}?>>>)"
)


def read_cpp(text: str, assumed_integer: int | None = None) -> LaunchCode:
    """Extract launch parameters from C++. Raise RecursionError if it is nested too deeply.

    With `assumed_integer`, an integer that is declared with an unknown value is given that value.
    """
    if not any(mark in text for mark in ("<<", "Launch", "__", "FuncSetAttribute")):
        return LaunchCode()
    return _HostCodeReader(text, assumed_integer).read()


class _HostCodeReader:
    """An interpreter that walks the syntax tree once and records every launch that it meets."""

    def __init__(self, text: str, assumed_integer: int | None) -> None:
        self._assumed_integer = assumed_integer
        self._root = _parse_with_launches(text)
        self._code = LaunchCode()
        self._evaluator = CppEvaluator()
        self._variable_types: dict[str, str] = {}
        # This maps a variable to the name that initialised it, which may be a kernel.
        self._aliases: dict[str, str] = {}
        self._launched_kernels: set[str] = set()
        # Each call such as cudaFuncSetAttribute gives a kernel, an attribute and a value.
        self._attribute_calls: list[tuple[str, str, Value]] = []
        self._shared_bytes_by_kernel: dict[str, list[int | None]] = {}
        # This holds the value and source of each assigned struct member, for cudaLaunchKernelEx.
        self._struct_members: dict[str, tuple[Value, str]] = {}
        self._current_function = ""
        self._globals_changed_in_functions: set[str] = set()

    def read(self) -> LaunchCode:
        """Collect the macros and functions, interpret the code, and return what was found."""
        if depth_of(self._root) > _MAX_TREE_DEPTH:
            raise RecursionError
        for node in descendants(self._root):
            if node.type in ("preproc_def", "preproc_function_def"):
                self._define_macro(node)
            elif node.type == "function_definition":
                self._define_function(node)
                self._globals_changed_in_functions |= _changed_names(node) - _declared_names(node)
        self._visit(self._root)
        self._read_kernel_attributes()
        self._read_attribute_calls()
        self._read_shared_arrays()
        return self._code

    def _define_macro(self, node: Node) -> None:
        """Record a `#define`. A macro with conflicting definitions becomes unknown."""
        name = field_text(node, "name")
        parameters = node.child_by_field_name("parameters")
        names = tuple(map(text_of, operands(parameters))) if parameters else None
        macro = Macro(field_text(node, "value").replace("\\\n", " "), names)
        macros = self._evaluator.macros
        macros[name] = macro if macros.get(name, macro) == macro else None

    def _define_function(self, node: Node) -> None:
        """Record a function. It can be evaluated only if it is one `return` and has no overload."""
        declarator = node.child_by_field_name("declarator")
        body = operands(node.child_by_field_name("body"))
        name = bare_name(declarator)
        function = None
        if declarator and len(body) == 1 and body[0].type == "return_statement":
            parameters = tuple(
                (_numeric_or_auto(parameter), bare_name(parameter))
                for parameter in operands(declarator.child_by_field_name("parameters"))
            )
            expression = text_of(first_operand(body[0]))
            function = CppFunction(_numeric_or_auto(node), parameters, expression)
        functions = self._evaluator.functions
        functions[name] = None if name in functions else function

    def _visit(self, node: Node) -> None:
        """Interpret one node, updating the variables and recording any launch in it."""
        if node.type == "declaration":
            self._declare(node)
        elif node.type == "enumerator":
            value = self._evaluator.evaluate(field_text(node, "value"))
            self._evaluator.variables[field_text(node, "name")] = value
        elif node.type == "assignment_expression":
            self._assign(node)
        elif node.type == "function_definition":
            self._visit_function(node)
        elif node.type == "compound_statement":
            self._visit_scope(node.children)
        elif node.type in (*_LOOPS, *_BRANCHES, *_ALTERNATIVES):
            self._visit_loop_or_branch(node)
        elif node.type == "expression_statement" or node.is_error:
            self._visit_statement(node)
        else:
            self._visit_all(node.children)
            if node.type == "call_expression":
                self._read_call(node)

    def _visit_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._visit(node)

    def _visit_scope(self, nodes: Iterable[Node], unknown: Iterable[str] = ()) -> None:
        """Visit nodes in a new scope, in which the names in `unknown` have unknown values."""
        outer = self._evaluator.variables
        self._evaluator.variables = outer.new_child(dict.fromkeys(unknown))
        self._visit_all(nodes)
        self._evaluator.variables = outer

    def _visit_statement(self, node: Node) -> None:
        """Follow plain assignments, and forget variables that are changed in any other way."""
        for child, following in zip_longest(node.children, node.children[1:]):
            self._visit(child)
            is_plain_assignment = child.type in ("assignment_expression", "declaration")
            is_statement = child.type.endswith(("statement", "definition"))
            if not is_plain_assignment and not is_statement:
                self._forget(_changed_names(child, following))

    def _visit_function(self, node: Node) -> None:
        """Visit a function, treating its parameters and any global that may change as unknown."""
        declarator = node.child_by_field_name("declarator")
        outer_function = self._current_function
        self._current_function = bare_name(declarator)
        parameters = _declared_names(declarator) if declarator else set()
        outer = self._evaluator.variables
        unknown = parameters | self._globals_changed_in_functions
        self._evaluator.variables = outer.new_child(dict.fromkeys(unknown))
        for item in operands(declarator.child_by_field_name("parameters") if declarator else None):
            self._assume_if_unknown(
                field_text(item, "type"), item.child_by_field_name("declarator")
            )
        self._visit_all(node.children)
        self._evaluator.variables = outer
        self._current_function = outer_function

    def _assume_if_unknown(self, type_name: str, declarator: Node | None) -> None:
        """Give the assumed value, if there is one, to an integer variable that has no value."""
        numeric = number_type(type_name)
        name = bare_name(declarator)
        is_integer = numeric and not numeric.is_float and not text_of(declarator).startswith("*")
        if self._assumed_integer and is_integer and self._evaluator.variables.get(name) is None:
            assumed = Number(self._assumed_integer)
            self._evaluator.variables[name] = self._evaluator.cast(assumed, type_name, name)

    def _visit_loop_or_branch(self, node: Node) -> None:
        """Visit a loop or a branch, and make every variable that it may change unknown."""
        changed = _changed_names(node)
        if node.type in _LOOPS:
            self._forget(changed)
        body = node.child_by_field_name("body")
        if node.type in _LOOPS and body:
            header = [child for child in node.children if child != body]
            counters = {name for child in header for name in _changed_names(child)}
            range_variable = bare_name(node.child_by_field_name("declarator"))
            self._visit_scope([body], counters | {range_variable})
        else:
            self._visit_scope(child for child in node.children if child.type not in _ALTERNATIVES)
            self._forget(changed)  # An `else` does not see what its `if` assigned.
            self._visit_all(child for child in node.children if child.type in _ALTERNATIVES)
        self._forget(changed)

    def _forget(self, names: Iterable[str]) -> None:
        """Mark these variables' values as unknown."""
        for name in names:
            self._store(name, None)

    def _store(self, name: str, value: Value) -> None:
        """Set a variable in the innermost scope that has it, or else in the current scope."""
        scopes = self._evaluator.variables.maps
        owner = next((scope for scope in scopes if name in scope), scopes[0])
        owner[name] = value

    def _declare(self, node: Node) -> None:
        """Record a declaration's variables, and the sizes of any static `__shared__` arrays."""
        type_name = field_text(node, "type")
        if node.has_error:  # The parser mistakes prose before a declaration for its type.
            type_names = (token for token in tokens(node) if token == "dim3" or number_type(token))
            type_name = next(type_names, type_name)
        qualifiers = {text_of(child) for child in node.children}
        for declarator in node.children_by_field_name("declarator"):
            name = bare_name(declarator)
            if "__shared__" in qualifiers and "extern" not in qualifiers:
                size = self._array_bytes(type_name, declarator)
                self._shared_bytes_by_kernel.setdefault(self._current_function, []).append(size)
            initializer = declarator.child_by_field_name("value")
            if initializer:
                self._visit(initializer)
                self._forget(_changed_names(initializer))
                self._aliases[name] = bare_name(initializer)
            self._variable_types[name] = type_name
            value = self._initial_value(type_name, declarator)
            self._evaluator.variables[name] = self._evaluator.cast(value, type_name, name)
            self._assume_if_unknown(type_name, declarator)
        self._visit_all(child for child in node.children if child.is_error)

    def _initial_value(self, type_name: str, declarator: Node) -> Value:
        """Evaluate a variable's initializer. A pointer or an array is unknown."""
        if declarator.type == "identifier":
            return () if type_name == "dim3" else None
        inner = declarator.child_by_field_name("declarator")
        if not inner or inner.type != "identifier":
            return None
        # The parser cannot tell `dim3 grid(a, b)` from a function's declaration.
        initializer = declarator.child_by_field_name("value")
        initializer = initializer or declarator.child_by_field_name("parameters")
        if initializer and initializer.type in ("argument_list", "parameter_list"):
            return self._evaluator.evaluate(f"{{{text_of(initializer)[1:-1]}}}")
        return self._evaluator.evaluate(text_of(initializer))

    def _array_bytes(self, type_name: str, declarator: Node | None) -> int | None:
        """Return the size in bytes of a declared array or scalar, or None if it is unknown."""
        factors = [self._evaluator.size_of(type_name)]
        while declarator and declarator.type == "array_declarator":
            factors.append(_as_int(self._evaluator.evaluate(field_text(declarator, "size"))))
            declarator = declarator.child_by_field_name("declarator")
        if None in factors or not declarator or declarator.type != "identifier":
            return None
        size = math.prod(factor or 0 for factor in factors)
        return size if size < 2**63 else None

    def _assign(self, node: Node) -> None:
        """Interpret an assignment to a variable, to an axis of a dim3, or to a struct's member."""
        target = "".join(field_text(node, "left").split())
        source = field_text(node, "right")
        if right := node.child_by_field_name("right"):
            self._visit(right)
            self._forget(_changed_names(right))
        value = self._evaluator.evaluate(source)
        operator = field_text(node, "operator").removesuffix("=")
        if operator:  # This is a compound assignment, such as `+=`.
            old_value = self._evaluator.evaluate(target)
            value = apply_operator(old_value, operator, value, text_of(node))
        name, _, member = target.partition(".")
        if not member:
            type_name = self._variable_types.get(name, "auto")
            self._store(name, self._evaluator.cast(value, type_name, name))
        elif member in ("x", "y", "z"):
            earlier = self._evaluator.variables.get(name)
            axes: list[Number | None] = [None] * 3
            if isinstance(earlier, tuple):
                axes = [*earlier, Number(1), Number(1), Number(1)]
            axes["xyz".index(member)] = convert(value, UNSIGNED, source)
            self._store(name, tuple(axes[:3]))
        else:
            self._struct_members[member.removeprefix("val.")] = (value, source)

    def _read_call(self, node: Node) -> None:
        """Record a call if it launches a kernel or sets one of a kernel's attributes."""
        callee = node.child_by_field_name("function")
        nodes = operands(node.child_by_field_name("arguments"))
        arguments = [text_of(argument) for argument in nodes]
        name = bare_name(callee)
        kernel = bare_name(nodes[0]) if nodes else ""
        chevrons = next((part for part in node.children if part.type == "kernel_call_syntax"), None)
        if chevrons:
            parts = [text_of(part) for part in operands(chevrons) if not part.is_error]
            if any(child.is_error for child in chevrons.children):
                parts = [text_of(chevrons)] * 3  # This does not evaluate, so all three are unknown.
            self._add_launch(name, parts)
            self._add_launch_line(callee, parts, arguments)
            for argument in arguments:
                self._note_overflow(self._evaluator.evaluate(argument))
        elif name in ("cudaLaunchKernel", "cudaLaunchCooperativeKernel") and len(arguments) > 2:
            # The arguments are the kernel, grid, block, parameters and optional shared bytes.
            self._add_launch(kernel, [*arguments[1:3], *arguments[4:5]])
        elif name in ("cuLaunchKernel", "cuLaunchCooperativeKernel") and len(arguments) > 7:
            grid = f"dim3({', '.join(arguments[1:4])})"
            block = f"dim3({', '.join(arguments[4:7])})"
            self._add_launch(kernel, [grid, block, arguments[7]])
        elif name in ("cudaLaunchKernelEx", "cudaLaunchKernelExC") and len(arguments) > 1:
            self._add_configured_launch(bare_name(nodes[1]))
        elif len(arguments) == 3:  # This may be cudaFuncSetAttribute, or a wrapper around it.
            attribute = arguments[1].replace("_", "").lower()
            if "maxdynamicshared" in attribute or "nonportableclustersize" in attribute:
                value = self._evaluator.evaluate(arguments[2])
                self._attribute_calls.append((kernel, attribute, value))
        if name.endswith("LaunchCooperativeKernel") and self._code.has_launch:
            self._code.add("cooperative", True)

    def _add_launch(self, kernel: str, parts: Sequence[str]) -> None:
        """Record a launch. `parts` are the expressions for its grid, block and shared bytes."""
        self._code.has_launch = True
        self._launched_kernels.add(self._resolve_alias(kernel))
        for name, source in zip(("grid", "block", "dynamic_shared"), parts, strict=False):
            self._add_parameter(name, self._evaluator.evaluate(source), source)

    def _add_launch_line(
        self, callee: Node | None, parts: Sequence[str], arguments: Sequence[str]
    ) -> None:
        """Record the values in a `<<<>>>` launch, and those of the kernel's arguments."""

        def number(source: str) -> float | None:
            literals = {"true": "1", "false": "0", "nullptr": "0", "NULL": "0"}
            value = self._evaluator.evaluate(literals.get(source, source))
            return value.value if isinstance(value, Number) else None

        def sizes(source: str) -> Sizes:
            axes = as_dim3(self._evaluator.evaluate(source), source)
            return tuple(map(_as_int, axes)) if axes else UNKNOWN_SIZES

        if len(parts) < 2:
            return
        _, _, template_text = text_of(callee).removesuffix(">").partition("<")
        line = LaunchLine(
            kernel=self._resolve_alias(bare_name(callee)),
            template_arguments=tuple(number(text.strip()) for text in template_text.split(",")),
            grid=sizes(parts[0]),
            block=sizes(parts[1]),
            shared=_as_int(self._evaluator.evaluate(parts[2])) if len(parts) > 2 else 0,
            arguments=tuple(map(number, arguments)),
        )
        self._code.launch_lines.append(line)

    def _add_configured_launch(self, kernel: str) -> None:
        """Read the members that were assigned to a `cudaLaunchConfig_t` and its attributes."""
        self._add_launch(kernel, [])
        for name, member in (("grid", "gridDim"), ("block", "blockDim"), ("cluster", "clusterDim")):
            axes = [f"{member}.{axis}" for axis in "xyz"]
            if any(axis in self._struct_members for axis in axes):
                assignments = (self._struct_members.get(axis, (None, "")) for axis in axes)
                sizes = (convert(value, UNSIGNED, source) for value, source in assignments)
                self._add_parameter(name, tuple(sizes), member)
            elif name != "cluster":
                self._add_parameter(name, *self._struct_members.get(member, (None, member)))
        if "dynamicSmemBytes" in self._struct_members:
            self._add_parameter("dynamic_shared", *self._struct_members["dynamicSmemBytes"])
        cooperative, _ = self._struct_members.get("cooperative", (None, ""))
        if _as_int(cooperative):
            self._code.add("cooperative", True)

    def _add_parameter(self, name: str, value: Value, source: str) -> None:
        """Convert a launch parameter to unsigned ints, and record it with any overflow."""
        if name in ("grid", "block", "cluster"):
            value = as_dim3(value, source)
            sizes = tuple(map(_as_int, value)) if value else UNKNOWN_SIZES
            is_unknown_cluster = name == "cluster" and None in sizes
            self._code.add(name, None if is_unknown_cluster else sizes, source)
        else:
            value = convert(value, UNSIGNED, source)
            self._code.add(name, _as_int(value), source)
        self._note_overflow(value)

    def _note_overflow(self, value: Value) -> None:
        numbers = value if isinstance(value, tuple) else (value,)
        for number in numbers:
            if number and number.overflow:
                self._code.overflows.append(number.overflow)

    def _resolve_alias(self, name: str) -> str:
        """Return the kernel that a variable points to, or `name` itself if it is no alias."""
        return self._aliases.get(name) or name

    def _is_launched(self, kernel: str) -> bool:
        """Return whether the text launches this kernel. With no launch, every kernel counts."""
        return not self._launched_kernels or self._resolve_alias(kernel) in self._launched_kernels

    def _read_kernel_attributes(self) -> None:
        """Record the `__launch_bounds__` and `__cluster_dims__` of the launched kernels."""
        for attribute, arguments, kernel in _kernel_attributes(tokens(self._root)):
            if kernel and not self._is_launched(kernel):
                continue
            source = f"dim3({arguments})"
            value = self._evaluator.evaluate(source)
            if attribute == "__cluster_dims__":
                self._add_parameter("cluster", value, source)
            else:
                threads = value[0] if isinstance(value, tuple) else None
                self._add_parameter("launch_bounds", threads, arguments)

    def _read_attribute_calls(self) -> None:
        """Record the opt-ins to more shared memory and to non-portable cluster sizes.

        The shared memory opt-in counts only if every launched kernel has it.
        """
        limits: dict[str, Value] = {}
        for kernel, attribute, value in self._attribute_calls:
            if "maxdynamicshared" in attribute:
                limits[self._resolve_alias(kernel)] = value
            elif self._is_launched(kernel) and _as_int(value) != 0:
                self._code.add("non_portable", True)
        if not limits:
            return
        if missing := sorted(self._launched_kernels - limits.keys()):
            self._code.remarks.append(
                "The code raises the shared memory limit of one kernel, but launches a different "
                f"kernel, {quoted(missing[0])}."
            )
            return
        kernels = self._launched_kernels or limits.keys()
        sizes = [_as_int(convert(limits[kernel], UNSIGNED, kernel)) for kernel in kernels]
        self._code.add("opt_in", True)
        if None not in sizes:
            self._code.add("max_dynamic_shared", min(size or 0 for size in sizes))

    def _read_shared_arrays(self) -> None:
        """Record the static shared memory. It is unknown if several launched kernels have some."""
        sizes_per_kernel = [
            sizes
            for kernel, sizes in self._shared_bytes_by_kernel.items()
            if not kernel or self._is_launched(kernel)
        ]
        if len(sizes_per_kernel) == 1 and None not in sizes_per_kernel[0]:
            self._code.add("static_shared", sum(size or 0 for size in sizes_per_kernel[0]))
        elif sizes_per_kernel:
            self._code.add("static_shared", None, "__shared__")


def _parse_with_launches(text: str) -> Node:
    """Parse the text, rewriting as a plain statement each launch that the parser misreads.

    That happens to a launch in the middle of prose, and to one that has no arguments after it.
    """
    root = parse_cuda(text)
    if "<<<" not in text:
        return root
    source = text.encode()
    launches = list(_LAUNCH_SYNTAX.finditer(source))[:_MAX_RECOVERED_LAUNCHES]
    for launch in reversed(launches):  # Editing from the end keeps the earlier offsets valid.
        node = root.descendant_for_byte_range(*launch.span("chevrons"))
        if not node or node.type in ("comment", "preproc_arg"):
            continue
        is_call = node.parent is not None and node.parent.type == "call_expression"
        if node.type != "kernel_call_syntax" or not is_call:
            kernel = launch["kernel"] or b"kernel"
            statement = b"\n;;\n" + kernel + launch["chevrons"] + b"();\n"
            source = source[: launch.start()] + statement + source[launch.end() :]
    return root if source == text.encode() else parse_cuda(source.decode(errors="replace"))


def _as_int(value: Value) -> int | None:
    return int(value.value) if isinstance(value, Number) else None


def _numeric_or_auto(declaration: Node) -> str:
    """Return the declared type if it is numeric or dim3, and `auto` for others, such as `T`."""
    type_name = field_text(declaration, "type")
    return type_name if type_name == "dim3" or number_type(type_name) else "auto"


def _declared_names(node: Node) -> set[str]:
    """Return the names of all the variables and parameters that are declared under `node`."""
    return {
        bare_name(declarator)
        for declaration in descendants(node)
        if declaration.type.endswith("declaration")
        for declarator in declaration.children_by_field_name("declarator")
    }


def _changed_names(node: Node, following: Node | None = None) -> set[str]:
    """Return the variables that are assigned, incremented, read from `cin` or passed by address.

    This works on tokens, so that it copes with syntax errors. `following` is the next sibling,
    which may be the operator that changes the node's last token.
    """
    # The padding makes it safe to look two tokens back and three tokens ahead.
    padded = ["", "", *tokens(node), following.type if following else "", "", ""]
    changed = set()
    for index in range(2, len(padded) - 3):
        before = padded[index - 1]
        has_member = padded[index + 1] == "."  # In `grid.x = 4`, the operator follows the member.
        after = padded[index + 3] if has_member else padded[index + 1]
        is_address = before == "&" and padded[index - 2] in ("(", ",", "=", ")")
        is_input = before == ">>" and "cin" in padded[max(index - _CIN_LOOKBACK, 0) : index]
        is_changed = after in _ASSIGNMENTS or before in ("++", "--") or is_address or is_input
        if is_changed and before != "." and padded[index].isidentifier():
            changed.add(padded[index])
    return changed


def _kernel_attributes(code_tokens: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each `__launch_bounds__` or `__cluster_dims__`, its arguments and its kernel's name.

    This works on tokens because the grammar does not know `__cluster_dims__`.
    """
    for start, attribute in enumerate(code_tokens):
        if attribute not in _KERNEL_ATTRIBUTES or "(" not in code_tokens[start + 1 : start + 2]:
            continue
        following = code_tokens[start + 1 : start + _ATTRIBUTE_LOOKAHEAD]
        depth = 0
        arguments: str | None = None
        kernel = ""
        for index, token in enumerate(following):
            # The kernel's name precedes the first top-level `(` that belongs to no attribute.
            if (
                token == "("
                and depth == 0
                and index > 0
                and not following[index - 1].endswith("__")
            ):
                kernel = following[index - 1]
                break
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
            if depth == 0 and arguments is None:
                arguments = " ".join(following[1:index])
        if arguments:
            yield attribute, arguments, kernel
