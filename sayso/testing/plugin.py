"""The pytest plugin, which installing Sayso registers."""

from collections.abc import Iterator
from typing import Any

import pytest

from sayso.testing import sandbox


@pytest.fixture
def sayso() -> Iterator[Any]:
    """An empty Sayso of this test's own. `sayso.run(agent, input, model=[...], decisions=[...])` runs an agent."""
    with sandbox() as opened:
        yield opened
