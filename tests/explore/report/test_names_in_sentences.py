"""Tests of how knob values and presets are written in sentences and in labels."""

from gridstride.explore.request.axes import config_label, format_config
from gridstride.kernels.ops.op import name_in_sentence


def test_a_sentence_joins_each_knob_to_its_value_but_a_label_does_not():
    values = {"block": 1024, "grid_cap": "4/sm", "n": 65_536}
    assert format_config(values) == "block=1024, grid_cap=4/sm, n=65,536"
    assert config_label(values) == "block size 1,024, grid cap 4/sm, n 65,536"


def test_only_a_preset_is_called_a_preset():
    assert name_in_sentence("after") == "the `after` preset"
    assert name_in_sentence("best", is_first_word=True) == "The `best` preset"
    assert name_in_sentence("PyTorch") == "`PyTorch`"
