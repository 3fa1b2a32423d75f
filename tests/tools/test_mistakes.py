# SPDX-License-Identifier: MIT
"""A change that outdates tests/mistakes.py shows here at once, and not only in the slow tests."""

import pytest
from mistakes import MISTAKES


@pytest.mark.parametrize("check", MISTAKES)
def test_every_mistake_can_still_be_made(check):
    for mistake in MISTAKES[check].values():
        assert mistake.wrong in mistake.source()
