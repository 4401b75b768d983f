import pytest

from gridstride.explore.request.value_lists import format_value_list, read_values
from gridstride.kernels.errors import InputError
from gridstride.kernels.planning.knobs import cap_per_sm, resolve_grid_cap
from gridstride.kernels.planning.specs import GPUS
from gridstride.kernels.targets.op.reshaping import reshape_workload, total_size
from gridstride.kernels.workload import Workload


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("block", "[64, 128;256]", [64, 128, 256]),
        ("block", "32..128:32", [32, 64, 96, 128]),
        ("grid_cap", "1..3/sm NONE 0.5 / sm", ["1/sm", "2/sm", "3/sm", "none", "0.5/sm"]),
        ("size", "2^10 1e6", [1024, 10**6]),
        ("T", "float, __half, 0, -1", ["float", "__half", 0, -1]),
    ],
)
def test_values_are_read_as_people_type_them(name, text, values):
    assert read_values(name, text) == values


@pytest.mark.parametrize("text", ["", "0", "1,024", "9..1", "1..2^40", "big"])
def test_bad_values_are_refused(text):
    with pytest.raises(InputError, match="block size values"):
        read_values("block", text)


@pytest.mark.parametrize("card", GPUS.values(), ids=GPUS)
def test_a_cap_per_sm_is_the_same_cap_on_its_own_card(card):
    for cap in (1, 7, 132, 1000, 4096, 10**6):
        assert resolve_grid_cap({"grid_cap": cap_per_sm(cap, card)}, card) == cap


def test_skew_keeps_the_count_and_the_total():
    skewed = reshape_workload(Workload("cat", ((1000,),) * 10), {"skew": 91})
    assert skewed.shapes == ((9100,), *[(100,)] * 9)
    assert total_size(reshape_workload(skewed, {"size": 10**6})) == 10**6


def test_a_resized_list_adds_up_to_the_size_asked():
    workload = Workload("fill", tuple((size,) for size in range(1000, 9000, 777)))
    assert all(
        total_size(reshape_workload(workload, {"size": n})) == n for n in range(65_530, 65_540)
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [("grain", "32,768"), ("block", "32,768"), ("size", "32,768,65,536"), ("grid_cap", "4,224")],
)
def test_a_comma_that_may_mark_thousands_is_asked_about(name, text):
    with pytest.raises(InputError, match="could be one number or several"):
        read_values(name, text)


@pytest.mark.parametrize("values", [[64, 128], [32, 768], [96, 192, 384], [100, 200]])
@pytest.mark.parametrize("name", ["block", "grain"])
def test_the_values_in_our_links_and_commands_read_back(name, values):
    assert read_values(name, format_value_list(name, values)) == values


@pytest.mark.parametrize("text", ["1,2,8,32/sm", "1 2 8/sm none", "1..4,8/sm", "none,2,4..8/sm"])
def test_a_unit_that_may_apply_to_the_whole_list_is_refused(text):
    with pytest.raises(InputError, match="/sm"):
        read_values("grid_cap", text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1..2/sm,none", ["1/sm", "2/sm", "none"]),
        ("32/sm,1,2,8", ["32/sm", "1", "2", "8"]),
        ("64,1/sm", ["64", "1/sm"]),
        ("1,2/sm,8/sm", ["1", "2/sm", "8/sm"]),
    ],
)
def test_block_counts_and_counts_per_sm_can_share_a_list(text, values):
    assert read_values("grid_cap", text) == values


def test_block_counts_before_a_count_per_sm_read_back():
    values = ["1", "2", "32/sm", "none"]
    assert set(read_values("grid_cap", format_value_list("grid_cap", values))) == set(values)
