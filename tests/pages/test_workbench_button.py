"""Explore explains why its kernel cannot be opened in the workbench, and then has no button."""

import pytest

from tests.conftest import TOKEN
from tests.pages.driving import opened


@pytest.mark.parametrize(("token", "device"), [("", "h100"), (TOKEN, "cpu")])
def test_a_sentence_replaces_the_button(token, device):
    page = opened("explore", token, op="fill", device=device)
    assert "explore.workbench" not in [button.key for button in page.button]
    (reason,) = (caption.value for caption in page.caption if "workbench" in caption.value)
    assert ("token" in reason) == (not token)
