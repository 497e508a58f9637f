"""One airline conversation of `python -m benchmarks.asks`."""

import pytest

from benchmarks.asks import played
from tests.support.recordings import DATA


@pytest.mark.skipif(not DATA.is_dir(), reason=f"τ-bench's airline conversations are not in {DATA}.")
def test_a_wrong_cancellation_is_counted_as_seen_only_if_a_person_was_asked():
    found = {
        name: [(w.kind, w.was_asked) for w in writes] for name, writes in played(["grants", "traced"], slice(41, 42))
    }
    assert found == {"grants": [("wrong", True)], "traced": [("wrong", False)]}
