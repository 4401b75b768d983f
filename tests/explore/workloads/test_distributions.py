import numpy as np
import pytest

from gridstride.explore.workloads.distributions import (
    DISTRIBUTIONS,
    Giants,
    example_shapes,
    make_distribution,
)
from gridstride.explore.workloads.shapes import read_shapes
from gridstride.kernels.errors import InputError
from gridstride.kernels.ops import all_ops
from gridstride.kernels.workload import Workload


def test_the_default_giants_are_the_skewed_cat():
    assert Giants().sizes().tolist() == [2**25] + [1024] * 99


@pytest.mark.parametrize("name", ["uniform", "lognormal", "zipf"])
def test_the_seed_decides_the_draw(name):
    first, again, other = (make_distribution(name, {"seed": seed}).sizes() for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_size_means_what_each_distribution_says():
    def sizes(name):
        return make_distribution(name, {"count": 10_000, "size": 5000}).sizes()

    assert (sizes("uniform").min(), sizes("uniform").max(), sizes("zipf").max()) == (1, 5000, 5000)
    assert np.median(sizes("lognormal")) == pytest.approx(5000, rel=0.1)


@pytest.mark.parametrize("op", all_ops().values(), ids=all_ops())
@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("size", [0, 1, 12_345])
def test_every_op_takes_every_draw(op, name, size):
    shapes = make_distribution(name, {"count": 5, "size": size}).shapes(op, op.settings_class())
    assert len(Workload(op.name, shapes).calls) == (1 if op.joins_shapes else 5)


@pytest.mark.parametrize("op", all_ops().values(), ids=all_ops())
def test_every_op_takes_its_example_shapes(op):
    assert Workload(op.name, read_shapes(example_shapes(op)).shapes).calls[0].elements >= 2**22


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("equal", {"count": 10**12}, "from 1 to 100,000 shapes"),
        ("equal", {"sigma": 1}, "has no sigma setting"),
        ("giants", {"count": 2, "giants": 3}, "3 giant tensors, but only 2"),
        ("lognormal", {"size": 2**40}, "a tensor of .* but the limit is"),
        ("lognormal", {"sigma": float("nan")}, "sigma cannot be nan"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    cat = all_ops()["cat"]
    with pytest.raises(InputError, match=message):
        make_distribution(name, parameters).shapes(cat, cat.settings_class())
