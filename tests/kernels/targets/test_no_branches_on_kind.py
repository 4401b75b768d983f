"""Only the targets themselves and code generation may ask what kind a target is."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
MAY_ASK = ("kernels/targets/", "explore/report/codegen/")
# The first two are None for all but one kind of target.
REVEALING_MEMBERS = {"description", "workload", "kind"}
KINDS = {"OpTarget", "SourceTarget", "FunctionTarget", "GraphTarget", "PythonCall"}


def lines_that_ask_for_the_kind(source):
    lines = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=owner, attr=member) if member in REVEALING_MEMBERS:
                if ast.unparse(owner).endswith(("target", "targets[0]")):
                    lines.append(node.lineno)
            case (
                ast.Call(func=ast.Name(id="isinstance"), args=[_, classes])
                | ast.MatchClass(cls=classes)
            ):
                if any(kind in ast.unparse(classes) for kind in KINDS):
                    lines.append(node.lineno)
    return lines


def test_no_other_code_asks_for_the_kind():
    paths = [*ROOT.glob("*.py")]
    for package in ("explore", "kernels", "pages"):
        paths += (ROOT / package).rglob("*.py")
    assert ROOT / "explore/runs/comparison.py" in paths
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for path in paths
        if not path.relative_to(ROOT).as_posix().startswith(MAY_ASK)
        for line in lines_that_ask_for_the_kind(path.read_text(encoding="utf-8"))
    ]
    assert found == [], "Add a member to `Target` that answers the question instead."


@pytest.mark.parametrize(
    "source",
    [
        "if request.target.description: pass",
        "workload = self.target.workload",
        "is_op = target.kind == 'op'",
        "isinstance(target, OpTarget | SourceTarget)",
        "match target:\n case GraphTarget(): pass",
    ],
)
def test_each_way_of_asking_is_found(source):
    assert lines_that_ask_for_the_kind(source)
