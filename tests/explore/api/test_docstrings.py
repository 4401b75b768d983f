"""The public docstrings name every parameter, and their examples work.

Examples that need a GPU are marked `doctest: +SKIP`.
"""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import gridstride
from gridstride.explore.api.auditing import Audited
from gridstride.explore.api.config_checking.checking import CheckedConfigs
from gridstride.explore.api.regridding import Regridded
from gridstride.explore.api.results import Dispatched, Latency, Tuned

EXAMPLES = Path(__file__).parents[3] / "examples"
NEEDS_NO_GPU = [
    *(gridstride.tune, gridstride.measure, gridstride.check, gridstride.audit),
    *(Tuned, Dispatched, Latency, Audited),
]
PUBLIC = [*NEEDS_NO_GPU, gridstride.regrid, Regridded, gridstride.check_configs, CheckedConfigs]


def with_public_methods(public):
    """Return a function alone, or a class followed by its public methods."""
    if not inspect.isclass(public):
        return [public]
    methods = [
        member
        for name, member in vars(public).items()
        if inspect.isfunction(member) and (name == "__call__" or not name.startswith("_"))
    ]
    return [public, *methods]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstrings_have_every_parameter_and_an_example(public):
    for member in with_public_methods(public):
        docstring = inspect.getdoc(member)
        assert doctest.DocTestParser().get_examples(docstring), member
        if inspect.isfunction(member):
            for name in inspect.signature(member).parameters.keys() - {"self"}:
                heading = rf"^(\w+, )*\**{name}(, \w+)*( : .*)?$"
                assert re.search(heading, docstring, re.MULTILINE), (member, name)


@pytest.mark.parametrize("public", [gridstride, *NEEDS_NO_GPU], ids=lambda public: public.__name__)
def test_examples_run(public, store, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    # A method's example continues from its class's example.
    text = "\n\n".join(map(inspect.getdoc, with_public_methods(public)))
    examples = doctest.DocTestParser().get_doctest(text, {}, public.__name__, None, 0)
    results = doctest.DocTestRunner(verbose=False).run(examples)
    assert results.attempted
    assert not results.failed
