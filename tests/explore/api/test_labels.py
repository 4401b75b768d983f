"""The labels of knob values."""

from gridstride.explore.api.labels import label_configs, label_values


def test_only_duplicates_share_a_label():
    first, second = object(), object()
    values = [1, 1.0, True, 1, ([1],), ([1],), ([2],), first, second, first, (1,), (1.0,)]
    labels = [row["knob"] for row in label_configs([{"knob": value} for value in values])]
    assert [labels.index(label) for label in labels] == [0, 1, 2, 0, 4, 4, 6, 7, 8, 7, 10, 11]
    value_by_label = label_values("knob", values)
    assert list(value_by_label) == list(dict.fromkeys(labels))
    assert [repr(value_by_label[label]) for label in labels] == list(map(repr, values))
