"""Query the syntax tree that tree-sitter builds from CUDA C++ text."""

from collections.abc import Iterator

from tree_sitter import Node

from gridstride.kernels.runtime.source_text import parse_cuda, text_of


def parse_expression(text: str) -> Node | None:
    """Parse one expression or one list in braces. Return None if the text is anything else."""
    root = parse_cuda(f"auto value = {text}\n;")
    if root.has_error or len(operands(root)) != 1:
        return None
    declarators = root.children[0].children_by_field_name("declarator")
    return declarators[0].child_by_field_name("value") if len(declarators) == 1 else None


def field_text(node: Node, name: str) -> str:
    """Return the source text of the node's named field, or "" if it has no such field."""
    return text_of(node.child_by_field_name(name))


def operands(node: Node | None) -> list[Node]:
    """Return the children that are neither punctuation nor comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def descendants(node: Node) -> Iterator[Node]:
    """Yield the node and everything under it, in source order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed(current.children)


def depth_of(node: Node) -> int:
    """Count the levels of the tree below `node`, without recursion."""
    depth = 0
    level = [node]
    while level := [child for parent in level for child in parent.children]:
        depth += 1
    return depth


def first_operand(node: Node) -> Node | None:
    """Return the first child that is neither punctuation nor a comment."""
    return next(iter(operands(node)), None)


def tokens(node: Node) -> list[str]:
    """Return the node's tokens, without comments. This works even on code with syntax errors."""
    leaves = (leaf for leaf in descendants(node) if not leaf.children and leaf.type != "comment")
    return [text for text in map(text_of, leaves) if text]


def bare_name(node: Node | None) -> str:
    """Return the identifier at the core of an expression or a declarator, or "" if it has none.

    For example, both `(void*)&ns::k<half, 2>` and `*k[4]` give "k".
    """
    while node and node.type not in ("identifier", "primitive_type", "field_identifier"):
        node = _unwrap(node)
    return text_of(node)


def _unwrap(node: Node) -> Node | None:
    """Return the child that holds the name, stripping one cast, qualifier, operator or bracket."""
    if node.type == "call_expression" and "_cast" in field_text(node, "function"):
        return node.child_by_field_name("arguments")
    for field in ("declarator", "name", "value", "argument"):
        if child := node.child_by_field_name(field):
            return child
    if node.type in ("parenthesized_expression", "argument_list", "reference_declarator"):
        return first_operand(node)
    return None
