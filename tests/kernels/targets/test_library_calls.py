import ast

import pytest

from gridstride.kernels.errors import InputError
from gridstride.kernels.runtime.cpu.device import HostDevice
from gridstride.kernels.targets.function.libraries import Torch
from gridstride.kernels.targets.graph.library_calls import CALLS, LibraryChoice
from gridstride.kernels.targets.graph.script import script_for_library_call


@pytest.mark.parametrize("name", CALLS)
def test_each_script_defines_all_that_it_uses(name):
    tree = ast.parse(script := script_for_library_call(LibraryChoice.with_default_shapes(name)))
    assert [each.name for each in tree.body if isinstance(each, ast.FunctionDef)] == [name]
    assert "To be filled in" not in script
    assert ("import torch.nn.functional as F" in script) == (" F." in script)


@pytest.mark.parametrize("name", [name for name, each in CALLS.items() if each.library == Torch()])
def test_each_of_pytorchs_runs_on_its_arguments(name):
    pytest.importorskip("torch", reason="PyTorch is optional")
    shapes = tuple(tuple(min(n, 9) for n in shape) for shape in CALLS[name].shapes)
    function, args = LibraryChoice(name=name, shapes=shapes).function_and_arguments(HostDevice())
    assert function(*args).isfinite().all()


@pytest.mark.parametrize(
    ("name", "shapes", "said"),
    [
        ("os.system", [(1,)], "There is no call"),
        ("triu", [(4,)], "shapes like 4096x4096"),
        ("triu", [(4, 0)], "every axis needs a size of at least 1"),
        ("triu", [(4, 4)] * 2, "up to 1 shape"),
        ("fill", [(2**40,)], "past the limit of 1.1 GB"),
    ],
)
def test_what_a_call_cannot_take_is_refused(name, shapes, said):
    with pytest.raises(InputError, match=said):
        script_for_library_call(LibraryChoice(name=name, shapes=shapes))
